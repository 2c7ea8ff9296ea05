//! A pruned tombstone costs the rows of its own group.

use syncfeed_tests::NOTHING;

use super::*;

const PRUNE: &str = "CALL sync_prune('0')";

#[test]
fn a_device_that_missed_one_gets_that_group_again_in_that_table_alone() {
    let (_cluster, mut db, _) = chat();
    db.run("CALL sync_track('members', 'channel_id', groups => 'my_channels')");
    let [mut ann, mut ben] = ["ann", "ben"].map(|user| synced(user, &mut db));
    db.run("DELETE FROM messages WHERE id = 11");
    let mut current = ann.clone();
    current.sync(&mut db);
    db.run(PRUNE);
    assert_eq!(older(&ann).sync_ops(&mut db)[0], "reset messages");
    ann.page_size = 1;
    assert_eq!(
        ann.sync_ops(&mut db),
        [r#"retain messages {"channel_id":[2]}"#, "upsert messages 12"]
    );
    assert_has_its_channels(&ann, &mut db);
    for device in [&mut ann, &mut ben, &mut current] {
        assert_eq!(device.sync_ops(&mut db), NOTHING);
    }
}

#[test]
fn pruning_between_two_pages_of_a_table_loses_no_delete() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("DELETE FROM messages WHERE id IN (11, 21)");
    ann.page_size = 1;
    assert_eq!(ann.page(&mut db)[0].key["id"], 11);
    db.run(PRUNE);
    assert_eq!(ann.sync(&mut db)[0].op, "retain");
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn a_group_that_was_dropped_for_its_mark_comes_back_through_a_snapshot_that_lacks_the_mark() {
    let (cluster, mut db, mut ann) = chat();
    db.run("DELETE FROM messages WHERE id = 11");
    let mut before_pruning = cluster.connect();
    before_pruning.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run(PRUNE);
    ann.page_size = 1;
    assert_eq!(ann.page(&mut db)[0].op, "retain");
    ann.sync(&mut before_pruning);
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn a_mark_of_a_further_user_column_leaves_the_groups_alone() {
    let (_cluster, mut db, _) = chat();
    db.run("UPDATE messages SET sender = 'ann' WHERE channel_id = 3; CALL sync_share('messages', 'sender')");
    let mut ann = synced("ann", &mut db);
    db.run("DELETE FROM messages WHERE id = 31");
    db.run(PRUNE);
    assert_eq!(
        ann.sync_ops(&mut db),
        [r#"retain messages {"channel_id":[1,2],"sender":[]}"#, "upsert messages 32"]
    );
}
