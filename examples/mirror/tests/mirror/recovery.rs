//! Kills, failed writes, outages and a second process.

use std::time::Duration;

use syncfeed_tests::process::failure;
use syncfeed_tests::{Cluster, seeded, wait_until};

use crate::support::{Mirror, assert_has_her_books, library};

fn count(mirror: &Mirror) -> usize {
    mirror.rows("SELECT count(*) FROM books")[0].parse().unwrap()
}

fn is_being_written(mirror: &Mirror) -> bool {
    let db = mirror.sqlite();
    db.busy_timeout(Duration::ZERO).unwrap();
    db.execute_batch("BEGIN IMMEDIATE; ROLLBACK").is_err()
}

#[test]
fn killed_in_mid_page_it_resumes_from_the_page_before() {
    let (cluster, mut db) = library(0);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    db.run("INSERT INTO books SELECT n, 'alice', 'Book ' || n FROM generate_series(1, 2000) n");
    // Pages of 100, 200 and 400 rows get through, and the next hangs halfway.
    mirror.run(
        "CREATE VIEW endless AS WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r) SELECT max(n) FROM r;
         CREATE TRIGGER hang AFTER INSERT ON books WHEN (SELECT count(*) FROM books) = 1100
         BEGIN SELECT * FROM endless; END",
    );
    let running = mirror.start(&["--page-size", "100"]);
    wait_until("the fourth page is being written", || {
        count(&mirror) >= 700 && is_being_written(&mirror)
    });
    drop(running);

    assert_eq!(count(&mirror), 700);
    mirror.run("DROP TRIGGER hang");
    assert_eq!(mirror.sync(), "1300 upserted, 0 deleted, 0 reset");
    assert_has_her_books(&mirror, &mut db);
}

#[test]
fn killed_again_and_again_in_its_first_download_it_ends_with_the_right_rows() {
    let mut random = seeded(7);
    let (cluster, mut db) = library(5000);
    db.run("ALTER DATABASE postgres SET syncfeed.max_page_bytes = '8kB'");
    let mirror = Mirror::of(&cluster);
    for kill in 1..=8 {
        let enough = kill * 500 + random.usize(..500);
        let running = mirror.start(&["--follow"]);
        wait_until("more rows have come", || {
            mirror.file().exists()
                && !mirror.rows("SELECT 1 FROM sqlite_schema WHERE name = 'books'").is_empty()
                && count(&mirror) >= enough
        });
        drop(running);
        let [changed, deleted] = [(); 2].map(|()| random.u32(..100));
        db.run(&format!(
            "UPDATE books SET title = 'Edition {kill}' WHERE id % 100 = {changed};
             DELETE FROM books WHERE id % 500 = {deleted}"
        ));
    }
    assert!(mirror.sync().ends_with(" 0 reset"));
    assert_has_her_books(&mirror, &mut db);
    assert_eq!(mirror.rows("PRAGMA integrity_check"), ["ok"]);
}

#[test]
fn a_page_and_its_cursor_are_stored_together_or_not_at_all() {
    let (cluster, mut db) = library(3);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    for write in ["UPDATE ON _syncfeed_state", "INSERT ON books WHEN new.id = 3"] {
        let everything = "SELECT * FROM books, _syncfeed_state ORDER BY id";
        let before = mirror.rows(everything);
        db.run("UPDATE books SET title = title || '!'");
        mirror.run(&format!(
            "CREATE TRIGGER fail BEFORE {write} BEGIN SELECT raise(FAIL, 'no room'); END"
        ));
        mirror.refuses(&[], "no room");
        assert_eq!(mirror.rows(everything), before);

        mirror.run("DROP TRIGGER fail");
        assert_eq!(mirror.sync(), "3 upserted, 0 deleted, 0 reset");
    }
}

#[test]
fn following_rides_out_a_restart_of_the_database() {
    let (cluster, _db) = library(3);
    let mirror = Mirror::of(&cluster);
    let mut running = mirror.start(&["--follow", "--interval", "1"]);
    running.wait_for("3 upserted");
    cluster.pg_ctl(&["stop"]);
    running.wait_for("cannot reach the database: error connecting");
    cluster.pg_ctl(&["start"]);

    let mut db = cluster.connect();
    db.run("DELETE FROM books WHERE id = 1");
    running.wait_for("1 deleted");
    assert_has_her_books(&mirror, &mut db);
}

#[test]
fn retries_wait_longer_each_time_and_then_give_up() {
    let cluster = Cluster::start();
    cluster.pg_ctl(&["stop"]);
    let message = failure(&mut Mirror::of(&cluster).command(&["--retries", "3"]));
    let delay = |line: &str| line.strip_prefix("retrying in ")?.split_once('s')?.0.parse().ok();
    let delays: Vec<f32> = message.lines().filter_map(delay).collect();
    assert!(delays.len() == 3 && delays.is_sorted() && delays[0] < delays[2], "{message}");
    assert!(message.contains("\nerror: cannot reach the database"), "{message}");
}

#[test]
fn of_two_processes_on_one_file_the_one_behind_stops() {
    let (cluster, mut db) = library(3);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    db.run(
        "CREATE SCHEMA gate;
         CREATE FUNCTION gate.sync_pull(text, text, int, feed text) RETURNS json LANGUAGE plpgsql AS $$
         DECLARE page json := public.sync_pull($1, $2, $3, feed => $4);
         BEGIN PERFORM pg_advisory_lock(1); RETURN page; END $$;
         SELECT pg_advisory_lock(1)",
    );
    db.run("UPDATE books SET title = 'Stale'");
    let mut behind = Mirror::of(&cluster);
    behind.source += "?options=-csearch_path%3Dgate";
    std::os::unix::fs::symlink(mirror.file(), behind.file()).unwrap();
    let mut running = behind.start(&[]);
    db.wait_for("SELECT count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted");

    db.run("UPDATE books SET title = 'Fresh'");
    mirror.sync();
    db.run("SELECT pg_advisory_unlock(1)");
    running.wait_for("another syncfeed-mirror is writing");
    assert_has_her_books(&mirror, &mut db);
}
