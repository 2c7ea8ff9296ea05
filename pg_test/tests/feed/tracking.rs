use std::io::Write;

use serde_json::json;
use syncfeed_tests::*;

#[test]
fn every_write_path_is_stamped() {
    let (_cluster, mut db, mut alice) = books("");
    db.run(
        "CREATE TABLE shelves (id int PRIMARY KEY); INSERT INTO shelves VALUES (1), (2);
         ALTER TABLE books ADD shelf int REFERENCES shelves ON UPDATE CASCADE ON DELETE CASCADE;
         CREATE TABLE events (book int);
         CREATE FUNCTION turn() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE books SET page = 7 WHERE id = NEW.book; RETURN NEW; END';
         CREATE TRIGGER turn AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION turn()",
    );
    for (write, expected) in [
        (
            "INSERT INTO books (id, user_id, shelf, sync_version) VALUES (5, 'alice', 1, 1)",
            "upsert books 5",
        ),
        ("UPDATE books SET sync_version = 0 WHERE id = 1", "upsert books 1"),
        (
            "INSERT INTO books VALUES (2, 'alice') ON CONFLICT (id) DO UPDATE SET page = 3",
            "upsert books 2",
        ),
        (
            "MERGE INTO books USING (VALUES (3)) v (id) ON books.id = v.id WHEN MATCHED THEN UPDATE SET page = 1",
            "upsert books 3",
        ),
        (
            "MERGE INTO books USING (VALUES (3)) v (id) ON books.id = v.id WHEN MATCHED THEN DELETE",
            "delete books 3",
        ),
        ("UPDATE shelves SET id = 3 WHERE id = 1", "upsert books 5"),
        ("DELETE FROM shelves", "delete books 5"),
        ("INSERT INTO events VALUES (1)", "upsert books 1"),
        (
            "SET LOCAL session_replication_role = replica; DELETE FROM books WHERE id = 2",
            "delete books 2",
        ),
    ] {
        db.run(write);
        assert_eq!(alice.sync_ops(&mut db), [expected], "{write}");
    }
    let mut copy = db.client.copy_in("COPY books (id, user_id) FROM STDIN").unwrap();
    copy.write_all(b"8\talice\n").unwrap();
    copy.finish().unwrap();
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 8"]);
    alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
}

#[test]
fn tracking_rewrites_no_row_and_repeating_it_does_nothing() {
    let (cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text, updated_at timestamptz); INSERT INTO t VALUES (1, 'a', '2020-01-01')",
    ]);
    let storage = "SELECT pg_relation_filenode('t'), ctid, xmin, updated_at FROM t";
    let before = db.one(storage);
    db.run("CALL sync_track('t', 'u')");
    assert_eq!(db.one(storage), before);
    let mut device = Device::new("a");
    device.sync(&mut db);
    let mut writer = cluster.connect();
    writer.run("BEGIN; UPDATE t SET id = 1");
    db.run("CALL sync_track('t', 'u')");
    writer.run("COMMIT");
    assert_eq!(device.sync_ops(&mut db), ["upsert t 1"]);
    assert_eq!(db.one("SELECT updated_at FROM t"), "2020-01-01 00:00:00+00");
}

#[test]
fn an_orms_column_and_index_are_adopted_with_whatever_versions_they_hold() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (u text, id int, sync_version bigint NOT NULL DEFAULT 0, PRIMARY KEY (u, id));
         CREATE INDEX theirs ON t (u, sync_version, u, id);
         INSERT INTO t VALUES ('a', 1, -5), ('a', 2, 9223372036854775807), ('a', 3, 9223372036854775807), ('a', 4, 99999)",
        "CALL sync_track('t', 'u')",
    ]);
    assert_eq!(
        db.rows("SELECT indexname FROM pg_indexes WHERE tablename = 't' ORDER BY 1"),
        ["t_pkey", "theirs"]
    );
    let mut device = Device { page_size: 1, ..Device::new("a") };
    assert_eq!(device.sync(&mut db).len(), 5);
    assert_eq!(device.sync_ops(&mut db), NOTHING);
}

