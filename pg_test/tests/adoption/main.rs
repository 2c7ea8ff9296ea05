//! Adopting a live table, and keeping its timestamp clients working.

mod interruptions;
mod online;
mod timestamps;

use syncfeed_tests::*;

const TRACK: &str = "CALL sync_track('books', owner => 'user_id')";
const TRACK_TIME: &str =
    "CALL sync_track_time('books', backfill_from => '{updated_at,deleted_at}', batch_size => 500)";
const WORKERS: &str = "FROM pg_stat_activity WHERE backend_type = 'pg_syncfeed index build'";

fn library(rows: u32, settings: &[&str]) -> (Cluster, Session) {
    let cluster = Cluster::start_with(settings);
    let mut db = cluster.connect();
    db.run(&format!(
        "CREATE TABLE books (id int PRIMARY KEY, user_id text, page int, updated_at timestamptz, deleted_at timestamptz);
         INSERT INTO books SELECT id, 'user' || id % 10, 0, timestamptz '2020-01-01' + id * interval '1 minute' FROM generate_series(1, {rows}) id"
    ));
    (cluster, db)
}

/// A snapshot that holds no lock, and that a concurrent index build must wait for.
fn old_snapshot(cluster: &Cluster) -> Session {
    let mut session = cluster.connect();
    session.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    session
}

fn wait_for_stalled_build(db: &mut Session) {
    db.wait_for("SELECT count(*) > 0 FROM pg_stat_progress_create_index WHERE phase = 'waiting for old snapshots'");
}

#[track_caller]
fn assert_adopted(db: &mut Session) {
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
    assert_eq!(db.one("SELECT count(*) FROM pg_index WHERE NOT indisvalid"), "0");
    let mut device = Device::new("user1");
    device.sync(db);
    device.assert_mirrors(db, "books", "SELECT * FROM books WHERE user_id = 'user1'");
}
