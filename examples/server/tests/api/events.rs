//! `GET /api/events`.

use jsonwebtoken::get_current_timestamp;
use serde_json::{Value, json};
use syncfeed_server::issue_token_until;
use syncfeed_tests::wait_until;

use crate::contacts::{READ, UNREAD};
use crate::harness::{LISTENERS, SECRET, Server, feed_changed};

fn advanced(peer: &str, row_id: i64) -> (String, Value) {
    ("read-watermark-changed".into(), json!({"peer": peer, "rowId": row_id}))
}

fn advances(mut events: Vec<(String, Value)>) -> Vec<(String, Value)> {
    events.retain(|(name, _)| name == "read-watermark-changed");
    events
}

#[test]
fn only_advances_are_announced_and_only_to_their_user() {
    let mut server = Server::start();
    let alice = server.user("alice");
    let (mut phone, mut laptop, mut bob) =
        (alice.events(), alice.events(), server.user("bob").events());
    alice.post(READ, json!({"peer": "Club", "rowId": 2})).ok();
    alice.post(READ, json!({"peer": "club", "rowId": 2})).no_content();
    alice.post(READ, json!({"peer": "club", "rowId": 1})).no_content();
    alice.post(UNREAD, json!({"peer": "club"})).no_content();
    server.db.run("UPDATE contacts SET last_read_row_id = 9007199254740993 WHERE peer = 'library'");

    let expected = [advanced("club", 2), advanced("library", 9007199254740993)];
    assert_eq!(advances(server.events_so_far("alice", &mut phone)), expected);
    assert_eq!(advances(server.events_so_far("alice", &mut laptop)), expected);
    assert_eq!(server.events_so_far("bob", &mut bob), []);
    assert_eq!(server.db.one(&format!("SELECT count(*) FROM {LISTENERS}")), "1");
}

#[test]
fn a_commit_hints_to_its_owner_once() {
    let mut server = Server::start();
    let (mut alice, mut bob) = (server.user("alice").events(), server.user("bob").events());
    server.db.run("BEGIN; UPDATE books SET page = 0; ROLLBACK");
    server.db.run("UPDATE books SET page = page + 1 WHERE user_id = 'alice'");
    assert_eq!(server.events_so_far("alice", &mut alice), [feed_changed(Some("default"))]);
    assert_eq!(server.events_so_far("bob", &mut bob), []);
}

#[test]
fn a_reset_hints_to_everyone() {
    let mut server = Server::start();
    let streams = ["alice", "bob"].map(|user| (user, server.user(user).events()));
    server.db.run("TRUNCATE books");
    for (user, mut stream) in streams {
        assert_eq!(server.events_so_far(user, &mut stream), [feed_changed(Some("default"))]);
    }
}

#[test]
fn an_advance_that_lacks_its_user_or_peer_becomes_a_bare_hint() {
    let mut server = Server::start();
    let mut bob = server.user("bob").events();
    for payload in [
        json!({"table": "contacts", "peer": "library", "rowId": 4}),
        json!({"table": "contacts", "user": "bob", "rowId": 4}),
        json!({"table": "channels", "user": "bob", "peer": "club", "rowId": 4}),
    ] {
        server.notify("read_watermark_changed", payload);
        assert_eq!(server.events_so_far("bob", &mut bob), [feed_changed(None)]);
    }
}

#[test]
fn malformed_notifications_and_other_feeds_are_not_passed_on() {
    let mut server = Server::start();
    let mut alice = server.user("alice").events();
    server.db.run("NOTIFY sync_changed, 'not JSON'; NOTIFY read_watermark_changed");
    server.notify("sync_changed", json!({"feed": "teams", "user": "alice"}));
    assert_eq!(server.events_so_far("alice", &mut alice), []);
}

#[test]
fn after_a_lost_connection_clients_are_told_to_pull_and_events_resume() {
    let mut server = Server::start();
    let mut alice = server.user("alice").events();
    server.stop_listening();
    server.db.run("SELECT mark_peer_read('alice', 'club', 1)");
    server.allow_listening();
    assert_eq!(alice.next(), Some(feed_changed(None)));
    server.db.run("SELECT mark_peer_read('alice', 'club', 3)");
    assert_eq!(advances(server.events_so_far("alice", &mut alice)), [advanced("club", 3)]);
}

#[test]
fn a_client_that_does_not_read_holds_nobody_up_and_is_told_to_pull() {
    // More bytes than the sockets between the server and the stalled client can hold.
    const FLOOD: usize = 1500;
    let mut server = Server::start();
    let (mut stalled, mut reading) = (server.user("alice").events(), server.user("alice").events());
    for row_id in 0..FLOOD {
        let peer = "x".repeat(7000);
        server.notify(
            "read_watermark_changed",
            json!({"table": "contacts", "user": "alice", "peer": peer, "rowId": row_id}),
        );
        assert_eq!(reading.next(), Some(advanced(&peer, row_id as i64)));
    }
    let late = server.events_so_far("alice", &mut stalled);
    assert!(late.len() < FLOOD, "nothing was dropped");
    assert!(late.contains(&feed_changed(None)));
}

#[test]
fn a_stream_ends_with_its_token() {
    let server = Server::start();
    wait_until("a short-lived token arrives before it expires", || {
        let expiry = get_current_timestamp() + 2;
        let whole_stream =
            server.bearer(&issue_token_until(SECRET, "alice", expiry).unwrap()).get("/api/events");
        assert!(get_current_timestamp() >= expiry);
        whole_stream.status == 200
    });
}
