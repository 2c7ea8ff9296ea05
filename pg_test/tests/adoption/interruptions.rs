use std::process::Stdio;

use syncfeed_tests::process::KillOnDrop;

use super::*;

/// After any interruption: no worker is left, the table takes writes, `sync_check` says what is
/// left, and the same CALL finishes the job.
#[track_caller]
fn assert_resumable(db: &mut Session, call: &str) {
    db.wait_for(&format!("SELECT count(*) = 0 {WORKERS}"));
    db.wait_for("SELECT state = 'interrupted' FROM sync_tables");
    db.run("UPDATE books SET page = 9 WHERE id = 1; DELETE FROM books WHERE id = 11");
    assert!(db.rows("SELECT problem FROM sync_check()")[0].starts_with("adoption is unfinished"));
    db.run(call);
    assert_adopted(db);
    assert_eq!(db.one("SELECT count(*) FROM pg_indexes WHERE indexname ~ '_idx[0-9]'"), "0");
}

#[test]
fn a_cancel_a_terminated_caller_and_a_terminated_worker() {
    for (interrupt, expected) in [
        ("pg_cancel_backend(caller)", "57014"),
        ("pg_terminate_backend(caller)", "57P01"),
        ("pg_terminate_backend(pid)", "55000"),
    ] {
        let (cluster, mut db) = library(100, &[]);
        let mut blocker = old_snapshot(&cluster);
        let running = Background::start(&cluster, TRACK);
        wait_for_stalled_build(&mut db);
        db.run(&format!(
            "SELECT {} {WORKERS}",
            interrupt.replace("caller", &running.pid.to_string())
        ));
        let sqlstate = running.end().0;
        assert!(sqlstate == expected || (sqlstate == "lost" && expected == "57P01"), "{sqlstate}");
        db.wait_for(&format!("SELECT count(*) = 0 {WORKERS}"));
        assert_eq!(
            db.one("SELECT indexrelid::regclass FROM pg_index WHERE NOT indisvalid"),
            "books_sync_idx"
        );
        blocker.run("COMMIT");
        assert_resumable(&mut db, TRACK);
    }
}

#[test]
fn a_lost_connection() {
    let (cluster, mut db) = library(100, &["client_min_messages = error"]);
    let mut blocker = old_snapshot(&cluster);
    let psql = KillOnDrop(
        cluster.command("psql").args(["-Xc", TRACK]).stdout(Stdio::null()).spawn().unwrap(),
    );
    wait_for_stalled_build(&mut db);
    drop(psql);
    db.wait_for(&format!("SELECT count(*) = 0 {WORKERS}"));
    blocker.run("COMMIT");
    assert_resumable(&mut db, TRACK);
}

#[test]
fn a_crash_in_either_call() {
    let (cluster, mut db) = library(2000, &[]);
    for call in [TRACK, TRACK_TIME] {
        let _blocker = old_snapshot(&cluster);
        let running = Background::start(&cluster, call);
        wait_for_stalled_build(&mut db);
        cluster.pg_ctl(&["restart", "-m", "immediate"]);
        assert_ne!(running.end().0, "");
        db = cluster.connect();
        assert_resumable(&mut db, call);
    }
}

#[test]
fn no_free_worker_slot() {
    let (cluster, mut db) = library(100, &["max_worker_processes = 0"]);
    db.refuses(TRACK, "53400");
    db.run("ALTER SYSTEM SET max_worker_processes = 4");
    cluster.pg_ctl(&["restart"]);
    assert_resumable(&mut cluster.connect(), TRACK);
}

#[test]
fn a_build_that_fails_reports_the_workers_error() {
    let (_cluster, mut db) = library(100, &[]);
    db.run("UPDATE books SET user_id = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 200) i) WHERE id = 2");
    db.refuses(TRACK, "54000");
    db.run("DELETE FROM books WHERE id = 2");
    assert_resumable(&mut db, TRACK);
}

#[test]
fn a_backfill_skips_a_locked_row_comes_back_for_it_and_resumes_after_a_cancel() {
    let (cluster, mut db) = library(3000, &[]);
    db.run(TRACK);
    // The state that an interruption after the first step leaves, so that a row can be locked in it.
    db.run(r#"SELECT syncfeed.start_time('books', '{"stamp": "synced_at"}')"#);
    let mut holder = cluster.connect();
    holder.run("BEGIN; SELECT FROM books WHERE id IN (700, 2900) FOR UPDATE");
    let running = Background::start(&cluster, TRACK_TIME);
    db.wait_for(
        "SELECT (phase, rows_done) = ('waiting for locked rows', 2998) IS TRUE FROM sync_tables",
    );
    assert_eq!(db.one(&format!("SELECT pg_blocking_pids({})", running.pid)), "{}");
    db.run(&format!("SELECT pg_cancel_backend({})", running.pid));
    assert_eq!(running.end().0, "57014");

    let running = Background::start(&cluster, TRACK_TIME);
    db.wait_for(
        "SELECT (phase, rows_done) = ('waiting for locked rows', 0) IS TRUE FROM sync_tables",
    );
    holder.run("UPDATE books SET page = 1 WHERE id = 700; COMMIT");
    assert_eq!(running.end().0, "");
    assert_eq!(db.rows("SELECT id, synced_at > now() - interval '1 hour' FROM books WHERE synced_at IS DISTINCT FROM updated_at"), ["700|t"]);
    assert_adopted(&mut db);
}
