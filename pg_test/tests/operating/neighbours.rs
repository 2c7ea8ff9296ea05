//! Living beside an application's event triggers, row triggers, columns and maintenance.

use syncfeed_tests::*;

/// It runs queries, and finds its table by the caller's search_path.
const WATCHER: &str = "
    CREATE SCHEMA audit; CREATE TABLE audit.tags (tag text); SET search_path = public, audit;
    CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO tags VALUES (tg_tag); NOTIFY watchers; END';
    CREATE EVENT TRIGGER at_start ON ddl_command_start EXECUTE FUNCTION watch();
    CREATE EVENT TRIGGER at_end ON ddl_command_end EXECUTE FUNCTION watch();
    CREATE EVENT TRIGGER at_drop ON sql_drop EXECUTE FUNCTION watch()";

#[test]
fn every_call_works_beside_event_triggers_and_fires_them() {
    for in_block in [false, true] {
        let (_cluster, mut db) = database(&["DROP EXTENSION pg_syncfeed", WATCHER]);
        let role = db.one("CREATE EXTENSION pg_syncfeed; SHOW session_replication_role");
        assert_eq!(role, "origin");
        db.run("CREATE TABLE t (id int PRIMARY KEY, u text, peer text) PARTITION BY RANGE (id); CREATE TABLE a PARTITION OF t DEFAULT");
        for (call, tag) in [
            ("sync_track('t', 'u')", "CREATE INDEX"),
            ("sync_track('t', 'peer', notify => true)", "DROP INDEX"),
            ("sync_track_time('t')", "CREATE INDEX"),
            ("sync_track_reads('t', 'u')", "ALTER TABLE"),
            ("sync_track_unread('t', 't', 'u')", "CREATE INDEX"),
        ] {
            db.run("TRUNCATE tags");
            db.run(&if in_block {
                format!("BEGIN; CALL {call}; COMMIT")
            } else {
                format!("CALL {call}")
            });
            assert!(db.rows("SELECT tag FROM tags").contains(&tag.to_owned()), "{call}");
        }
        db.run("CREATE TABLE b PARTITION OF t FOR VALUES FROM (1) TO (9); ALTER TABLE t DETACH PARTITION a; INSERT INTO t VALUES (1, 'x', 'y')");
        assert_eq!(Device::new("y").sync_ops(&mut db), ["reset t", "upsert t 1"]);
        assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
        db.run("CALL sync_untrack('t')");
    }
}

#[test]
fn no_event_trigger_runs_as_the_extensions_owner_under_anothers_search_path() {
    let (_cluster, mut db) = database(&[
        "CREATE ROLE low; GRANT CREATE ON SCHEMA public TO low; CREATE TABLE seen (who name, path text); GRANT ALL ON seen TO low;
         CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS
             $$BEGIN INSERT INTO public.seen VALUES (current_user, current_setting('search_path')); END$$;
         CREATE EVENT TRIGGER always ON ddl_command_end EXECUTE FUNCTION watch(); ALTER EVENT TRIGGER always ENABLE ALWAYS;
         TRUNCATE seen; SET ROLE low; CREATE TABLE t (id int PRIMARY KEY, u text) PARTITION BY RANGE (id)",
        "CALL sync_track('t', 'u')",
        "CREATE TABLE a PARTITION OF t DEFAULT",
    ]);
    assert_eq!(
        db.rows("SELECT DISTINCT path FROM seen WHERE who <> 'low'"),
        ["pg_catalog, pg_temp"]
    );
}

#[test]
fn an_applications_own_sync_version_is_left_alone() {
    let (_cluster, mut db) = database(&[]);
    for (number, in_use) in [
        "INSERT INTO t VALUES (1, 'x', 0), (2, 'x', 3)",
        "CREATE INDEX ON t (u, sync_version, id); ALTER TABLE t ALTER sync_version SET DEFAULT 1",
        "CREATE INDEX t_sync_idx ON t (u, sync_version); INSERT INTO t VALUES (1, 'x', 3)",
        "ALTER TABLE t ALTER sync_version SET DEFAULT 1",
        "CREATE SEQUENCE s; ALTER TABLE t ALTER sync_version SET DEFAULT nextval('s')",
    ]
    .into_iter()
    .enumerate()
    {
        db.run(&format!("CREATE SCHEMA s{number}; SET search_path = s{number}, public"));
        db.run(&format!("CREATE TABLE t (id int PRIMARY KEY, u text, sync_version bigint NOT NULL DEFAULT 0); {in_use}"));
        let before = db.rows("TABLE t");
        db.refuses("CALL sync_track('t', 'u')", "42701");
        db.run("CALL sync_untrack('t')");
        db.run("UPDATE t SET u = u");
        assert_eq!(db.rows("TABLE t"), before);
    }
}

#[test]
fn a_column_that_is_adopted_and_then_overwritten_is_named() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text, seen_at timestamptz, sync_version bigint NOT NULL DEFAULT '0'); INSERT INTO t VALUES (1, 'x')",
    ]);
    for (call, column) in [
        ("CALL sync_track('t', 'u')", "sync_version"),
        ("CALL sync_track_time('t', 'seen_at')", "seen_at"),
    ] {
        let warning =
            format!("column \"{column}\" of table \"t\" is adopted, so each write overwrites it");
        assert_eq!(db.warnings(call), [warning]);
        assert_eq!(db.warnings(call), NOTHING);
    }
    db.run("CALL sync_untrack('t')");
    assert_eq!(db.one("SELECT sync_version, seen_at IS NOT NULL FROM t"), "0|t");
    db.run("CALL sync_track('t', 'u')");
}

