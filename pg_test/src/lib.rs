//! What the tests share: throwaway clusters, connections, and a device that follows the client loop.

mod background;
mod certificate;
mod cluster;
mod device;
pub mod markdown;
pub mod memory;
pub mod process;
mod session;
mod update;

use std::time::{Duration, Instant};

pub use background::Background;
pub use certificate::Certificate;
pub use cluster::{Cluster, Install};
pub use device::{Change, Device};
pub use session::Session;
pub use update::Update;

/// Polls until the condition holds, and fails after a minute.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A generator for the run's `SYNCFEED_SEED`, which is 0 by default and which a failing test shows.
/// Each `stream` gives other numbers.
pub fn seeded(stream: u64) -> fastrand::Rng {
    let seed: u64 = std::env::var("SYNCFEED_SEED").map_or(0, |seed| seed.parse().unwrap());
    println!("SYNCFEED_SEED={seed}");
    fastrand::Rng::with_seed(seed.wrapping_add(stream))
}

/// The value of a variable that scripts/test sets, or else skips the test for.
#[track_caller]
pub fn required_variable(name: &str) -> String {
    let value = std::env::var(name).unwrap_or_default();
    assert!(!value.is_empty(), "{name} is not set; run the tests with `make test`");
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
