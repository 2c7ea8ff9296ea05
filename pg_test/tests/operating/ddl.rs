use syncfeed_tests::*;

/// Runs the DDL, checks that a NOTICE and a reset come together, and returns whether they came.
#[track_caller]
fn resets(db: &mut Session, device: &mut Device, ddl: &str) -> bool {
    db.notices();
    db.run(ddl);
    let noticed = db.notices().iter().any(|notice| notice.contains("is reset"));
    assert_eq!(device.sync(db).iter().any(|change| change.op == "reset"), noticed, "{ddl}");
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING, "{ddl}");
    noticed
}

#[test]
fn what_changes_published_rows_resets_and_nothing_else_does() {
    let (_cluster, mut db, mut alice) = books(", exclude => '{page}'");
    db.run("CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b mood); CREATE DOMAIN five AS int DEFAULT 5; CREATE ROLE other");
    for (ddl, expected) in [
        ("ALTER TABLE books ADD plain int, ADD feeling mood[], ADD two pair", false),
        ("ALTER TABLE books ALTER plain SET DEFAULT 1", false),
        ("ALTER TABLE books ALTER title SET NOT NULL, ADD CHECK (id > 0)", false),
        ("ALTER TABLE books ADD given int DEFAULT 1", true),
        ("ALTER TABLE books ADD serial serial", true),
        ("ALTER TABLE books ADD inherited five", true),
        ("ALTER TABLE books ADD once int DEFAULT 5, ALTER once SET DEFAULT NULL", true),
        ("ALTER TABLE books ADD doubled int GENERATED ALWAYS AS (id * 2) STORED", true),
        ("ALTER TABLE books DROP doubled", true),
        ("ALTER TABLE books RENAME given TO taken", true),
        ("ALTER TABLE books ALTER taken TYPE text", true),
        ("ALTER TABLE books ALTER title TYPE text USING upper(title)", true),
        ("ALTER TABLE books ALTER id TYPE bigint", false),
        ("ALTER TABLE books ALTER page TYPE bigint", false),
        ("ALTER TABLE books RENAME page TO private", false),
        ("ALTER TYPE mood ADD VALUE 'glad'", false),
        ("UPDATE books SET feeling = '{ok}', two = (1, 'ok')", false),
        ("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'", true),
        ("ALTER TYPE pair RENAME ATTRIBUTE a TO first", true),
        ("ALTER TABLE books DROP feeling", true),
        ("DROP TYPE mood CASCADE", true),
        ("DROP DOMAIN five CASCADE", true),
        ("VACUUM FULL books", false),
        ("CLUSTER books USING books_sync_idx", false),
        ("REINDEX TABLE books", false),
        ("REINDEX TABLE CONCURRENTLY books", false),
        ("REINDEX TABLE CONCURRENTLY syncfeed.history", false),
        ("ALTER INDEX books_sync_idx RENAME TO renamed", false),
        ("ALTER TABLE books OWNER TO other", false),
        ("ALTER TABLE books ENABLE TRIGGER ALL", false),
        (
            "ALTER TABLE books DISABLE TRIGGER USER; DELETE FROM books WHERE id = 3; ALTER TABLE books ENABLE TRIGGER USER",
            true,
        ),
        ("ALTER TABLE books DROP CONSTRAINT books_pkey, ADD PRIMARY KEY (id)", false),
        (
            "ALTER TABLE books DROP CONSTRAINT books_pkey; ALTER TABLE books ADD PRIMARY KEY (id)",
            false,
        ),
        ("SET LOCAL session_replication_role = replica; ALTER TABLE books DROP once", true),
        ("BEGIN; ALTER TABLE books SET (fillfactor = 90); ROLLBACK", false),
        ("TRUNCATE books", true),
    ] {
        assert_eq!(resets(&mut db, &mut alice, ddl), expected, "{ddl}");
        let published = db.one("SELECT string_agg(attname, ', ') FROM pg_attribute WHERE attrelid = 'books'::regclass AND attnum > 0 AND NOT attisdropped AND attname NOT IN ('page', 'private')");
        alice.assert_mirrors(
            &mut db,
            "books",
            &format!("SELECT {published} FROM books WHERE user_id = 'alice'"),
        );
    }
    assert!(!resets(&mut db, &mut alice, "ALTER TABLE books DROP private"));
}

