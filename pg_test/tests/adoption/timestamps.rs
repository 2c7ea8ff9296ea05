use super::*;

#[test]
fn an_old_client_gets_what_it_got_before_and_the_sort_order_stays() {
    let (_cluster, mut db) = library(2000, &[]);
    db.run(
        "UPDATE books SET deleted_at = '2021-01-01' WHERE id % 100 = 0; CREATE EXTENSION moddatetime; CREATE TABLE fired (id int);
         CREATE TRIGGER touch BEFORE UPDATE ON books FOR EACH ROW EXECUTE FUNCTION moddatetime(updated_at);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.fired VALUES (1); RETURN NULL; END';
         CREATE TRIGGER note AFTER UPDATE ON books FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE books ENABLE ALWAYS TRIGGER note",
    );
    let sinces = ["2019-01-01", "2020-01-01 12:00", "2020-06-01", "2022-01-01"];
    let order = "SELECT id, updated_at FROM books ORDER BY updated_at";
    let pulls = |db: &mut Session, stamp: &str| {
        sinces.map(|since| {
            db.rows(&format!("SELECT id FROM books WHERE {stamp} > '{since}' ORDER BY id"))
        })
    };
    let before = (pulls(&mut db, "greatest(updated_at, deleted_at)"), db.rows(order));
    db.run(TRACK);
    let mut device = Device::new("user1");
    device.sync(&mut db);
    db.run(TRACK_TIME);
    assert!((pulls(&mut db, "synced_at"), db.rows(order)) == before);
    assert_eq!(device.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one("SELECT count(*) FROM fired"), "0");
}

#[test]
fn the_backfill_is_capped_at_now_and_keeps_adopted_values_and_indexes() {
    let (_cluster, mut db) = library(4, &[]);
    db.run(
        "ALTER TABLE books ADD synced_at timestamptz; CREATE INDEX theirs ON books (user_id, synced_at);
         UPDATE books SET synced_at = '2001-01-01' WHERE id = 1; UPDATE books SET updated_at = 'infinity' WHERE id = 2;
         UPDATE books SET updated_at = NULL WHERE id = 3",
    );
    db.run(TRACK);
    db.run(TRACK_TIME);
    let stamps = "SELECT CASE WHEN synced_at BETWEEN now() - interval '1 hour' AND now() THEN 'now' ELSE synced_at::date::text END FROM books ORDER BY id";
    assert_eq!(db.rows(stamps), ["2001-01-01", "now", "now", "2020-01-01"]);
    db.run("CALL sync_untrack_time('books')");
    assert_eq!(
        db.rows("SELECT indexname FROM pg_indexes WHERE tablename = 'books' ORDER BY 1"),
        ["books_pkey", "books_sync_idx", "theirs"]
    );
    assert_eq!(
        db.one("UPDATE books SET page = 1 WHERE id = 1 RETURNING synced_at::date"),
        "2001-01-01"
    );
}

#[test]
fn the_server_sets_the_stamp_on_every_write_and_nobody_can_forge_it() {
    let (_cluster, mut db) = library(9, &[]);
    db.run(
        "CALL sync_track('books', 'user_id', soft_delete => 'deleted_at', skip_unchanged => true)",
    );
    db.run(TRACK_TIME);
    db.run(
        r#"UPDATE books SET page = 1, synced_at = '2999-01-01' WHERE id = 1; UPDATE books SET deleted_at = '2000-01-01' WHERE id = 2;
           INSERT INTO books (id, synced_at) VALUES (3, 'epoch'), (10, 'epoch') ON CONFLICT (id) DO UPDATE SET page = 1, synced_at = 'epoch';
           SELECT sync_push('user4', '[{"table": "books", "op": "upsert", "key": {"id": 4}, "data": {"page": 1, "synced_at": "2999-01-01"}}]');
           UPDATE books SET synced_at = now() WHERE id = 5"#,
    );
    assert_eq!(
        db.rows(
            "SELECT id, synced_at <= now() FROM books WHERE synced_at > '2021-01-01' ORDER BY id"
        ),
        ["1|t", "2|t", "3|t", "4|t", "10|t"]
    );
}

