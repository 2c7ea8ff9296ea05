//! Joining, leaving, and what the members of a group hear.

use serde_json::{Value, json};
use syncfeed_tests::NOTHING;

use super::*;

#[test]
fn a_member_gets_the_changes_of_her_groups_and_no_key_of_another() {
    let (_cluster, mut db, mut ann) = chat();
    assert_has_its_channels(&ann, &mut db);
    db.run("UPDATE messages SET body = 'edited' WHERE id % 10 = 1; DELETE FROM messages WHERE id % 10 = 2");
    assert_eq!(
        ann.sync_ops(&mut db),
        ["delete messages 12", "delete messages 22", "upsert messages 11", "upsert messages 21"]
    );
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
}

#[test]
fn joining_brings_the_groups_history_and_nothing_else() {
    let (_cluster, mut db, ann) = chat();
    db.run("DELETE FROM messages WHERE id = 31");
    join(&mut db, "ann", 3);
    for mut device in [older(&ann), ann] {
        assert_eq!(device.sync_ops(&mut db), ["upsert messages 32"]);
        assert_eq!(device.sync_ops(&mut db), NOTHING);
    }
}

#[test]
fn leaving_sends_retain_to_a_client_that_asked_for_it_and_reset_to_any_other() {
    let (_cluster, mut db) = untracked_chat();
    db.run(&format!("{TRACK}; CALL sync_track('members', 'user_id')"));
    let mut ann = synced("ann", &mut db);
    leave(&mut db, "ann", 1);
    let left = "delete members 1 ann";
    assert_eq!(
        older(&ann).sync_ops(&mut db),
        [left, "reset messages", "upsert messages 21", "upsert messages 22"]
    );
    assert_eq!(ann.sync_ops(&mut db), [left, r#"retain messages {"channel_id":[2]}"#]);
    assert_has_its_channels(&ann, &mut db);
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
    leave(&mut db, "ann", 2);
    assert_eq!(ann.sync_ops(&mut db)[1], r#"retain messages {"channel_id":[]}"#);
}

#[test]
fn a_change_of_membership_writes_nothing_and_a_shared_write_writes_one_record() {
    let (_cluster, mut db, _) = chat();
    db.run("INSERT INTO members SELECT n, 1 FROM generate_series(1, 5000) n; DELETE FROM members WHERE user_id = 'ben'");
    let tombstones = "SELECT tombstones FROM sync_tables";
    assert_eq!(db.one(tombstones), "0");
    db.run("DELETE FROM messages WHERE id = 11");
    assert_eq!(db.one(tombstones), "1");
}

#[test]
fn a_row_that_moves_follows_its_group() {
    let (_cluster, mut db, mut ann) = chat();
    let mut ben = synced("ben", &mut db);
    db.run("UPDATE messages SET channel_id = 3 WHERE id = 11");
    assert_eq!(ann.sync_ops(&mut db), ["delete messages 11"]);
    assert_eq!(ben.sync_ops(&mut db), ["upsert messages 11"]);
    db.run("UPDATE messages SET channel_id = 1 WHERE id = 21");
    assert!(ann.sync(&mut db).iter().all(|change| change.op == "upsert"));
    assert_has_its_channels(&ann, &mut db);
}

#[test]
fn retain_spells_values_as_the_rows_do_or_gives_way_to_reset() {
    const UUID: &str = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let (_cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE TABLE rooms (room text); CREATE DOMAIN code AS varchar(40)",
    ]);
    for (column, returned, kept, options, retained) in [
        ("smallint", "bigint", "7", "", Some(json!(7))),
        ("bigint", "int", "-7", ", numbers_as_text => true", Some(json!("-7"))),
        ("uuid", "uuid", &UUID.to_uppercase(), "", Some(json!(UUID))),
        ("code", "text", "a \"b\" é", "", Some(json!("a \"b\" é"))),
        ("text", "citext", "Hall", "", Some(json!("Hall"))),
        ("text", "char(6)", "hall", "", Some(json!("hall"))),
        ("citext", "text", "Hall", "", None),
        ("char(8)", "text", "hall", "", None),
        ("name", "text", "hall", "", None),
        ("text", "text", "hall", ", exclude => '{room}'", None),
    ] {
        println!("{column} from {returned}");
        let lost = if column == "uuid" { UUID.replace('a', "b") } else { "8".to_owned() };
        db.run(&format!(
            "TRUNCATE rooms; INSERT INTO rooms VALUES ('{kept}'), ('{lost}');
             CREATE FUNCTION my_rooms(text) RETURNS SETOF {returned} STABLE BEGIN ATOMIC SELECT room::{returned} FROM rooms; END;
             CREATE TABLE notes (id serial PRIMARY KEY, room {column}); INSERT INTO notes (room) SELECT room::{column} FROM rooms;
             CALL sync_track('notes', 'room', groups => 'my_rooms' {options})"
        ));
        let mut ann = synced("ann", &mut db);
        assert_eq!(ann.mirror["notes"].len(), 2);
        db.run(&format!("DELETE FROM rooms WHERE room = '{lost}'"));
        let first = ann.sync(&mut db).remove(0);
        let found = (first.op == "retain").then(|| first.data["room"][0].clone());
        assert_eq!(found, retained);
        assert_eq!(Vec::from_iter(ann.mirror["notes"].keys()), [r#"{"id":1}"#]);
        db.run("DELETE FROM notes");
        assert_eq!(ann.sync_ops(&mut db), ["delete notes 1"]);
        db.run("DROP TABLE notes; DROP FUNCTION my_rooms");
    }
}

#[test]
fn groups_compare_as_their_column_does() {
    let (_cluster, mut db) = database(&["
        CREATE EXTENSION citext;
        CREATE TABLE notes (id int PRIMARY KEY, room citext); INSERT INTO notes VALUES (1, 'HALL'), (2, 'yard');
        CREATE FUNCTION rooms(text) RETURNS SETOF text STABLE BEGIN ATOMIC VALUES ('hall'), ('Hall'); END;
        CALL sync_track('notes', 'room', groups => 'rooms');
        -- 2^32 + 1 is too large for the column, and Postgres gives it the hash of 0.
        CREATE TABLE cards (id int PRIMARY KEY, board int); INSERT INTO cards VALUES (1, 0), (2, 1);
        CREATE FUNCTION boards(text) RETURNS SETOF bigint STABLE BEGIN ATOMIC VALUES (4294967297), (0), (NULL), (0); END;
        CALL sync_track('cards', 'board', groups => 'boards')"]);
    let mut ann = synced("ann", &mut db);
    ann.assert_mirrors(&mut db, "notes", "SELECT * FROM notes WHERE id = 1");
    ann.assert_mirrors(&mut db, "cards", "SELECT * FROM cards WHERE id = 1");
    db.run("DELETE FROM notes");
    ann.sync(&mut db);
    assert!(ann.mirror["notes"].is_empty());
}

#[test]
fn a_groups_change_is_announced_once_with_no_user() {
    let (_cluster, mut db) = untracked_chat();
    db.run("CALL sync_track('messages', 'channel_id', groups => 'my_channels', notify => true); CALL sync_share('messages', 'sender')");
    db.run("LISTEN sync_changed");
    db.run("UPDATE messages SET channel_id = 3, sender = 'ann' WHERE channel_id = 1");
    let of_group = |group| json!({"feed": "default", "user": null, "group": group});
    let of_ann = json!({"feed": "default", "user": "ann"});
    assert_eq!(db.notifications(), [of_group("1"), of_group("3"), of_ann]);
    db.run("DELETE FROM messages WHERE channel_id = 2");
    assert_eq!(db.notifications(), [of_group("2")]);
}

#[test]
fn sync_groups_lists_each_group_of_each_function_once() {
    let (_cluster, mut db, _) = chat();
    db.run(
        "CREATE SCHEMA app; CREATE FUNCTION app.teams(text) RETURNS SETOF text STABLE BEGIN ATOMIC VALUES ('red'), ('red'), (NULL); END;
         CALL sync_share('messages', 'body', 'app.teams'); CALL sync_track('members', 'channel_id', groups => 'my_channels')",
    );
    assert_eq!(
        db.rows("SELECT * FROM sync_groups('ann') ORDER BY 1, 2"),
        ["app.teams|red", "my_channels|1", "my_channels|2"]
    );
    db.refuses("SELECT * FROM sync_groups('ann', 'other')", "55000");
}

#[test]
fn a_described_cursor_counts_its_groups() {
    let (_cluster, mut db, mut ann) = chat();
    leave(&mut db, "ann", 1);
    join(&mut db, "ann", 3);
    ann.page_size = 1;
    ann.page(&mut db);
    let described = db.one(&format!("SELECT sync_describe_cursor('{}')", ann.cursor.unwrap()));
    let described: Value = serde_json::from_str(&described).unwrap();
    let groups = json!([{"function": "my_channels", "continuing": 1, "new": 1, "lost_some": true}]);
    assert_eq!((&described["format"], &described["groups"]), (&json!(3), &groups));
}

#[test]
fn a_timestamp_client_gets_a_table_with_groups_in_full() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("CALL sync_track_time('messages')");
    leave(&mut db, "ann", 1);
    ann.cursor = Some(db.one("SELECT sync_cursor_from_time('ann', now(), margin => '0')"));
    assert_eq!(
        ann.sync_ops(&mut db),
        ["reset messages", "upsert messages 21", "upsert messages 22"]
    );
}

#[test]
fn a_resync_of_a_user_is_not_one_of_the_group_with_her_id() {
    let (_cluster, mut db) = database(&["
        CREATE TABLE posts (id int PRIMARY KEY, team int); INSERT INTO posts VALUES (1, 7);
        CREATE FUNCTION teams(int) RETURNS SETOF int IMMUTABLE BEGIN ATOMIC SELECT 7; END;
        CALL sync_track('posts', 'team', groups => 'teams')"]);
    let [mut seven, mut eight] = ["7", "8"].map(|user| synced(user, &mut db));
    db.run("SELECT sync_resync('posts', ' 007')");
    assert_eq!(seven.sync_ops(&mut db), ["reset posts", "upsert posts 1"]);
    db.run("DELETE FROM posts; CALL sync_forget_user(7)");
    assert_eq!(eight.sync_ops(&mut db), ["delete posts 1"]);
    assert_eq!(seven.sync_ops(&mut db), ["reset posts"]);
    seven.user = "8".into();
    assert!(seven.try_page(&mut db).is_err(), "the cursor is another user's");
}
