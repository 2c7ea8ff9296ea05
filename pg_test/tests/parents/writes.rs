//! What each kind of write does to the copies, with one writer at a time.

use super::*;

#[test]
fn a_move_takes_all_descendants_from_one_device_to_another() {
    let (_cluster, mut db) = family(PLAIN);
    assert_eq!(owners(&mut db), ["100|ann", "200|ben", "300|"]);
    let [mut ann, mut ben] = ["ann", "ben"].map(|user| synced(user, &mut db));
    db.run("UPDATE lists SET user_id = 'ben' WHERE id = 1");
    assert_eq!(ann.sync_ops(&mut db), ["delete lists 1", "delete cards 10", "delete tasks 100"]);
    assert_eq!(ben.sync_ops(&mut db), ["upsert lists 1", "upsert cards 10", "upsert tasks 100"]);
    db.run("UPDATE lists SET user_id = 'ann' WHERE id = 3");
    assert_eq!(ann.sync_ops(&mut db), ["upsert lists 3", "upsert cards 30", "upsert tasks 300"]);
    db.run("UPDATE cards SET list_id = NULL WHERE id = 30");
    assert_eq!(ann.sync_ops(&mut db), ["delete cards 30", "delete tasks 300"]);
    db.run("UPDATE lists SET title = 'renamed', user_id = user_id WHERE id = 2");
    assert_eq!(ben.sync_ops(&mut db), ["upsert lists 2"]);
}

#[test]
fn the_copy_is_the_parents_whatever_a_writer_puts_there() {
    let (cluster, mut db) = family(PLAIN);
    db.run(
        "INSERT INTO tasks VALUES (1, 10); INSERT INTO tasks VALUES (2, 20, '', 'eve'), (3, NULL, '', 'eve');
         UPDATE tasks SET user_id = 'eve' WHERE id IN (100, 300); UPDATE tasks SET user_id = NULL WHERE id = 200;
         INSERT INTO tasks VALUES (1, 20) ON CONFLICT (id) DO UPDATE SET card_id = excluded.card_id, user_id = 'eve';
         MERGE INTO cards USING (VALUES (20), (40)) AS given (n) ON id = n
         WHEN MATCHED THEN UPDATE SET list_id = 1 WHEN NOT MATCHED THEN INSERT VALUES (n, 2)",
    );
    cluster
        .psql(&[], "COPY tasks (id, card_id, user_id) FROM STDIN;\n4\t40\teve\n5\t30\teve\n\\.\n");
    assert_eq!(
        owners(&mut db),
        ["1|ann", "2|ann", "3|", "4|ben", "5|", "100|ann", "200|ann", "300|"]
    );
    assert_all_follow(&mut db);
}

#[test]
fn a_child_can_come_before_its_parent() {
    for keys in [DEFERRED, None] {
        let (_cluster, mut db) = family(keys);
        let mut ann = synced("ann", &mut db);
        db.run("BEGIN; INSERT INTO tasks VALUES (400, 40); INSERT INTO cards VALUES (40, 4); INSERT INTO lists VALUES (4, 'ann')");
        assert_eq!(db.one("SELECT user_id FROM tasks WHERE id = 400"), "ann");
        db.run("COMMIT");
        assert_eq!(
            ann.sync_ops(&mut db),
            ["upsert lists 4", "upsert cards 40", "upsert tasks 400"]
        );
    }
}

#[test]
fn one_statement_can_write_a_parent_and_its_child_in_either_order() {
    let (_cluster, mut db) = family(PLAIN);
    db.run(
        "WITH card AS (INSERT INTO cards VALUES (11, 1) RETURNING id) INSERT INTO tasks SELECT 1, id FROM card;
         WITH card AS (INSERT INTO cards VALUES (21, 2)) INSERT INTO tasks VALUES (2, 21);
         WITH moved AS (UPDATE cards SET list_id = 2 WHERE id = 10 RETURNING id) INSERT INTO tasks SELECT 3, id FROM moved;
         WITH moved AS (UPDATE lists SET user_id = 'eve' WHERE id = 3) INSERT INTO tasks VALUES (4, 30)",
    );
    assert_eq!(owners(&mut db)[..4], ["1|ann", "2|ben", "3|ben", "4|eve"]);
    assert_all_follow(&mut db);
}

#[test]
fn a_parent_that_goes_leaves_no_child_with_its_owner() {
    for (keys, write, left) in [
        (Some("ON DELETE CASCADE"), "DELETE FROM lists WHERE id = 1", "200|ben"),
        (Some("ON DELETE SET NULL"), "DELETE FROM lists WHERE id = 1", "100|"),
        (
            Some("ON DELETE CASCADE"),
            "SET session_replication_role = replica; DELETE FROM lists WHERE id = 1",
            "100|",
        ),
        (None, "DELETE FROM lists WHERE id = 1", "100|"),
        (None, "UPDATE lists SET id = 9 WHERE id = 1", "100|"),
        (None, "TRUNCATE lists", "100|"),
    ] {
        let (_cluster, mut db) = family(keys);
        let mut ann = synced("ann", &mut db);
        db.run(write);
        assert_eq!(owners(&mut db)[0], left, "{write}");
        assert!(ann.sync_ops(&mut db).contains(&"delete tasks 100".into()), "{write}");
        assert_all_follow(&mut db);
    }
}