#[test]
fn a_timestamp_client_moves_to_a_cursor_with_no_full_download() {
    let (cluster, mut db) = library(100, &[]);
    db.run(TRACK);
    db.run(TRACK_TIME);
    db.run("DELETE FROM books WHERE id = 1; CREATE TABLE notes (id int PRIMARY KEY, user_id text); CALL sync_track('notes', 'user_id')");
    let mut slow = cluster.connect();
    slow.run("BEGIN; UPDATE books SET page = 1 WHERE id = 11");
    let from = |db: &mut Session, arguments: &str| {
        let cursor = Some(db.one(&format!("SELECT sync_cursor_from_time('user1', {arguments})")));
        Device { cursor, page_size: 1, ..Device::new("user1") }
    };
    let mut device = from(&mut db, "'2020-01-01 01:25'");
    assert_eq!(
        device.sync_ops(&mut db),
        ["delete books 1", "upsert books 81", "upsert books 91", "reset notes"]
    );
    slow.run("COMMIT");
    assert_eq!(device.sync_ops(&mut db), ["upsert books 11"]);

    let exact = from(&mut db, "'2020-01-01 01:25', '{books}', margin => '0'");
    assert_eq!(
        Device { only: Some("{books}".into()), ..exact }.sync_ops(&mut db),
        ["delete books 1", "upsert books 91", "upsert books 11"]
    );
    assert_eq!(from(&mut db, "'-infinity'").sync_ops(&mut db).len(), 11);
    assert_eq!(from(&mut db, "now() + interval '1 hour'").sync_ops(&mut db)[0], "reset books");
    db.run("TRUNCATE books");
    assert_eq!(from(&mut db, "'2020-01-01 01:25'").sync_ops(&mut db)[0], "reset books");
}

#[test]
fn bad_arguments_change_nothing() {
    let (_cluster, mut db) = library(1, &[]);
    db.refuses(TRACK_TIME, "55000");
    db.run(TRACK);
    for (arguments, sqlstate) in [
        ("stamp => NULL", "22004"),
        ("stamp => 'page'", "42804"),
        ("backfill_from => '{page}'", "42804"),
        ("backfill_from => '{nope}'", "42703"),
        ("batch_size => 0", "22023"),
    ] {
        db.refuses(&format!("CALL sync_track_time('books', {arguments})"), sqlstate);
    }
    db.refuses("SELECT sync_cursor_from_time('a', NULL)", "22004");
    db.refuses("SELECT sync_cursor_from_time('a', now(), margin => '-1 s')", "22023");
    assert_eq!(db.one("SELECT stamp IS NULL, state FROM sync_tables"), "t|ready");
}

#[test]
fn the_backfill_leaves_most_rows_in_their_blocks() {
    let (_cluster, mut db) = library(20_000, &["autovacuum = off"]);
    db.run(TRACK);
    let size = "SELECT pg_relation_size('books')";
    let before: f64 = db.one(size).parse().unwrap();
    db.run(TRACK_TIME);
    assert_eq!(db.one("SELECT count(*) FROM books WHERE synced_at = updated_at"), "20000");
    // These narrow rows get a third longer, so moving them all would give 2.4.
    let growth = db.one(size).parse::<f64>().unwrap() / before;
    assert!(growth < 1.6, "{growth}");
}

#[test]
fn attached_rows_with_no_stamp_are_reported_and_filled_by_the_same_call() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE books (id int PRIMARY KEY, user_id text, updated_at timestamptz, deleted_at timestamptz) PARTITION BY LIST (id)",
        TRACK,
        TRACK_TIME,
    ]);
    for (id, stamp, problems) in [(1, "now()", "0"), (2, "NULL", "1")] {
        db.run(&format!(
            "CREATE TABLE part{id} (LIKE books INCLUDING DEFAULTS); INSERT INTO part{id} (id, synced_at) VALUES ({id}, {stamp});
             ALTER TABLE books ATTACH PARTITION part{id} FOR VALUES IN ({id})"
        ));
        assert_eq!(db.one("SELECT count(*) FROM sync_check()"), problems);
    }
    db.run(TRACK_TIME);
    assert_eq!(db.one("SELECT count(synced_at) FROM books"), "2");
    assert_adopted(&mut db);
}
