//! `sync_allow_push`

use super::*;

#[test]
fn it_opens_one_table_for_the_ops_that_it_lists_and_resets_nothing() {
    let (_cluster, mut db) = closed_boards();
    let mut device = Device::new("ann");
    device.sync(&mut db);
    let changes = not_atomic(&[
        change("insert", "lists", 11, json!({"board_id": 1})),
        upsert("lists", 12, json!({"board_id": 1})),
        change("update", "lists", 10, json!({})),
        upsert("lists", 10, json!({"name": "edited"})),
        upsert("lists", 20, json!({"name": "list 2"})),
        delete("lists", 99),
        upsert("cards", 100, json!({})),
    ]);
    for (ops, expected) in [
        (None, "-------"),
        (Some("{}"), "-------"),
        (Some("{ INSERT }"), "++--+--"),
        (Some("{delete,update}"), "--++++-"),
    ] {
        ops.inspect(|ops| db.run(&format!("CALL sync_allow_push('lists', '{ops}')")));
        db.run("BEGIN");
        let outcomes = outcomes(&mut db, changes.clone())
            .concat()
            .replace("applied", "+")
            .replace("42501", "-");
        assert_eq!(outcomes, expected, "{ops:?}");
        db.run("ROLLBACK");
    }
    assert_eq!(device.sync_ops(&mut db), NOTHING);
}

#[test]
fn a_soft_delete_needs_delete_however_it_is_sent() {
    let (_cluster, mut db) = library();
    db.run("CALL sync_allow_push('books', '{update}')");
    refusal(&mut db, json!([upsert("books", 1, json!({"is_deleted": true}))]), "42501");
    db.run("CALL sync_allow_push('books', '{delete}', columns => '{}')");
    assert_eq!(outcomes(&mut db, json!([delete("books", 1)])), ["applied"]);
}

#[test]
fn a_column_that_is_not_listed_is_not_written() {
    let (_cluster, mut db) = closed_boards();
    db.run("CALL sync_allow_push('members', '{update}', '{muted}'); CALL sync_allow_push('cards', columns => '{NAME}'); CALL sync_allow_push('lists', columns => '{}')");
    for (change, field, expected) in [
        (
            membership("update", "ann", 2, json!({"muted": true, "may_write": false})),
            "muted",
            "applied|true",
        ),
        (
            membership("upsert", "ann", 2, json!({"muted": false, "may_write": true})),
            "may_write",
            "merged|false",
        ),
        (upsert("cards", 100, json!({"votes": "many"})), "votes", "merged|0"),
        (upsert("cards", 100, json!({"list_id": 20})), "list_id", "merged|10"),
        (
            upsert("cards", 101, json!({"list_id": 20, "name": "new", "votes": "0"})),
            "board_id",
            "applied|2",
        ),
        (upsert("cards", 102, json!({"list_id": 20, "votes": 99})), "votes", "merged|0"),
        (upsert("lists", 11, json!({"board_id": 1})), "board_id", "applied|1"),
        (upsert("lists", 11, json!({"board_id": 2})), "board_id", "merged|1"),
    ] {
        assert_eq!(answer(&mut db, change.clone(), field), expected, "{change}");
    }
    refusal(&mut db, json!([membership("upsert", "ann", 3, json!({}))]), "42501");
}

#[test]
fn the_author_is_set_and_only_she_may_update_or_delete() {
    let (_cluster, mut db) = closed_boards();
    db.run("CALL sync_allow_push('cards', author => 'author')");
    for (change, expected) in [
        (upsert("cards", 101, json!({"list_id": 10})), "applied|ann"),
        (upsert("cards", 102, json!({"list_id": 10, "author": "ben"})), "merged|ann"),
        (upsert("cards", 101, json!({"name": "edited", "author": "ben"})), "merged|ann"),
        (change("insert", "cards", 100, json!({})), "conflict|ben"),
        (upsert("cards", 101, json!({"is_draft": true})), "applied|"),
        (upsert("cards", 101, json!({"is_draft": false})), "applied|ann"),
        (delete("cards", 101), "applied|"),
    ] {
        assert_eq!(answer(&mut db, change.clone(), "author"), expected, "{change}");
    }
    let changes = [upsert("cards", 100, json!({"author": "ann"})), delete("cards", 100)];
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["42501"; 2]);
    assert!(refusal(&mut db, json!([delete("cards", 100)]), "42501").contains("author"));
    assert!(!refusal(&mut db, json!([delete("cards", 300)]), "42501").contains("author"));

    db.run(
        "CREATE TABLE likes (board_id int, who text, PRIMARY KEY (board_id, who));
         CALL sync_track('likes', 'board_id', groups => 'my_boards'); CALL sync_allow_push('likes', author => 'who')",
    );
    let like = |key| json!({"table": "likes", "op": "insert", "key": key});
    let likes = [like(json!({"board_id": 1})), like(json!({"board_id": 2, "who": "ben"}))];
    assert_eq!(outcomes(&mut db, not_atomic(&likes)), ["applied", "42501"]);
}

