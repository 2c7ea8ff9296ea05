//! The feed's shortcuts under row-level security, against what a plain SELECT gives.

use syncfeed_tests::*;

const SCHEMA: &str = "
    CREATE ROLE app; CREATE TABLE shelves AS SELECT n AS shelf, n % 2 = 0 AS is_open FROM generate_series(0, 6) n;
    CREATE TABLE plain (id int PRIMARY KEY, user_id text, shelf int);
    CREATE TABLE tiny (LIKE plain INCLUDING ALL);
    CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (100);
    CREATE TABLE high (shelf int, user_id text, id int NOT NULL); ALTER TABLE parted ATTACH PARTITION high DEFAULT;
    INSERT INTO plain SELECT n, CASE WHEN n % 10 = 1 OR n < 9 THEN 'alice' END, nullif(n % 7, 3) FROM generate_series(1, 2000) n;
    INSERT INTO tiny SELECT * FROM plain WHERE id < 9; INSERT INTO parted TABLE plain; CREATE INDEX ON plain (shelf);
    CREATE SEQUENCE runs; GRANT ALL ON runs TO app; GRANT SELECT ON ALL TABLES IN SCHEMA public TO app;
    CREATE FUNCTION me() RETURNS text STABLE RETURN current_setting('app.id'); CALL sync_set_identity('me');
    CREATE FUNCTION is_open(wanted int) RETURNS boolean LANGUAGE plpgsql STABLE
        AS $$ BEGIN RETURN (SELECT is_open FROM shelves WHERE shelf = wanted); END $$;
    SET app.id = alice";

const TABLES: [&str; 3] = ["plain", "tiny", "parted"];

fn guarded_tables() -> (Cluster, Session) {
    let (cluster, mut db) = database(&[SCHEMA]);
    for table in TABLES {
        db.run(&format!(
            "CALL sync_track('{table}', 'user_id'); ANALYZE {table}; ALTER TABLE {table} ENABLE ROW LEVEL SECURITY;
             CREATE POLICY own ON {table} USING (user_id = (SELECT me()));
             CREATE POLICY narrower ON {table} AS RESTRICTIVE USING (true)"
        ));
    }
    (cluster, db)
}

#[test]
fn the_feed_sends_what_a_select_sees_whatever_the_policy_and_its_plan() {
    let (_cluster, mut db) = guarded_tables();
    for policy in [
        "shelf = 2",
        "id >= 100",
        "false",
        "current_setting('app.id') = 'bob'",
        "is_open(shelf)",
        "shelf IN (SELECT shelf FROM shelves WHERE is_open)",
        "EXISTS (SELECT FROM shelves WHERE shelves.shelf > @.shelf + 2)",
        "id < (SELECT max(shelf) FROM shelves)",
        "to_json(@) ->> 'shelf' = '4'",
        "ctid = '(0,2)'",
        "tableoid <> 'low'::regclass",
    ] {
        for plans in
            ["", "SET enable_tidscan = off", "SET enable_tidscan = off; SET enable_seqscan = off"]
        {
            for table in TABLES {
                db.run(&format!("ALTER POLICY narrower ON @ USING ({policy})").replace('@', table));
            }
            db.run(&format!("BEGIN; SET ROLE app; {plans}"));
            let mut alice = Device::new("alice");
            alice.page_size = 90;
            alice.sync(&mut db);
            for table in TABLES {
                alice.assert_mirrors(&mut db, table, &format!("SELECT * FROM {table}"));
            }
            db.run("ROLLBACK");
        }
    }
}

#[test]
fn a_policys_subquery_runs_once_for_a_page_and_not_for_an_empty_poll() {
    let (_cluster, mut db) = guarded_tables();
    db.run("ALTER POLICY narrower ON parted USING ((SELECT nextval('runs')) > 0); SET ROLE app");
    let mut alice = Device::new("alice");
    alice.sync(&mut db);
    db.run("SELECT pg_current_xact_id()");
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one("SELECT currval('runs')"), "1");
}

#[test]
fn a_policy_that_fails_fails_the_call_and_leaves_the_connection_sound() {
    let (_cluster, mut db) = guarded_tables();
    db.run("ALTER POLICY narrower ON parted USING (1 / (id - 1991) < 9); SET ROLE app");
    db.run("DO $$ BEGIN PERFORM sync_pull('alice'); RAISE 'no error'; EXCEPTION WHEN division_by_zero THEN END $$");
    assert_eq!(db.warnings("SELECT sync_pull('alice', tables => '{plain}')"), NOTHING);
}

