//! Groups that come and go between the pages of one round: a test for each rule of docs/design.md.

use super::*;

/// Takes so many pages of one change.
#[track_caller]
fn take(device: &mut Device, db: &mut Session, pages: usize) {
    device.page_size = 1;
    (0..pages).for_each(|_| drop(device.page(db)));
    assert!(device.has_more);
}

#[test]
fn a_group_gained_in_mid_round_arrives_whole_before_the_loop_ends() {
    let (_cluster, mut db, _) = chat();
    let mut ben = Device::retaining("ben");
    take(&mut ben, &mut db, 4);
    join(&mut db, "ben", 1);
    ben.page_size = 1000;
    assert_eq!(ben.page(&mut db).len(), 3);
    assert!(!ben.has_more);
    assert_has_its_channels(&ben, &mut db);
}

#[test]
fn a_group_that_is_away_for_some_pages_misses_nothing() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("UPDATE messages SET body = 'edited'; INSERT INTO messages VALUES (23, 2), (24, 2)");
    take(&mut ann, &mut db, 1);
    leave(&mut db, "ann", 1);
    take(&mut ann, &mut db, 1);
    join(&mut db, "ann", 1);
    ann.sync(&mut db);
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn the_part_of_a_group_that_came_before_it_was_lost_is_taken_away() {
    let (_cluster, mut db, _) = chat();
    for mut device in [Device::retaining("ann"), Device::new("ann")] {
        take(&mut device, &mut db, 2);
        leave(&mut db, "ann", 1);
        take(&mut device, &mut db, 1);
        device.sync(&mut db);
        assert_has_its_channels(&device, &mut db);
        join(&mut db, "ann", 1);
    }
}

#[test]
fn a_group_that_was_lost_and_regained_keeps_no_row_that_was_deleted_meanwhile() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("UPDATE messages SET body = 'edited' WHERE channel_id = 2; INSERT INTO messages VALUES (23, 2)");
    take(&mut ann, &mut db, 1);
    leave(&mut db, "ann", 1);
    take(&mut ann, &mut db, 1);
    db.run("DELETE FROM messages WHERE id = 11");
    join(&mut db, "ann", 1);
    assert!(ann.sync_ops(&mut db).contains(&r#"retain messages {"channel_id":[2]}"#.to_owned()));
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn a_row_that_moved_through_a_group_that_is_then_lost_does_not_keep_its_old_group() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("UPDATE messages SET channel_id = 2 WHERE id = 11; UPDATE messages SET body = 'edited' WHERE id = 12");
    take(&mut ann, &mut db, 1);
    leave(&mut db, "ann", 2);
    ann.sync(&mut db);
    assert_has_its_channels(&ann, &mut db);
}

/// Ann holds message 21 by channel 2, and it is also in channel 3. It is deleted, and she joins 3.
fn deleted_in_two_groups(db: &mut Session) -> Device {
    db.run(
        "ALTER TABLE messages ADD also bigint; UPDATE messages SET also = 3 WHERE id = 21;
         CALL sync_share('messages', 'also', 'my_channels'); CALL sync_track('members', 'user_id')",
    );
    let ann = synced("ann", db);
    db.run("DELETE FROM messages WHERE id = 21; UPDATE members SET muted = true");
    join(db, "ann", 3);
    ann
}

#[test]
fn a_row_held_by_way_of_a_lost_group_is_deleted_by_way_of_a_new_one() {
    let (_cluster, mut db, _) = chat();
    let mut ann = deleted_in_two_groups(&mut db);
    take(&mut ann, &mut db, 1);
    leave(&mut db, "ann", 2);
    ann.sync(&mut db);
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn the_same_holds_when_the_new_groups_tombstone_has_been_pruned() {
    let (_cluster, mut db, _) = chat();
    let mut ann = deleted_in_two_groups(&mut db);
    take(&mut ann, &mut db, 1);
    leave(&mut db, "ann", 2);
    db.run("CALL sync_prune('0')");
    ann.sync(&mut db);
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn a_row_held_by_way_of_a_lost_group_is_deleted_when_a_new_one_finds_it_filtered() {
    let (_cluster, mut db, _) = chat();
    db.run(
        "ALTER TABLE messages ADD also bigint; UPDATE messages SET also = 3 WHERE id = 21;
         CALL sync_share('messages', 'also', 'my_channels'); CALL sync_track('members', 'user_id')",
    );
    let request =
        serde_json::json!({"ops": ["retain"], "filter": {"messages": {"body": {"is_null": true}}}});
    let mut ann = Device { request: Some(request), ..Device::new("ann") };
    ann.sync(&mut db);
    db.run("UPDATE messages SET body = 'edited' WHERE id = 21; UPDATE members SET muted = true");
    join(&mut db, "ann", 3);
    take(&mut ann, &mut db, 1);
    leave(&mut db, "ann", 2);
    ann.sync(&mut db);
    ann.assert_mirrors(&mut db, "messages", "SELECT * FROM messages WHERE channel_id <> 2");
}