#[test]
fn keys_of_any_type_page_and_are_deleted_whatever_the_settings() {
    let (cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad'); CREATE TYPE pair AS (a int, b text);
         CREATE DOMAIN positive AS int CHECK (VALUE > 0)",
    ]);
    let mut odd = cluster.connect();
    odd.run("SET timezone = 'Asia/Kathmandu'; SET datestyle = 'SQL, DMY'; SET intervalstyle = sql_standard; SET extra_float_digits = -10; SET bytea_output = escape; SET array_nulls = off");
    for (ty, value) in [
        ("bigint", "i * 3000000000000000000"),
        ("numeric", "i / 3.0"),
        ("float8", "1 + i * 1e-15"),
        ("text", "E'\"\\\\\\n' || i"),
        ("char(5)", "i"),
        ("citext", "'Bob' || i"),
        ("uuid", "md5(i::text)"),
        ("bytea", "int4send(i)"),
        ("date", "make_date(2020, i, 1)"),
        ("timestamptz", "to_timestamp(i * 3000000.5)"),
        ("interval", "make_interval(months => -i, hours => i)"),
        ("mood", "(enum_range(NULL::mood))[i]"),
        ("int[]", "ARRAY[NULL, i]"),
        ("pair", "ROW(i, 'x,y')"),
        ("jsonb", "jsonb_build_array(i)"),
        ("tstzrange", "tstzrange(to_timestamp(i), NULL)"),
        ("money", "i"),
        ("inet", "'10.0.0.' || i"),
        ("positive", "i"),
    ] {
        db.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (n int, k {ty}, u text, i int, PRIMARY KEY (k, n)); CALL sync_track('t', 'u');
             INSERT INTO t SELECT n, ({value})::{ty}, 'a', i FROM generate_series(1, 3) i, generate_series(1, 2) n"
        ));
        let mut device = Device { page_size: 1, ..Device::new("a") };
        device.page(&mut db);
        assert_eq!(device.sync(&mut odd).len(), 6, "{ty}");
        odd.run("DELETE FROM t WHERE i = 2");
        assert_eq!(device.sync(&mut db).len(), 2, "{ty}");
        device.assert_mirrors(&mut db, "t", "SELECT * FROM t");
    }
}

#[test]
fn keys_are_the_same_only_when_their_json_is_and_owners_when_they_compare_equal() {
    let (_cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY, u citext); CALL sync_track('t', 'u');
         INSERT INTO t VALUES ('Bob', 'Alice'), ('Eve', 'ALICE')",
    ]);
    let mut device = Device::new("alice");
    device.sync(&mut db);
    device.user = "aLiCe".into();
    db.run("UPDATE t SET k = 'bob' WHERE k = 'Bob'; UPDATE t SET u = 'alice' WHERE k = 'Eve'");
    assert_eq!(device.sync_ops(&mut db), ["delete t Bob", "upsert t bob", "upsert t Eve"]);
    db.run("SELECT sync_resync('t', 'ALICE')");
    assert_eq!(device.sync_ops(&mut db)[0], "reset t");
}

#[test]
fn partitions_with_their_own_column_order_take_direct_writes_and_moves() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int, part int, u text, PRIMARY KEY (id, part)) PARTITION BY LIST (part);
         CREATE TABLE one (gone int, u text, part int NOT NULL, id int NOT NULL); ALTER TABLE one DROP gone;
         ALTER TABLE t ATTACH PARTITION one FOR VALUES IN (1);
         CREATE TABLE two PARTITION OF t FOR VALUES IN (2) PARTITION BY HASH (id);
         CREATE TABLE two_all PARTITION OF two FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         INSERT INTO t SELECT id, 1 + id % 2, 'a' FROM generate_series(1, 6) id",
        "CALL sync_track('t', 'u')",
    ]);
    let mut device = Device { page_size: 2, ..Device::new("a") };
    assert_eq!(device.sync(&mut db).len(), 7);
    db.run("UPDATE t SET part = 2 WHERE id = 2; DELETE FROM two_all WHERE id = 1; INSERT INTO one VALUES ('a', 1, 9)");
    assert_eq!(
        device.sync_ops(&mut db),
        ["delete t 2 1", "delete t 2 1", "delete t 1 2", "upsert t 9 1", "upsert t 2 2"]
    );
    device.assert_mirrors(&mut db, "t", "SELECT * FROM t");
    assert_eq!(
        db.rows("SELECT data FROM sync_changes_since('a') WHERE key ->> 'id' = '9'"),
        [r#"{"id":9,"part":1,"u":"a"}"#]
    );
}

#[test]
fn a_soft_delete_is_a_delete_and_can_be_undone() {
    let (_cluster, mut db, mut alice) = books(", soft_delete => 'deleted_at'");
    db.run("UPDATE books SET deleted_at = now() WHERE id = 1");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
    db.run("UPDATE books SET page = 2 WHERE id = 1; INSERT INTO books VALUES (7, 'alice', '', 0, now()); DELETE FROM books WHERE id = 7");
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    assert_eq!(
        Device::new("alice").sync_ops(&mut db),
        ["reset books", "upsert books 2", "upsert books 3"]
    );
    db.run("UPDATE books SET deleted_at = NULL WHERE id = 1");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1"]);
}

