//! What `parent` refuses, and the ways in which it may be typed.

use super::*;

const COLUMNS: &str = "SELECT attrelid::regclass, attname FROM pg_attribute WHERE attrelid IN ('cards'::regclass, 'tasks'::regclass) AND NOT attisdropped ORDER BY 1, 2";

#[test]
fn a_refused_call_leaves_the_table_as_it_was() {
    let (_cluster, mut db) = database(&[
        &tables(PLAIN),
        TRACK_LISTS,
        "CREATE FUNCTION mine(who text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT who; END;
         CREATE TABLE pairs (a int, b int, user_id text, PRIMARY KEY (a, b)); CALL sync_track('pairs', 'user_id');
         CREATE TABLE common (id int PRIMARY KEY); CALL sync_track('common', everyone => true);
         CREATE TABLE teams (id int PRIMARY KEY, team text); CALL sync_track('teams', 'team', groups => 'mine');
         CREATE TABLE loose (id int PRIMARY KEY DEFERRABLE, user_id text); CALL sync_track('loose', 'user_id');
         ALTER TABLE cards ADD other int, ADD up int REFERENCES cards, ADD n int, ADD made int GENERATED ALWAYS AS (list_id) STORED,
             ADD twice int REFERENCES lists REFERENCES teams",
    ]);
    let before = db.rows(COLUMNS);
    for (arguments, state) in [
        ("'user_id', parent => 'nope'", "42703"),
        ("'user_id', parent => 'other'", "42830"),
        ("'user_id', parent => 'twice'", "42830"),
        ("'user_id', parent => 'other', parent_table => 'pairs'", "42830"),
        ("'user_id', parent => 'other', parent_table => 'loose'", "42830"),
        ("'user_id', parent => 'other', parent_table => 'tasks'", "55000"),
        ("'user_id', parent => 'other', parent_table => 'common'", "22023"),
        ("'user_id', parent => 'up'", "42P19"),
        ("'user_id', parent => 'title', parent_table => 'lists'", "42804"),
        ("'n', parent => 'list_id'", "42804"),
        ("'user_id', parent => 'list_id', groups => 'mine'", "42804"),
        ("'team', parent => 'other', parent_table => 'teams'", "42804"),
        ("'team', parent => 'other', parent_table => 'teams', groups => 'nope'", "42883"),
        ("'user_id', parent => 'list_id', parent_owner => 'title'", "22023"),
        ("'user_id', parent => 'list_id', parent_owner => 'nope'", "42703"),
        ("'user_id', parent => 'made', parent_table => 'lists'", "22023"),
        ("'list_id', parent => 'list_id'", "22023"),
        ("'sync_version', parent => 'list_id'", "22023"),
        ("'title', parent_table => 'lists'", "22023"),
        ("everyone => true, parent => 'list_id'", "22023"),
        ("'user_id', everyone => true, parent => 'list_id'", "22023"),
        ("'user_id', parent => 'list_id', exclude => '{nope}'", "42703"),
    ] {
        db.refuses(&format!("CALL sync_track('cards', {arguments})"), state);
        assert_eq!(db.rows(COLUMNS), before, "{arguments}");
    }
    db.refuses("CALL sync_share('cards', 'user_id', parent => 'list_id')", "55000");
    assert_eq!(db.rows(COLUMNS), before);
}

#[test]
fn a_cycle_and_a_copy_in_a_partition_key_are_refused() {
    let (_cluster, mut db) = family(PLAIN);
    db.run("ALTER TABLE lists ADD pinned int REFERENCES tasks; CREATE TABLE parted (id int, list_id int REFERENCES lists, user_id text) PARTITION BY LIST (lower(user_id))");
    db.refuses("CALL sync_track('lists', 'user_id', parent => 'pinned')", "42P19");
    db.refuses("CALL sync_share('lists', 'pinner', parent => 'pinned')", "42P19");
    db.refuses("CALL sync_track('parted', 'user_id', parent => 'list_id')", "22023");
}

#[test]
fn a_column_keeps_its_parent_until_it_is_untracked_or_unshared() {
    let (_cluster, mut db) = family(PLAIN);
    db.run("CALL sync_share('tasks', 'also', parent => 'card_id')");
    for call in [
        "sync_track('tasks', 'user_id')",
        "sync_track('tasks', 'title')",
        "sync_share('tasks', 'also')",
        "sync_share('tasks', 'user_id')",
    ] {
        db.refuses(&format!("CALL {call}"), "22023");
    }
    db.run("CALL sync_unshare('tasks', 'also'); CALL sync_share('tasks', 'also'); UPDATE tasks SET also = 'eve'");
    assert_eq!(db.one("SELECT DISTINCT also FROM tasks"), "eve");
    assert_all_follow(&mut db);
}

#[test]
fn names_may_be_typed_as_people_type_them() {
    let (_cluster, mut db) = database(&[
        r#"CREATE SCHEMA "My App"; CREATE TABLE "My App"."Li'st" ("Id" text COLLATE "C" PRIMARY KEY, "User Id" text COLLATE "C");
           CREATE TABLE "My App"."Ca""rd" (id int PRIMARY KEY, "listId" varchar(9) REFERENCES "My App"."Li'st");
           INSERT INTO "My App"."Li'st" VALUES ('a', 'ann'); INSERT INTO "My App"."Ca""rd" VALUES (1, 'a');
           CALL sync_track('"My App"."Li''st"', 'user id')"#,
    ]);
    let card = r#""My App"."Ca""rd""#;
    db.run(&format!(
        r#"CALL sync_track('{card}', '"User Id"', parent => 'LISTID', parent_owner => ' user id ')"#
    ));
    let view = "SELECT owner, parent, parent_table, parent_owner FROM sync_tables WHERE parent IS NOT NULL";
    assert_eq!(db.one(view), "User Id|listId|My App.Li'st|User Id");
    let definition = db.one("SELECT definition FROM sync_tables WHERE parent IS NOT NULL");
    db.run(&format!(
        r#"CALL sync_untrack('{card}'); {definition} UPDATE "My App"."Li'st" SET "User Id" = 'ben'"#
    ));
    assert_eq!(db.one(view), "User Id|listId|My App.Li'st|User Id");
    assert_eq!(
        db.one(&format!(r#"SELECT "User Id", pg_collation_for("User Id") FROM {card}"#)),
        r#"ben|"C""#
    );
}
