//! `/api/sync/read` and `/api/sync/unread`.

use serde_json::json;

use crate::harness::Server;

const READ: &str = "/api/sync/read";
const UNREAD: &str = "/api/sync/unread";
const CLUB: &str = "SELECT last_read_row_id, marked_unread FROM contacts WHERE (user_id, peer) = ('alice', 'club')";

#[test]
fn they_mark_the_table_that_is_named() {
    let mut server = Server::start();
    server.db.run(
        "CREATE TABLE seen (user_id text, room int, PRIMARY KEY (user_id, room));
         INSERT INTO seen VALUES ('alice', 7);
         GRANT SELECT, UPDATE ON seen TO syncfeed_app;
         CALL sync_track('seen', owner => 'user_id');
         CALL sync_track_reads('seen', peer => 'room')",
    );
    let alice = server.user("alice");
    assert_eq!(
        alice.post(READ, json!({"table": "seen", "peer": 7, "row_id": "9007199254740993"})).ok(),
        json!({"advanced": true, "peer": "7", "last_read_row_id": 9007199254740993_i64})
    );
    let unread = alice.post(UNREAD, json!({"table": "contacts", "peer": "club"}));
    assert_eq!(unread.ok(), json!({"changed": true}));
    assert_eq!(server.db.one(CLUB), "0|t");
}

#[test]
fn a_copy_that_comes_after_a_later_mark_is_refused() {
    let mut server = Server::start();
    // A device that may push nothing can still number its marks.
    server.db.run("REVOKE INSERT, UPDATE ON books FROM syncfeed_app; CALL sync_allow_push('contacts', ops => '{}')");
    let alice = server.user("alice");
    let unread = json!({"table": "contacts", "peer": "club", "device": "phone", "sequence": 1});
    let read =
        json!({"table": "contacts", "peer": "club", "row_id": 3, "device": "phone", "sequence": 2});
    alice.post(UNREAD, unread.clone()).ok();
    alice.post(READ, read.clone()).ok();
    alice.post(READ, read).ok();
    assert_eq!(alice.post(UNREAD, unread).fails(400, "22023"), "sequence 1 is too low");
    assert_eq!(server.db.one(CLUB), "3|f");
}

#[test]
fn bad_marks_are_refused() {
    let server = Server::start_with(|config| config.feeds.push("other".into()));
    for (path, body, status, code) in [
        (READ, json!({"table": "contacts", "peer": "nobody", "row_id": 1}), 404, "P0002"),
        (READ, json!({"table": "contacts", "peer": "club"}), 400, "22023"),
        (READ, json!({"table": "contacts", "peer": "club", "rowId": 1}), 400, "22023"),
        (READ, json!({"table": "contacts", "peer": null, "row_id": 1}), 400, "22023"),
        (READ, json!({"table": "contacts", "peer": "club", "row_id": 1.5}), 400, "22P02"),
        (UNREAD, json!({"table": "contacts", "peer": "club", "row_id": 1}), 400, "22023"),
        (UNREAD, json!({"table": "contacts", "peer": "club", "sequence": 1}), 400, "22023"),
        (UNREAD, json!({"table": "books", "peer": "club"}), 409, "55000"),
        ("/api/sync/unread?feed=other", json!({"table": "contacts", "peer": "club"}), 409, "55000"),
    ] {
        println!("{path} {body}");
        server.user("alice").post(path, body).fails(status, code);
    }
}