#[test]
fn a_new_name_resets_the_table_under_that_name() {
    let (_cluster, mut db, mut alice) = books("");
    for (ddl, name) in [
        ("ALTER TABLE books RENAME TO novels", "novels"),
        ("CREATE SCHEMA app; ALTER TABLE novels SET SCHEMA app", "app.novels"),
        ("ALTER SCHEMA app RENAME TO \"Shop\"", "Shop.novels"),
    ] {
        db.run(ddl);
        assert_eq!(
            alice.sync_ops(&mut db)[..2],
            [format!("reset {name}"), format!("upsert {name} 1")]
        );
    }
}

#[test]
fn every_registration_follows_renames() {
    let (_cluster, mut db) = database(&[
        "CREATE SCHEMA s; CREATE TABLE s.m (id int PRIMARY KEY, u text, p text, inbound boolean);
         CREATE TABLE s.c (u text, p text, at int, n int, gone boolean, PRIMARY KEY (u, p));
         CALL sync_track('s.m', 'u'); CALL sync_track('s.c', 'u', soft_delete => 'gone'); CALL sync_track_reads('s.c', 'p', 'w', unread_flag => 'f');
         CALL sync_track_unread('s.c', 's.m', 'p', inbound => 'inbound'); CALL sync_track_time('s.c'); CALL sync_merge_rule('s.c', 'at', '{n}');
         INSERT INTO s.c VALUES ('a', 'b', 5, 5); INSERT INTO s.m VALUES (1, 'a', 'b', true), (2, 'a', 'b', true)",
        "ALTER SCHEMA s RENAME TO t; ALTER TABLE t.m RENAME TO m2",
    ]);
    for (table, columns) in [("c", "u p at n gone w f synced_at"), ("m2", "id u p inbound")] {
        columns.split(' ').for_each(|column| {
            db.run(&format!("ALTER TABLE t.{table} RENAME {column} TO {column}2"))
        });
    }
    assert_eq!(db.one("SELECT * FROM mark_peer_read('a', 'b', 1)"), "t|b|1");
    assert_eq!(db.one("SELECT * FROM sync_unread_counts('a')"), "b|1|1");
    assert_eq!(
        db.one(
            "UPDATE t.c SET at2 = 4, n2 = 4, synced_at2 = NULL RETURNING n2, synced_at2 IS NOT NULL"
        ),
        "5|t"
    );
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);

    for column in ["u2", "p2", "gone2", "at2", "w2", "f2", "synced_at2", "sync_version"] {
        db.refuses(&format!("ALTER TABLE t.c DROP {column} CASCADE"), "2BP01");
    }
    db.refuses("ALTER TABLE t.m2 DROP inbound2", "2BP01");
    db.refuses("ALTER TABLE t.c RENAME sync_version TO v", "55000");
    db.refuses("ALTER TABLE t.c ALTER sync_version TYPE numeric", "55000");
    db.refuses("ALTER TABLE t.c SET UNLOGGED", "42809");
    db.run("ALTER TABLE t.c DROP n2; DROP TABLE t.m2, t.c");
    assert_eq!(db.one("SELECT count(*) FROM syncfeed.tracked"), "0");
}

