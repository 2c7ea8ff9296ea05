//! Giving a parent to a table that has rows, writers and devices.

use syncfeed_tests::memory::{peak_memory, private_memory};

use super::*;

/// Cards 1 to 100 are in the three lists, and tasks 1 to 20,000 in those cards.
fn many_tasks(keys: Keys) -> (Cluster, Session) {
    two_phase_database(&[
        &tables(keys),
        "INSERT INTO cards SELECT n, 1 + n % 3 FROM generate_series(1, 100) n ON CONFLICT DO NOTHING;
         INSERT INTO tasks SELECT n, 1 + n % 100 FROM generate_series(1, 20000) n ON CONFLICT DO NOTHING",
        TRACK_LISTS,
        TRACK_CARDS,
    ])
}

const SHARE: &str = "CALL sync_share('tasks', 'user_id', parent => 'card_id')";

/// Starts the call, and holds its fill up at task 15,000 until the returned transaction ends.
fn stalled(cluster: &Cluster, db: &mut Session, call: &str) -> (Background, Session) {
    let (mut gate, mut holder) = (cluster.connect(), cluster.connect());
    // The call takes the parent's lock last, once it is done with those on the child.
    gate.run("BEGIN; LOCK cards IN ROW EXCLUSIVE MODE");
    let running = Background::start(cluster, call);
    db.wait_for(
        "SELECT count(*) > 0 FROM syncfeed.tracked WHERE table_name = 'tasks' AND config ? 'links'",
    );
    holder.run("BEGIN; SELECT FROM tasks WHERE id = 15000 FOR UPDATE");
    gate.run("COMMIT");
    db.wait_for("SELECT count(*) > 0 FROM sync_tables WHERE phase = 'waiting for locked rows'");
    (running, holder)
}

#[test]
fn writers_carry_on_while_the_column_is_filled() {
    let (cluster, mut db) = many_tasks(PLAIN);
    let (running, mut holder) = stalled(&cluster, &mut db, TRACK_TASKS);
    assert_eq!(
        db.one("SELECT state, rows_done > 10000 FROM sync_tables WHERE table_name = 'tasks'"),
        "adopting|t"
    );
    db.run(
        "SET lock_timeout = '5s'; INSERT INTO tasks VALUES (0, 2); UPDATE tasks SET card_id = 3 WHERE id = 7;
         UPDATE cards SET list_id = 1 WHERE id = 4; UPDATE lists SET user_id = 'eve' WHERE id = 3",
    );
    holder.run("UPDATE tasks SET title = 'edited' WHERE id = 15000; COMMIT");
    assert_eq!(running.end().0, "");
    assert_all_follow(&mut db);
    assert_has_its_tasks(&mut Device::new("eve"), &mut db);
}

