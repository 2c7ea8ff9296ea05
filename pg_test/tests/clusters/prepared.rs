//! A prepared transaction is an open one that has no connection, and outlives the server.

use crate::support::books::{self, add, assert_carries_on, synced};
use crate::support::replication::{catch_up, promote, standby_of};

const TWO_PHASE: &[&str] = &["max_prepared_transactions = 2"];
const PREPARE: &str = "BEGIN; DELETE FROM books WHERE id = 1; INSERT INTO books VALUES (6, 'alice'); PREPARE TRANSACTION 'slow'";
const PREPARED_CHANGES: [&str; 2] = ["delete books 1", "upsert books 6"];

#[test]
fn a_prepared_transaction_delays_nothing_and_arrives_when_committed_after_a_crash() {
    let (cluster, mut db) = books::cluster(TWO_PHASE);
    let mut device = synced(&mut db);
    db.run(PREPARE);
    add(&mut db, 7..=7);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 7"]);

    cluster.pg_ctl(&["restart", "-m", "immediate"]);
    let mut db = cluster.connect();
    add(&mut db, 8..=8);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 8"]);
    db.run("CALL sync_prune('0')");
    db.run("COMMIT PREPARED 'slow'");
    assert_eq!(device.sync_ops(&mut db), PREPARED_CHANGES);
}

#[test]
fn a_prepared_transaction_that_is_rolled_back_never_arrives() {
    let (_cluster, mut db) = books::cluster(TWO_PHASE);
    let mut device = synced(&mut db);
    db.run(PREPARE);
    add(&mut db, 7..=7);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 7"]);
    db.run("ROLLBACK PREPARED 'slow'");
    assert_eq!(device.sync(&mut db), []);
    assert_carries_on(&device, &mut db);
}

#[test]
fn a_prepared_transaction_arrives_from_the_standby_that_took_over() {
    let (primary, mut db) = books::cluster(TWO_PHASE);
    let (_standby, mut replica) = standby_of(&primary);
    db.run(PREPARE);
    add(&mut db, 7..=7);
    catch_up(&mut replica, &mut db);
    let devices = [synced(&mut db), synced(&mut replica)];
    primary.pg_ctl(&["stop", "-m", "fast"]);
    promote(&mut replica);
    replica.run("COMMIT PREPARED 'slow'");
    for mut device in devices {
        assert_eq!(device.sync_ops(&mut replica), PREPARED_CHANGES);
    }
}

#[test]
fn a_transaction_that_read_its_own_changes_can_be_prepared() {
    let (_cluster, mut db) = books::cluster(TWO_PHASE);
    let mut device = synced(&mut db);
    db.run("BEGIN");
    add(&mut db, 6..=6);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 6"]);
    add(&mut db, 7..=7);
    db.run("PREPARE TRANSACTION 'slow'");
    add(&mut db, 8..=8);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 8"]);
    db.run("COMMIT PREPARED 'slow'");
    assert_carries_on(&device, &mut db);
}

#[test]
fn a_watermark_advance_can_be_prepared_only_without_notifications() {
    let (_cluster, mut db) = books::cluster(TWO_PHASE);
    db.run("CREATE TABLE contacts (user_id text, peer text, PRIMARY KEY (user_id, peer))");
    db.run("INSERT INTO contacts VALUES ('alice', 'bob'); CALL sync_track('contacts', owner => 'user_id')");
    let advance = "BEGIN; SELECT mark_peer_read('alice', 'bob', 7); PREPARE TRANSACTION 'read'";
    db.run("CALL sync_track_reads('contacts', peer => 'peer')");
    assert_eq!(db.error(advance).code().code(), "0A000");

    db.run("CALL sync_track_reads('contacts', peer => 'peer', notify => false)");
    let mut device = synced(&mut db);
    db.run(advance);
    db.run("COMMIT PREPARED 'read'");
    assert_eq!(device.sync(&mut db)[0].data["last_read_row_id"], 7);
}
