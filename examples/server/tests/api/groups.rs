//! Whom a group's notification wakes.

use std::time::Duration;

use crate::harness::{BLOCKED, Server, feed_changed};

const POST: &str = "INSERT INTO posts VALUES (gen_random_uuid(), 'poetry', 'alice', 'Hello')";
const JOIN: &str = "INSERT INTO members VALUES ('bob', 'poetry')";

#[test]
fn it_wakes_members_from_their_join_to_their_leave_and_no_one_else() {
    let mut server = Server::start().with_channels();
    let mut streams = ["alice", "bob", "carol"].map(|user| (user, server.user(user).events()));
    let mut woken_by = |sql: &str| {
        server.db.run(sql);
        let mut woken = Vec::new();
        for (user, stream) in &mut streams {
            for event in server.events_so_far(user, stream) {
                assert_eq!(event, feed_changed(Some("default")));
                woken.push(*user);
            }
        }
        woken
    };
    assert_eq!(woken_by(POST), ["alice"]);
    assert_eq!(woken_by(JOIN), ["bob"]);
    assert_eq!(woken_by(POST), ["alice", "bob"]);
    assert_eq!(
        woken_by(&format!("DELETE FROM members WHERE user_id = 'alice'; {POST}")),
        ["alice", "bob"]
    );
    assert_eq!(woken_by(POST), ["bob"]);
}

#[test]
fn a_post_made_while_a_join_is_looked_up_comes_before_the_hint() {
    let mut server = Server::start().with_channels();
    server.db.run(
        "CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF text STABLE
         BEGIN ATOMIC SELECT channel_id FROM members, pg_advisory_xact_lock_shared(1) WHERE user_id = who; END",
    );
    let mut bob = server.user("bob").events();
    server.db.run(&format!("SELECT pg_advisory_lock(1); {JOIN}"));
    server.db.wait_for(&format!("SELECT count(*) = 1 FROM {BLOCKED}"));
    std::thread::scope(|scope| {
        let hint = scope.spawn(|| bob.next());
        server.db.run(POST);
        assert!(!hint.is_finished(), "he would pull before he follows the group");
        server.db.run("SELECT pg_advisory_unlock(1)");
        assert_eq!(hint.join().unwrap(), Some(feed_changed(Some("default"))));
    });
}

#[test]
fn a_join_that_sends_no_notification_is_found_in_time() {
    let configure =
        |config: &mut syncfeed_server::Config| config.groups_max_age = Duration::from_millis(50);
    let mut server = Server::start_with(configure).with_channels();
    server.db.run("CALL sync_untrack('members')");
    server.events_so_far("nobody", &mut server.user("nobody").events());
    let mut bob = server.user("bob").events();
    server.db.run(JOIN);
    assert_eq!(bob.next(), Some(feed_changed(Some("default"))));
    server.db.run(POST);
    assert_eq!(server.events_so_far("bob", &mut bob), [feed_changed(Some("default"))]);
}

#[test]
fn a_lookup_that_fails_keeps_the_groups_and_is_tried_again() {
    let mut server = Server::start().with_channels();
    let mut alice = server.user("alice").events();
    server.db.run("REVOKE EXECUTE ON FUNCTION my_channels FROM PUBLIC");
    server.db.run("UPDATE books SET page = 0 WHERE id = 'emma'");
    assert_eq!(server.events_so_far("alice", &mut alice).len(), 1);
    let mut opened_in_the_outage = server.user("alice").events();
    server.db.run(POST);
    assert_eq!(server.events_so_far("alice", &mut alice).len(), 1);

    server.db.run("GRANT EXECUTE ON FUNCTION my_channels TO PUBLIC");
    assert!(opened_in_the_outage.any(|event| event == feed_changed(Some("default"))));
}

#[test]
fn a_group_is_known_in_any_spelling_that_its_column_takes_for_the_same() {
    let mut server = Server::start().with_channels();
    server.db.run(
        "CREATE EXTENSION citext;
         CREATE TABLE pins (id int PRIMARY KEY, channel citext);
         CREATE TABLE polls (id int PRIMARY KEY, channel char(10));
         GRANT SELECT ON pins, polls TO syncfeed_app;
         CALL sync_track('pins', owner => 'channel', groups => 'my_channels', notify => true);
         CALL sync_track('polls', owner => 'channel', groups => 'my_channels', notify => true)",
    );
    let mut alice = server.user("alice").events();
    server.events_so_far("alice", &mut alice);
    for insert in
        ["INSERT INTO pins VALUES (1, 'Poetry')", "INSERT INTO polls VALUES (1, 'poetry')"]
    {
        server.db.run(insert);
        assert_eq!(server.events_so_far("alice", &mut alice).len(), 1, "{insert}");
    }
}

#[test]
fn lookups_that_hang_leave_the_pool_to_requests_and_hold_no_hint_for_long() {
    let mut server = Server::start_with(|config| config.pool_size = 2).with_channels();
    let mut streams = [(); 4].map(|()| server.user("alice").events());
    let mut migration = server.cluster.connect();
    migration.run("BEGIN; LOCK members");
    // A change for everyone needs no lookup.
    server.db.run("UPDATE channels SET name = 'Verse'");
    assert_eq!(server.events_so_far("alice", &mut streams[0]).len(), 1);
    assert_eq!(server.db.one(&format!("SELECT count(*) FROM {BLOCKED}")), "0");

    server.db.run("UPDATE books SET page = 0 WHERE id = 'emma'");
    server.db.wait_for(&format!("SELECT count(*) = 1 FROM {BLOCKED}"));
    server.user("bob").events();
    server.user("bob").get("/api/sync?table=books").ok();
}
