use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn both_calls_run_beside_upserts_with_no_deadlock_and_no_failed_write() {
    let (cluster, mut db) = library(60_000, &[]);
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for half in 0..2 {
            let (mut writer, done) = (cluster.connect(), &done);
            scope.spawn(move || {
                let mut random = seeded(half);
                while !done.load(Ordering::Relaxed) {
                    // Two rows in either order, which is what deadlocks with one big backfill.
                    let [first, second] = [(); 2].map(|()| random.u64(..35_000) * 2 + half);
                    let upsert = |id| format!("INSERT INTO books VALUES ({id}, 'user1', 1, now()) ON CONFLICT (id) DO UPDATE SET page = 1, updated_at = now()");
                    writer.run(&format!("{}; {}", upsert(first), upsert(second)));
                }
            });
        }
        let outcome = [TRACK, TRACK_TIME].map(|call| db.client.batch_execute(call));
        done.store(true, Ordering::Relaxed);
        outcome.into_iter().for_each(Result::unwrap);
    });
    assert_eq!(db.one("SELECT count(*) FILTER (WHERE synced_at IS NULL OR synced_at < updated_at), bool_or(sync_version > 0) FROM books"), "0|t");
    let notices = db.notices().join("\n");
    assert!(
        notices.contains("books: building index: 0 of about")
            && notices.contains("books: backfilling: ")
            && notices.contains(" s left"),
        "{notices}"
    );
    assert!(!notices.contains("WARNING"), "{notices}");
    assert_adopted(&mut db);
}

#[test]
fn writers_do_not_queue_behind_a_call_that_waits_for_a_long_reader() {
    let (cluster, mut db) = library(100, &[]);
    for call in [TRACK, TRACK_TIME, "CALL sync_untrack('books')"] {
        let mut reader = cluster.connect();
        reader.run("BEGIN; SELECT count(*) FROM books");
        let waiting = Background::start(&cluster, call);
        db.wait_until_blocked(waiting.pid);
        // Behind a plain ALTER TABLE this would wait for the reader, which waits for us.
        db.run("UPDATE books SET page = page + 1 WHERE id = 1");
        reader.run("COMMIT");
        assert_eq!(
            waiting.end(),
            (String::new(), vec!["NOTICE: books: waiting for a lock".to_owned()])
        );
    }
}

#[test]
fn until_it_is_ready_a_table_is_left_out_and_shows_its_progress() {
    let (cluster, mut db) = library(100, &[]);
    db.run("CREATE TABLE notes (id int PRIMARY KEY, user_id text); CALL sync_track('notes', 'user_id')");
    let mut blocker = old_snapshot(&cluster);
    let [first, second] = [TRACK; 2].map(|call| Background::start(&cluster, call));
    wait_for_stalled_build(&mut db);
    db.wait_for("SELECT (state, phase) = ('adopting', 'waiting for old snapshots') IS TRUE FROM sync_tables WHERE table_name = 'books'");
    let mut device = Device::new("user1");
    assert_eq!(device.sync_ops(&mut db), ["reset notes"]);
    db.refuses("SELECT sync_pull('user1', tables => '{books}')", "55000");
    db.refuses(&format!("SELECT 1; {TRACK}"), "55006");
    db.run("UPDATE books SET page = 5 WHERE id = 1; DELETE FROM books WHERE id = 11");

    blocker.run("COMMIT");
    assert_eq!([first.end().0, second.end().0], ["", ""]);
    assert_eq!(db.one("SELECT count(*) FROM pg_indexes WHERE tablename = 'books'"), "2");
    device.sync(&mut db);
    device.assert_mirrors(&mut db, "books", "SELECT * FROM books WHERE user_id = 'user1'");
}