#[test]
fn the_switches_leave_devices_as_they_are() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("DELETE FROM books WHERE id = 3");
    db.run("SET LOCAL syncfeed.reset_on_ddl = off; ALTER TABLE books ADD flag int DEFAULT 1, ALTER id TYPE bigint");
    db.run("SET LOCAL syncfeed.record_deletes = off; DELETE FROM books WHERE id = 2");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 3"]);
    assert_eq!(alice.mirror["books"].len(), 2);
    // Old tombstones could not be read as the new type, so this one cannot be switched off.
    assert!(resets(
        &mut db,
        &mut alice,
        "SET LOCAL syncfeed.reset_on_ddl = off; ALTER TABLE books ALTER id TYPE uuid USING md5(id::text)::uuid"
    ));
}

#[test]
fn a_key_retyped_in_mid_page_restarts_the_table() {
    let (_cluster, mut db, _) = books("");
    let mut device = Device { page_size: 2, ..Device::new("alice") };
    device.page(&mut db);
    db.run("ALTER TABLE books ALTER id TYPE uuid USING md5(id::text)::uuid");
    device.sync(&mut db);
    device.assert_mirrors(&mut db, "books", ALICES_BOOKS);
}

const PARTITIONED: &str = "
    CREATE TABLE t (id int PRIMARY KEY, u text) PARTITION BY RANGE (id); CREATE TABLE a PARTITION OF t FOR VALUES FROM (0) TO (10);
    INSERT INTO t VALUES (1, 'x'); CALL sync_track('t', 'u'); CREATE TABLE full_one (LIKE t INCLUDING DEFAULTS); INSERT INTO full_one VALUES (21, 'x', 1e9)";

#[test]
fn partitions_come_and_go() {
    let (_cluster, mut db) = database(&[
        PARTITIONED,
        "CREATE TABLE audit (tag text); CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.audit VALUES (tg_tag); END';
         CREATE EVENT TRIGGER audit ON ddl_command_start EXECUTE FUNCTION audit()",
    ]);
    let mut device = Device::new("x");
    device.sync(&mut db);
    for (ddl, expected) in [
        (
            "CREATE TABLE b PARTITION OF t FOR VALUES FROM (10) TO (20); INSERT INTO b VALUES (11, 'x')",
            false,
        ),
        ("TRUNCATE b", true),
        (
            "CREATE TABLE empty (LIKE t); ALTER TABLE t ATTACH PARTITION empty FOR VALUES FROM (30) TO (40); INSERT INTO t VALUES (31, 'x')",
            false,
        ),
        ("ALTER TABLE t ATTACH PARTITION full_one FOR VALUES FROM (20) TO (30)", true),
        ("ALTER TABLE t DETACH PARTITION full_one CONCURRENTLY", true),
        ("TRUNCATE full_one", false),
        (
            "ALTER TABLE a DISABLE TRIGGER ALL; UPDATE a SET id = 2; ALTER TABLE a ENABLE TRIGGER ALL",
            true,
        ),
        ("DROP TABLE empty", true),
        ("ALTER TABLE t DETACH PARTITION a", true),
    ] {
        assert_eq!(resets(&mut db, &mut device, ddl), expected, "{ddl}");
        device.assert_mirrors(&mut db, "t", "SELECT * FROM t");
    }
    assert_eq!(
        db.one(
            "SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('a'::regclass, 'full_one'::regclass)"
        ),
        "0"
    );
    db.refuses("CREATE UNLOGGED TABLE c PARTITION OF t FOR VALUES FROM (50) TO (60)", "42809");
}

#[test]
fn a_fixed_snapshot_from_before_an_attach_gets_none_of_its_old_rows() {
    let (cluster, mut db) = database(&[PARTITIONED]);
    let mut old = cluster.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("DELETE FROM full_one; ALTER TABLE t ATTACH PARTITION full_one FOR VALUES FROM (20) TO (30)");
    old.refuses("SELECT sync_pull('x')", "40001");
}

