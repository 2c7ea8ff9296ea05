mod mirror;
mod scripted;

pub use mirror::Mirror;
pub use scripted::{Scripted, delete, page, reset, token, upsert};
use syncfeed_tests::{Cluster, Session};
use tokio::runtime::Runtime;

pub const SECRET: &str = "a secret of the mirror's tests, and of nothing else";

/// A cluster that tracks `books`, where Alice has the ids 1 to `count` and Bob has 0.
pub fn library(count: u32) -> (Cluster, Session) {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run("CREATE TABLE books (id bigint PRIMARY KEY, user_id text, title text)");
    db.run("CALL sync_track('books', owner => 'user_id', notify => true)");
    db.run(&format!(
        "INSERT INTO books VALUES (0, 'bob', 'Not hers');
         INSERT INTO books SELECT n, 'alice', 'Book ' || n FROM generate_series(1, {count}) n"
    ));
    (cluster, db)
}

#[track_caller]
pub fn assert_has_her_books(mirror: &Mirror, db: &mut Session) {
    let truth = db.rows("SELECT id, title FROM books WHERE user_id = 'alice' ORDER BY id");
    assert_eq!(mirror.rows("SELECT id, title FROM books ORDER BY id"), truth);
}

/// The reference server and its URL. It stops when the runtime is dropped.
pub fn reference_server(cluster: &Cluster) -> (Runtime, String) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    runtime.spawn(syncfeed_server::serve(
        listener,
        syncfeed_server::Config::new(cluster.url("postgres"), SECRET),
    ));
    (runtime, url)
}
