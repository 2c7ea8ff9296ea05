//! An application that uses every feature, and the checks that a copy of its database must pass.

use serde_json::json;
use syncfeed_tests::{Cluster, Device, Session};

use super::books::reset_tables;

/// The default feed's tables in name order, with what alice should hold of each.
const TABLES: [(&str, &str); 7] = [
    ("app.events", "SELECT * FROM app.events WHERE user_id = 'alice'"),
    (
        "books",
        "SELECT id, user_id, title, views, deleted FROM books WHERE user_id = 'alice' AND NOT deleted",
    ),
    ("contacts", "SELECT * FROM contacts WHERE user_id = 'alice'"),
    ("diaries", "SELECT * FROM diaries WHERE user_id = 'alice'"),
    ("genres", "SELECT code, label FROM genres"),
    ("messages", "SELECT * FROM messages WHERE user_id = 'alice'"),
    ("notes", "SELECT * FROM notes WHERE user_id = 'alice'"),
];

/// Roles belong to the cluster, so a dump does not bring them.
pub fn create_roles(cluster: &Cluster) {
    cluster.connect().run("CREATE ROLE librarian; CREATE ROLE reader");
}

/// Creates the application, and returns a device at rest.
pub fn create(cluster: &Cluster) -> Device {
    create_roles(cluster);
    let mut db = cluster.connect();
    db.run(include_str!("application.sql"));
    let mut device = Device::new("alice");
    assert_starts_over(&mut device, &mut db, &[]);
    device
}

#[track_caller]
pub fn assert_healthy(db: &mut Session) {
    assert_eq!(db.rows("SELECT * FROM sync_check()"), [""; 0]);
}

/// Every table but the absent ones is reset, and then mirrored.
#[track_caller]
pub fn assert_starts_over(device: &mut Device, db: &mut Session, absent: &[&str]) {
    let present = || TABLES.iter().filter(|(table, _)| !absent.contains(table));
    assert_eq!(
        reset_tables(&device.sync(db)),
        present().map(|(table, _)| *table).collect::<Vec<_>>()
    );
    for (table, query) in present() {
        device.assert_mirrors(db, table, query);
    }
    assert_eq!(device.sync(db), []);
}

/// A device of the original is reset by the copy, where every feature works.
pub fn assert_copy_works(device: &Device, db: &mut Session) {
    let device = &mut device.clone();
    assert_healthy(db);
    assert_starts_over(device, db, &[]);
    assert_features_work(device, db);
}

pub fn assert_features_work(device: &mut Device, db: &mut Session) {
    assert_options_hold(device, db);
    assert_partitions_are_tracked(device, db);
    assert_watermarks_work(device, db);
    assert_time_stamps_work(device, db);
    assert_merge_rules_work(device, db);
    assert_identity_is_checked(db);
    assert_second_feed_works(db);
    assert_ddl_is_followed(device, db);
    assert_mirrored(device, db);
    assert_healthy(db);
}

#[track_caller]
pub fn assert_mirrored(device: &Device, db: &mut Session) {
    for (table, query) in TABLES {
        device.assert_mirrors(db, table, query);
    }
}

pub fn assert_options_hold(device: &mut Device, db: &mut Session) {
    db.run("UPDATE books SET secret = 'changed', views = 1 WHERE id = 1");
    assert_eq!(device.sync(db), []);
    db.run("SET ROLE librarian; UPDATE books SET title = 'new' WHERE id = 1; RESET ROLE");
    db.run("UPDATE books SET deleted = true WHERE id = 2");
    db.run("DELETE FROM books WHERE id = 3");
    assert_eq!(device.sync_ops(db), ["delete books 2", "delete books 3", "upsert books 1"]);
    db.run("UPDATE genres SET code = 'scifi'");
    assert_eq!(device.sync_ops(db), ["delete genres sf", "upsert genres scifi"]);
}