#[test]
fn a_tracked_table_becomes_a_partition_of_a_tracked_one_by_way_of_untracking() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("CREATE TABLE shelf (LIKE books INCLUDING DEFAULTS, PRIMARY KEY (id)) PARTITION BY RANGE (id); ALTER TABLE shelf ATTACH PARTITION books DEFAULT");
    db.refuses("CALL sync_track('shelf', 'user_id')", "42809");
    db.run("CALL sync_untrack('books')");
    db.run("CALL sync_track('shelf', 'user_id')");
    alice.sync(&mut db);
    db.run("DELETE FROM shelf WHERE id = 1");
    assert_eq!(alice.sync_ops(&mut db), ["delete shelf 1"]);
}

#[test]
fn keys_that_could_not_be_paged_or_deleted_are_refused() {
    let (_cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE TABLE finer (id citext NOT NULL, u text); CREATE UNIQUE INDEX ON finer (id text_ops);
         CREATE TABLE named (id regclass PRIMARY KEY, u text);
         CREATE TABLE pattern (id text NOT NULL, u text); CREATE UNIQUE INDEX ON pattern (id text_pattern_ops DESC)",
    ]);
    db.refuses("CALL sync_track('finer', 'u', key => '{id}')", "42P16");
    db.refuses("CALL sync_track('named', 'u')", "42P16");
    db.run("CALL sync_track('pattern', 'u', key => '{id}'); INSERT INTO pattern VALUES ('a', 'x'), ('b', 'x'); DELETE FROM pattern WHERE id = 'a'");
    assert_eq!(Device::new("x").sync_ops(&mut db), ["reset pattern", "upsert pattern b"]);
}

#[test]
fn dropped_tables_are_forgotten() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("CREATE ROLE leaver; CREATE TABLE notes (id int PRIMARY KEY, user_id text); ALTER TABLE notes OWNER TO leaver; CALL sync_track('notes', 'user_id')");
    alice.sync(&mut db);
    db.run("DROP OWNED BY leaver");
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    db.run("DELETE FROM books; DROP TABLE books");
    db.run("CALL sync_prune()");
    assert_eq!(db.one("SELECT (SELECT count(*) FROM syncfeed.tracked), (SELECT count(*) FROM syncfeed.history)"), "0|0");
}

#[test]
fn dropping_the_extension_leaves_tables_whole_and_writable() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("CALL sync_track_reads('books', 'id'); SELECT mark_peer_read('alice', 1, 5); DROP EXTENSION pg_syncfeed CASCADE");
    db.run("INSERT INTO books VALUES (5, 'alice'); DELETE FROM books WHERE id = 2; ALTER TABLE books ADD x int");
    assert_eq!(db.one("SELECT count(*), max(last_read_row_id) FROM books"), "4|5");
    db.run("CREATE EXTENSION pg_syncfeed");
    db.run("CALL sync_track('books', 'user_id')");
    assert_eq!(alice.sync_ops(&mut db)[0], "reset books");
    alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
}

#[test]
fn ddl_on_other_tables_neither_waits_for_a_tracked_one_nor_needs_rights() {
    let (cluster, mut db, _) = books("");
    db.run("CREATE ROLE low; CREATE SCHEMA low AUTHORIZATION low");
    db.run("BEGIN; LOCK books");
    cluster.connect().run(
        "SET lock_timeout = 1; SET ROLE low; CREATE TABLE x (id int PRIMARY KEY); ALTER TABLE x ADD y int DEFAULT 1; CREATE TYPE e AS ENUM ('a');
         ALTER TYPE e RENAME VALUE 'a' TO 'b'; DROP TYPE e; TRUNCATE x; DROP TABLE x",
    );
}

#[test]
fn a_key_whose_not_null_is_not_valid_is_refused() {
    let (cluster, mut db) = database(&[
        "CREATE TABLE t (id int UNIQUE, u text); INSERT INTO t VALUES (1, 'ann'), (NULL, 'ann')",
    ]);
    // Before 18 there is no such constraint, and the column is plainly nullable.
    if cluster.install.major() >= 18 {
        db.run("ALTER TABLE t ADD NOT NULL id NOT VALID");
    }
    db.refuses("CALL sync_track('t', 'u', key => '{id}')", "42P16");
}
