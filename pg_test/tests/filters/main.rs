//! Rows that are kept from devices: by a table's filter, by an integer soft delete, or by a request.

mod following;
mod integers;
mod requests;
mod rights;
mod tables;

use syncfeed_tests::{Background, Cluster, Device, NOTHING, Session, books, database};

/// Alice's books 1 to 3, with this filter on the table, and her device in sync.
#[track_caller]
fn filtered(set_up: &str, filter: &str) -> (Cluster, Session, Device) {
    let (cluster, mut db, mut alice) = books("");
    db.run(set_up);
    db.run(&track(filter));
    alice.sync(&mut db);
    db.notices();
    (cluster, db, alice)
}

fn track(filter: &str) -> String {
    format!("CALL sync_track('books', 'user_id', filter => $filter${filter}$filter$)")
}

/// A collation that sorts `a` before `Z`. Some builds of Postgres have no ICU, and so may have none.
fn dictionary_order(db: &mut Session) -> Option<String> {
    let found =
        db.rows("SELECT oid::regcollation FROM pg_collation WHERE collname = 'en-x-icu'").pop();
    if found.is_none() {
        println!("this Postgres has no ICU, so the case with its collation is left out");
    }
    found
}

fn ids(device: &Device) -> Vec<i64> {
    let mut ids =
        Vec::from_iter(device.mirror["books"].values().map(|row| row["id"].as_i64().unwrap()));
    ids.sort_unstable();
    ids
}
