//! Going back in time, from a WAL archive or from a copy of the data directory.

use syncfeed_tests::Cluster;

use crate::support::books::{self, add, assert_carries_on, assert_is_reset, mid_round, synced};
use crate::support::replication::{base_backup, signal, timeline, wal_position, write_wal_past};

#[test]
fn point_in_time_recovery_resets_only_cursors_past_the_target() {
    let (original, mut db) =
        books::cluster(&["archive_mode = on", "archive_command = 'cp %p ../%f'"]);
    let before_backup = synced(&mut db);
    let recovered = base_backup(&original);
    add(&mut db, 6..=10);
    let before_target = [mid_round(&before_backup, &mut db), synced(&mut db), before_backup];
    let target = db.one("SELECT clock_timestamp()");
    db.run("DELETE FROM books");
    let past_target = [mid_round(&before_target[1], &mut db), synced(&mut db)];
    let lost_position = wal_position(&mut db);
    let last_file = db.one("SELECT pg_walfile_name(pg_switch_wal())");
    db.wait_for(&format!("SELECT last_archived_wal >= '{last_file}' FROM pg_stat_archiver"));

    signal(&recovered, "recovery.signal");
    recovered.boot(&[
        "archive_mode = off",
        &format!("restore_command = 'cp {}/%f %p'", original.path().display()),
        &format!("recovery_target_time = '{target}'"),
        "recovery_target_action = promote",
    ]);
    let mut db = recovered.connect();
    db.wait_for("SELECT NOT pg_is_in_recovery()");
    assert_eq!(db.one("SELECT count(*) FROM books WHERE user_id = 'alice'"), "10");
    past_target.iter().for_each(|device| assert_is_reset(device, &mut db));

    add(&mut db, 11..=15);
    write_wal_past(&mut db, &lost_position);
    before_target.iter().for_each(|device| assert_carries_on(device, &mut db));
    past_target.iter().for_each(|device| assert_is_reset(device, &mut db));
}

#[test]
fn resync_resets_every_cursor_after_a_file_system_snapshot_is_started() {
    let (original, mut db) = books::cluster(&[]);
    let before_snapshot = synced(&mut db);
    original.pg_ctl(&["stop", "-m", "immediate"]);
    let snapshot = Cluster::empty(original.install.clone());
    Cluster::run(snapshot.command("/bin/cp").arg("-a").arg(original.data()).arg(snapshot.data()));
    original.pg_ctl(&["start"]);
    let mut db = original.connect();
    add(&mut db, 6..=50);
    let devices = [synced(&mut db), mid_round(&before_snapshot, &mut db), before_snapshot];
    let lost_position = wal_position(&mut db);

    snapshot.boot(&[]);
    let [mut db, mut already_reading] = [snapshot.connect(), snapshot.connect()];
    assert_eq!(timeline(&mut db), 1);
    // Now nothing tells the two histories apart, and the resync gets an id that the cursors see.
    add(&mut db, 61..=65);
    write_wal_past(&mut db, &lost_position);
    synced(&mut already_reading);
    assert_eq!(db.one("SELECT sync_resync()"), "1");
    devices.iter().for_each(|device| assert_is_reset(device, &mut already_reading));

    let mut device = synced(&mut already_reading);
    add(&mut db, 66..=66);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 66"]);
}