#[test]
fn its_groups_narrow_those_that_she_may_write_to_and_never_widen_them() {
    let (_cluster, mut db) = closed_boards();
    db.run("CALL sync_allow_push('lists', groups => 'writable_boards')");
    let changes = not_atomic(&[
        upsert("lists", 11, json!({"board_id": 1})),
        upsert("lists", 21, json!({"board_id": 2})),
        upsert("lists", 10, json!({"board_id": 2})),
        upsert("lists", 20, json!({"board_id": 1})),
        upsert("lists", 30, json!({})),
    ]);
    assert_eq!(outcomes(&mut db, changes.clone()), ["applied", "42501", "42501", "42501", "42501"]);
    db.run("CREATE OR REPLACE FUNCTION writable_boards(who text) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT 3; END");
    assert_eq!(outcomes(&mut db, changes), ["42501"; 5]);

    // What the function reads decides who may write, so that is closed too.
    let warnings = db.warnings(
        "CREATE TABLE editors (id int PRIMARY KEY, user_id text); CALL sync_track('editors', 'user_id');
         CREATE FUNCTION edited(who text) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT id FROM editors WHERE user_id = who; END;
         CALL sync_allow_push('lists', groups => 'edited')",
    );
    assert!(warnings.concat().contains("refuses \"editors\""), "{warnings:?}");
}

#[test]
fn it_follows_renames_stays_when_the_table_is_tracked_again_and_is_checked() {
    let (_cluster, mut db) = closed_boards();
    db.run("CALL sync_allow_push('cards', '{update,insert}', '{votes,name}', 'author', 'writable_boards')");
    db.run("ALTER TABLE cards RENAME author TO made_by; ALTER TABLE cards DROP votes; ALTER FUNCTION writable_boards RENAME TO writable");
    let (definition, shown) = (
        "SELECT definition FROM sync_tables WHERE table_name = 'cards'",
        "SELECT push FROM sync_tables WHERE push IS NOT NULL",
    );
    let calls = db.one(definition);
    db.run(calls.lines().next().unwrap());
    let rule = r#"{"ops": ["insert", "update"], "author": "made_by", "groups": "writable", "columns": ["name"]}"#;
    assert_eq!(db.one(shown), rule);
    db.run(&format!("CALL sync_untrack('cards'); {calls}"));
    assert_eq!(db.one(shown), rule);
    db.refuses("ALTER TABLE cards DROP made_by", "2BP01");
    db.refuses("DROP FUNCTION writable", "2BP01");
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);

    db.run("ALTER TABLE cards ADD edited date; CALL sync_merge_rule('cards', 'edited')");
    db.run("CALL sync_allow_push('members', groups => 'writable'); CALL sync_unshare('members', 'board_id')");
    assert_eq!(
        db.rows("SELECT table_name, severity FROM sync_check()"),
        ["cards|warning", "members|error"]
    );
    refusal(&mut db, json!([membership("upsert", "ann", 1, json!({}))]), "55000");
}

#[test]
fn bad_arguments_are_refused() {
    let (_cluster, mut db) = closed_boards();
    db.run(
        "CREATE TABLE genres (id int PRIMARY KEY, u text); CREATE TABLE notes (LIKE genres INCLUDING ALL); CREATE ROLE app;
         CALL sync_track('genres', everyone => true); CALL sync_track('notes', 'u');
         CREATE FUNCTION by_number(int) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT 1; END;
         CREATE FUNCTION names(text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT ''; END",
    );
    for (arguments, sqlstate) in [
        ("'cards', NULL", "22004"),
        ("'cards', '{upsert}'", "22023"),
        ("'cards', '{NULL}'", "22023"),
        ("'cards', columns => '{nope}'", "42703"),
        ("'cards', author => 'votes'", "42804"),
        ("'cards', groups => 'nope'", "42883"),
        ("'cards', groups => 'names'", "42804"),
        ("'cards', groups => 'by_number'", "42804"),
        ("'notes', groups => 'my_boards'", "22023"),
        ("'genres'", "22023"),
        ("'pg_class'", "55000"),
    ] {
        db.refuses(&format!("CALL sync_allow_push({arguments})"), sqlstate);
    }
    db.run("SET ROLE app");
    db.refuses("CALL sync_allow_push('cards')", "42501");
}

#[test]
fn a_push_that_waits_for_the_call_holds_no_row_and_obeys_the_new_rule() {
    let (cluster, mut db) = library();
    db.run("BEGIN; CALL sync_allow_push('books', '{}')");
    let pushing = Background::start(
        &cluster,
        &select("*", "ann", json!([upsert("books", 1, json!({"page": 2}))])),
    );
    db.wait_until_blocked(pushing.pid);
    db.run("SELECT FROM books FOR UPDATE NOWAIT; COMMIT");
    assert_eq!(pushing.end().0, "42501");
}

#[test]
fn a_delete_obeys_a_clock_that_devices_may_not_set() {
    let (_cluster, mut db) = library();
    db.run("CALL sync_merge_rule('books', 'page'); CALL sync_allow_push('books', columns => '{}')");
    let changes = [0, 2].map(|page| change("delete", "books", 1, json!({"page": page})));
    assert_eq!(outcomes(&mut db, json!(changes)), ["stale", "applied"]);
    assert_eq!(db.one("SELECT page, is_deleted FROM books WHERE id = 1"), "1|t");
}
