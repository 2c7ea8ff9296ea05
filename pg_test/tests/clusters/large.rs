//! Memory for statements on many rows. Five million take minutes, so without `SYNCFEED_LARGE` it is a tenth of that.

use syncfeed_tests::memory::{peak_memory, private_memory};
use syncfeed_tests::{Cluster, Device, Session};

use crate::support::books;

const USERS: u64 = 1000;

fn rows() -> u64 {
    if std::env::var_os("SYNCFEED_LARGE").is_some() { 5_000_000 } else { 500_000 }
}

fn large_table() -> Cluster {
    let cluster =
        Cluster::start_with(&["autovacuum = off", "max_wal_size = 4GB", "shared_buffers = 256MB"]);
    cluster.connect().run(&format!(
        "{}; INSERT INTO books SELECT id, id % {USERS}, 'title' FROM generate_series(1, {}) id",
        books::CREATE,
        rows()
    ));
    cluster
}

/// Tracks the table, and returns one user's device at rest.
fn track(cluster: &Cluster) -> Device {
    let mut db = cluster.connect();
    db.run(books::TRACK);
    let mut device = Device::new("7");
    device.sync(&mut db);
    device
}

/// How far the backend's private memory rises above its level before the statement.
fn peak_growth(db: &mut Session, statement: &str) -> u64 {
    db.run(&format!("BEGIN; {statement} WHERE id = 1; ROLLBACK"));
    let pid = db.pid();
    let before = private_memory(pid);
    let peak = peak_memory(pid, || assert_eq!(db.client.execute(statement, &[]).unwrap(), rows()));
    let growth = peak.saturating_sub(before);
    println!(
        "{statement}: {} kB more at the peak, {:.2} bytes a row",
        growth / 1024,
        growth as f64 / rows() as f64
    );
    growth
}

/// The same for an UPDATE of a fresh table, which is held at its last row. Sampling can miss a peak,
/// and that would make a measure for others too small.
fn growth_up_to_last_row(cluster: &Cluster, update: &str) -> u64 {
    let [mut db, mut holder] = [cluster.connect(), cluster.connect()];
    db.run(&format!("BEGIN; {update} WHERE id = 1; ROLLBACK"));
    holder.run("BEGIN; SELECT pg_advisory_xact_lock(1)");
    let held = format!("{update} WHERE id < {} OR pg_advisory_xact_lock(1) IS NOT NULL", rows());
    let pid = db.pid();
    let before = private_memory(pid);
    std::thread::scope(|scope| {
        scope.spawn(|| db.run(&held));
        holder.wait_until_blocked(pid);
        let growth = private_memory(pid).saturating_sub(before);
        holder.run("COMMIT");
        println!("{update}: {} kB more at its last row", growth / 1024);
        growth
    })
}

#[track_caller]
fn assert_every_row_arrives_as(op: &str, device: &mut Device, db: &mut Session) {
    let changes = device.sync(db);
    assert_eq!(changes.len() as u64, rows() / USERS);
    assert!(changes.iter().all(|change| change.op == op));
}

/// Postgres itself keeps a few bytes a row until the statement ends, for any BEFORE UPDATE trigger
/// on a table with a key. So the measure is its own simplest trigger.
#[test]
fn stamping_takes_no_more_memory_than_any_update_trigger() {
    let cluster = large_table();
    let mut db = cluster.connect();
    db.run(
        "CREATE TRIGGER control BEFORE UPDATE ON books
         FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    );
    let control = growth_up_to_last_row(&cluster, "UPDATE books SET title = 'not tracked'");
    db.run("DROP TRIGGER control ON books");

    let mut device = track(&cluster);
    let mut db = cluster.connect();
    let growth = peak_growth(&mut db, "UPDATE books SET title = 'tracked'");
    assert!(growth < control + rows(), "stamping took more than a byte a row");
    assert_every_row_arrives_as("upsert", &mut device, &mut db);
}

#[test]
fn a_delete_takes_little_more_memory_than_its_trigger_queue() {
    let cluster = large_table();
    let mut device = track(&cluster);
    let mut db = cluster.connect();
    let growth = peak_growth(&mut db, "DELETE FROM books");
    // Postgres keeps 12 bytes for each row that has an AFTER trigger to fire.
    assert!(growth < 16 * rows(), "the backend grew by more than 16 bytes a row");
    assert_every_row_arrives_as("delete", &mut device, &mut db);
}