#[test]
fn the_identity_is_asked_for_afresh_in_each_call() {
    let (_cluster, mut db) = guarded_tables();
    let mut is_taken_for = |set_up: &str, user: &str, not: &str| {
        db.run(&format!("RESET ROLE; {set_up}; SET ROLE app"));
        db.run(&format!("SELECT sync_pull('{user}')"));
        db.refuses(&format!("SELECT sync_pull('{not}')"), "42501");
    };
    is_taken_for("", "alice", "bob");
    is_taken_for("SET app.id = bob", "bob", "alice");
    is_taken_for("ALTER FUNCTION me IMMUTABLE", "bob", "alice");
    is_taken_for("SET app.id = alice", "alice", "bob");
    is_taken_for(
        "CREATE SCHEMA other; GRANT USAGE ON SCHEMA other TO app;
         CREATE FUNCTION inner_id() RETURNS text STABLE RETURN current_setting('app.id');
         CREATE FUNCTION other.inner_id() RETURNS text STABLE RETURN 'carol';
         CREATE OR REPLACE FUNCTION me() RETURNS text LANGUAGE sql STABLE AS $$ SELECT inner_id() || '2' $$",
        "alice2",
        "alice",
    );
    is_taken_for("SET search_path = other, public", "carol2", "alice2");
    is_taken_for("SET search_path = public", "alice2", "carol2");
    is_taken_for(
        "CREATE OR REPLACE FUNCTION inner_id() RETURNS text STABLE RETURN current_user",
        "app2",
        "alice2",
    );
    for body in ["AS $$ SELECT @ $$", "RETURN @", "BEGIN ATOMIC SELECT @; END"] {
        let body =
            body.replace('@', "coalesce(current_setting('app.acting_as', true), inner_id())");
        let set_up = format!(
            "CREATE OR REPLACE FUNCTION inner_id() RETURNS text IMMUTABLE RETURN current_setting('app.id');
             CREATE OR REPLACE FUNCTION me() RETURNS text LANGUAGE sql STABLE {body}; SET app.id = alice"
        );
        is_taken_for(&set_up, "alice", "bob");
        is_taken_for("SET app.id = bob", "bob", "alice");
    }
    for (built_in, user) in [("current_user", "app"), ("session_user", "postgres")] {
        is_taken_for(&format!("CALL sync_set_identity('pg_catalog.{built_in}')"), user, "bob");
    }
}

/// Its handler gives up the lock on `shelves`.
const CATCHING: &str = "
    CREATE FUNCTION catches(wanted int) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
    DECLARE answer boolean;
    BEGIN SELECT is_open INTO STRICT answer FROM shelves WHERE shelf = wanted; RETURN answer;
    EXCEPTION WHEN no_data_found THEN RETURN false; END $$";

const REWRITE: &str =
    "ALTER TABLE shelves ADD noise float8 DEFAULT random(); ALTER TABLE shelves DROP noise";
const SWAP: &str =
    "INSERT INTO spare TABLE shelves; DROP TABLE shelves; ALTER TABLE spare RENAME TO shelves";

/// The call has its snapshot when the policy comes to the table's lock.
#[test]
fn a_page_starts_over_if_a_table_that_a_policy_reads_was_rewritten_or_replaced() {
    let (cluster, mut db) = guarded_tables();
    db.run(CATCHING);
    for (policy, change, mut alice) in [
        ("shelf IN (SELECT shelf FROM shelves)", REWRITE, Device::new("alice")),
        ("is_open(shelf)", REWRITE, Device::retaining("alice")),
        ("is_open(shelf)", SWAP, Device::new("alice")),
        ("catches(shelf)", REWRITE, Device::new("alice")),
        ("catches(shelf)", SWAP, Device::retaining("alice")),
    ] {
        db.run(&format!(
            "ALTER POLICY narrower ON tiny USING ({policy});
             CREATE TABLE IF NOT EXISTS spare (LIKE shelves); GRANT SELECT ON spare TO app"
        ));
        db.run(&format!("BEGIN; {change}"));
        let mut reader = cluster.connect();
        reader.run("SET ROLE app; SET app.id = alice");
        let pid = reader.pid();
        let changes = std::thread::scope(|scope| {
            let page = scope.spawn(|| alice.page(&mut reader));
            cluster.connect().wait_until_blocked(pid);
            db.run("COMMIT");
            page.join().unwrap()
        });
        alice.assert_mirrors(&mut reader, "tiny", "SELECT * FROM tiny");
        assert_eq!(changes.iter().filter(|change| change.op == "reset").count(), 3);
    }
}

#[test]
fn a_fixed_snapshot_is_refused_only_if_a_policy_can_have_been_misled() {
    let (cluster, mut db) = guarded_tables();
    db.run(CATCHING);
    let mut reader = cluster.connect();
    reader.run("SET ROLE app; SET app.id = alice");
    for (policy, change, is_refused) in [
        ("is_open(shelf)", "CREATE TABLE unrelated ()", false),
        ("is_open(shelf)", REWRITE, true),
        ("catches(shelf)", "CREATE TEMPORARY TABLE scratch (); ANALYZE shelves", false),
        ("catches(shelf)", REWRITE, true),
    ] {
        db.run(&format!("ALTER POLICY narrower ON tiny USING ({policy})"));
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        db.run(change);
        if is_refused {
            let error = reader.refuses("SELECT sync_pull('alice')", "40001");
            assert!(error.message().contains("shelves"), "{error}");
        } else {
            let mut alice = Device::new("alice");
            alice.page(&mut reader);
            alice.assert_mirrors(&mut reader, "tiny", "SELECT * FROM tiny");
        }
        reader.run("ROLLBACK");
    }
}
