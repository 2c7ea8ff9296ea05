//! Fixtures and cluster operations that the topics share.

pub mod application;
pub mod books;
pub mod replication;
pub mod restore;

use std::io::Write;

use syncfeed_tests::Session;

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

#[track_caller]
pub fn number(db: &mut Session, sql: &str) -> u64 {
    db.one(sql).parse().unwrap()
}

/// The id of the session's transaction. Outside a block this uses one up.
pub fn transaction_id(db: &mut Session) -> u64 {
    number(db, "SELECT pg_current_xact_id()")
}

/// Commits empty transactions until the next one to start gets `id`.
#[track_caller]
pub fn advance_next_id_to(db: &mut Session, id: u64) {
    assert!(transaction_id(db) < id, "the cluster is already past {id}");
    db.run(&format!(
        "DO $$ BEGIN
             WHILE pg_snapshot_xmax(pg_current_snapshot()) < '{id}' LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP;
         END $$"
    ));
}

/// The bytes that a process holds in private memory, which leaves out shared buffers.
pub fn private_memory(pid: i32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}
