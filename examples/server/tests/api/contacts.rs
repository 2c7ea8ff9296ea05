//! `/api/v1/contacts`.

use serde_json::{Value, json};

use crate::harness::{Client, Server};

pub const READ: &str = "/api/v1/contacts/read";
pub const UNREAD: &str = "/api/v1/contacts/unread";

fn club(client: &Client) -> Value {
    let club = client.get("/api/v1/contacts").ok()[0].take();
    json!([club["lastReadRowId"], club["unread"], club["markedUnread"]])
}

#[test]
fn the_list_has_each_watermark_and_unread_count() {
    let server = Server::start();
    assert_eq!(
        server.user("alice").get("/api/v1/contacts").ok(),
        json!([
            {"peer": "club", "name": "Book club", "lastReadRowId": 0, "unread": 2, "markedUnread": false},
            {"peer": "library", "name": "Library", "lastReadRowId": 0, "unread": 1, "markedUnread": false},
        ])
    );
    assert_eq!(server.user("carol").get("/api/v1/contacts").ok(), json!([]));
}

#[test]
fn an_advance_is_200_with_the_canonical_peer_and_row() {
    let server = Server::start();
    let alice = server.user("alice");
    assert_eq!(
        alice.post(READ, json!({"peer": " CLUB", "rowId": 1})).ok(),
        json!({"peer": "club", "rowId": 1})
    );
    assert_eq!(club(&alice), json!([1, 1, false]));
    assert_eq!(
        alice.post(READ, json!({"peer": "club", "rowId": i64::MAX})).ok(),
        json!({"peer": "club", "rowId": 3})
    );
    assert_eq!(club(&alice), json!([3, 0, false]));
    assert_eq!(club(&server.user("bob")), json!([0, 1, false]));
}

#[test]
fn at_or_behind_the_watermark_is_204() {
    let server = Server::start();
    let alice = server.user("alice");
    alice.post(READ, json!({"peer": "club", "rowId": 2})).ok();
    alice.post(READ, json!({"peer": "club", "rowId": 2})).no_content();
    alice.post(READ, json!({"peer": "club", "rowId": 1})).no_content();
    assert_eq!(club(&alice), json!([2, 1, false]));
}

#[test]
fn marking_unread_leaves_the_watermark_until_the_next_read_clears_it() {
    let server = Server::start();
    let alice = server.user("alice");
    alice.post(READ, json!({"peer": "club", "rowId": 3})).ok();
    alice.post(UNREAD, json!({"peer": "club"})).no_content();
    assert_eq!(club(&alice), json!([3, 0, true]));
    alice.post(READ, json!({"peer": "club", "rowId": 3})).no_content();
    assert_eq!(club(&alice), json!([3, 0, false]));
}

#[test]
fn a_peer_that_is_not_the_users_is_404() {
    let server = Server::start();
    for peer in ["nobody", "library"] {
        server.user("bob").post(READ, json!({"peer": peer, "rowId": 1})).fails(404, "P0002");
        server.user("bob").post(UNREAD, json!({"peer": peer})).fails(404, "P0002");
    }
}

#[test]
fn a_bad_field_is_400_and_is_named() {
    let server = Server::start();
    for (body, field) in [
        (json!({"peer": "club"}), "rowId"),
        (json!({"peer": "club", "rowId": 1.5}), "rowId"),
        (json!({"peer": "club", "rowId": u64::MAX}), "rowId"),
        (json!({"peer": "club", "rowId": -1}), "row_id"),
        (json!({"peer": null, "rowId": 1}), "peer"),
    ] {
        let message = server.user("alice").post(READ, body).fails(400, "22023");
        assert!(message.contains(field), "{message}");
    }
}