#[test]
fn triggers_that_may_copy_whole_rows_are_named_when_the_columns_change() {
    let (_cluster, mut db) =
        database(&["CREATE TABLE t (id int PRIMARY KEY, u text); CREATE TABLE log (LIKE t)"]);
    for (name, body) in [
        ("by_field", "NEW.u := lower(NEW.u); RETURN NEW"),
        ("by_query", "INSERT INTO log SELECT * FROM t WHERE id = NEW.id; RETURN NULL"),
        ("by_star", "INSERT INTO log SELECT NEW.*; RETURN NULL"),
        ("by_value", "PERFORM keep(old); RETURN NULL"),
    ] {
        db.run(&format!(
            "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; END';
             CREATE TRIGGER {name} AFTER UPDATE ON t FOR EACH ROW EXECUTE FUNCTION {name}()"
        ));
    }
    for (call, change) in [
        ("sync_track('t', 'u')", "gains the column \"sync_version\""),
        ("sync_track_time('t')", "gains the column \"synced_at\""),
        ("sync_track_reads('t', 'id')", "gains the column \"last_read_row_id\""),
        ("sync_untrack('t')", "loses the column \"sync_version\""),
    ] {
        let warning = format!(
            r#"table "t" {change}, which may break its trigger "by_query", "by_star", "by_value""#
        );
        assert_eq!(db.warnings(&format!("CALL {call}")), [warning]);
    }
}

#[test]
fn a_published_table_that_gains_a_column_is_named() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text); CREATE PUBLICATION p FOR TABLE t",
    ]);
    let warning = r#"table "t" gains the column "sync_version", and is in a publication"#;
    assert_eq!(db.warnings("CALL sync_track('t', 'u')"), [warning]);
}

#[test]
fn the_backfill_fills_no_column_that_a_trigger_would_have_to_check() {
    let (_cluster, mut db) = database(&["CREATE TABLE moments (at timestamptz PRIMARY KEY)"]);
    for reader in [
        "UNIQUE (u, synced_at) DEFERRABLE",
        "EXCLUDE ((synced_at IS NOT NULL) WITH =) WHERE (synced_at IS NOT NULL) DEFERRABLE",
        "FOREIGN KEY (synced_at) REFERENCES moments",
        "is_stamped boolean GENERATED ALWAYS AS (synced_at IS NOT NULL) STORED",
    ] {
        db.run(&format!(
            "CREATE TABLE t (id int PRIMARY KEY, u text, at date DEFAULT '2024-01-01', synced_at timestamptz, {reader});
             INSERT INTO t VALUES (1, 'x'), (2, 'x'); CALL sync_track('t', 'u')"
        ));
        db.refuses("CALL sync_track_time('t', backfill_from => '{at}')", "55000");
        assert_eq!(
            db.one("SELECT count(synced_at), (SELECT state FROM sync_tables) FROM t"),
            "0|ready"
        );
        db.run("DELETE FROM t");
        db.run("CALL sync_track_time('t')");
        db.run("DROP TABLE t");
    }
}

#[test]
fn the_backfill_lets_no_row_escape_a_deferred_check() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text, parent int REFERENCES t INITIALLY DEFERRED, at timestamptz);
         CREATE INDEX ON t (u, at); CALL sync_track('t', 'u')",
    ]);
    db.refuses("INSERT INTO t VALUES (1, 'x', 99); CALL sync_track_time('t', 'at')", "55006");
}

#[test]
fn pulls_in_one_transaction_do_not_deadlock_with_reindex() {
    let (cluster, mut db, mut alice) = books("");
    let (mut other, mut operator) = (cluster.connect(), cluster.connect());
    other.run("INSERT INTO books VALUES (5, 'alice')");
    // The first reads the sync index, and the second that of the key, which REINDEX takes first.
    db.run("BEGIN");
    alice.sync(&mut db);
    other.run("DELETE FROM books WHERE id = 1");
    let pid = operator.pid();
    let reindex = std::thread::spawn(move || operator.run("REINDEX TABLE books"));
    let is_waiting = format!("SELECT cardinality(pg_blocking_pids({pid})) > 0");
    wait_until("REINDEX waits or is done", || {
        reindex.is_finished() || other.one(&is_waiting) == "t"
    });
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
    db.run("COMMIT");
    reindex.join().unwrap();
}

#[test]
fn an_open_connection_follows_a_type_to_its_new_name() {
    let (cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE SCHEMA elsewhere; CREATE TABLE c (u text, p citext, n int, PRIMARY KEY (u, p));
         CREATE TABLE m (id int PRIMARY KEY, u text, p text); INSERT INTO m VALUES (9, 'a', 'b'); CALL sync_track('m', 'u');
         CALL sync_track('c', 'u'); CALL sync_track_reads('c', 'p'); CALL sync_track_unread('c', 'm', 'p', clamp => true); INSERT INTO c VALUES ('a', 'b')",
    ]);
    let moves = [
        "SELECT",
        "ALTER EXTENSION citext SET SCHEMA elsewhere",
        "ALTER SCHEMA elsewhere RENAME TO further",
    ];
    for (n, ddl) in (1..).zip(moves) {
        cluster.connect().run(ddl);
        let change = format!(
            r#"[{{"table": "c", "op": "upsert", "key": {{"u": "a", "p": "B"}}, "data": {{"n": {n}}}}}]"#
        );
        assert_eq!(
            db.one(&format!("SELECT data ->> 'n' FROM sync_push('a', '{change}')")),
            n.to_string()
        );
        assert_eq!(
            db.one(&format!("SELECT * FROM mark_peer_read('a', 'B', {n})")),
            format!("t|b|{n}")
        );
        assert_eq!(db.one("SELECT unread FROM sync_unread_counts('a')"), "1");
    }
}
