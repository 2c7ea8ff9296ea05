//! A copy of the data directory repeats the original's timeline, positions and transaction ids. It
//! resets the devices that hold what it lacks, and no others.

use syncfeed_tests::{Cluster, Device, Session};

use crate::support::books::{self, add, assert_carries_on, assert_is_reset, mid_round, synced};
use crate::support::replication::{
    base_backup, catch_up, promote, standby_of, timeline, wal_position, write_wal_past,
};

/// Stops the server in this mode, copies its files, and starts it again.
fn copy_after_stop(original: &Cluster, mode: &str) -> Cluster {
    original.pg_ctl(&["stop", "-m", mode]);
    let copy = Cluster::empty(original.install.clone());
    Cluster::run(copy.command("/bin/cp").arg("-a").arg(original.data()).arg(copy.data()));
    original.pg_ctl(&["start"]);
    copy
}

/// Devices that hold what the original wrote after the copy, and where the original then stood.
fn go_on(original: &Cluster, before_copy: &Device) -> ([Device; 2], String) {
    let mut db = original.connect();
    db.run("DELETE FROM books WHERE id = 1");
    add(&mut db, 6..=9);
    ([synced(&mut db), mid_round(before_copy, &mut db)], wal_position(&mut db))
}

/// Uses up the lost positions and ids, with no tracked write.
fn overtake(db: &mut Session, lost_position: &str) {
    (0..20).for_each(|_| db.run("SELECT pg_current_xact_id()"));
    write_wal_past(db, lost_position);
}

fn assert_only_lost_cursors_are_reset(copy: impl Fn(&Cluster) -> Cluster) {
    // Cursors name the first run differently from the later ones.
    for restarts_first in [false, true] {
        let (original, _) = books::cluster(&[]);
        if restarts_first {
            original.pg_ctl(&["restart", "-m", "fast"]);
        }
        let before_copy = synced(&mut original.connect());
        let copy = copy(&original);
        let (ahead, lost_position) = go_on(&original, &before_copy);

        copy.boot(&[]);
        let mut db = copy.connect();
        assert_eq!(timeline(&mut db), 1);
        overtake(&mut db, &lost_position);
        db.run("BEGIN READ ONLY");
        ahead.iter().for_each(|device| assert_is_reset(device, &mut db));
        db.run("ROLLBACK");

        add(&mut db, 21..=25);
        let (_standby, mut replica) = standby_of(&copy);
        for db in [&mut db, &mut replica] {
            ahead.iter().for_each(|device| assert_is_reset(device, db));
            assert_carries_on(&before_copy, db);
        }

        let mut on_original = original.connect();
        overtake(&mut on_original, &wal_position(&mut db));
        assert_is_reset(&synced(&mut db), &mut on_original);
        assert_is_reset(&synced(&mut replica), &mut on_original);
    }
}

#[test]
fn a_copy_of_a_stopped_server() {
    assert_only_lost_cursors_are_reset(|original| copy_after_stop(original, "fast"));
}

#[test]
fn a_copy_of_a_crashed_server() {
    assert_only_lost_cursors_are_reset(|original| copy_after_stop(original, "immediate"));
}

#[test]
fn a_copy_of_a_running_server() {
    assert_only_lost_cursors_are_reset(base_backup);
}

#[test]
fn a_copy_that_is_restarted_or_crashes_before_its_first_use() {
    // Only the second keeps the part of the log that tells where the copy began.
    for mode in ["fast", "immediate"] {
        let (original, mut db) = books::cluster(&[]);
        let before_copy = synced(&mut db);
        let copy = copy_after_stop(&original, "immediate");
        let (ahead, lost_position) = go_on(&original, &before_copy);
        copy.boot(&[if mode == "fast" { "" } else { "wal_keep_size = 100MB" }]);
        overtake(&mut copy.connect(), &lost_position);
        copy.pg_ctl(&["restart", "-m", mode]);
        ahead.iter().for_each(|device| assert_is_reset(device, &mut copy.connect()));
    }
}

