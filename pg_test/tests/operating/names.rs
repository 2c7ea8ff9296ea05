//! Devices know a table by its name, so a name must not quietly come to mean another table.

use syncfeed_tests::*;

const SWAPPED: &str = "table \"books\" is not tracked, but a tracked table used to have its name";
const FINDINGS: &str = "SELECT table_name, severity FROM sync_check()";

#[test]
fn a_table_that_takes_a_tracked_name_is_reported_until_it_is_tracked() {
    for swap in [
        "ALTER TABLE books RENAME TO retired; ALTER TABLE fresh RENAME TO books",
        "DROP TABLE books; ALTER TABLE fresh RENAME TO books",
        "DROP TABLE books; CREATE TABLE books (LIKE fresh INCLUDING ALL); INSERT INTO books TABLE fresh",
        "ALTER TABLE books SET SCHEMA old; ALTER TABLE fresh RENAME TO books",
    ] {
        let (_cluster, mut db, mut alice) = books("");
        db.run("UPDATE books SET page = 1; CREATE SCHEMA old; CREATE TABLE fresh (LIKE books INCLUDING ALL); INSERT INTO fresh TABLE books");
        assert_eq!(db.warnings(swap), [SWAPPED], "{swap}");
        assert_eq!(db.warnings("ALTER TABLE books ADD note text"), NOTHING);
        db.run("CALL sync_prune('0')");
        assert_eq!(db.rows(FINDINGS), ["books|error"]);

        db.run("DELETE FROM books WHERE id = 1");
        db.run("CALL sync_track('books', 'user_id')");
        assert_eq!(db.rows(FINDINGS), NOTHING);
        alice.sync(&mut db);
        alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
    }
}

#[test]
fn a_swap_of_schemas_is_found_and_untracking_settles_it() {
    let (_cluster, mut db) = database(&[
        "CREATE SCHEMA live; CREATE SCHEMA next; CREATE TABLE live.t (id int PRIMARY KEY, u text); CREATE TABLE next.t (LIKE live.t);
         CALL sync_track('live.t', 'u'); ALTER SCHEMA live RENAME TO old",
    ]);
    assert_eq!(
        db.warnings("ALTER SCHEMA next RENAME TO live"),
        [SWAPPED.replace("books", "live.t")]
    );
    assert_eq!(db.rows(FINDINGS), ["live.t|error"]);
    db.run("CALL sync_untrack('live.t')");
    assert_eq!(db.rows(FINDINGS), NOTHING);
}

#[test]
fn a_name_that_was_given_up_on_purpose_is_free() {
    let (_cluster, mut db, _) = books("");
    for ddl in [
        "ALTER TABLE books RENAME TO novels; CREATE VIEW books AS TABLE novels",
        "DROP VIEW books; ALTER TABLE novels RENAME TO books",
        "CALL sync_untrack('books'); DROP TABLE books; CREATE TABLE books (id int)",
    ] {
        assert_eq!(db.warnings(ddl), NOTHING, "{ddl}");
        assert_eq!(db.rows(FINDINGS), NOTHING, "{ddl}");
    }
}

#[test]
fn two_tables_of_a_feed_never_share_a_name() {
    let (_cluster, mut db) = database(&[
        r#"CREATE SCHEMA a; CREATE TABLE a.b (id int PRIMARY KEY, u text); CREATE TABLE "a.b" (LIKE a.b INCLUDING ALL); CALL sync_track('a.b', 'u')"#,
    ]);
    db.refuses(r#"CALL sync_track('"a.b"', 'u')"#, "42P07");
    db.run(r#"CALL sync_track('"a.b"', 'u', feed => 'other')"#);
    db.refuses(r#"CALL sync_track('"a.b"', 'u')"#, "42P07");

    // Release 0.1.0 let such a pair into one feed.
    db.run(
        r#"UPDATE syncfeed.tracked SET config = jsonb_set(config, '{tracking,feed}', '"default"')"#,
    );
    db.refuses("SELECT sync_pull('x')", "55000");
    db.run(r#"ALTER TABLE "a.b" RENAME TO c"#);
    assert_eq!(Device::new("x").sync_ops(&mut db), ["reset a.b", "reset c"]);
    db.refuses(r#"ALTER TABLE c RENAME TO "a.b""#, "42P07");
}

#[test]
fn a_swap_does_not_publish_a_private_column_in_silence() {
    let (_cluster, mut db, _) = books(", exclude => '{page}'");
    db.run("CREATE TABLE fresh (LIKE books INCLUDING ALL); DROP TABLE books; ALTER TABLE fresh RENAME TO books");
    assert!(db.one("SELECT hint FROM sync_check()").contains("exclude => '{page}'"));
    let warnings = db.warnings("CALL sync_track('books', 'user_id')");
    assert!(
        warnings.iter().any(|it| it.starts_with(r#"column "page" of table "books" was private"#))
    );
}
