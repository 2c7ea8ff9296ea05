//! A crash loses the WAL that was not flushed, and its transaction ids are used again.

use std::collections::VecDeque;

use fastrand::Rng;
use syncfeed_tests::{Cluster, Device, Session, seeded, wait_until};

use crate::support::books::{self, add, assert_carries_on, mid_round, synced};
use crate::support::transaction_id;

/// Keeps the WAL writer from saving what the feed itself should have flushed.
const LAZY_WAL_WRITER: &str = "wal_writer_delay = 10s";

fn crash(cluster: &Cluster) -> Session {
    cluster.pg_ctl(&["restart", "-m", "immediate"]);
    cluster.connect()
}

/// Writes until the server goes away. Each statement touches one row, so writers cannot deadlock.
fn write_until_crash(mut db: Session, mut random: Rng) {
    loop {
        let id = random.i32(1..40);
        let user = if random.u8(..4) == 0 { "bob" } else { "alice" };
        let title = random.u32(..);
        let upsert = format!(
            "INSERT INTO books VALUES ({id}, '{user}', '{title}')
             ON CONFLICT (id) DO UPDATE SET user_id = excluded.user_id, title = excluded.title"
        );
        let statement = match random.u8(..8) {
            0 | 1 => format!("DELETE FROM books WHERE id = {id}"),
            2 => format!("BEGIN; {upsert}; ROLLBACK"),
            _ => upsert,
        };
        if let Err(error) = db.client.batch_execute(&statement) {
            assert!(
                error.as_db_error().is_none_or(|error| error.severity() != "ERROR"),
                "{error:?}"
            );
            return;
        }
    }
}

fn assert_cursors_survive_crashes_under_load(synchronous_commit: &str) {
    let mut random = seeded(3);
    let (cluster, mut db) =
        books::cluster(&[LAZY_WAL_WRITER, &format!("synchronous_commit = {synchronous_commit}")]);
    let mut device = synced(&mut db);
    for _ in 0..3 {
        let writers = [(); 2].map(|()| {
            let (db, random) = (cluster.connect(), random.fork());
            std::thread::spawn(move || write_until_crash(db, random))
        });
        let mut latest_states = VecDeque::new();
        let mut changes_left = random.usize(100..300);
        wait_until("the device has followed the writers for a while", || {
            device.page_size = random.i32(1..60);
            let changes = device.page(&mut db);
            assert_eq!(books::reset_tables(&changes), [""; 0]);
            changes_left = changes_left.saturating_sub(changes.len());
            latest_states.push_front(device.clone());
            latest_states.truncate(5);
            changes_left == 0
        });
        db = crash(&cluster);
        writers.into_iter().for_each(|writer| writer.join().unwrap());

        latest_states.iter().for_each(|device| assert_carries_on(device, &mut db));
        db.run("UPDATE books SET title = title || ' again' WHERE id % 2 = 0");
        latest_states.iter().for_each(|device| assert_carries_on(device, &mut db));
    }
}

#[test]
fn cursors_carry_on_after_crashes_under_load_with_synchronous_commit() {
    assert_cursors_survive_crashes_under_load("on");
}

#[test]
fn cursors_carry_on_after_crashes_under_load_without_synchronous_commit() {
    assert_cursors_survive_crashes_under_load("off");
}

/// Crashes right after `issue` has handed out a cursor, until a crash has really lost transaction ids.
fn assert_survives_lost_wal(issue: impl Fn(&Device, &mut Session) -> Device) {
    let (cluster, mut db) = books::cluster(&[LAZY_WAL_WRITER, "full_page_writes = off"]);
    wait_until("a crash loses WAL", || {
        let at_rest = synced(&mut db);
        db.run("SET synchronous_commit = off");
        let device = issue(&at_rest, &mut db);
        let unflushed = transaction_id(&mut db);
        db = crash(&cluster);
        db.run("BEGIN; UPDATE books SET title = title || ' after' WHERE id = 5");
        let first_after_crash = transaction_id(&mut db);
        db.run("COMMIT");
        assert_carries_on(&device, &mut db);
        first_after_crash <= unflushed
    });
}

#[test]
fn a_last_page_delivers_no_commit_that_a_crash_can_lose() {
    assert_survives_lost_wal(|at_rest, db| {
        db.run("UPDATE books SET title = title || ' before' WHERE id = 1");
        let mut device = at_rest.clone();
        assert_eq!(device.sync_ops(db), ["upsert books 1"]);
        device
    });
}

#[test]
fn a_page_in_mid_round_delivers_no_commit_that_a_crash_can_lose() {
    assert_survives_lost_wal(|at_rest, db| {
        db.run("UPDATE books SET title = title || ' before'");
        mid_round(at_rest, db)
    });
}

#[test]
fn a_cursor_does_not_see_the_reused_ids_of_lost_rollbacks() {
    assert_survives_lost_wal(|_, db| {
        for _ in 0..3 {
            db.run("BEGIN");
            add(db, 6..=6);
            db.run("ROLLBACK");
        }
        synced(db)
    });
}
