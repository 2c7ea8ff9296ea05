//! A child's write beside a move of its parent or grandparent, on real connections.

use syncfeed_tests::seeded;

use super::*;

const LEVELS: [&str; 3] = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];
/// Each takes card 10 from Ann to Ben.
const MOVES: [&str; 2] =
    ["UPDATE cards SET list_id = 2 WHERE id = 10", "UPDATE lists SET user_id = 'ben' WHERE id = 1"];
/// Each gives card 10 one more task.
const ARRIVALS: [&str; 2] =
    ["INSERT INTO tasks VALUES (1, 10)", "UPDATE tasks SET card_id = 10 WHERE id = 300"];
const START_OVER: &str = "
    UPDATE lists SET user_id = 'ann' WHERE id = 1; UPDATE cards SET list_id = 1 WHERE id = 10;
    DELETE FROM tasks WHERE id = 1; UPDATE tasks SET card_id = 30 WHERE id = 300";

/// A transaction that has taken its snapshot.
fn begun(cluster: &Cluster, level: &str) -> Session {
    let mut session = cluster.connect();
    session.run(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1"));
    session
}

/// Runs `second` while `first` is open, and commits both. Returns the SQLSTATE of `second`, which must wait.
fn overlap(cluster: &Cluster, db: &mut Session, level: &str, [first, second]: [&str; 2]) -> String {
    let (mut leader, follower) = (begun(cluster, level), begun(cluster, level));
    leader.run(first);
    let follower = Background::on(follower, &format!("{second}; COMMIT"));
    db.wait_until_blocked(follower.pid);
    leader.run("COMMIT");
    follower.end().0
}

fn for_each_pair(keys: Keys, check: impl Fn(&Cluster, &mut Session, &str, &str, &str)) {
    let (cluster, mut db) = family(keys);
    let mut ann = synced("ann", &mut db);
    for level in LEVELS {
        for (moving, arriving) in MOVES.into_iter().flat_map(|it| ARRIVALS.map(|other| (it, other)))
        {
            println!("{keys:?}, {level}: {moving} and {arriving}");
            check(&cluster, &mut db, level, moving, arriving);
            assert_all_follow(&mut db);
            assert_has_its_tasks(&mut ann, &mut db);
            db.run(START_OVER);
        }
    }
}

#[test]
fn a_move_waits_for_a_child_that_is_arriving_and_takes_it_along_or_fails() {
    for keys in [PLAIN, None] {
        for_each_pair(keys, |cluster, db, level, moving, arriving| {
            let expected = if level == LEVELS[0] { "" } else { "40001" };
            assert_eq!(overlap(cluster, db, level, [arriving, moving]), expected);
        });
    }
}

#[test]
fn an_arriving_child_waits_for_a_move_and_gets_the_new_owner_or_fails() {
    for keys in [PLAIN, None] {
        for_each_pair(keys, |cluster, db, level, moving, arriving| {
            let state = overlap(cluster, db, level, [moving, arriving]);
            assert!(state.is_empty() || state == "40001" && level != LEVELS[0], "{state}");
        });
    }
}

#[test]
fn a_snapshot_from_before_the_other_write_does_no_harm() {
    for_each_pair(None, |cluster, db, level, moving, arriving| {
        for [earlier, later] in [[moving, arriving], [arriving, moving]] {
            db.run(START_OVER);
            let late = begun(cluster, level);
            db.run(earlier);
            let is_late_move = later == moving && level != LEVELS[0];
            let state = Background::on(late, &format!("{later}; COMMIT")).end().0;
            assert_eq!(state, if is_late_move { "40001" } else { "" });
            assert_all_follow(db);
        }
    });
}

/// Overlaps two writes in both orders at each level. Above READ COMMITTED the second may have to be retried.
fn collide(steps: &[&str], [one, other]: [&str; 2], undo: &str) {
    let (cluster, mut db) = database(steps);
    let mut ann = synced("ann", &mut db);
    for level in LEVELS {
        for [first, second] in [[one, other], [other, one]] {
            println!("{level}: {first}, then {second}");
            let state = overlap(&cluster, &mut db, level, [first, second]);
            if state == "40001" && level != LEVELS[0] {
                assert_all_follow(&mut db);
                begun(&cluster, level).run(&format!("{second}; COMMIT"));
            } else {
                assert_eq!(state, "");
            }
            assert_all_follow(&mut db);
            assert_has_its_tasks(&mut ann, &mut db);
            db.run(undo);
        }
    }
}

#[test]
fn a_null_owner_that_gets_a_value_reaches_a_child_that_is_being_written() {
    let owning = "UPDATE lists SET user_id = 'ann' WHERE id = 3";
    let undo = "DELETE FROM tasks WHERE id = 1; UPDATE lists SET user_id = NULL WHERE id = 3";
    for writing in
        ["INSERT INTO tasks VALUES (1, 30)", "UPDATE tasks SET title = 'edited' WHERE id = 300"]
    {
        collide(&[&tables(PLAIN), TRACK_LISTS, TRACK_CARDS, TRACK_TASKS], [writing, owning], undo);
    }
}

#[test]
fn a_move_reaches_a_child_that_came_before_its_parent() {
    let arriving = "INSERT INTO tasks VALUES (1, 11); INSERT INTO cards VALUES (11, 1)";
    let undo = format!("{START_OVER}; DELETE FROM cards WHERE id = 11");
    for keys in [DEFERRED, None] {
        collide(
            &[&tables(keys), TRACK_LISTS, TRACK_CARDS, TRACK_TASKS],
            [arriving, MOVES[1]],
            &undo,
        );
    }
}

#[test]
fn a_move_reaches_a_child_from_copy_or_from_a_writer_who_may_not_read_the_parent() {
    let role = "CREATE ROLE app; GRANT INSERT ON tasks TO app";
    let steps = [&tables(None), role, TRACK_LISTS, TRACK_CARDS, TRACK_TASKS];
    for arriving in [
        "COPY tasks (id, card_id) FROM PROGRAM 'echo 1,10' (FORMAT csv)",
        "SET LOCAL ROLE app; INSERT INTO tasks VALUES (1, 10)",
    ] {
        for moving in MOVES {
            collide(&steps, [arriving, moving], START_OVER);
        }
    }
}

#[test]
fn a_move_reaches_a_child_that_is_arriving_in_a_partition() {
    let partitioned = "
        DROP TABLE tasks; CREATE TABLE tasks (id int PRIMARY KEY, card_id int) PARTITION BY RANGE (id);
        CREATE TABLE tasks_a PARTITION OF tasks FOR VALUES FROM (0) TO (200); CREATE TABLE tasks_b PARTITION OF tasks DEFAULT;
        INSERT INTO tasks SELECT id * 10, id FROM cards";
    let steps = [&tables(None), partitioned, TRACK_LISTS, TRACK_CARDS, TRACK_TASKS];
    for arriving in ARRIVALS {
        collide(&steps, [arriving, MOVES[1]], START_OVER);
    }
}

#[test]
fn a_foreign_keys_delete_action_reaches_a_grandchild_that_is_arriving() {
    let deleting = "DELETE FROM lists WHERE id = 1";
    let undo = "
        DELETE FROM tasks WHERE id = 1; INSERT INTO lists VALUES (1, 'ann');
        INSERT INTO cards VALUES (10, 1) ON CONFLICT (id) DO UPDATE SET list_id = 1";
    for action in ["CASCADE", "SET NULL"] {
        // Tasks have no key, so that it is the link that makes the writers wait.
        let key = format!(
            "ALTER TABLE cards ADD FOREIGN KEY (list_id) REFERENCES lists ON DELETE {action}"
        );
        let steps = [&tables(None), &key, TRACK_LISTS, TRACK_CARDS, TRACK_TASKS];
        collide(&steps, [ARRIVALS[0], deleting], undo);
    }
}

/// Postgres grants FOR KEY SHARE on the version from before the first update, whatever came after.
#[test]
fn a_move_behind_another_update_of_the_parent_is_not_missed() {
    let (cluster, mut db) = family(None);
    let mut sharer = begun(&cluster, LEVELS[0]);
    sharer.run("INSERT INTO tasks VALUES (2, 10)");
    let mut mover = begun(&cluster, LEVELS[0]);
    mover.run("UPDATE cards SET title = 'first' WHERE id = 10; SAVEPOINT inside");
    sharer.run("COMMIT");
    mover.run("SELECT FROM cards WHERE id = 10 FOR NO KEY UPDATE; SAVEPOINT deeper; UPDATE cards SET list_id = 2 WHERE id = 10");
    let arriving = Background::start(&cluster, ARRIVALS[0]);
    db.wait_until_blocked(arriving.pid);
    mover.run("COMMIT");
    assert_eq!(arriving.end().0, "");
    assert_eq!(owners(&mut db)[..3], ["1|ben", "2|ben", "100|ben"]);
}

#[test]
fn a_delete_and_an_arriving_child_wait_for_each_other() {
    let (cluster, mut db) = family(None);
    let deleting = "DELETE FROM cards WHERE id = 10";
    for pair in [[ARRIVALS[0], deleting], [deleting, ARRIVALS[0]]] {
        assert_eq!(overlap(&cluster, &mut db, LEVELS[0], pair), "");
        assert_eq!(owners(&mut db)[..2], ["1|", "100|"]);
        db.run("DELETE FROM tasks WHERE id = 1; INSERT INTO cards VALUES (10, 1)");
    }
}

#[test]
fn nothing_else_waits() {
    let (cluster, mut db) = family(PLAIN);
    let mut open = begun(&cluster, LEVELS[0]);
    open.run("INSERT INTO tasks VALUES (1, 10); UPDATE tasks SET title = '', user_id = 'eve' WHERE id IN (200, 300)");
    db.run(
        "SET lock_timeout = '5s'; INSERT INTO tasks VALUES (2, 10); UPDATE cards SET title = 'edited', list_id = list_id, user_id = user_id;
         UPDATE lists SET title = 'edited', user_id = user_id; INSERT INTO cards VALUES (11, 1);
         SELECT FROM cards WHERE id > 10 FOR UPDATE",
    );
    open.run("COMMIT");
    assert_all_follow(&mut db);
}

#[test]
fn a_parent_that_is_committed_before_its_childs_commit_is_found() {
    for keys in [DEFERRED, None] {
        for end in ["COMMIT", "PREPARE TRANSACTION 'late'"] {
            let (cluster, mut db) = family(keys);
            let mut writer = begun(&cluster, LEVELS[0]);
            writer.run("INSERT INTO cards VALUES (40, 4); INSERT INTO tasks VALUES (400, 40)");
            db.run("INSERT INTO lists VALUES (4, 'ann')");
            writer.run(end);
            if end != "COMMIT" {
                db.run("COMMIT PREPARED 'late'");
            }
            assert_eq!(owners(&mut db)[3], "400|ann");
        }
    }
}

#[test]
fn a_deferred_check_of_that_last_update_is_not_skipped() {
    let (cluster, mut db) = family(None);
    db.run("CREATE TABLE users (id text PRIMARY KEY); ALTER TABLE cards ADD FOREIGN KEY (user_id) REFERENCES users DEFERRABLE INITIALLY DEFERRED NOT VALID");
    let mut writer = begun(&cluster, LEVELS[0]);
    writer.run("INSERT INTO cards VALUES (40, 4)");
    db.run("INSERT INTO lists VALUES (4, 'nobody')");
    assert_eq!(writer.error("COMMIT").code().code(), "23503");
    writer.run("BEGIN; INSERT INTO tasks VALUES (1, 99); ROLLBACK; BEGIN; INSERT INTO tasks VALUES (2, 99)");
    writer.run("DROP TABLE tasks; COMMIT");
    writer.run(
        "BEGIN; INSERT INTO cards VALUES (50, 99); DROP EXTENSION pg_syncfeed CASCADE; COMMIT",
    );
}

#[test]
fn with_no_key_a_child_beside_its_parents_open_insert_is_found_and_mended() {
    let (cluster, mut db) = family(None);
    let mut ann = synced("ann", &mut db);
    let mut open = begun(&cluster, LEVELS[0]);
    open.run("INSERT INTO lists VALUES (4, 'ann')");
    db.run("INSERT INTO cards VALUES (40, 4); INSERT INTO tasks VALUES (400, 40)");
    open.run("COMMIT");
    assert_eq!(
        problems(&mut db),
        [r#"cards|column "user_id" differs from its parent "lists" in 1 of its rows"#]
    );
    db.run(TRACK_CARDS);
    assert_eq!(ann.sync_ops(&mut db), ["upsert lists 4", "upsert cards 40", "upsert tasks 400"]);
    assert_all_follow(&mut db);
}

fn random_write(random: &mut fastrand::Rng) -> String {
    let (list, card, task) = (random.u8(1..4), random.u8(1..6) * 10, random.u8(..20));
    match random.u8(..9) {
        0 | 1 => format!(
            "UPDATE lists SET user_id = nullif('user{}', 'user0') WHERE id = {list}",
            random.u8(..4)
        ),
        2 | 3 => format!(
            "INSERT INTO cards VALUES ({card}, {list}) ON CONFLICT (id) DO UPDATE SET list_id = {list}"
        ),
        4 | 5 => format!(
            "INSERT INTO tasks VALUES ({task}, {card}) ON CONFLICT (id) DO UPDATE SET card_id = {card}"
        ),
        6 => format!("UPDATE tasks SET user_id = 'eve' WHERE id = {task}"),
        7 => format!("UPDATE cards SET title = '' WHERE id = {card}"),
        _ => format!("DELETE FROM cards WHERE id = {card}"),
    }
}

#[test]
fn no_snapshot_shows_a_stray_while_writers_at_all_levels_collide() {
    let (cluster, mut db) = family(Some("ON DELETE SET NULL"));
    std::thread::scope(|scope| {
        let writers = [0, 0, 1, 2].into_iter().zip(1..).map(|(level, stream)| {
            let (mut session, mut random) = (cluster.connect(), seeded(stream));
            scope.spawn(move || {
                session.run("SET deadlock_timeout = '5ms'");
                let commits = (0..400).filter(|_| {
                    let writes = [(); 2].map(|()| random_write(&mut random)).join("; ");
                    let sql = format!("BEGIN ISOLATION LEVEL {}; {writes}; COMMIT", LEVELS[level]);
                    let Err(error) = session.client.batch_execute(&sql) else { return true };
                    assert!(
                        ["40001", "40P01", "23503"].contains(&error.code().unwrap().code()),
                        "{sql}: {error:?}"
                    );
                    session.run("ROLLBACK");
                    false
                });
                assert!(commits.count() > 40);
            })
        });
        let writers = Vec::from_iter(writers);
        while !writers.iter().all(|writer| writer.is_finished()) {
            assert_all_follow(&mut db);
        }
    });
    assert_all_follow(&mut db);
}

#[test]
fn an_orphan_that_a_move_has_passed_by_does_not_take_the_owner_from_before_it() {
    let (cluster, mut db) = family(None);
    let mut mover = begun(&cluster, LEVELS[0]);
    mover.run("INSERT INTO lists VALUES (4, 'ann')");
    let mut orphaning = begun(&cluster, LEVELS[0]);
    orphaning.run("INSERT INTO cards VALUES (40, 4); PREPARE TRANSACTION 'orphan'");
    mover.run("COMMIT; BEGIN; UPDATE lists SET user_id = 'ben' WHERE id = 4");
    db.run("COMMIT PREPARED 'orphan'");
    db.run("SET lock_timeout = '5s'; UPDATE cards SET title = 'edited' WHERE id = 40");
    mover.run("COMMIT");
    assert_eq!(db.one("SELECT user_id FROM cards WHERE id = 40"), "");
    assert_eq!(db.one("UPDATE cards SET title = 'again' WHERE id = 40 RETURNING user_id"), "ben");
}

#[test]
fn a_cursor_that_a_trigger_opens_in_that_last_update_ends_with_its_transaction() {
    let (cluster, mut db) = family(DEFERRED);
    db.run(
        "CREATE FUNCTION opens() RETURNS trigger LANGUAGE plpgsql AS $$
         DECLARE rows refcursor := 'left_open'; BEGIN OPEN rows FOR SELECT generate_series(1, 9); MOVE rows; RETURN NEW; END $$;
         CREATE TRIGGER opens BEFORE UPDATE ON cards FOR EACH ROW EXECUTE FUNCTION opens()",
    );
    let mut writer = begun(&cluster, LEVELS[0]);
    writer.run("INSERT INTO cards VALUES (40, 4)");
    db.run("INSERT INTO lists VALUES (4, 'ann')");
    writer.run("COMMIT");
    assert_eq!(writer.error("FETCH left_open").code().code(), "34000");
    assert_all_follow(&mut db);
}