/// The call waits for the lock that `gate` holds on `busy`. Before it gets that, `other` is locked outright.
#[track_caller]
fn assert_takes_writes_while_the_other_is_locked(
    cluster: &Cluster,
    running: Background,
    mut gate: Session,
    [busy, other]: [&str; 2],
) {
    let (mut db, mut maintainer) = (cluster.connect(), cluster.connect());
    db.wait_for("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    maintainer.run(&format!("BEGIN; LOCK {other}"));
    gate.run("COMMIT");
    db.wait_for(&format!("SELECT {} = ANY (pg_blocking_pids({}))", maintainer.pid(), running.pid));
    db.run(&format!("SET lock_timeout = '5s'; UPDATE {busy} SET title = 'edited' WHERE id = 100"));
    maintainer.run("COMMIT");
    assert_eq!(running.end().0, "");
    assert_all_follow(&mut db);
}

#[test]
fn the_parent_is_not_kept_locked_during_a_wait_for_the_child() {
    let (cluster, mut db) = many_tasks(PLAIN);
    let (running, mut holder) = stalled(&cluster, &mut db, TRACK_TASKS);
    let mut gate = cluster.connect();
    gate.run("BEGIN; LOCK cards IN ROW EXCLUSIVE MODE");
    holder.run("COMMIT");
    db.wait_until_blocked(running.pid);
    assert_takes_writes_while_the_other_is_locked(&cluster, running, gate, ["cards", "tasks"]);
}

#[test]
fn the_child_is_not_kept_locked_during_a_wait_for_the_parent() {
    let with_the_column = "ALTER TABLE tasks ADD user_id text; CREATE INDEX ON tasks (card_id);
                           CALL sync_track('tasks', 'user_id')";
    for preparation in ["", with_the_column] {
        let (cluster, _db) = database(&[&tables(PLAIN), TRACK_LISTS, TRACK_CARDS, preparation]);
        let mut gate = cluster.connect();
        gate.run("BEGIN; LOCK tasks IN ROW EXCLUSIVE MODE");
        let running = Background::start(&cluster, TRACK_TASKS);
        assert_takes_writes_while_the_other_is_locked(&cluster, running, gate, ["tasks", "cards"]);
    }
}

#[test]
fn a_move_by_a_writer_who_began_before_the_link_is_not_missed() {
    let (cluster, mut db) = many_tasks(PLAIN);
    let mut early = cluster.connect();
    early.run("BEGIN; UPDATE cards SET list_id = 2 WHERE id = 3");
    let running = Background::start(&cluster, TRACK_TASKS);
    db.wait_for(
        "SELECT count(*) > 0 FROM syncfeed.tracked WHERE table_name = 'tasks' AND config ? 'links'",
    );
    let arriving = Background::start(&cluster, "INSERT INTO tasks VALUES (0, 3)");
    assert_eq!(arriving.end().0, "");
    early.run("COMMIT");
    assert_eq!(running.end().0, "");
    assert_eq!(owners(&mut db)[0], "0|ben");
    assert_all_follow(&mut db);
}

#[test]
fn an_orphan_that_a_move_passed_by_does_not_keep_the_owner_that_the_fill_saw() {
    let (cluster, mut db) = many_tasks(None);
    // With room in its block, the row stays where the fill comes back for it.
    db.run("ALTER TABLE tasks SET (fillfactor = 30); CLUSTER tasks USING tasks_pkey");
    let (running, mut holder) = stalled(&cluster, &mut db, TRACK_TASKS);
    holder.run("UPDATE tasks SET card_id = 999 WHERE id = 15000; PREPARE TRANSACTION 'orphan'");
    db.run("INSERT INTO cards VALUES (999, 1)");
    let mut mover = cluster.connect();
    mover.run("BEGIN; UPDATE cards SET list_id = 2 WHERE id = 999");
    db.run("COMMIT PREPARED 'orphan'");
    db.wait_for("SELECT user_id IS NOT DISTINCT FROM 'ann' FROM tasks WHERE id = 15000");
    db.wait_for(
        "SELECT state = 'ready' OR phase IS NOT DISTINCT FROM 'waiting for a lock'
         FROM sync_tables WHERE table_name = 'tasks'",
    );
    mover.run("COMMIT");
    assert_eq!(running.end().0, "");
    assert_all_follow(&mut db);
}

#[test]
fn an_interrupted_call_is_finished_by_calling_again() {
    for call in [TRACK_TASKS, SHARE] {
        let (cluster, mut db) = many_tasks(PLAIN);
        if call == SHARE {
            db.run("CALL sync_track('tasks', 'title')");
        }
        let mut ann = synced("ann", &mut db);
        let (running, mut holder) = stalled(&cluster, &mut db, call);
        db.run(&format!("SELECT pg_cancel_backend({})", running.pid));
        assert_eq!(running.end().0, "57014");
        holder.run("COMMIT");
        assert_eq!(
            db.one("SELECT state FROM sync_tables WHERE table_name = 'tasks'"),
            "interrupted"
        );
        assert!(problems(&mut db).iter().any(|it| it.contains("has yet to be filled")));
        db.run("UPDATE lists SET user_id = 'ann' WHERE id = 2");
        assert!(ann.sync(&mut db).iter().all(|change| change.table != "tasks"));
        db.run(call);
        assert_all_follow(&mut db);
        assert_has_its_tasks(&mut ann, &mut db);
    }
}

#[test]
fn the_fill_runs_no_trigger_adds_no_constraint_and_a_repeat_resets_nobody() {
    let (_cluster, mut db) = many_tasks(PLAIN);
    let constraints = "SELECT count(*) FROM pg_constraint WHERE contype <> 'n'";
    let before = db.one(constraints);
    db.run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON tasks FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    let mut ann = synced("ann", &mut db);
    db.run(TRACK_TASKS);
    assert!(ann.sync(&mut db).iter().all(|change| change.table == "tasks"));
    for call in [TRACK_LISTS, TRACK_CARDS, TRACK_TASKS] {
        db.run(call);
    }
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one(constraints), before);
    assert_all_follow(&mut db);
}