#[test]
fn partitions_are_indexed_one_by_one_while_writes_go_on() {
    let (cluster, mut db) = database(&[
        "CREATE TABLE books (id int PRIMARY KEY, user_id text, updated_at timestamptz, deleted_at timestamptz) PARTITION BY RANGE (id);
         CREATE TABLE a PARTITION OF books FOR VALUES FROM (0) TO (50);
         CREATE TABLE b PARTITION OF books DEFAULT PARTITION BY HASH (id); CREATE TABLE b0 PARTITION OF b FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         INSERT INTO books SELECT id, 'user1', '2020-01-01' FROM generate_series(1, 99) id",
    ]);
    for call in [TRACK, TRACK_TIME] {
        let mut blocker = old_snapshot(&cluster);
        let running = Background::start(&cluster, call);
        wait_for_stalled_build(&mut db);
        assert_eq!(
            db.one("SELECT relid::regclass::text IN ('a', 'b0'), command FROM pg_stat_progress_create_index"),
            "t|CREATE INDEX CONCURRENTLY"
        );
        db.run("UPDATE books SET updated_at = now() WHERE id IN (1, 99)");
        blocker.run("COMMIT");
        assert_eq!(running.end().0, "");
    }
    assert_eq!(
        db.rows("SELECT indexname FROM pg_indexes WHERE tablename = 'b0' ORDER BY 1"),
        ["b0_pkey", "b0_sync_idx", "b0_sync_time_idx"]
    );
    assert_eq!(db.one("SELECT count(*) FROM books WHERE synced_at = '2020-01-01'"), "97");
    assert_adopted(&mut db);
}

#[test]
fn inside_a_transaction_block_it_warns_of_a_large_table_and_can_be_rolled_back() {
    let (_cluster, mut db) = library(60_000, &["max_worker_processes = 0"]);
    db.run(&format!("BEGIN; {TRACK}; {TRACK_TIME}; ROLLBACK"));
    assert_eq!(
        db.notices()
            .iter()
            .filter(|notice| notice.starts_with("WARNING: table \"books\" is large"))
            .count(),
        3
    );
    assert_eq!(db.one("SELECT count(*) FROM sync_tables"), "0");
    db.run(&format!("BEGIN ISOLATION LEVEL SERIALIZABLE; {TRACK}; {TRACK_TIME}; COMMIT"));
    assert_adopted(&mut db);
}

#[test]
fn it_runs_online_from_a_do_block_and_under_a_stricter_default_isolation() {
    let (_cluster, mut db) = library(100, &["default_transaction_isolation = 'repeatable read'"]);
    db.run(&format!(
        "DO $$ DECLARE n int; BEGIN FOR n IN SELECT 1 LOOP {TRACK}; {TRACK_TIME}; END LOOP; END $$"
    ));
    assert_adopted(&mut db);
}

#[test]
fn the_index_for_unread_counts_is_built_while_writes_go_on() {
    let (cluster, mut db) = library(100, &[]);
    db.run("CREATE TABLE threads (user_id text, page int, PRIMARY KEY (user_id, page))");
    db.run(&format!(
        "{TRACK}; CALL sync_track('threads', 'user_id'); CALL sync_track_reads('threads', 'page')"
    ));
    let mut blocker = old_snapshot(&cluster);
    let running = Background::start(&cluster, "CALL sync_track_unread('threads', 'books', 'page')");
    wait_for_stalled_build(&mut db);
    db.run("INSERT INTO books VALUES (101, 'user1', 0); INSERT INTO threads VALUES ('user1', 0)");
    blocker.run("COMMIT");
    assert_eq!(running.end().0, "");
    assert_eq!(db.one("SELECT unread FROM sync_unread_counts('user1')"), "11");
    assert_adopted(&mut db);
}

#[test]
fn a_share_takes_effect_only_with_its_index_and_an_interrupted_one_is_finished_by_calling_again() {
    const SHARE: &str = "CALL sync_share('books', 'page', groups => 'my_pages')";
    let (cluster, mut db) = library(100, &[]);
    db.run("CREATE FUNCTION my_pages(text) RETURNS SETOF int IMMUTABLE BEGIN ATOMIC SELECT 7; END");
    db.run(TRACK);
    let mut device = Device::new("user1");
    device.sync(&mut db);
    let mut blocker = old_snapshot(&cluster);
    let running = Background::start(&cluster, SHARE);
    wait_for_stalled_build(&mut db);
    db.run("UPDATE books SET page = 7 WHERE id IN (1, 2)");
    assert_eq!(device.sync_ops(&mut db), ["upsert books 1"]);
    db.run(&format!("SELECT pg_cancel_backend({})", running.pid));
    assert_eq!(running.end().0, "57014");
    db.wait_for(&format!("SELECT count(*) = 0 {WORKERS}"));
    blocker.run("COMMIT");
    assert_eq!(device.sync_ops(&mut db), NOTHING);

    db.run(SHARE);
    assert_eq!(db.one("SELECT count(*) FROM pg_index WHERE NOT indisvalid"), "0");
    device.sync(&mut db);
    device.assert_mirrors(
        &mut db,
        "books",
        "SELECT * FROM books WHERE user_id = 'user1' OR page = 7",
    );
}
