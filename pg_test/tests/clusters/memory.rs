//! A pooled backend lives for weeks, so a call must leave nothing behind.

use serde_json::json;
use syncfeed_tests::Session;
use syncfeed_tests::memory::private_memory;

use crate::support::books::{self, add, synced};

const WARM_UP_CALLS: i64 = 2000;
const CALLS: i64 = 100_000;
/// The smallest allocation takes 16 bytes, so a leak in each call comes to three times this.
const ALLOWED_GROWTH: u64 = 512 * 1024;

/// Runs a query of one boolean, which must be true, for each `n`, and then the step `between`.
/// The loop runs in the server: round trips would take most of the time.
fn assert_stays_flat(db: &mut Session, query: &str, between: &str) {
    let pid = db.pid();
    let ranges = [(1, WARM_UP_CALLS), (WARM_UP_CALLS + 1, WARM_UP_CALLS + CALLS)];
    let [before, after] = ranges.map(|(first, last)| {
        db.run(&format!(
            "DO $$ BEGIN FOR n IN {first}..{last} LOOP ASSERT ({query}), n; {between}; END LOOP; END $$"
        ));
        private_memory(pid)
    });
    println!("{} kB before {CALLS} calls, {} kB after", before / 1024, after / 1024);
    assert!(after < before + ALLOWED_GROWTH, "the backend grew from {before} to {after} bytes");
}

/// Takes turns between a page with a delete and an upsert, the same as JSON, and an empty poll.
fn feed_query(db: &mut Session) -> String {
    let behind = synced(db).cursor.unwrap();
    db.run("DELETE FROM books WHERE id = 1");
    add(db, 6..=6);
    let at_rest = synced(db).cursor.unwrap();
    format!(
        "SELECT CASE n % 3
             WHEN 0 THEN (SELECT count(*) = 2 FROM sync_changes_since('alice', '{behind}'))
             WHEN 1 THEN json_array_length(sync_pull('alice', '{behind}')->'changes') = 2
             ELSE (SELECT count(*) = 0 FROM sync_changes_since('alice', '{at_rest}'))
         END"
    )
}

#[test]
fn a_backend_stays_flat_over_feed_calls() {
    let (_cluster, mut db) = books::cluster(&[]);
    let query = feed_query(&mut db);
    assert_stays_flat(&mut db, &query, "COMMIT");
}

#[test]
fn a_backend_stays_flat_over_feed_calls_in_one_transaction() {
    let (_cluster, mut db) = books::cluster(&[]);
    let query = feed_query(&mut db);
    db.run("BEGIN");
    assert_stays_flat(&mut db, &query, "NULL");
}

#[test]
fn a_backend_stays_flat_over_watermark_advances() {
    let (_cluster, mut db) = books::cluster(&["synchronous_commit = off"]);
    db.run(
        "CREATE TABLE contacts (user_id text, peer text, PRIMARY KEY (user_id, peer));
         INSERT INTO contacts SELECT 'alice', peer FROM generate_series(0, 999) peer;
         CALL sync_track('contacts', owner => 'user_id');
         CALL sync_track_reads('contacts', peer => 'peer')",
    );
    assert_stays_flat(
        &mut db,
        "SELECT advanced FROM mark_peer_read('alice', (n % 1000)::text, n)",
        "COMMIT",
    );
}

#[test]
fn a_backend_stays_flat_over_pushes() {
    let (_cluster, mut db) = books::cluster(&["synchronous_commit = off"]);
    db.run("ALTER TABLE books ADD COLUMN edited bigint; CALL sync_merge_rule('books', clock => 'edited')");
    let template = json!([{"table": "books", "op": "%1$s", "key": {"id": "%2$s"}, "data": {"edited": "%3$s"}}]);
    let operation = "CASE WHEN n % 7 = 0 THEN 'delete' ELSE 'upsert' END";
    let changes = format!("format('{template}', {operation}, n % 1000 + 1, n)::json");
    assert_stays_flat(
        &mut db,
        &format!("SELECT outcome = 'applied' FROM sync_push('alice', {changes})"),
        "COMMIT",
    );
}

#[test]
fn a_backend_stays_flat_over_calls_that_ask_for_groups() {
    let (_cluster, mut db) = books::cluster(&[]);
    db.run(
        "CREATE FUNCTION shelves(who text) RETURNS SETOF text STABLE BEGIN ATOMIC VALUES (who), ('public'); END;
         CALL sync_track('books', owner => 'user_id', groups => 'shelves')",
    );
    let query = feed_query(&mut db);
    db.run("BEGIN");
    assert_stays_flat(&mut db, &query, "NULL");
}
