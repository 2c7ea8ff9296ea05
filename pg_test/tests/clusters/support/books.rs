//! One tracked table, and alice's devices in the states that matter.

use std::ops::RangeInclusive;

use syncfeed_tests::{Change, Cluster, Device, Session};

pub const CREATE: &str =
    "CREATE TABLE books (id int PRIMARY KEY, user_id text NOT NULL, title text)";
pub const TRACK: &str = "CALL sync_track('books', owner => 'user_id')";

/// Tracks books 1 to 5 of alice, and one of bob.
pub fn create(db: &mut Session) {
    db.run(&format!("{CREATE}; {TRACK}"));
    db.run("INSERT INTO books VALUES (0, 'bob', 'not for alice')");
    add(db, 1..=5);
}

/// A cluster that has those books. Autovacuum would take transaction ids and write WAL of its own.
pub fn cluster(settings: &[&str]) -> (Cluster, Session) {
    let cluster = Cluster::start_with(&[&["autovacuum = off"], settings].concat());
    let mut db = cluster.connect();
    create(&mut db);
    (cluster, db)
}

/// Gives alice these books, one statement each.
pub fn add(db: &mut Session, ids: RangeInclusive<i32>) {
    for id in ids {
        db.run(&format!("INSERT INTO books VALUES ({id}, 'alice', 'book {id}')"));
    }
}

/// A device at rest.
#[track_caller]
pub fn synced(db: &mut Session) -> Device {
    let mut device = Device::new("alice");
    device.sync(db);
    assert_mirrored(&device, db);
    device
}

/// A copy of a device that has taken one short page, and has more to come.
#[track_caller]
pub fn mid_round(device: &Device, db: &mut Session) -> Device {
    let mut device = Device { page_size: 2, ..device.clone() };
    device.page(db);
    assert!(device.has_more, "the round needs more than one page");
    device
}

#[track_caller]
pub fn assert_mirrored(device: &Device, db: &mut Session) {
    device.assert_mirrors(db, "books", "SELECT * FROM books WHERE user_id = 'alice'");
}

pub fn reset_tables(changes: &[Change]) -> Vec<&str> {
    let resets = changes.iter().filter(|change| change.op == "reset");
    let mut tables: Vec<&str> = resets.map(|change| change.table.as_str()).collect();
    tables.sort_unstable();
    tables
}

/// A copy of the device reaches alice's books with no reset.
#[track_caller]
pub fn assert_carries_on(device: &Device, db: &mut Session) {
    let mut device = device.clone();
    assert_eq!(reset_tables(&device.sync(db)), [""; 0], "the device should carry on");
    assert_mirrored(&device, db);
}

/// A copy of the device reaches alice's books behind one reset, and is then at rest.
#[track_caller]
pub fn assert_is_reset(device: &Device, db: &mut Session) {
    let mut device = device.clone();
    assert_eq!(reset_tables(&device.sync(db)), ["books"], "the device should be reset");
    assert_mirrored(&device, db);
    assert_eq!(device.sync(db), []);
}
