//! A database that the real last release made, through each state of an update: today's files on the
//! old catalog, then on the updated one, beside a connection that still has the old library.

use syncfeed_tests::{Change, Cluster, Device, Session, Update, markdown, wait_until};

use crate::pushes;
use crate::sharing::{self, SHARE, TABLES, TRACK};
use crate::support::application;
use crate::support::books::{self, reset_tables};
use crate::support::catalog::{assert_same_schema, schema};
use crate::support::restore::{Dump, Format};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Catalog {
    Old,
    Updated,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Library {
    Old,
    New,
}

const STATES: [(Catalog, Library); 4] = [
    (Catalog::Old, Library::New),
    (Catalog::Old, Library::Old),
    (Catalog::Updated, Library::New),
    (Catalog::Updated, Library::Old),
];

/// Takes the update this far. Returns a connection that has this library, and one that has the other.
fn reach(update: &Update, (catalog, library): (Catalog, Library)) -> (Session, Session) {
    println!("catalog: {catalog:?}, library: {library:?}");
    let (old, new) = update.install_files();
    if catalog == Catalog::Updated {
        update.update_catalog();
    }
    if library == Library::Old { (old, new) } else { (new, old) }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn every_feature_works_in_each_state() {
    for state in STATES {
        let update = Update::start();
        let mut device = application::create(&update.cluster);
        let mut other_device = device.clone();
        let (mut db, mut other) = reach(&update, state);
        application::assert_features_work(&mut device, &mut db);

        assert_eq!(reset_tables(&other_device.sync(&mut other)), ["app.events", "diaries"]);
        application::assert_mirrored(&other_device, &mut other);
        application::assert_healthy(&mut other);
    }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn a_table_that_one_library_configures_works_in_the_other() {
    for state in STATES {
        let update = Update::start();
        let mut device = application::create(&update.cluster);
        let (mut db, mut other) = reach(&update, state);
        db.run(
            "CREATE TABLE rooms (user_id text, room text, topic text, edited int, PRIMARY KEY (user_id, room));
             INSERT INTO rooms VALUES ('alice', 'hall', 'first', 10), ('alice', 'yard', 'first', 10)",
        );
        db.run("CALL sync_track('rooms', owner => 'user_id')");
        db.run("CALL sync_track_time('rooms')");
        db.run("CALL sync_track_reads('rooms', peer => 'room')");
        db.run("CALL sync_merge_rule('rooms', clock => 'edited', columns => '{topic}')");
        assert_eq!(reset_tables(&device.sync(&mut other)), ["rooms"]);

        let late =
            "UPDATE rooms SET topic = 'late', edited = 9 WHERE room = 'hall' RETURNING topic";
        assert_eq!(other.one(late), "first");
        assert_eq!(
            other.one("SELECT * FROM mark_peer_read('alice', 'hall', 3, 'rooms')"),
            "t|hall|3"
        );
        other.run("DELETE FROM rooms WHERE room = 'yard'");
        assert_eq!(
            device.sync_ops(&mut db),
            ["delete rooms yard alice", "upsert rooms hall alice"]
        );

        // The other library now rewrites the stored configuration.
        other.run("ALTER TABLE rooms RENAME COLUMN edited TO clock");
        assert_eq!(db.one(&late.replace("edited", "clock")), "first");
        assert_eq!(reset_tables(&device.sync(&mut db)), ["rooms"]);
        device.assert_mirrors(&mut db, "rooms", "SELECT * FROM rooms");
        application::assert_healthy(&mut db);

        db.run("CALL sync_untrack('rooms')");
        other.run("UPDATE rooms SET topic = 'untracked'");
        assert_eq!(device.sync(&mut other), []);
    }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn pruning_takes_the_history_of_both_libraries() {
    // After the update, a connection that has the old library must reconnect to prune.
    for state in STATES.into_iter().filter(|state| *state != (Catalog::Updated, Library::Old)) {
        let update = Update::start();
        let mut away = application::create(&update.cluster);
        update.cluster.connect().run("DELETE FROM messages WHERE id = 1");
        let (mut db, mut other) = reach(&update, state);
        db.run("DELETE FROM notes WHERE id = 1");
        other.run("DELETE FROM books WHERE id = 1");
        let mut current = away.clone();
        assert_eq!(
            current.sync_ops(&mut db),
            ["delete books 1", "delete messages 1", "delete notes 1"]
        );

        db.run("CALL sync_prune()");
        assert_eq!(away.clone().sync(&mut db).len(), 3);
        db.run("CALL sync_prune('0')");
        assert_eq!(db.one("SELECT sum(tombstones) FROM sync_tables"), "0");
        assert_eq!(current.sync(&mut other), []);
        assert_eq!(reset_tables(&away.sync(&mut other)), ["books", "messages", "notes"]);
        application::assert_mirrored(&away, &mut other);
    }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn a_connection_with_the_old_library_is_told_to_update_from_a_new_one() {
    let update = Update::start();
    application::create(&update.cluster);
    let (mut old, _) = update.install_files();
    let error = old.refuses("ALTER EXTENSION pg_syncfeed UPDATE", "55000");
    assert!(error.hint().unwrap().starts_with("Connect again"), "{error}");
    update.update_catalog();
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn the_manuals_query_lists_the_connections_that_have_the_old_library() {
    let page = include_str!("../../../docs/install.md");
    let query =
        markdown::labelled(page, "sql").into_iter().find(|sql| sql.contains("pg_stat_activity"));
    let update = Update::start();
    application::create(&update.cluster);
    let (mut old, mut db) = update.install_files();
    let mut is_listed = |other: &mut Session| {
        let start = format!("{}|", other.pid());
        db.rows(query.unwrap()).iter().any(|row| row.starts_with(&start))
    };
    // A file's time is known only to the second.
    wait_until("a new connection is not listed", || !is_listed(&mut update.cluster.connect()));
    assert!(is_listed(&mut old));
}

/// The device as it is before each page of one row, up to the end of the feed.
fn at_each_row(device: &Device, db: &mut Session) -> Vec<Device> {
    let mut device = Device { page_size: 1, has_more: true, ..device.clone() };
    let mut stops = vec![device.clone()];
    while device.has_more {
        device.page(db);
        stops.push(device.clone());
    }
    stops
}

/// Leaves a prune mark, resets and tombstones. Returns devices that are yet to learn of each, stopped
/// at every row on their way, as are those of a first sync.
fn devices_with_history(cluster: &Cluster) -> Vec<Device> {
    let mut device = application::create(cluster);
    let db = &mut cluster.connect();
    let behind_prune_mark = device.clone();
    db.run("DELETE FROM messages WHERE id = 1");
    device.sync(db);
    db.run("CALL sync_prune('0')");
    let behind_resets = device.clone();
    db.run("TRUNCATE app.events_2021; SELECT sync_resync('notes', 'alice')");
    device.sync(db);
    db.run(
        "DELETE FROM messages WHERE id IN (2, 3); UPDATE books SET title = 'new', deleted = id > 2",
    );
    db.run("UPDATE genres SET code = 'scifi'; SELECT mark_peer_read('alice', 'bob', 5)");

    let starts = [
        (&device, &[][..]),
        (&behind_resets, &["app.events", "notes"]),
        (&behind_prune_mark, &["app.events", "messages", "notes"]),
    ];
    let mut devices = at_each_row(&Device::new("alice"), db);
    for (device, resets) in starts {
        assert_eq!(reset_tables(&device.clone().sync(db)), resets);
        devices.extend(at_each_row(device, db));
    }
    devices
}

/// What each device would get from here on.
fn remaining(devices: &[Device], db: &mut Session) -> Vec<Vec<Change>> {
    devices.iter().map(|device| device.clone().sync(db)).collect()
}

/// A pool gives each page to any of its connections.
fn sync_through_pool(device: &mut Device, pool: &mut [Session; 2]) -> Vec<Change> {
    let mut changes = Vec::new();
    for turn in 0..100 {
        changes.extend(device.page(&mut pool[turn % 2]));
        if !device.has_more {
            return changes;
        }
    }
    panic!("the loop does not end, as when each library resets the other's cursors");
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn each_cursor_gets_what_the_last_release_would_have_sent() {
    let update = Update::start();
    let devices = devices_with_history(&update.cluster);
    let wanted = remaining(&devices, &mut update.cluster.connect());
    let (mut old, mut new) = update.install_files();
    assert_eq!(remaining(&devices, &mut new), wanted);
    update.update_catalog();
    assert_eq!(remaining(&devices, &mut new), wanted);
    assert_eq!(remaining(&devices, &mut old), wanted);
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn devices_page_through_a_pool_of_both_libraries_with_no_further_reset() {
    for catalog in [Catalog::Old, Catalog::Updated] {
        let update = Update::start();
        let devices = devices_with_history(&update.cluster);
        let wanted = remaining(&devices, &mut update.cluster.connect());
        let mut pool: [Session; 2] = reach(&update, (catalog, Library::New)).into();
        pool[0].run("DELETE FROM books WHERE id = 1; UPDATE notes SET body = 'edited'");
        pool[1].run("DELETE FROM messages WHERE id = 4; UPDATE app.events SET what = 'edited'");
        for (mut device, wanted) in devices.into_iter().zip(wanted) {
            let changes = sync_through_pool(&mut device, &mut pool);
            assert_eq!(reset_tables(&changes), reset_tables(&wanted));
            application::assert_mirrored(&device, &mut pool[0]);
        }
    }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn a_cursor_sealed_under_row_level_security_carries_on() {
    const AS_ALICE: &str = "SET ROLE reader; SET app.user_id = 'alice'";
    let update = Update::start();
    application::create(&update.cluster);
    let mut db = update.cluster.connect();
    db.run("INSERT INTO diaries VALUES (3, 'alice'), (4, 'alice')");
    db.run(AS_ALICE);
    let mut device = Device { page_size: 2, ..Device::new("alice") };
    device.page(&mut db);

    let (_, mut new) = update.install_files();
    new.run(AS_ALICE);
    assert_eq!(device.clone().sync_ops(&mut new), ["upsert diaries 3", "upsert diaries 4"]);
    update.update_catalog();
    assert_eq!(device.sync_ops(&mut new), ["upsert diaries 3", "upsert diaries 4"]);
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn the_updated_catalog_equals_a_fresh_install() {
    let (update, fresh) = (Update::start(), Cluster::start());
    application::create(&update.cluster);
    application::create(&fresh);
    update.install_files();
    update.update_catalog();
    let advice = "the update script must make the same change as sql/";
    assert_same_schema(&schema(&update.cluster), &schema(&fresh), advice);
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn its_dump_restores_every_feature_under_todays_files() {
    for format in [Format::Plain, Format::Custom, Format::Parallel] {
        let (update, target) = (Update::start(), Cluster::start());
        let device = application::create(&update.cluster);
        application::create_roles(&target);
        let mut db = Dump::take(&update.cluster, format, &[]).restore(&target);
        application::assert_copy_works(&device, &mut db);
    }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn its_cursors_carry_on_through_restarts_before_and_after_the_update() {
    let update = Update::start();
    let mut device = application::create(&update.cluster);
    update.install_files();
    update.cluster.pg_ctl(&["restart", "-m", "immediate"]);
    update.update_catalog();
    update.cluster.pg_ctl(&["restart", "-m", "immediate"]);
    let mut db = update.cluster.connect();
    db.run("DELETE FROM messages WHERE id = 1");
    assert_eq!(device.sync_ops(&mut db), ["delete messages 1"]);
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn the_update_gives_what_is_new_the_privileges_of_sync_pull_beside_any_event_trigger() {
    let update = Update::start();
    application::create(&update.cluster);
    let (mut old, mut db) = update.install_files();
    db.run(
        "CREATE ROLE chosen; CREATE ROLE lucky; GRANT SELECT ON syncfeed.tracked TO chosen;
         REVOKE ALL ON FUNCTION sync_pull(text, text, int, regclass[], text) FROM PUBLIC;
         GRANT EXECUTE ON FUNCTION sync_pull(text, text, int, regclass[], text) TO chosen;
         CREATE ROLE dba; REVOKE ALL ON PROCEDURE sync_track, sync_track_unread, sync_merge_rule FROM PUBLIC;
         GRANT EXECUTE ON PROCEDURE sync_track, sync_track_unread, sync_merge_rule TO dba WITH GRANT OPTION;
         ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO lucky; ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO lucky;
         CREATE TABLE tags (tag text);
         CREATE FUNCTION log_tag() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO tags VALUES (tg_tag); END';
         CREATE EVENT TRIGGER log_tag ON ddl_command_end EXECUTE FUNCTION log_tag()",
    );
    update.update_catalog();
    let rights = "SELECT has_function_privilege(role, 'sync_forget_user(text, text)', 'EXECUTE'),
                         has_table_privilege(role, 'syncfeed.runs', 'SELECT, INSERT'), has_table_privilege(role, 'syncfeed.devices', 'SELECT')
                  FROM unnest('{chosen,lucky}'::name[]) AS role";
    assert_eq!(db.rows(rights), ["t|f|t", "f|f|f"]);
    let holders = db.rows(
        "SELECT proname, string_agg(concat(grantee::regrole, CASE WHEN is_grantable THEN '*' END), ',')
         FROM pg_proc, aclexplode(proacl) WHERE grantee <> proowner AND proargtypes[0] IN ('text'::regtype, 'regclass'::regtype)
         AND proname ~ 'sync_(track|track_unread|share|unshare|fetch|groups|allow_push|merge_rule)$' GROUP BY 1 ORDER BY 2, 1",
    );
    let new_ones = [
        "sync_allow_push|chosen",
        "sync_fetch|chosen",
        "sync_groups|chosen",
        "sync_share|chosen",
        "sync_unshare|chosen",
    ];
    let made_anew = ["sync_merge_rule|dba*", "sync_track|dba*", "sync_track_unread|dba*"];
    assert_eq!(holders, [&new_ones[..], &made_anew].concat());
    assert_eq!(old.rows("SELECT DISTINCT state FROM sync_tables"), ["ready"]);
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn the_old_library_can_neither_share_a_table_nor_read_one_that_is() {
    let update = Update::start();
    let mut db = update.cluster.connect();
    books::create(&mut db);
    db.run(&format!(
        "{TABLES}; CALL sync_track('members', 'user_id'); CALL sync_track('chat', 'channel')"
    ));
    let mut in_mid_round = books::mid_round(&Device::new("alice"), &mut db);
    let (mut old, mut new) = update.install_files();
    update.update_catalog();
    for call in [TRACK, SHARE] {
        old.refuses(call, "22023");
    }
    assert_eq!(new.one("SELECT count(groups) + count(shares) FROM sync_tables"), "0");

    new.run(&format!("{TRACK}; {SHARE}"));
    let join = r#"[{"table": "members", "op": "upsert", "key": {"user_id": "alice", "channel": "yard"}, "data": {}}]"#;
    for call in [
        "SELECT sync_pull('alice')",
        &format!("SELECT sync_push('alice', '{join}')"),
        "DELETE FROM chat",
    ] {
        old.refuses(call, "22023");
    }
    assert!(!reset_tables(&in_mid_round.sync(&mut new)).contains(&"books"));
    books::assert_mirrored(&in_mid_round, &mut new);
    sharing::assert_mirrored(&in_mid_round, &mut new);
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn the_old_library_refuses_a_table_that_has_a_parent_or_a_filter() {
    for call in [
        "CALL sync_track('cards', 'user_id', parent => 'deck_id')",
        "CALL sync_track('cards', everyone => true, filter => 'id > 10')",
    ] {
        let update = Update::start();
        update.cluster.connect().run(crate::parents::TABLES);
        let (mut old, mut new) = reach(&update, (Catalog::Updated, Library::Old));
        new.run(call);
        for statement in [
            "SELECT sync_pull('alice')",
            "INSERT INTO cards VALUES (12, 1)",
            "UPDATE decks SET user_id = 'eve'",
        ] {
            old.refuses(statement, "22023");
        }
    }
}

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn a_push_record_needs_the_update_and_a_new_rule_stops_the_old_library() {
    const OLD_PUSH: &str = r#"SELECT outcome FROM sync_push('ann', '[{"table": "notes", "op": "upsert", "key": {"id": 0}}]')"#;
    for rule in
        ["sync_allow_push('notes', '{}')", "sync_merge_rule('notes', 'edited', unit => 'ms')"]
    {
        let update = Update::start();
        update.cluster.connect().run(pushes::NOTES);
        let (mut old, mut new) = update.install_files();
        assert_eq!(new.one(OLD_PUSH), "applied");
        assert!(new.refuses(&pushes::push(1), "55000").hint().unwrap().contains("UPDATE"));
        update.update_catalog();
        assert_eq!([new.one(&pushes::push(1)), new.one(&pushes::push(1))], [r#"{"id":1}"#; 2]);
        assert_eq!(old.one(OLD_PUSH), "applied");
        new.run(&format!("CALL {rule}"));
        old.refuses(OLD_PUSH, "22023");
    }
}
