//! DDL at either end of a link, and links that are broken.

use super::*;

#[test]
fn a_link_follows_renames_and_wider_integers() {
    let (_cluster, mut db) = family(PLAIN);
    db.run(
        "CREATE SCHEMA one; ALTER TABLE lists SET SCHEMA one; ALTER TABLE cards SET SCHEMA one; ALTER TABLE tasks SET SCHEMA one;
         ALTER SCHEMA one RENAME TO two; SET search_path = two, public; ALTER TABLE cards RENAME TO sheets;
         ALTER TABLE sheets RENAME id TO number; ALTER TABLE sheets RENAME user_id TO holder; ALTER TABLE tasks RENAME card_id TO sheet;
         ALTER TABLE sheets ALTER number TYPE bigint; ALTER TABLE lists ALTER user_id TYPE varchar",
    );
    db.run("UPDATE lists SET user_id = 'eve' WHERE id = 1; INSERT INTO tasks VALUES (1, 20)");
    assert_eq!(owners(&mut db), ["1|ben", "100|eve", "200|ben", "300|"]);
    let view =
        "SELECT parent, parent_table, parent_owner FROM sync_tables WHERE table_name = 'two.tasks'";
    assert_eq!(db.one(view), "sheet|two.sheets|holder");
    assert_eq!(problems(&mut db), NOTHING);
}

#[test]
fn what_a_child_needs_cannot_be_taken_away() {
    let (_cluster, mut db) = family(None);
    db.run("CREATE EXTENSION citext; CREATE FUNCTION mine(who text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT who; END");
    db.run("CALL sync_share('lists', 'title'); CALL sync_share('cards', 'heading', parent => 'list_id', parent_table => 'lists', parent_owner => 'title')");
    for statement in [
        "DROP TABLE lists",
        "DROP TABLE cards CASCADE",
        "CALL sync_untrack('cards')",
        "CALL sync_unshare('lists', 'title')",
        "CALL sync_track('lists', 'title')",
        "CALL sync_track('lists', 'user_id', groups => 'mine')",
        "CALL sync_share('lists', 'title', 'mine')",
        "ALTER TABLE tasks DROP card_id",
        "ALTER TABLE lists ALTER id TYPE int USING id + 1",
        "ALTER TABLE lists ALTER id TYPE text",
        "ALTER TABLE lists ALTER user_id TYPE text USING upper(user_id)",
        "ALTER TABLE lists ALTER user_id TYPE citext",
        "ALTER TABLE tasks ALTER card_id TYPE int USING 20",
        "ALTER TABLE tasks ALTER user_id TYPE text USING 'eve'",
    ] {
        db.refuses(statement, "2BP01");
    }
    db.run("CALL sync_track('lists', 'user_id', exclude => '{title}', notify => true); CALL sync_track('lists', 'user_id')");
    db.run("UPDATE lists SET user_id = 'eve'");
    assert_all_follow(&mut db);
    db.run("DROP TABLE lists, cards, tasks");
    assert_eq!(db.rows("SELECT * FROM sync_tables"), NOTHING);
}

#[test]
fn after_writes_with_the_triggers_off_the_feed_refuses_until_the_link_is_mended() {
    for (table, write) in [
        ("lists", "UPDATE lists SET user_id = 'ben' WHERE id = 1"),
        ("cards", "UPDATE cards SET list_id = 2 WHERE id = 10"),
        ("cards", "UPDATE cards SET list_id = NULL WHERE id = 10"),
    ] {
        let (_cluster, mut db) = family(PLAIN);
        let mut ann = synced("ann", &mut db);
        let tasks_alone = "SELECT sync_pull('ann', tables => '{tasks}')";
        db.run(&format!("ALTER TABLE {table} DISABLE TRIGGER USER; {write}"));
        db.refuses(tasks_alone, "55000");
        let warnings = db.warnings(&format!("ALTER TABLE {table} ENABLE TRIGGER USER"));
        assert!(warnings[0].contains("no longer matches its parent"), "{warnings:?}");
        db.refuses(tasks_alone, "55000");
        assert!(problems(&mut db).contains(
            &r#"cards|column "user_id" differs from its parent "lists" in 1 of its rows"#.into()
        ));
        assert_eq!(
            db.rows("SELECT state FROM sync_tables ORDER BY table_name"),
            ["broken", "ready", "broken"]
        );
        db.run(TRACK_CARDS);
        assert_all_follow(&mut db);
        assert_has_its_tasks(&mut ann, &mut db);
        assert!(ann.mirror["tasks"].is_empty());
    }
}

