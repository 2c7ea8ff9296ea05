use syncfeed_tests::*;

#[test]
fn what_would_make_a_page_wrong_is_reported_refused_and_mended_by_tracking_again() {
    let (_cluster, mut db, mut alice) = books("");
    for (damage, problem) in [
        ("ALTER TABLE books DISABLE TRIGGER zzz_syncfeed_stamp", "is disabled"),
        ("ALTER TABLE books ENABLE REPLICA TRIGGER zzz_syncfeed_after", "is disabled"),
        ("DROP TRIGGER zzz_syncfeed_stamp ON books", "is missing"),
        ("DROP TRIGGER zzz_syncfeed_truncate ON books", "is missing"),
        ("DROP INDEX books_sync_idx", "missing or invalid"),
        (
            "UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'books_sync_idx'::regclass; ALTER TABLE books SET (fillfactor = 90)",
            "missing or invalid",
        ),
    ] {
        db.run(damage);
        let found =
            db.one("SELECT table_name, severity, problem FROM sync_check() WHERE hint <> ''");
        assert!(found.starts_with("books|error|") && found.contains(problem), "{damage}: {found}");
        db.run("UPDATE books SET page = coalesce(page, 0) + 1");
        db.refuses("SELECT sync_pull('alice')", "55000");
        db.run("CALL sync_track('books', 'user_id')");
        assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
        alice.sync(&mut db);
        alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
    }
}

#[test]
fn a_key_that_was_not_unique_for_a_time_stops_the_feed_and_then_resets() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("ALTER TABLE books DROP CONSTRAINT books_pkey");
    db.refuses("SELECT sync_pull('alice')", "55000");
    assert!(db.one("SELECT problem FROM sync_check()").contains("no longer unique"));
    db.run("ALTER TABLE books ADD PRIMARY KEY (id)");
    assert_eq!(alice.sync_ops(&mut db)[0], "reset books");
}

#[test]
fn other_trouble_is_found() {
    let (_cluster, mut db, _) = books("");
    db.run("CREATE FUNCTION same(text) RETURNS text LANGUAGE sql AS 'SELECT $1'; CALL sync_track_reads('books', 'id', normalizer => 'same'); CALL sync_track_time('books')");
    for (trouble, problem) in [
        ("ALTER TABLE books ENABLE ROW LEVEL SECURITY", "no identity function"),
        (
            "DELETE FROM books; UPDATE syncfeed.history SET written_at = now() - interval '61 days'",
            "not being pruned",
        ),
        (
            "INSERT INTO books SELECT id, 'a' FROM generate_series(5, 100004) id; DELETE FROM books",
            "not being pruned",
        ),
        ("DROP FUNCTION same", "normalizer"),
        ("DROP INDEX books_sync_time_idx", "synced_at"),
        ("CREATE TABLE child () INHERITS (books)", "inheritance"),
        ("ALTER EVENT TRIGGER syncfeed_ddl_ends DISABLE", "event trigger"),
        ("DELETE FROM syncfeed.tracked; UPDATE books SET page = 1", "is not tracked"),
    ] {
        db.run(&format!("BEGIN; {trouble}"));
        assert!(db.one("SELECT problem FROM sync_check()").contains(problem), "{trouble}");
        db.run("ROLLBACK");
    }
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
}

#[test]
fn sync_tables_shows_options_state_and_size_of_what_the_caller_may_read() {
    let (_cluster, mut db, _) = books(", notify => true, exclude => '{page}'");
    db.run("DELETE FROM books WHERE id < 3");
    let shown = "SELECT table_name, feed, state, owner, key, exclude, notify, tombstones, index_bytes = pg_relation_size('books_sync_idx'), phase FROM sync_tables";
    assert_eq!(db.one(shown), "books|default|ready|user_id|{id}|{page}|t|2|t|");
    db.run("CREATE ROLE app; SET ROLE app");
    assert_eq!(db.rows(shown), NOTHING);
    db.run("RESET ROLE; GRANT SELECT ON books TO app; SET ROLE app");
    assert_eq!(db.rows(shown).len(), 1);
}

#[test]
fn a_cursor_can_be_described() {
    let (_cluster, mut db, _) = books("");
    let mut device = Device { page_size: 2, ..Device::new("alice") };
    device.page(&mut db);
    let describe = format!(
        "SELECT d ->> 'standing', d #>> '{{round,table}}', d #>> '{{round,step}}' FROM sync_describe_cursor('{}') d",
        device.cursor.unwrap()
    );
    assert_eq!(db.one(&describe), "honoured|books|full pass");
    db.run("SELECT sync_resync()");
    assert!(db.one(&describe).starts_with("foreign|"));
}

#[test]
fn an_owner_that_was_given_another_kind_than_its_feeds_is_found() {
    let (_cluster, mut db, _) = books("");
    db.run("CREATE TABLE notes (id int PRIMARY KEY, u text); CALL sync_track('notes', 'u'); ALTER TABLE notes ALTER u TYPE uuid USING u::uuid");
    let problem = r#"the owner columns of feed "default" are of several kinds: text, uuid"#;
    assert_eq!(db.one("SELECT problem FROM sync_check()"), problem);
}
