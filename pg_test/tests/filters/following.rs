//! DDL on what a table's filter names.

use super::*;

const PARTS: &str = "
    CREATE SCHEMA lib; CREATE TYPE lib.status AS ENUM ('draft', 'final'); CREATE FUNCTION lib.is_even(int) RETURNS boolean IMMUTABLE RETURN $1 % 2 = 0;
    ALTER TABLE books ADD status lib.status DEFAULT 'final'; UPDATE books SET status = 'draft' WHERE id = 3; UPDATE books SET page = id";
const FILTER: &str = "status <> 'draft' AND NOT lib.is_even(page) AND title <> 'page'";

#[test]
fn it_follows_renames_of_all_that_it_names() {
    let (cluster, mut db, mut alice) = filtered(PARTS, FILTER);
    for (ddl, resets) in [
        ("ALTER FUNCTION lib.is_even RENAME TO halves", false),
        ("ALTER FUNCTION lib.halves SET SCHEMA public", false),
        ("ALTER TYPE lib.status RENAME TO state", false),
        ("ALTER SCHEMA lib RENAME TO \"Li.b\"", false),
        ("ALTER TABLE books ALTER title TYPE varchar", false),
        (
            "CREATE OR REPLACE FUNCTION halves(int) RETURNS boolean IMMUTABLE RETURN $1 % 2 = 0",
            false,
        ),
        ("ALTER TYPE \"Li.b\".state RENAME VALUE 'draft' TO 'sketch'", true),
        (
            "ALTER TABLE books RENAME page TO \"Leaf\"; ALTER TABLE books RENAME status TO page",
            true,
        ),
        ("ALTER TABLE books RENAME TO tomes; ALTER TABLE tomes RENAME TO books", true),
    ] {
        db.run(ddl);
        assert_eq!(!alice.sync(&mut cluster.connect()).is_empty(), resets, "{ddl}");
        assert_eq!(
            Device::new("alice").sync_ops(&mut db),
            ["reset books", "upsert books 1"],
            "{ddl}"
        );
        assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
    }
    assert_eq!(
        db.one("SELECT filter FROM sync_tables"),
        r#"((page <> 'sketch'::"Li.b".state) AND (NOT public.halves("Leaf")) AND ((title)::text <> 'page'::text))"#
    );
}

#[test]
fn what_it_needs_cannot_be_taken_away() {
    let (_cluster, mut db, mut alice) = filtered(PARTS, FILTER);
    for ddl in [
        "ALTER TABLE books DROP page",
        "ALTER TABLE books ALTER page TYPE text",
        "DROP FUNCTION lib.is_even",
        "DROP SCHEMA lib CASCADE",
        "ALTER FUNCTION lib.is_even STABLE; CREATE OR REPLACE FUNCTION lib.is_even(int) RETURNS boolean STABLE RETURN now() IS NULL",
    ] {
        db.refuses(ddl, "2BP01");
    }
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    db.run("DROP TABLE books; DROP SCHEMA lib CASCADE");
}

#[test]
fn ddl_that_changes_which_rows_pass_resets() {
    let (_cluster, mut db, mut alice) = filtered(PARTS, "id < 0");
    db.run(&format!("CALL sync_track('books', 'user_id', columns => '{{id}}', filter => $${FILTER} AND title > 'a'$$)"));
    alice.sync(&mut db);
    for (ddl, left) in [
        ("ALTER TABLE books ALTER page TYPE int USING page + 1", &[2][..]),
        (
            "CREATE OR REPLACE FUNCTION lib.is_even(int) RETURNS boolean IMMUTABLE RETURN false",
            &[1, 2],
        ),
        (
            "UPDATE books SET title = 'Z' WHERE id = 1; ALTER TABLE books ALTER title TYPE text COLLATE \"C\"",
            &[2],
        ),
    ] {
        db.run(ddl);
        alice.sync(&mut db);
        assert_eq!(ids(&alice), left, "{ddl}");
    }
    if let Some(collation) = dictionary_order(&mut db) {
        db.run(&format!("ALTER TABLE books ALTER title TYPE text COLLATE {collation}"));
        alice.sync(&mut db);
        assert_eq!(ids(&alice), [1, 2]);
    }
}