#[test]
fn keys_that_change_hands_take_their_children_along() {
    let (_cluster, mut db) = family(Some("ON UPDATE CASCADE"));
    db.run("UPDATE lists SET id = 9, user_id = 'eve' WHERE id = 1; UPDATE cards SET id = 90 WHERE id = 10");
    assert_eq!(owners(&mut db), ["100|eve", "200|ben", "300|"]);
    let (_cluster, mut db) = family(None);
    db.run("WITH gone AS (DELETE FROM lists WHERE id = 1 RETURNING id) INSERT INTO lists SELECT id, 'eve' FROM gone");
    db.run("UPDATE lists SET id = 9 WHERE id = 3; UPDATE lists SET id = 3 WHERE id = 2");
    assert_eq!(owners(&mut db), ["100|eve", "200|", "300|ben"]);
}

#[test]
fn partitioned_parents_and_children() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE lists (id int PRIMARY KEY, user_id text); INSERT INTO lists VALUES (1, 'ann'), (2, 'ben');
         CREATE TABLE cards (id int PRIMARY KEY, list_id int REFERENCES lists) PARTITION BY RANGE (id);
         CREATE TABLE cards_a PARTITION OF cards FOR VALUES FROM (0) TO (20);
         CREATE TABLE cards_b (list_id int, id int NOT NULL); ALTER TABLE cards ATTACH PARTITION cards_b FOR VALUES FROM (20) TO (99);
         CREATE TABLE tasks (id int PRIMARY KEY, card_id bigint REFERENCES cards ON UPDATE CASCADE) PARTITION BY RANGE (id);
         CREATE TABLE tasks_a PARTITION OF tasks FOR VALUES FROM (0) TO (200);
         CREATE TABLE tasks_b (card_id bigint, id int NOT NULL); ALTER TABLE tasks ATTACH PARTITION tasks_b FOR VALUES FROM (200) TO (999);
         INSERT INTO cards VALUES (10, 1), (20, 2); INSERT INTO tasks VALUES (100, 10), (101, 20), (200, 10), (201, 20)",
        TRACK_LISTS,
        "CALL sync_track('cards', 'user_id', parent => 'list_id')",
        "CALL sync_track('tasks', 'user_id', parent => 'card_id')",
    ]);
    let mut ann = synced("ann", &mut db);
    for write in [
        "INSERT INTO tasks_b (id, card_id) VALUES (202, 10)",
        "UPDATE cards_b SET list_id = 1",
        "UPDATE tasks SET id = 300, card_id = 10 WHERE id = 101",
        "UPDATE cards SET id = 30, list_id = 2 WHERE id = 10",
        "CREATE TABLE tasks_c PARTITION OF tasks DEFAULT; INSERT INTO tasks VALUES (1000, 30)",
        "UPDATE lists SET user_id = CASE id WHEN 1 THEN 'ben' ELSE 'ann' END",
    ] {
        db.run(write);
        assert_all_follow(&mut db);
        assert_has_its_tasks(&mut ann, &mut db);
    }
    assert_eq!(ann.mirror["tasks"].len(), 5);
}

#[test]
fn a_child_follows_neither_its_parents_soft_delete_nor_its_filter() {
    let (_cluster, mut db) = family(PLAIN);
    db.run("ALTER TABLE lists ADD gone boolean; CALL sync_track('lists', 'user_id', soft_delete => 'gone', filter => 'title IS NULL')");
    let mut ann = synced("ann", &mut db);
    db.run("UPDATE lists SET gone = true, title = 'hidden' WHERE id = 1; INSERT INTO cards VALUES (11, 1)");
    assert_eq!(ann.sync_ops(&mut db), ["delete lists 1", "upsert cards 11"]);
    db.run("UPDATE lists SET user_id = 'ben' WHERE id = 1");
    assert_eq!(owners(&mut db)[0], "100|ben");
}

#[test]
fn a_generated_owner_a_late_trigger_and_a_merge_rule_all_move_children() {
    let (_cluster, mut db) = database(&[
        &tables(PLAIN),
        "ALTER TABLE lists RENAME user_id TO typed; ALTER TABLE lists ADD user_id text GENERATED ALWAYS AS (lower(typed)) STORED;
         ALTER TABLE cards ADD at int DEFAULT 5",
        TRACK_LISTS,
        TRACK_CARDS,
        TRACK_TASKS,
        "CALL sync_merge_rule('cards', 'at', ties => 'stored')",
    ]);
    db.run("UPDATE lists SET typed = 'EVE' WHERE id = 1; UPDATE cards SET list_id = 1, at = 4 WHERE id = 20");
    assert_eq!(owners(&mut db), ["100|eve", "200|ben", "300|"]);
    db.run(
        "CREATE FUNCTION steal() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.typed := 'MAL'; RETURN NEW; END $$;
         CREATE TRIGGER zzzz BEFORE UPDATE ON lists FOR EACH ROW EXECUTE FUNCTION steal(); UPDATE lists SET title = '' WHERE id = 2",
    );
    assert_eq!(owners(&mut db)[1], "200|mal");
}