#[test]
fn skip_unchanged_stamps_only_what_devices_would_notice() {
    let (_cluster, mut db, mut alice) =
        books(", skip_unchanged => true, ignore => '{page}', columns => '{title,page}'");
    db.run("UPDATE books SET title = title, page = 5, deleted_at = now(), sync_version = 999999");
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one("SELECT max(sync_version) FROM books"), "0");
    db.run("UPDATE books SET title = 'new' WHERE id = 1; UPDATE books SET user_id = 'alice' WHERE id = 4");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1", "upsert books 4"]);
}

#[test]
fn generated_columns_count_through_their_inputs() {
    let (cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, email text, n int, u text GENERATED ALWAYS AS (lower(email)) STORED,
                         twice int GENERATED ALWAYS AS (n * 2) STORED);
         INSERT INTO t VALUES (1, 'A', 1), (2, 'A', 1); CALL sync_track('t', 'u', columns => '{twice}', skip_unchanged => true)",
    ]);
    let mut device = Device::new("a");
    device.sync(&mut db);
    db.run("UPDATE t SET n = 2 WHERE id = 1; UPDATE t SET email = 'B' WHERE id = 2");
    assert_eq!(device.sync_ops(&mut db), ["delete t 2", "upsert t 1"]);
    if cluster.install.major() >= 18 {
        db.run("ALTER TABLE t ADD label text GENERATED ALWAYS AS ('n' || n::text) VIRTUAL; CALL sync_track('t', 'u', skip_unchanged => true)");
        device.sync(&mut db);
        db.run("UPDATE t SET n = 3");
        assert_eq!(device.sync(&mut db)[0].data["label"], "n3");
    }
}

#[test]
fn a_trigger_that_fires_after_the_stamp_loses_nothing() {
    let (_cluster, mut db, mut alice) = books(", skip_unchanged => true");
    db.run(
        "CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN NEW.page := 1; IF NEW.id = 1 THEN NEW.user_id := 'bob'; END IF; RETURN NEW; END $$;
         CREATE TRIGGER zzzz BEFORE UPDATE ON books FOR EACH ROW EXECUTE FUNCTION meddle();
         UPDATE books SET title = title WHERE id < 3",
    );
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1", "upsert books 2"]);
    assert_eq!(db.one("SELECT severity FROM sync_check()"), "warning");
}

#[test]
fn notify_tells_each_user_once_for_each_transaction() {
    let (_cluster, mut db, _) = books(", notify => true, skip_unchanged => true");
    db.run("LISTEN sync_changed");
    db.run("UPDATE books SET page = 1 WHERE id < 3; DELETE FROM books WHERE id = 3");
    assert_eq!(db.notifications(), [json!({"feed": "default", "user": "alice"})]);
    db.run("UPDATE books SET page = page; INSERT INTO books VALUES (1, 'eve'), (9, NULL) ON CONFLICT DO NOTHING");
    assert!(db.notifications().is_empty());
    db.run("UPDATE books SET user_id = 'bob' WHERE id = 1");
    assert_eq!(
        db.notifications().iter().map(|payload| &payload["user"]).collect::<Vec<_>>(),
        ["alice", "bob"]
    );
    db.run("TRUNCATE books");
    assert_eq!(db.notifications(), [json!({"feed": "default", "user": null})]);
}

#[test]
fn new_options_reset_the_table_and_replace_its_index() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("DELETE FROM books WHERE id = 3; UPDATE books SET page = id; ALTER TABLE books ALTER title SET NOT NULL, ADD UNIQUE (title)");
    db.run("CALL sync_track('books', 'user_id', key => '{title}', exclude => '{page}')");
    assert_eq!(
        alice.sync_ops(&mut db),
        ["reset books", "upsert books book 1", "upsert books book 2"]
    );
    let index = db.one("SELECT indexdef FROM pg_indexes WHERE indexdef LIKE '%sync_version%' AND tablename = 'books'");
    assert_eq!(
        index,
        "CREATE INDEX books_sync_idx ON public.books USING btree (user_id, sync_version, title)"
    );
}

