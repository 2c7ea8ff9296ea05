//! Rows that reach a user through groups, or through several owner columns.

mod access;
mod bad_input;
mod columns;
mod following;
mod forged;
mod functions;
mod many;
mod membership;
mod pruning;
mod pushes;
mod random;
mod requests;
mod rounds;
mod unread;

use syncfeed_tests::{Cluster, Device, Session, database};

const MEMBERS: &str = "
    CREATE TABLE members (user_id text, channel_id bigint, muted boolean, PRIMARY KEY (user_id, channel_id));
    CREATE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE
    BEGIN ATOMIC SELECT channel_id FROM members WHERE user_id = who; END;
    INSERT INTO members VALUES ('ann', 1), ('ann', 2), ('ben', 2), ('ben', 3)";

/// Channels 1 to 3 have two messages each: 11, 12, 21 and so on. Ann is in 1 and 2, and Ben in 2 and 3.
#[track_caller]
fn untracked_chat() -> (Cluster, Session) {
    database(&[
        MEMBERS,
        "CREATE TABLE messages (id int PRIMARY KEY, channel_id bigint, sender text, body text);
         INSERT INTO messages SELECT channel * 10 + n, channel FROM generate_series(1, 3) channel, generate_series(1, 2) n",
    ])
}

const TRACK: &str = "CALL sync_track('messages', owner => 'channel_id', groups => 'my_channels')";

/// The same with `messages` tracked, and Ann's device in sync. It understands `retain`.
#[track_caller]
fn chat() -> (Cluster, Session, Device) {
    let (cluster, mut db) = untracked_chat();
    db.run(TRACK);
    let ann = synced("ann", &mut db);
    (cluster, db, ann)
}

#[track_caller]
fn synced(user: &str, db: &mut Session) -> Device {
    let mut device = Device::retaining(user);
    device.sync(db);
    device
}

/// A copy that calls `sync_changes_since`, as a client of release 0.1.0 does.
fn older(device: &Device) -> Device {
    Device { request: None, ..device.clone() }
}

fn join(db: &mut Session, user: &str, channel: i64) {
    db.run(&format!("INSERT INTO members VALUES ('{user}', {channel})"));
}

fn leave(db: &mut Session, user: &str, channel: i64) {
    db.run(&format!("DELETE FROM members WHERE (user_id, channel_id) = ('{user}', {channel})"));
}

#[track_caller]
fn assert_has_its_channels(device: &Device, db: &mut Session) {
    let join = "SELECT messages.* FROM messages JOIN members USING (channel_id)";
    device.assert_mirrors(db, "messages", &format!("{join} WHERE user_id = '{}'", device.user));
}