#[test]
fn a_column_that_is_there_is_adopted_unless_a_value_would_be_lost() {
    for column in ["text", "text REFERENCES users"] {
        let (_cluster, mut db) = database(&[
            &tables(PLAIN),
            TRACK_LISTS,
            TRACK_CARDS,
            "CREATE TABLE users (id text PRIMARY KEY); INSERT INTO users VALUES ('ann'), ('ben')",
            &format!(
                "ALTER TABLE tasks ADD user_id {column}; CREATE INDEX mine ON tasks (card_id, id); INSERT INTO tasks VALUES (1)"
            ),
        ]);
        for id in [1, 200, 300] {
            db.run(&format!(
                "UPDATE tasks SET user_id = CASE WHEN id IN (100, {id}) THEN 'ann' END"
            ));
            db.refuses(TRACK_TASKS, "55000");
        }
        db.run("UPDATE tasks SET user_id = NULL WHERE id = 300");
        db.run(TRACK_TASKS);
        assert_eq!(owners(&mut db), ["1|", "100|ann", "200|ben", "300|"]);
        assert_eq!(
            db.rows("SELECT indexname FROM pg_indexes WHERE tablename = 'tasks' ORDER BY 1"),
            ["mine", "tasks_pkey", "tasks_sync_idx"]
        );
    }
}

#[test]
fn parents_whose_keys_cannot_be_hashed_are_told_apart() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE lists (id int PRIMARY KEY, code varbit UNIQUE, user_id text);
         CREATE TABLE cards (id int PRIMARY KEY, list varbit REFERENCES lists (code));
         INSERT INTO lists VALUES (1, '0', 'ann'), (2, '1', 'ben'); INSERT INTO cards VALUES (10, '0'), (20, '1')",
        TRACK_LISTS,
        "CALL sync_track('cards', 'user_id', parent => 'list')",
    ]);
    assert_eq!(db.rows("SELECT user_id FROM cards ORDER BY id"), ["ann", "ben"]);
    assert_eq!(problems(&mut db), NOTHING);
}

#[test]
fn the_memory_of_a_comparison_grows_with_neither_the_parents_nor_the_links() {
    let children = ["cards", "notes", "files"];
    let (cluster, mut db) = database(&[
        "CREATE TABLE lists (id int PRIMARY KEY, user_id text);
         INSERT INTO lists SELECT n, repeat('a', 900) FROM generate_series(1, 40000) n",
        TRACK_LISTS,
    ]);
    for child in children {
        db.run(&format!(
            "CREATE TABLE {child} (id int PRIMARY KEY REFERENCES lists, user_id text); INSERT INTO {child} SELECT id, user_id FROM lists;
             CALL sync_track('{child}', 'user_id', parent => 'id')"
        ));
    }
    let mut checker = cluster.connect();
    let pid = checker.pid();
    let before = private_memory(pid);
    let peak = peak_memory(pid, || assert_eq!(problems(&mut checker), NOTHING));
    assert!(peak - before < 32 << 20, "{} MB", (peak - before) >> 20);
}

#[test]
fn an_owner_that_devices_already_follow_gets_a_parent_with_no_reset() {
    let (_cluster, mut db) = database(&[
        &tables(PLAIN),
        TRACK_LISTS,
        "ALTER TABLE cards ADD user_id text; CALL sync_track('cards', 'user_id')",
        TRACK_TASKS,
    ]);
    let mut ann = synced("ann", &mut db);
    db.run(TRACK_CARDS);
    assert_eq!(ann.sync_ops(&mut db), ["upsert cards 10", "upsert tasks 100"]);
    assert_all_follow(&mut db);
}

#[test]
fn untracking_leaves_the_copy_and_nothing_else() {
    let (_cluster, mut db) = database(&[&tables(PLAIN), TRACK_LISTS, TRACK_CARDS]);
    let objects = "SELECT pg_get_triggerdef(oid) FROM pg_trigger UNION ALL SELECT indexdef FROM pg_indexes ORDER BY 1";
    let before = db.rows(objects);
    db.run(TRACK_TASKS);
    db.run("CALL sync_untrack('tasks')");
    assert_eq!(db.rows(objects), before);
    db.run("CALL sync_track('tasks', 'title')");
    let before = db.rows(objects);
    db.run(SHARE);
    db.run("CALL sync_unshare('tasks', 'user_id')");
    assert_eq!(db.rows(objects), before);
    db.run("UPDATE lists SET user_id = 'eve'");
    assert_eq!(owners(&mut db), ["100|ann", "200|ben", "300|"]);
}
