//! What the tests share: throwaway clusters, connections, and a device that follows the client loop.

mod certificate;
mod cluster;
mod device;
pub mod markdown;
pub mod memory;
pub mod process;
mod session;

use std::io::Write;
use std::time::{Duration, Instant};

pub use certificate::Certificate;
pub use cluster::{Cluster, Install};
pub use device::{Change, Device};
pub use session::Session;

/// Polls until the condition holds, and fails after a minute.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A generator seeded from `SYNCFEED_SEED`, or else with `default_seed`. A failing test shows the seed.
pub fn seeded(default_seed: u64) -> fastrand::Rng {
    let seed = std::env::var("SYNCFEED_SEED").map_or(default_seed, |seed| seed.parse().unwrap());
    println!("SYNCFEED_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}

/// The value of a variable that a test needs. Without it, says that the test is skipped.
#[expect(clippy::explicit_write, reason = "the harness swallows eprintln! from a test that passes")]
pub fn required_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    if value.is_none() {
        let test = std::thread::current();
        writeln!(std::io::stderr(), "skipped {}: {name} is not set", test.name().unwrap()).unwrap();
    }
    value
}

/// A cluster, and a connection on which each of the statements has run on its own.
#[track_caller]
pub fn database(statements: &[&str]) -> (Cluster, Session) {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    statements.iter().for_each(|statement| db.run(statement));
    db.notices();
    (cluster, db)
}

/// Alice's books 1 to 3 and Bob's book 4, tracked with these further arguments, and Alice's device in sync.
#[track_caller]
pub fn books(options: &str) -> (Cluster, Session, Device) {
    let (cluster, mut db) = database(&[
        "CREATE TABLE books (id int PRIMARY KEY, user_id text, title text, page int, deleted_at timestamptz);
         INSERT INTO books SELECT id, CASE WHEN id < 4 THEN 'alice' ELSE 'bob' END, 'book ' || id FROM generate_series(1, 4) id",
        &format!("CALL sync_track('books', owner => 'user_id' {options})"),
    ]);
    let mut alice = Device::new("alice");
    alice.sync(&mut db);
    (cluster, db, alice)
}

pub const ALICES_BOOKS: &str = "SELECT * FROM books WHERE user_id = 'alice'";
pub const NOTHING: [&str; 0] = [];

/// The checkout's top folder.
pub fn repository() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}
