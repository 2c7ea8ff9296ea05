//! Snapshots hold 32-bit ids, which wrap around. Versions must keep growing.

use syncfeed_tests::{Cluster, Session};

use crate::support::books::{self, add, assert_carries_on, assert_is_reset, mid_round, synced};
use crate::support::replication::{catch_up, standby_of};
use crate::support::{advance_next_id_to, number, transaction_id};

const BOUNDARY: u64 = 1 << 32;

/// A cluster with the books, and ten ids left in its first epoch.
fn near_the_boundary() -> (Cluster, Session) {
    let cluster = Cluster::start_with(&["autovacuum = off"]);
    // Rows that are not frozen would lie in the future after the jump.
    cluster.connect().run("VACUUM FREEZE");
    cluster.pg_ctl(&["stop", "-m", "fast"]);
    let next_id = (BOUNDARY - 100).to_string();
    Cluster::run(
        cluster.command("pg_resetwal").args(["-x", &next_id, "-u", &next_id]).arg(cluster.data()),
    );
    let last_commit_log_segment = cluster.data().join("pg_xact/0FFF");
    Cluster::run(
        cluster.command("/usr/bin/truncate").arg("--size=256K").arg(last_commit_log_segment),
    );
    cluster.pg_ctl(&["start"]);
    let mut db = cluster.connect();
    books::create(&mut db);
    advance_next_id_to(&mut db, BOUNDARY - 10);
    (cluster, db)
}

#[test]
fn each_commit_arrives_once_across_the_boundary_on_primary_and_standby() {
    let (primary, mut db) = near_the_boundary();
    let (_standby, mut replica) = standby_of(&primary);
    let [mut on_primary, mut on_standby] = [synced(&mut db), synced(&mut replica)];
    let mut slow = primary.connect();
    slow.run("BEGIN; DELETE FROM books WHERE id = 1; UPDATE books SET title = 'late' WHERE id = 2");
    assert!(transaction_id(&mut slow) < BOUNDARY);

    for id in 6..=25 {
        add(&mut db, id..=id);
        catch_up(&mut replica, &mut db);
        assert_eq!(on_primary.sync_ops(&mut db), [format!("upsert books {id}")]);
        assert_eq!(on_standby.sync_ops(&mut replica), [format!("upsert books {id}")]);
    }
    assert!(number(&mut db, "SELECT sync_version FROM books WHERE id = 25") > BOUNDARY);
    slow.run("COMMIT");
    catch_up(&mut replica, &mut db);
    assert_eq!(on_primary.sync_ops(&mut replica), ["delete books 1", "upsert books 2"]);
    assert_eq!(on_standby.sync_ops(&mut db), ["delete books 1", "upsert books 2"]);
}

#[test]
fn rounds_and_pruning_span_the_boundary() {
    let (_cluster, mut db) = near_the_boundary();
    let missed_both_deletes = synced(&mut db);
    db.run("DELETE FROM books WHERE id = 1");
    add(&mut db, 6..=9);
    let unfinished = mid_round(&missed_both_deletes, &mut db);
    let missed_one_delete = synced(&mut db);
    assert!(transaction_id(&mut db) < BOUNDARY);
    add(&mut db, 10..=20);
    assert!(transaction_id(&mut db) > BOUNDARY);
    db.run("DELETE FROM books WHERE id = 2");
    for device in [&missed_both_deletes, &unfinished, &missed_one_delete] {
        assert_carries_on(device, &mut db);
    }

    let missed_nothing = synced(&mut db);
    db.run("CALL sync_prune('0')");
    assert_is_reset(&missed_both_deletes, &mut db);
    assert_is_reset(&missed_one_delete, &mut db);
    assert_carries_on(&missed_nothing, &mut db);
}