#[test]
fn a_write_that_is_rolled_back_still_records_the_run_for_standbys() {
    let (original, mut db) = books::cluster(&[]);
    let before_copy = synced(&mut db);
    let copy = base_backup(&original);
    let (ahead, lost_position) = go_on(&original, &before_copy);
    copy.boot(&[]);
    let mut db = copy.connect();
    let (_standby, mut replica) = standby_of(&copy);
    db.run("BEGIN; DELETE FROM books; ROLLBACK");
    overtake(&mut db, &lost_position);
    // A rollback flushes nothing.
    db.run("SELECT pg_switch_wal()");
    catch_up(&mut replica, &mut db);
    ahead.iter().for_each(|device| assert_is_reset(device, &mut replica));
}

#[test]
fn two_standbys_promoted_at_one_position_are_told_apart() {
    let (primary, mut db) = books::cluster(&[]);
    let [(_left, mut left), (_right, mut right)] = [standby_of(&primary), standby_of(&primary)];
    let before_both = synced(&mut db);
    db.wait_for("SELECT count(*) = 2 FROM pg_stat_replication WHERE state = 'streaming'");
    primary.pg_ctl(&["stop", "-m", "fast"]);
    promote(&mut left);
    promote(&mut right);
    let fork = "SELECT pg_read_file('pg_wal/00000002.history')";
    assert_eq!(left.one(fork), right.one(fork));

    add(&mut left, 6..=6);
    let of_left = synced(&mut left);
    add(&mut right, 11..=20);
    write_wal_past(&mut right, &wal_position(&mut left));
    assert_is_reset(&of_left, &mut right);
    assert_carries_on(&before_both, &mut left);
    assert_carries_on(&before_both, &mut right);
}

#[test]
fn restarts_and_crashes_reset_nobody_whether_or_not_a_run_was_used() {
    let (cluster, mut db) = books::cluster(&[]);
    let mut devices = vec![synced(&mut db)];
    let stops = [
        &["fast"][..],
        &["fast", "fast"],
        &["immediate"],
        &["fast", "immediate", "immediate"],
        &["immediate", "fast"],
    ];
    for (id, modes) in (6..).zip(stops) {
        modes.iter().for_each(|mode| cluster.pg_ctl(&["restart", "-m", mode]));
        let mut db = cluster.connect();
        devices.iter().for_each(|device| assert_carries_on(device, &mut db));
        add(&mut db, id..=id);
        devices.push(synced(&mut db));
    }
}

#[test]
fn a_check_between_a_crash_and_a_restart_saves_devices_a_reset_when_the_log_is_gone() {
    let (cluster, mut db) = books::cluster(&[]);
    db.run("SELECT pg_switch_wal(); CHECKPOINT");
    let device = synced(&mut db);
    cluster.pg_ctl(&["restart", "-m", "immediate"]);
    cluster.connect().run("SELECT sync_check()");
    cluster.pg_ctl(&["restart", "-m", "fast"]);
    assert_carries_on(&device, &mut cluster.connect());
}

/// With one, its commit would wait for synchronous standbys, which may be down after a failover.
#[test]
fn the_read_that_records_a_run_takes_no_transaction_id_however_many_are_on_record() {
    let (cluster, mut db) = books::cluster(&[]);
    // 120 records fill a page.
    db.run("INSERT INTO syncfeed.runs SELECT -n, n, 1, 0, 0 FROM generate_series(1, 118) AS n; CREATE EXTENSION amcheck");
    let device = synced(&mut cluster.connect());
    for recorded in ["120|1", "121|2", "122|2"] {
        // Its commit also makes the last record durable.
        db.run("VACUUM (FREEZE, ANALYZE) syncfeed.runs");
        cluster.pg_ctl(&["restart", "-m", "immediate"]);
        db = cluster.connect();
        db.run("BEGIN READ ONLY");
        assert_carries_on(&device, &mut db);
        assert_eq!(db.one("SELECT pg_current_xact_id_if_assigned()"), "");
        db.run("ROLLBACK");
        assert_eq!(
            db.one("SELECT count(*), pg_relation_size('syncfeed.runs') / 8192 FROM syncfeed.runs"),
            recorded
        );
        assert!(db.rows("SELECT * FROM verify_heapam('syncfeed.runs')").is_empty());
    }
}