#[test]
fn one_that_was_broken_unnoticed_is_reported_and_shows_no_row() {
    let (_cluster, mut db, _) = filtered(PARTS, FILTER);
    db.run("ALTER EVENT TRIGGER syncfeed_ddl_ends DISABLE; DROP FUNCTION lib.is_even; ALTER EVENT TRIGGER syncfeed_ddl_ends ENABLE ALWAYS");
    db.refuses("SELECT sync_pull('alice')", "42883");
    assert!(db.one("SELECT problem FROM sync_check()").starts_with("its filter cannot be run"));
    assert_eq!(db.one("SELECT state FROM sync_tables"), "broken");
    db.run("DROP SCHEMA IF EXISTS unrelated");
    db.run(&track("page = 2"));
    assert_eq!(Device::new("alice").sync_ops(&mut db), ["reset books", "upsert books 2"]);
}

#[test]
fn a_connection_does_not_run_it_with_an_old_idea_of_a_type() {
    let types = "CREATE TYPE span AS (low int, high int); CREATE DOMAIN small AS int";
    let (_cluster, mut db, mut alice) =
        filtered(types, "ROW(page, id)::span >= ROW(id::small, 0)::span");
    db.run(
        "INSERT INTO books VALUES (5, 'alice', '', 9); ALTER DOMAIN small ADD CHECK (VALUE <> 6)",
    );
    db.refuses("INSERT INTO books VALUES (6, 'alice', '', 9)", "23514");
    db.run("INSERT INTO books VALUES (7, 'alice', '', 9); ALTER TYPE span ALTER ATTRIBUTE low TYPE text");
    db.run("INSERT INTO books VALUES (1900000000, 'alice', '', 2000000000), (8, 'alice', '', 10)");
    alice.sync(&mut db);
    assert_eq!(ids(&alice), [1, 2, 3, 5, 7, 1900000000]);
}

#[test]
fn casts_fields_and_text_search_configurations_are_followed_too() {
    let (_cluster, mut db, mut alice) = filtered(
        "CREATE TYPE stage AS ENUM ('draft', 'final'); CREATE FUNCTION name_of(stage) RETURNS text IMMUTABLE RETURN 'final';
         CREATE CAST (stage AS text) WITH FUNCTION name_of; CREATE TYPE place AS (x int, y int); CREATE TEXT SEARCH CONFIGURATION words (COPY = simple);
         ALTER TABLE books ADD stage stage DEFAULT 'final', ADD place place; UPDATE books SET place = (id, id)",
        "stage::text <> 'draft'",
    );
    db.run("CREATE OR REPLACE FUNCTION name_of(stage) RETURNS text IMMUTABLE RETURN 'draft'");
    assert_eq!(alice.sync_ops(&mut db), ["reset books"]);
    db.refuses("DROP FUNCTION name_of CASCADE", "2BP01");
    db.run(&track(
        "place <> '(1,1)'::place AND (place).y < 3 AND to_tsvector('words', title) @@ 'book'",
    ));
    db.run("ALTER TYPE place ADD ATTRIBUTE z int; ALTER TEXT SEARCH CONFIGURATION words RENAME TO terms");
    db.refuses("ALTER TYPE place DROP ATTRIBUTE y", "2BP01");
    db.refuses("DROP TEXT SEARCH CONFIGURATION terms", "2BP01");
    assert_eq!(Device::new("alice").sync_ops(&mut db), ["reset books", "upsert books 2"]);
}

#[test]
fn a_rename_does_not_undo_a_call_that_it_waited_for() {
    let (cluster, mut db, _) = filtered(PARTS, "lib.is_even(page)");
    let filter = "lib.is_even(page) AND id < 0";
    // The first call changes the filter, and the second only another option.
    for (hidden, state) in [("{title}", "40001"), ("{title,status}", "")] {
        let mut tracking = cluster.connect();
        tracking.run(&format!("BEGIN; CALL sync_track('books', 'user_id', exclude => '{hidden}', filter => '{filter}')"));
        let renaming = Background::start(&cluster, "ALTER FUNCTION lib.is_even RENAME TO halves");
        db.wait_until_blocked(renaming.pid);
        tracking.run("COMMIT");
        assert_eq!(renaming.end().0, state);
        assert_eq!(db.one("SELECT exclude, state FROM sync_tables"), format!("{hidden}|ready"));
    }
}