#[test]
fn untracking_leaves_only_the_users_data_and_tracking_again_resets() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("CREATE UNIQUE INDEX mine ON books (user_id, title); CALL sync_track_reads('books', 'title'); CALL sync_track_time('books')");
    alice.sync(&mut db);
    db.run("CALL sync_untrack('books')");
    db.run("CALL sync_untrack('books')");
    let columns = db.one("SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 'books'::regclass AND attnum > 0 AND NOT attisdropped");
    assert_eq!(columns, "id,user_id,title,page,deleted_at,last_read_row_id,synced_at");
    assert_eq!(
        db.rows("SELECT indexname FROM pg_indexes WHERE tablename = 'books' ORDER BY 1"),
        ["books_pkey", "mine"]
    );
    assert_eq!(db.one("SELECT count(*) FROM pg_trigger WHERE tgrelid = 'books'::regclass"), "0");
    db.run("DELETE FROM books WHERE id > 1; CALL sync_track('books', 'user_id')");
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 1"]);
}

#[test]
fn the_extension_and_its_tables_can_have_any_name() {
    let (_cluster, mut db) = database(&[
        r#"DROP EXTENSION pg_syncfeed; CREATE SCHEMA "My Ext"; CREATE EXTENSION pg_syncfeed SCHEMA "My Ext";
           CREATE SCHEMA "a.b"; CREATE TABLE "a.b"."Wéird ""x"" %s ééééééééééééééééééééééé" ("I""d" int PRIMARY KEY, "User Id" text, "p'" text, UNIQUE ("User Id", "p'"));
           INSERT INTO "a.b"."Wéird ""x"" %s ééééééééééééééééééééééé" VALUES (1, 'a', 'p'); SET search_path = "My Ext""#,
        r#"CALL sync_track('"a.b"."Wéird ""x"" %s ééééééééééééééééééééééé"', '"User Id"')"#,
        r#"CALL sync_track_reads('"a.b"."Wéird ""x"" %s ééééééééééééééééééééééé"', 'P''', 'read "to"')"#,
    ]);
    assert_eq!(db.one("SELECT * FROM mark_peer_read('a', 'p', 4)"), "t|p|4");
    let change = Device::new("a").sync(&mut db).remove(1);
    assert_eq!(
        (change.table.as_str(), &change.key),
        (r#"a.b.Wéird "x" %s ééééééééééééééééééééééé"#, &json!({"I\"d": 1}))
    );
    let pushed =
        json!([{"table": change.table, "op": "upsert", "key": change.key, "data": change.data}]);
    assert_eq!(db.one(&format!("SELECT outcome FROM sync_push('a', $j${pushed}$j$)")), "applied");
}

#[test]
fn a_database_that_is_not_utf8_is_refused() {
    let (cluster, _db) = database(&["CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0"]);
    Session::open(&cluster.url("latin")).refuses("CREATE EXTENSION pg_syncfeed", "0A000");
}

#[test]
fn a_feed_takes_a_thousand_tables_and_no_more() {
    let (_cluster, mut db, _) = books("");
    db.run(
        "DO $$ BEGIN FOR n IN 1..1000 LOOP EXECUTE format('CREATE TABLE t%s (id int, user_id text)', n); COMMIT; END LOOP; END $$",
    );
    db.run(
        "INSERT INTO syncfeed.tracked SELECT 'public', 't' || n, config || '{\"ready\": false}' FROM syncfeed.tracked, generate_series(1, 999) n;
         ALTER TABLE t1000 ADD PRIMARY KEY (id)",
    );
    db.refuses("CALL sync_track('t1000', 'user_id')", "54000");
    db.run("CALL sync_track('t1000', 'user_id', feed => 'second')");
}

#[test]
fn an_index_of_the_users_with_a_name_like_ours_is_never_dropped() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text, last_sync int, sync_time timestamptz, sync_unread int);
         CREATE INDEX ON t (last_sync); CREATE INDEX ON t (u, sync_time); CREATE INDEX ON t (u, id, sync_unread);
         CREATE INDEX by_hand_sync_idx ON t (u, last_sync); CREATE INDEX by_hand_sync_time_idx ON t (last_sync);
         CREATE UNIQUE INDEX by_hand_sync_unread_idx ON t (u, id, last_sync)",
    ]);
    let indexes = "SELECT indexname FROM pg_indexes WHERE tablename IN ('t', 'renamed') ORDER BY 1";
    let before = db.rows(indexes);
    db.run(
        "CALL sync_track('t', 'u'); CALL sync_track('t', 'u', notify => true); CALL sync_track_time('t', 'sync_time'); CALL sync_track_time('t');
         ALTER TABLE t RENAME TO renamed; CALL sync_untrack('renamed')",
    );
    assert_eq!(db.rows(indexes), before);
}
