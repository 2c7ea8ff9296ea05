//! A numbered push happens once through a crash and a dump.

use syncfeed_tests::{Background, Cluster, Session};

use crate::support::restore::{Dump, Format};

pub const NOTES: &str = "CREATE TABLE notes (id serial PRIMARY KEY, user_id text, body text, edited bigint); CALL sync_track('notes', 'user_id')";

pub fn push(sequence: u32) -> String {
    let changes = r#"[{"table": "notes", "op": "insert", "data": {"body": "new"}}]"#;
    format!(
        r#"SELECT key FROM sync_push('ann', '{{"changes": {changes}, "device": "phone", "sequence": {sequence}}}')"#
    )
}

fn count(db: &mut Session) -> String {
    db.one("SELECT count(*) FROM notes")
}

#[test]
fn a_crash_keeps_a_push_and_its_record_or_neither() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run(NOTES);
    let key = db.one(&push(1));
    db.run("SELECT pg_advisory_lock(1)");
    let unfinished =
        Background::start(&cluster, &format!("{}; SELECT pg_advisory_lock(1)", push(2)));
    db.wait_until_blocked(unfinished.pid);
    db.run("CHECKPOINT");
    cluster.pg_ctl(&["restart", "-m", "immediate"]);

    let mut db = cluster.connect();
    assert_eq!(db.one(&push(1)), key);
    let key = db.one(&push(2));
    cluster.pg_ctl(&["restart", "-m", "immediate"]);
    let mut db = cluster.connect();
    assert_eq!((db.one(&push(2)), count(&mut db)), (key, "2".into()));
}

#[test]
fn records_and_rules_survive_a_dump() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run(&format!("{NOTES}; CALL sync_allow_push('notes', '{{insert}}'); CALL sync_merge_rule('notes', 'edited', unit => 'ms')"));
    let (key, definition) = (db.one(&push(5)), "SELECT definition FROM sync_tables");
    let mut restored = Dump::take(&cluster, Format::Custom, &[]).restore(&cluster);
    assert_eq!((restored.one(&push(5)), count(&mut restored)), (key, "1".into()));
    restored.refuses(&push(4), "22023");
    assert_eq!(restored.one(definition), db.one(definition));
}