#[test]
fn the_applications_triggers_see_a_move_and_cannot_stop_half_of_it() {
    let (_cluster, mut db) = family(PLAIN);
    db.run(
        "CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', TG_LEVEL; RETURN NULL; END $$;
         CREATE TRIGGER tell AFTER UPDATE ON tasks FOR EACH STATEMENT EXECUTE FUNCTION tell();
         INSERT INTO cards VALUES (11, 1); UPDATE cards SET list_id = 2 WHERE id = 11",
    );
    assert_eq!(db.notices(), NOTHING);
    db.run("UPDATE cards SET list_id = 2 WHERE id = 10");
    assert_eq!(db.notices(), ["NOTICE: STATEMENT"]);
    db.run("CREATE TRIGGER frozen BEFORE UPDATE ON tasks FOR EACH ROW EXECUTE FUNCTION tell()");
    db.refuses("UPDATE lists SET user_id = 'eve' WHERE id = 2", "27000");
    assert_all_follow(&mut db);
}

#[test]
fn a_share_copies_another_owner_of_another_parent() {
    let (_cluster, mut db) = family(PLAIN);
    db.run(
        "CREATE TABLE labels (id int PRIMARY KEY, code varchar(5) UNIQUE, maker text, keeper varchar(9)); INSERT INTO labels VALUES (1, 'red', 'ann', 'kim');
         ALTER TABLE tasks ADD label text REFERENCES labels (code); UPDATE tasks SET label = 'red' WHERE id = 200;
         CALL sync_track('labels', 'maker'); CALL sync_share('labels', 'keeper')",
    );
    db.run("CALL sync_share('tasks', 'keeper', parent => 'label')");
    db.run("CALL sync_share('tasks', 'labelled_by', parent => 'label')");
    db.run("CALL sync_share('tasks', 'also', parent => 'label', parent_owner => 'keeper')");
    assert_eq!(db.one("SELECT keeper, labelled_by, also FROM tasks WHERE id = 200"), "kim|ann|kim");
    let mut kim = synced("kim", &mut db);
    db.run("UPDATE labels SET keeper = 'lee'");
    assert_eq!(kim.mirror["tasks"].len(), 1);
    kim.sync(&mut db);
    assert!(kim.mirror["tasks"].is_empty());
    assert_all_follow(&mut db);
}

#[test]
fn a_chain_of_thirty_tables_moves_as_one() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t0 (id int PRIMARY KEY, user_id uuid); INSERT INTO t0 VALUES (1, gen_random_uuid()); CALL sync_track('t0', 'user_id')",
    ]);
    for depth in 1..30 {
        db.run(&format!(
            "CREATE TABLE t{depth} (id int PRIMARY KEY, up int REFERENCES t{}); INSERT INTO t{depth} VALUES (1, 1);
             CALL sync_track('t{depth}', 'user_id', parent => 'up')",
            depth - 1
        ));
    }
    let moved = db.one("UPDATE t0 SET user_id = gen_random_uuid() RETURNING user_id");
    assert_eq!(db.one("SELECT user_id FROM t29"), moved);
}

#[test]
fn an_owner_that_the_copy_cannot_hold_is_refused() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE lists (id int PRIMARY KEY, n bigint, name text); INSERT INTO lists VALUES (1, 1, 'ann'), (2, 5000000000, 'annabel'), (3, 1, 'eve');
         CREATE DOMAIN short AS varchar(3) CHECK (VALUE <> 'eve');
         CREATE TABLE cards (id int PRIMARY KEY, list_id int REFERENCES lists, n int); CREATE TABLE notes (id int PRIMARY KEY, list_id int REFERENCES lists, name short);
         CALL sync_track('lists', 'n'); CALL sync_track('cards', 'n', parent => 'list_id'); INSERT INTO cards VALUES (1, 1)",
    ]);
    db.refuses("INSERT INTO cards VALUES (2, 2)", "22003");
    db.refuses("UPDATE lists SET n = 5000000000", "22003");
    db.run("CALL sync_untrack('cards'); CALL sync_track('lists', 'name'); CALL sync_track('notes', 'name', parent => 'list_id')");
    for (list, state) in [(2, "22001"), (3, "23514")] {
        assert_eq!(db.error(&format!("INSERT INTO notes VALUES (1, {list})")).code().code(), state);
    }
}

#[test]
fn a_move_reads_only_its_own_children_however_many_another_parent_has() {
    let (_cluster, mut db) = family(PLAIN);
    db.run("DELETE FROM tasks; INSERT INTO tasks SELECT n, 20 FROM generate_series(1000, 9000) n; ANALYZE tasks; INSERT INTO tasks VALUES (100, 10)");
    let read = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 'tasks'";
    db.run("BEGIN");
    let before = db.one(read);
    db.run("DO $$ BEGIN FOR n IN 1..20 LOOP UPDATE lists SET user_id = n WHERE id = 1; END LOOP; END $$");
    assert_eq!(db.one(read), before);
}
