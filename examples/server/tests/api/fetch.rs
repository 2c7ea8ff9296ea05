//! `POST /api/sync/fetch`.

use std::thread::spawn;

use serde_json::json;
use syncfeed_tests::Device;

use crate::harness::{Server, book_changes, cursor_of, wait_until_polled};

const FETCH: &str = "/api/sync/fetch";

#[test]
fn the_body_is_the_request() {
    let server = Server::start();
    let alice = server.user("alice");
    let request = json!({"tables": ["books"], "filter": {"books": {"page": {"gt": 100}}}});
    let page = alice.post(FETCH, request).ok();
    assert_eq!(book_changes(&page), ["reset", "upsert emma"]);
    assert_eq!(page["changes"].as_array().unwrap().len(), 2);
    assert!(alice.post(FETCH, json!({"user_id": "bob"})).fails(400, "22023").contains("user_id"));
    alice.send("POST", FETCH, "{").fails(400, "22023");
}

#[test]
fn it_takes_a_cursor_that_no_url_could_hold() {
    let mut server = Server::start().with_channels();
    server.db.run(
        "INSERT INTO channels SELECT n, n FROM generate_series(1, 8000) n;
         INSERT INTO members SELECT 'bob', n FROM generate_series(1, 8000) n",
    );
    let fetch = |server: &Server, cursor: &str| {
        server.user("bob").post(FETCH, json!({"tables": ["posts"], "cursor": cursor})).ok()
    };
    let cursor = cursor_of(&fetch(&server, ""));
    assert!(cursor.len() > 1 << 16, "{}", cursor.len());
    server.db.run("INSERT INTO posts VALUES ('new', '77', 'carol', 'Hello')");
    assert_eq!(fetch(&server, &cursor)["changes"][0]["key"], json!({"id": "new"}));
}

#[test]
fn it_can_wait_for_a_change_in_a_group() {
    let mut server = Server::start().with_channels();
    let mut device = Device::new("alice");
    device.sync(&mut server.db);
    let (alice, request) = (server.user("alice"), json!({"cursor": device.cursor}));
    let poll = spawn(move || alice.post("/api/sync/fetch?wait=60", request).ok());
    wait_until_polled(&server.cluster, &mut server.db);
    server.db.run("INSERT INTO posts VALUES ('new', 'poetry', 'carol', 'Hello')");
    assert_eq!(poll.join().unwrap()["changes"][0]["key"], json!({"id": "new"}));
}
