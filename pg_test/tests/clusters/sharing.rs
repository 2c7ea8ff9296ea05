//! Shared tables on a standby, and through a dump.

use syncfeed_tests::{Cluster, Device, NOTHING, Session};

use crate::support::books;
use crate::support::replication::{catch_up, standby_of};
use crate::support::restore::{Dump, Format};

/// Alice is in the channel "hall". The channel "alice" is not hers.
pub const TABLES: &str = "
    CREATE TABLE members (user_id text, channel text, PRIMARY KEY (user_id, channel)); INSERT INTO members VALUES ('alice', 'hall');
    CREATE TABLE chat (id int PRIMARY KEY, channel text, sender text);
    INSERT INTO chat VALUES (1, 'hall', 'bob'), (2, 'alice', 'bob'), (3, 'yard', 'alice');
    CREATE FUNCTION my_channels(who text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT channel FROM members WHERE user_id = who; END";
pub const TRACK: &str = "CALL sync_track('chat', 'channel', groups => 'my_channels')";
pub const SHARE: &str = "CALL sync_share('chat', 'sender')";

fn create(db: &mut Session) -> Device {
    db.run(&format!("{TABLES}; {TRACK}; {SHARE}"));
    let mut device = Device::retaining("alice");
    device.sync(db);
    device
}

#[track_caller]
pub fn assert_mirrored(device: &Device, db: &mut Session) {
    let hers =
        "sender = 'alice' OR channel IN (SELECT channel FROM members WHERE user_id = 'alice')";
    device.assert_mirrors(db, "chat", &format!("SELECT * FROM chat WHERE {hers}"));
}

#[test]
fn a_cursor_with_groups_moves_between_the_primary_and_a_standby_in_mid_round() {
    let primary = Cluster::start();
    let mut db = primary.connect();
    let mut device = Device { page_size: 1, ..create(&mut db) };
    let (_standby, mut replica) = standby_of(&primary);
    assert_eq!(device.sync_ops(&mut replica), NOTHING);
    db.run("UPDATE members SET channel = 'alice'");
    assert_eq!(device.page(&mut db)[0].op, "retain");
    catch_up(&mut replica, &mut db);
    assert_eq!(device.sync_ops(&mut replica), ["upsert chat 2"]);
    assert_mirrored(&device, &mut replica);
    assert_eq!(device.sync_ops(&mut db), NOTHING);
}

#[test]
fn groups_and_shares_survive_a_dump_and_a_restore_over_themselves() {
    for format in [Format::Plain, Format::Custom, Format::Parallel] {
        let cluster = Cluster::start();
        let mut device = create(&mut cluster.connect());
        let dump = Dump::take(&cluster, format, &[]);
        let mut restored = dump.restore(&cluster);
        if matches!(format, Format::Custom) {
            restored = dump.restore_into(&cluster, "restored", &["--clean"]);
        }
        assert_eq!(
            device.sync_ops(&mut restored),
            ["reset chat", "upsert chat 1", "upsert chat 3"]
        );
        restored.run("DELETE FROM chat WHERE id = 3; UPDATE members SET channel = 'alice'");
        assert_eq!(books::reset_tables(&device.sync(&mut restored)), NOTHING);
        assert_mirrored(&device, &mut restored);
        assert_eq!(restored.rows("SELECT * FROM sync_check()"), NOTHING);
        restored.refuses("DROP FUNCTION my_channels", "2BP01");
    }
}