fn assert_partitions_are_tracked(device: &mut Device, db: &mut Session) {
    db.run("UPDATE app.events_2021 SET what = 'edited'");
    assert_eq!(device.sync_ops(db), ["upsert app.events 2 2021"]);
    db.run("DELETE FROM app.events_2022");
    assert_eq!(device.sync_ops(db), ["delete app.events 3 2022"]);
    db.run("CREATE TABLE app.events_2023 PARTITION OF app.events FOR VALUES IN (2023)");
    db.run("UPDATE app.events SET year = 2023 WHERE id = 1");
    let mut moved = device.sync_ops(db);
    // A change may come twice.
    moved.dedup();
    assert_eq!(moved, ["delete app.events 1 2020", "upsert app.events 1 2023"]);
    db.run("TRUNCATE app.events_2021");
    assert_eq!(device.sync_ops(db), ["reset app.events", "upsert app.events 1 2023"]);
}

fn assert_watermarks_work(device: &mut Device, db: &mut Session) {
    assert_eq!(db.rows("SELECT * FROM sync_unread_counts('alice')"), ["bob|2|2"]);
    assert_eq!(db.one("UPDATE contacts SET last_read_row_id = 1 RETURNING last_read_row_id"), "2");
    assert_eq!(db.one("SELECT mark_peer_unread('alice', 'bob')"), "t");
    db.run("LISTEN read_watermark_changed");
    assert_eq!(db.one("SELECT * FROM mark_peer_read('alice', 'BOB', 99)"), "t|bob|5");
    assert_eq!(
        db.notifications(),
        [json!({"table": "contacts", "user": "alice", "peer": "bob", "rowId": 5})]
    );
    assert_eq!(db.one("SELECT flagged FROM contacts"), "f");
    assert_eq!(device.sync_ops(db), ["upsert contacts bob alice"]);
}

fn assert_time_stamps_work(device: &mut Device, db: &mut Session) {
    let since = db.one("SELECT now()");
    db.run("UPDATE notes SET body = 'edited' WHERE id = 2");
    assert_eq!(db.rows(&format!("SELECT id FROM notes WHERE synced_at > '{since}'")), ["2"]);
    assert_eq!(device.sync_ops(db), ["upsert notes 2"]);
    let cursor = db.one(&format!(
        "SELECT sync_cursor_from_time('alice', '{since}', '{{notes}}', margin => '0')"
    ));
    let mut migrated =
        Device { cursor: Some(cursor), only: Some("{notes}".into()), ..Device::new("alice") };
    assert_eq!(migrated.sync_ops(db), ["upsert notes 2"]);
}

fn assert_merge_rules_work(device: &mut Device, db: &mut Session) {
    assert_eq!(
        db.one("UPDATE notes SET body = 'late', edited = 9 WHERE id = 1 RETURNING body"),
        "first"
    );
    let data = json!({"body": "late", "edited": 9, "page": 2, "page_turned": 11});
    let changes = json!([{"table": "notes", "op": "upsert", "key": {"id": 1}, "data": data}]);
    let pushed = db.one(&format!(
        "SELECT outcome, data->>'body', data->>'page' FROM sync_push('alice', '{changes}')"
    ));
    assert_eq!(pushed, "merged|first|2");
    assert_eq!(device.sync_ops(db), ["upsert notes 1"]);
}

fn assert_identity_is_checked(db: &mut Session) {
    db.run("SET ROLE reader; SET app.user_id = 'alice'");
    assert_eq!(Device::new("alice").sync_ops(db), ["reset diaries", "upsert diaries 1"]);
    db.refuses("SELECT * FROM sync_changes_since('bob')", "42501");
    db.run("RESET ROLE");
}

fn assert_second_feed_works(db: &mut Session) {
    let mut team = Device { feed: "teams".into(), ..Device::new("7") };
    assert_eq!(team.sync_ops(db), ["reset invoices", "upsert invoices 1"]);
    db.run("LISTEN sync_changed");
    db.run("UPDATE invoices SET total = 2.50");
    assert_eq!(db.notifications(), [json!({"feed": "teams", "user": "7"})]);
    assert_eq!(team.sync(db)[0].data, json!({"id": "1", "team": 7, "total": "2.50"}));
}

fn assert_ddl_is_followed(device: &mut Device, db: &mut Session) {
    db.run("ALTER TABLE books RENAME COLUMN secret TO still_secret");
    assert_eq!(device.sync(db), []);
    db.run("ALTER TABLE diaries RENAME COLUMN entry TO words");
    assert_eq!(device.sync_ops(db), ["reset diaries", "upsert diaries 1"]);
}
