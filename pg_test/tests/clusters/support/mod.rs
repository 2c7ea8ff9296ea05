//! Fixtures and cluster operations that the topics share.

pub mod application;
pub mod books;
pub mod catalog;
pub mod replication;
pub mod restore;

use syncfeed_tests::Session;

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
