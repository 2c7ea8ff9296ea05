//! A clean restart changes nothing for devices.

use syncfeed_tests::Device;

use crate::support::books::{self, add, assert_carries_on, mid_round, synced};
use crate::support::replication::{catch_up, standby_of};

#[test]
fn cursors_carry_on_after_a_restart() {
    let (cluster, mut db) = books::cluster(&[]);
    let behind = synced(&mut db);
    let mut interrupted = cluster.connect();
    interrupted.run("BEGIN; UPDATE books SET title = 'never committed' WHERE id = 2");
    db.run("DELETE FROM books WHERE id = 1");
    add(&mut db, 6..=10);
    let unfinished =
        [mid_round(&behind, &mut db), mid_round(&Device::new("alice"), &mut db), behind];
    let mut at_rest = synced(&mut db);

    cluster.pg_ctl(&["restart", "-m", "fast"]);
    let mut db = cluster.connect();
    assert_eq!(at_rest.sync(&mut db), []);
    add(&mut db, 11..=11);
    assert_eq!(at_rest.sync_ops(&mut db), ["upsert books 11"]);
    unfinished.iter().for_each(|device| assert_carries_on(device, &mut db));
}

#[test]
fn cursors_carry_on_after_a_standby_restarts() {
    let (primary, mut db) = books::cluster(&[]);
    let (standby, mut replica) = standby_of(&primary);
    let mut slow = primary.connect();
    slow.run("BEGIN; DELETE FROM books WHERE id = 1");
    add(&mut db, 6..=6);
    catch_up(&mut replica, &mut db);
    let mut device = synced(&mut replica);

    standby.pg_ctl(&["restart", "-m", "fast"]);
    let mut replica = standby.connect();
    assert_eq!(device.sync(&mut replica), []);
    slow.run("COMMIT");
    catch_up(&mut replica, &mut db);
    assert_eq!(device.sync_ops(&mut replica), ["delete books 1"]);
}
