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

#[test]
fn attaching_children_waits_for_a_move_in_a_partition_of_the_parent() {
    let (cluster, mut db) = database(&[
        "CREATE TABLE lists (id int PRIMARY KEY, user_id text) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF lists DEFAULT;
         CREATE TABLE cards (id int PRIMARY KEY, list_id int) PARTITION BY LIST (id); INSERT INTO lists VALUES (1, 'ann')",
        TRACK_LISTS,
        TRACK_CARDS,
        "CREATE TABLE more (LIKE cards INCLUDING DEFAULTS); INSERT INTO more VALUES (10, 1, 'ann')",
    ]);
    let mut mover = cluster.connect();
    mover.run("BEGIN; UPDATE one SET user_id = 'ben'");
    let attaching = Background::start(&cluster, "ALTER TABLE cards ATTACH PARTITION more DEFAULT");
    db.wait_until_blocked(attaching.pid);
    mover.run("COMMIT");
    assert_eq!(attaching.end().0, "");
    assert_eq!(db.one("SELECT user_id FROM cards"), "ben");
}

#[test]
fn a_link_is_not_trusted_while_triggers_are_off_at_either_end() {
    let (cluster, mut db) = family(PLAIN);
    let share = "CALL sync_share('cards', 'also', parent => 'list_id')";
    db.run(&format!("{share}; ALTER TABLE cards DISABLE TRIGGER USER"));
    db.refuses(share, "55000");
    db.run("ALTER TABLE cards ENABLE TRIGGER USER; CALL sync_unshare('cards', 'also'); ALTER TABLE cards DISABLE TRIGGER USER");
    let mut other = cluster.connect();
    other.run("BEGIN; ALTER TABLE lists DISABLE TRIGGER USER");
    let enabling = Background::start(&cluster, "ALTER TABLE cards ENABLE TRIGGER USER");
    db.wait_until_blocked(enabling.pid);
    other.run("COMMIT");
    assert_eq!(enabling.end().0, "");
    db.run("UPDATE lists SET user_id = 'eve'; ALTER TABLE lists ENABLE TRIGGER USER");
    db.refuses("SELECT sync_pull('ann', tables => '{cards}')", "55000");
}

#[test]
fn a_call_on_a_parent_knows_of_a_child_that_came_after_it_began() {
    let set_up = "ALTER TABLE cards ADD user_id text; CREATE INDEX ON cards (list_id); CALL sync_track('cards', 'user_id')";
    let (cluster, mut db) = database(&[&tables(None), TRACK_LISTS, set_up]);
    let mut early = cluster.connect();
    early.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run(TRACK_CARDS);
    early.run("CALL sync_track('lists', 'user_id', skip_unchanged => true); COMMIT");
    db.run("UPDATE lists SET user_id = 'eve'");
    assert_eq!(db.one("SELECT DISTINCT user_id FROM cards"), "eve");

    db.run("CALL sync_untrack('cards'); CALL sync_track('cards', 'user_id')");
    early.run("BEGIN; SELECT FROM lists");
    let untracking = Background::start(&cluster, "CALL sync_untrack('lists')");
    db.wait_for("SELECT count(*) > 0 FROM sync_tables WHERE phase = 'waiting for a lock'");
    db.run(TRACK_CARDS);
    early.run("COMMIT");
    assert_eq!(untracking.end().0, "2BP01");
}
