//! A promotion resets the cursors that saw what it lost, and no others.

use syncfeed_tests::Device;

use crate::support::books::{self, add, assert_carries_on, assert_is_reset, mid_round, synced};
use crate::support::replication::{
    base_backup, catch_up, cut_off, follow, pause, promote, resume, standby_of, timeline,
    wal_position, write_wal_past,
};

#[test]
fn cursors_carry_on_through_a_clean_switchover_and_back() {
    let (first, mut db) = books::cluster(&[]);
    let (second, mut replica) = standby_of(&first);
    let mut devices = vec![synced(&mut replica)];
    add(&mut db, 6..=10);
    devices.extend([mid_round(&devices[0], &mut db), synced(&mut db)]);

    for (old, new, deleted) in [(&first, &second, 1), (&second, &first, 2)] {
        old.pg_ctl(&["stop", "-m", "fast"]);
        // This connection has read as a standby, and goes on reading as the primary.
        let mut db = replica;
        promote(&mut db);
        db.run(&format!("DELETE FROM books WHERE id = {deleted}"));
        devices.extend([synced(&mut db), mid_round(&Device::new("alice"), &mut db)]);
        replica = follow(old, new);
        catch_up(&mut replica, &mut db);
        for device in &devices {
            assert_carries_on(device, &mut db);
            assert_carries_on(device, &mut replica);
        }
        devices.push(synced(&mut replica));
    }
    assert_eq!(timeline(&mut first.connect()), 3);
}

#[test]
fn a_promotion_that_lost_commits_resets_only_cursors_past_the_fork() {
    let (primary, mut old) = books::cluster(&[]);
    let (standby, mut new) = standby_of(&primary);
    let early = synced(&mut old);
    add(&mut old, 6..=10);
    let mut before_fork = vec![mid_round(&early, &mut old), synced(&mut old), early];
    cut_off(&mut new, &mut old);
    before_fork.push(synced(&mut new));
    old.run("DELETE FROM books WHERE id = 1");
    add(&mut old, 11..=15);
    let past_fork = [synced(&mut old), mid_round(&before_fork[1], &mut old)];
    let lost_position = wal_position(&mut old);
    primary.pg_ctl(&["stop", "-m", "immediate"]);

    promote(&mut new);
    past_fork.iter().for_each(|device| assert_is_reset(device, &mut new));
    // These take the ids of the lost commits.
    add(&mut new, 21..=30);
    write_wal_past(&mut new, &lost_position);
    let (_follower, mut replica) = standby_of(&standby);
    for db in [&mut new, &mut replica] {
        before_fork.iter().for_each(|device| assert_carries_on(device, db));
        past_fork.iter().for_each(|device| assert_is_reset(device, db));
    }
}

#[test]
fn a_standby_of_the_new_primary_does_not_wait_for_a_lost_position() {
    let (primary, mut old) = books::cluster(&[]);
    let (standby, mut new) = standby_of(&primary);
    cut_off(&mut new, &mut old);
    old.run("SELECT pg_switch_wal()");
    for id in 6..=9 {
        add(&mut old, id..=id);
        old.run("SELECT pg_switch_wal()");
    }
    let past_fork = [synced(&mut old), mid_round(&Device::new("alice"), &mut old)];
    promote(&mut new);
    let (_follower, mut replica) = standby_of(&standby);
    assert_eq!(
        replica.one(&format!("SELECT pg_last_wal_replay_lsn() < '{}'", wal_position(&mut old))),
        "t"
    );
    past_fork.iter().for_each(|device| assert_is_reset(device, &mut replica));
}

#[test]
fn a_deposed_primary_that_still_runs_resets_cursors_of_the_new_one() {
    let (primary, mut old) = books::cluster(&[]);
    let (_standby, mut new) = standby_of(&primary);
    cut_off(&mut new, &mut old);
    promote(&mut new);
    add(&mut new, 6..=8);
    let device = synced(&mut new);
    assert_is_reset(&device, &mut old);
    add(&mut old, 11..=13);
    write_wal_past(&mut old, &wal_position(&mut new));
    assert_is_reset(&device, &mut old);
}

#[test]
fn a_standby_that_has_yet_to_replay_a_promotion_is_only_behind() {
    let (primary, mut old) = books::cluster(&[]);
    let (standby, mut new) = standby_of(&primary);
    let cascaded = base_backup(&primary);
    let mut replica = follow(&cascaded, &standby);
    catch_up(&mut replica, &mut old);
    pause(&mut replica);
    primary.pg_ctl(&["stop", "-m", "fast"]);
    promote(&mut new);
    add(&mut new, 6..=6);
    let mut device = synced(&mut new);
    assert_eq!(device.sync(&mut replica), []);

    add(&mut new, 7..=7);
    resume(&mut replica, &mut new);
    assert_eq!(device.sync_ops(&mut replica), ["upsert books 7"]);
}

#[test]
fn two_promotions_to_the_same_timeline_number_are_told_apart() {
    let (primary, mut db) = books::cluster(&[]);
    let (_first, mut early) = standby_of(&primary);
    let (_second, mut late) = standby_of(&primary);
    let before_both = synced(&mut db);
    cut_off(&mut early, &mut db);
    add(&mut db, 6..=8);
    let between_forks = synced(&mut db);
    cut_off(&mut late, &mut db);
    promote(&mut early);
    promote(&mut late);
    assert_eq!([timeline(&mut early), timeline(&mut late)], [2, 2]);

    add(&mut early, 11..=20);
    add(&mut late, 21..=30);
    let [of_early, of_late] = [synced(&mut early), synced(&mut late)];
    let [early_position, late_position] = [wal_position(&mut early), wal_position(&mut late)];
    write_wal_past(&mut early, &late_position);
    write_wal_past(&mut late, &early_position);

    assert_is_reset(&of_early, &mut late);
    assert_is_reset(&of_late, &mut early);
    assert_is_reset(&between_forks, &mut early);
    assert_carries_on(&between_forks, &mut late);
    assert_carries_on(&before_both, &mut early);
    assert_carries_on(&before_both, &mut late);
}
