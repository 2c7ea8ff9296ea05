//! How many rows each kind of client never gets, under parallel writers.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use syncfeed_tests::{Cluster, Session};

use crate::measure::{Bench, Script};

const WRITERS: u32 = 8;
const WRITES: u32 = 100_000;

/// Polls until the writers are done and nothing is left, and returns how many rows it got. The
/// query gives ids, and with the last one the position that replaces its `@`.
fn follow(
    mut session: Session,
    query: &str,
    mut position: String,
    pause: Duration,
    done: &AtomicBool,
) -> u32 {
    let mut received = HashSet::new();
    loop {
        let was_done = done.load(Ordering::SeqCst);
        let rows = session.rows(&query.replace('@', &position));
        if rows.is_empty() && was_done {
            return received.len() as u32;
        }
        for (id, next) in rows.iter().filter_map(|row| row.split_once('|')) {
            received.extend(id.parse::<u64>());
            next.clone_into(&mut position);
        }
        if !was_done {
            std::thread::sleep(pause);
        }
    }
}

pub fn run(bench: &mut Bench) {
    bench.tracked_books("raced", 0, 1, "");
    bench.db.run("CALL stamp_by_hand('raced')");
    let script = Script::new(
        "INSERT INTO raced (id, user_id) VALUES (:n::bigint * 100 + :client_id::int, reader(0))",
    )
    .clients(WRITERS);
    let clients = [
        (
            "the timestamp query",
            "SELECT id, synced_at FROM raced WHERE user_id = reader(0) AND synced_at > '@' ORDER BY synced_at",
            "epoch",
        ),
        (
            "the feed",
            "SELECT key ->> 'id', next_cursor FROM sync_changes_since(reader(0), '@', 100000, feed => 'raced')",
            "",
        ),
    ];
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let mut followers = Vec::new();
        for (name, query, start) in clients {
            for (manner, pause) in
                [("once a second", Duration::from_secs(1)), ("without pause", Duration::ZERO)]
            {
                let (session, done) = (bench.cluster.connect(), &done);
                followers.push((
                    name,
                    manner,
                    scope.spawn(move || follow(session, query, start.to_owned(), pause, done)),
                ));
            }
        }
        Cluster::run(bench.pgbench(&script, 0).args(["-t", &(WRITES / WRITERS).to_string()]));
        done.store(true, Ordering::SeqCst);
        for (name, manner, follower) in followers {
            let lost = WRITES - follower.join().unwrap();
            println!(
                "{name}, {manner}: lost {lost} of {WRITES} writes, or {} in a million",
                lost * (1_000_000 / WRITES)
            );
        }
    });
}
