//! Going back in time, from a WAL archive or with a whole machine.

use crate::support::books::{self, add, assert_carries_on, assert_is_reset, mid_round, synced};
use crate::support::replication::{base_backup, signal, wal_position, write_wal_past};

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

/// A machine that is resumed with its memory goes on with its run, so only this can tell its cursors.
#[test]
fn resync_of_all_tables_disowns_every_cursor() {
    let (cluster, mut db) = books::cluster(&[]);
    let mut already_reading = cluster.connect();
    let at_rest = synced(&mut already_reading);
    add(&mut db, 6..=10);
    let devices = [mid_round(&at_rest, &mut db), at_rest];
    assert_eq!(db.one("SELECT sync_resync()"), "1");
    for device in &devices {
        let cursor = device.cursor.as_ref().unwrap();
        let standing = format!("SELECT sync_describe_cursor('{cursor}') ->> 'standing'");
        assert_eq!(already_reading.one(&standing), "foreign");
        assert_is_reset(device, &mut already_reading);
    }

    let mut device = synced(&mut already_reading);
    add(&mut db, 11..=11);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 11"]);
}
