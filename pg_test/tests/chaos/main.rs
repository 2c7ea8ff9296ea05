//! Writers, pushers and devices run at once on real connections, while backends are cancelled and
//! terminated, tables are pruned and vacuumed, and the server crashes.
//!
//! The seed fixes what each thread chooses, but not how the threads interleave.

mod connection;
mod disturber;
mod progress;
mod pusher;
mod reader;
mod tables;
mod writer;

use std::thread::ScopedJoinHandle;

use syncfeed_tests::{Cluster, seeded};

use crate::progress::{Event, Progress, Role};
use crate::tables::{SCHEMA, USERS};

const WRITERS: usize = 3;

const SETTINGS: [&str; 3] = [
    "deadlock_timeout = 20ms",
    "log_line_prefix = '%m %a %e '",
    // So that a crash loses the asynchronous commits which nothing else has flushed.
    "wal_writer_delay = 10s",
];

fn results<'scope, T: 'scope>(
    threads: impl IntoIterator<Item = ScopedJoinHandle<'scope, T>>,
) -> Vec<T> {
    threads.into_iter().map(|thread| thread.join().unwrap()).collect()
}

/// An error in a backend that is being terminated may reach no client, so the log is read too.
fn assert_no_fault_in(log: &str) {
    let faults = [" XX00", "terminated by signal", "PANIC:", "TRAP:", " leak", "was not closed"];
    let found: Vec<_> =
        log.lines().filter(|line| faults.iter().any(|fault| line.contains(fault))).collect();
    assert!(found.is_empty(), "the server logged:\n{}", found.join("\n"));
}

#[test]
fn no_disturbance_leaves_a_mirror_wrong_or_loses_a_push() {
    let commits = std::env::var("SYNCFEED_STEPS").map_or(2000, |steps| steps.parse().unwrap());
    let mut random = seeded(20);
    let cluster = &Cluster::start_with(&SETTINGS);
    cluster.connect().run(SCHEMA);
    let progress = &Progress::default();

    let (pushers, devices) = std::thread::scope(|scope| {
        let _stop = progress.stop_on_drop();
        for _ in 0..WRITERS {
            let random = random.fork();
            scope.spawn(move || writer::run(cluster, progress, random));
        }
        let pushers = USERS.map(|user| {
            let random = random.fork();
            scope.spawn(move || pusher::run(cluster, progress, random, user))
        });
        let readers = USERS.map(|user| {
            let random = random.fork();
            scope.spawn(move || reader::run(cluster, progress, random, user))
        });
        let clients = WRITERS + pushers.len() + readers.len();
        progress.wait_until("all have connected", || progress.count(Event::Started) == clients);
        disturber::run(cluster, progress, &mut random, commits);
        progress.stop();
        (results(pushers), results(readers).concat())
    });
    println!("{progress}");

    let mut db = cluster.connect();
    pushers.iter().for_each(|pusher| pusher.assert_nothing_lost(&mut db).unwrap());
    for mut device in devices {
        device.page_size = 50;
        device.sync(&mut db);
        tables::assert_mirrored(&device, &mut db).unwrap();
    }
    assert_eq!(db.rows("SELECT * FROM sync_check()"), [""; 0]);
    assert_no_fault_in(&cluster.log());

    let interruptions =
        Role::ALL.into_iter().flat_map(|role| [Event::Cancelled(role), Event::Terminated(role)]);
    let upkeep = [Event::Pruned, Event::Vacuumed, Event::Rewritten, Event::Recovered];
    let work = [Event::Committed, Event::Pushed, Event::Compared, Event::StoppedInMidRound];
    for event in interruptions.chain(upkeep).chain(work) {
        assert!(progress.count(event) > 0, "{event:?} never happened");
    }
}
