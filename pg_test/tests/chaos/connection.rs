//! A client that goes on after each error that a disturbance explains, and fails on any other.

use std::error::Error as _;

use postgres::{Client, Error, NoTls};
use syncfeed_tests::{Cluster, Session};

use crate::progress::{Event, Progress, Role};

pub fn sqlstate(error: &Error) -> &str {
    error.code().map_or("", |code| code.code())
}

/// Counts an expected error, and fails the test on any other.
fn account_for(error: &Error, role: Role, progress: &Progress) {
    let is_lost = error.is_closed() || error.source().is_some_and(|it| it.is::<std::io::Error>());
    match sqlstate(error) {
        "57014" => progress.record(Event::Cancelled(role)),
        "57P01" => progress.record(Event::Terminated(role)),
        "57P02" | "57P03" | "40001" | "40P01" => {}
        _ => assert!(is_lost, "a {role:?} got {error:?}"),
    }
}

/// Repeats `work` until the run is stopped. After an error it rolls back, or else connects again.
pub fn repeat(
    cluster: &Cluster,
    progress: &Progress,
    role: Role,
    mut work: impl FnMut(&mut Session) -> Result<(), Error>,
) {
    let _stop = progress.stop_on_drop();
    let url = format!("{}?application_name={role:?}", cluster.url("postgres"));
    let mut db = Session::open(&url);
    progress.record(Event::Started);
    while !progress.is_stopped() {
        let Err(error) = work(&mut db) else { continue };
        account_for(&error, role, progress);
        let Err(error) = db.client.batch_execute("ROLLBACK") else { continue };
        account_for(&error, role, progress);
        progress.wait_until("the server takes a connection", || {
            let connected = Client::connect(&url, NoTls).map(|client| db.client = client);
            connected.inspect_err(|error| account_for(error, role, progress)).is_ok()
        });
    }
}
