//! Restored rows keep versions that the new cluster has yet to hand out, or hands to unrelated transactions.

use syncfeed_tests::{Cluster, Device, Session};

use crate::support::books::{self, add, assert_carries_on, assert_mirrored, mid_round, synced};
use crate::support::restore::{Dump, Format};
use crate::support::{advance_next_id_to, number, transaction_id};

/// The version of books 6 to 10, which lies in the younger cluster's future.
const STAMP: u64 = 2000;

fn restored_into_younger_cluster() -> (Cluster, Session) {
    let (source, mut db) = books::cluster(&[]);
    advance_next_id_to(&mut db, STAMP);
    db.run("INSERT INTO books SELECT id, 'alice', 'restored' FROM generate_series(6, 10) id");
    add(&mut db, 11..=12);
    let younger = Cluster::start_with(&["autovacuum = off"]);
    let mut db = Dump::take(&source, Format::Custom, &[]).restore(&younger);
    assert_eq!(number(&mut db, "SELECT sync_version FROM books WHERE id = 6"), STAMP);
    assert!(transaction_id(&mut db) < STAMP);
    (younger, db)
}

#[test]
fn rows_stamped_in_the_future_are_delivered_and_then_followed() {
    let (_cluster, mut db) = restored_into_younger_cluster();
    let mut device = synced(&mut db);
    assert_eq!(device.sync(&mut db), []);
    db.run("UPDATE books SET title = 'a lower version than before' WHERE id = 6");
    db.run("DELETE FROM books WHERE id = 7");
    assert_eq!(device.sync_ops(&mut db), ["delete books 7", "upsert books 6"]);
    advance_next_id_to(&mut db, STAMP + 10);
    assert_carries_on(&device, &mut db);
}

#[test]
fn a_first_download_misses_nothing_when_the_cluster_overtakes_the_stamps() {
    let (_cluster, mut db) = restored_into_younger_cluster();
    let mut devices = vec![mid_round(&Device::new("alice"), &mut db)];
    while devices.last().unwrap().has_more {
        let mut next = devices.last().unwrap().clone();
        next.page(&mut db);
        devices.push(next);
    }
    db.run("UPDATE books SET title = 'moved behind the position' WHERE id = 12");
    for next_id in [STAMP, STAMP + 2, STAMP + 10] {
        advance_next_id_to(&mut db, next_id);
        devices.iter().for_each(|device| assert_carries_on(device, &mut db));
    }
}

fn assert_open_transaction_hides_no_restored_row(ending: &str) {
    let (cluster, mut db) = restored_into_younger_cluster();
    let mut devices = vec![synced(&mut db), mid_round(&Device::new("alice"), &mut db)];
    advance_next_id_to(&mut db, STAMP);
    let mut namesake = Session::open(&cluster.url("restored"));
    namesake.run(
        "BEGIN; UPDATE books SET title = 'changed' WHERE id = 6; DELETE FROM books WHERE id = 7",
    );
    assert_eq!(transaction_id(&mut namesake), STAMP);
    synced(&mut namesake);

    // The id lies at the frontier's bound at first, and in its list after a later commit.
    for later_commit in [13, 14] {
        devices.iter().for_each(|device| assert_carries_on(device, &mut db));
        let mut device = Device { page_size: 1, ..Device::new("alice") };
        while device.has_more {
            device.page(&mut db);
            devices.push(device.clone());
        }
        assert_mirrored(&device, &mut db);
        add(&mut db, later_commit..=later_commit);
    }
    namesake.run(ending);
    devices.iter().for_each(|device| assert_carries_on(device, &mut db));
}

#[test]
fn rows_stamped_with_the_id_of_an_open_transaction_that_commits_are_delivered() {
    assert_open_transaction_hides_no_restored_row("COMMIT");
}

#[test]
fn rows_stamped_with_the_id_of_an_open_transaction_that_rolls_back_are_delivered() {
    assert_open_transaction_hides_no_restored_row("ROLLBACK");
}