#[test]
fn triggers_that_were_off_to_no_effect_leave_the_link_whole() {
    let (_cluster, mut db) = family(PLAIN);
    db.run("ALTER TABLE lists DISABLE TRIGGER ALL; ALTER TABLE cards DISABLE TRIGGER ALL; UPDATE cards SET title = 'edited'");
    assert_eq!(
        db.warnings("ALTER TABLE lists ENABLE TRIGGER ALL; ALTER TABLE cards ENABLE TRIGGER ALL"),
        NOTHING
    );
    assert_all_follow(&mut db);
    db.run("DROP TRIGGER zzz_syncfeed_after ON lists; UPDATE lists SET user_id = 'eve'");
    db.run(TRACK_CARDS);
    assert_all_follow(&mut db);
}

#[test]
fn a_lost_index_is_reported_and_loses_no_child() {
    let (_cluster, mut db) = family(None);
    db.run("DROP INDEX tasks_sync_parent_idx; UPDATE lists SET user_id = 'eve' WHERE id = 1");
    assert_eq!(owners(&mut db), ["100|eve", "200|ben", "300|"]);
    assert!(problems(&mut db)[0].starts_with(r#"tasks|column "card_id" has no index"#));
    db.run(TRACK_TASKS);
    assert_all_follow(&mut db);
    db.run("ALTER TABLE cards DROP CONSTRAINT cards_pkey");
    db.refuses("INSERT INTO tasks VALUES (1, 10)", "55000");
    assert!(
        problems(&mut db)
            .contains(&r#"tasks|column "id" of its parent "cards" has no unique index"#.into())
    );
}

#[test]
fn partitions_that_come_and_go_take_owners_with_them() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE lists (id int PRIMARY KEY, user_id text) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF lists FOR VALUES IN (1);
         CREATE TABLE cards (id int PRIMARY KEY, list_id int) PARTITION BY LIST (id); CREATE TABLE ten PARTITION OF cards FOR VALUES IN (10);
         CREATE TABLE tasks (id int PRIMARY KEY, card_id int);
         INSERT INTO lists VALUES (1, 'ann'); INSERT INTO cards VALUES (10, 1); INSERT INTO tasks VALUES (100, 10), (200, 20), (300, 30)",
        TRACK_LISTS,
        TRACK_CARDS,
        TRACK_TASKS,
    ]);
    let mut ann = synced("ann", &mut db);
    for (ddl, expected) in [
        (
            "CREATE TABLE more (LIKE cards INCLUDING DEFAULTS); INSERT INTO more VALUES (20, 1, 'eve'), (30, 3, 'eve');
             ALTER TABLE cards ATTACH PARTITION more FOR VALUES IN (20, 30)",
            ["100|ann", "200|ann", "300|"],
        ),
        (
            "CREATE TABLE three (LIKE lists INCLUDING DEFAULTS); INSERT INTO three VALUES (3, 'ben'); ALTER TABLE lists ATTACH PARTITION three FOR VALUES IN (3)",
            ["100|ann", "200|ann", "300|ben"],
        ),
        ("ALTER TABLE cards DETACH PARTITION ten CONCURRENTLY", ["100|", "200|ann", "300|ben"]),
        ("TRUNCATE three", ["100|", "200|ann", "300|"]),
        ("DROP TABLE one", ["100|", "200|", "300|"]),
    ] {
        db.run(ddl);
        assert_eq!(owners(&mut db), expected, "{ddl}");
        assert_all_follow(&mut db);
        assert_has_its_tasks(&mut ann, &mut db);
    }
}
