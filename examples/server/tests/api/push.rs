//! `POST /api/sync`.

use serde_json::{Value, json};

use crate::harness::Server;

fn upsert(id: &str, data: Value) -> Value {
    json!({"table": "books", "op": "upsert", "key": {"id": id}, "data": data})
}

#[test]
fn each_change_is_answered_in_order_with_the_row_that_won() {
    let mut server = Server::start();
    let changes = [
        upsert("ulysses", json!({"title": "Ulysses"})),
        upsert(
            "moby-dick",
            json!({"page": 1, "updated_at": "2023-01-01Z", "status": "finished", "status_at": "2023-01-01Z"}),
        ),
        upsert("emma", json!({"page": 1, "updated_at": "2023-01-01Z"})),
    ];
    let answer = server.user("alice").post("/api/sync", json!({"changes": changes})).ok();
    let summary = |result: &Value| {
        json!([result["table"], result["key"]["id"], result["outcome"], result["data"]["page"]])
    };
    assert_eq!(
        answer["results"].as_array().unwrap().iter().map(summary).collect::<Value>(),
        json!([
            ["books", "ulysses", "applied", 0],
            ["books", "moby-dick", "merged", 40],
            ["books", "emma", "stale", 120]
        ])
    );
    assert_eq!(
        server.db.rows("SELECT id, page, status FROM books WHERE user_id = 'alice' ORDER BY id"),
        ["emma|120|reading", "moby-dick|40|finished", "ulysses|0|reading"]
    );
}

#[test]
fn an_empty_push_has_no_results() {
    let server = Server::start();
    assert_eq!(
        server.user("alice").post("/api/sync", json!({"changes": []})).ok(),
        json!({"results": []})
    );
}

#[test]
fn a_refused_change_fails_the_whole_push_with_its_status() {
    let mut server = Server::start();
    let message =
        json!({"table": "messages", "op": "upsert", "key": {"id": 1}, "data": {"body": "edited"}});
    for (change, status, code) in [
        (upsert("walden", json!({"title": "Mine now"})), 403, "42501"),
        (message, 403, "42501"),
        (upsert("new", json!({"colour": "red"})), 400, "42703"),
        (upsert("new", json!({"title": "New", "page": "last"})), 400, "22P02"),
        (upsert("new", json!({"title": "New", "page": -1})), 400, "23514"),
        (json!({"table": "books", "op": "burn", "key": {"id": "emma"}}), 400, "22023"),
    ] {
        println!("{change}");
        let changes = [upsert("ulysses", json!({"title": "Ulysses"})), change];
        server.user("alice").post("/api/sync", json!({"changes": changes})).fails(status, code);
    }
    assert_eq!(
        server.db.rows("SELECT title FROM books ORDER BY id"),
        ["Emma", "Moby-Dick", "Walden"]
    );
}

#[test]
fn the_object_form_is_passed_through() {
    let mut server = Server::start();
    let changes =
        [upsert("ulysses", json!({"title": "Ulysses"})), upsert("new", json!({"page": "last"}))];
    let push = |sequence: i32| json!({"changes": changes, "device": "phone", "sequence": sequence, "atomic": false, "rows": false});
    let first = server.user("alice").post("/api/sync", push(41)).ok();
    let summary = |result: &Value| {
        json!([result["outcome"], result["data"]["code"], result["data"].is_null()])
    };
    let summaries: Value = first["results"].as_array().unwrap().iter().map(summary).collect();
    assert_eq!(summaries, json!([["applied", null, true], ["rejected", "22P02", false]]));

    server.db.run("DELETE FROM books WHERE id = 'ulysses'");
    assert_eq!(server.user("alice").post("/api/sync", push(41)).ok(), first);
    assert_eq!(server.db.one("SELECT count(*) FROM books WHERE id = 'ulysses'"), "0");
    server.user("alice").post("/api/sync", push(40)).fails(400, "22023");
    server
        .user("alice")
        .post("/api/sync", json!({"changes": [], "Atomic": false}))
        .fails(400, "22023");
    // A client of release 0.1.0 may send members of its own.
    server.user("alice").post("/api/sync", json!({"changes": [], "app": "1.2"})).ok();
}

#[test]
fn a_malformed_body_is_400() {
    let server = Server::start();
    for body in [&b""[..], b"{", b"{}", b"{\"changes\": 7}", b"{\"changes\": [\"\xff\"]}"] {
        println!("{}", body.escape_ascii());
        server.user("alice").send("POST", "/api/sync", body).fails(400, "22023");
    }
    let nested = format!("{{\"changes\": {}{}}}", "[".repeat(200_000), "]".repeat(200_000));
    server.user("alice").send("POST", "/api/sync", nested).fails(400, "54001");
}

#[test]
fn a_body_over_the_limit_is_413() {
    let server = Server::start_with(|config| config.max_body_bytes = 1000);
    let padded = |length: usize| format!("{:length$}", r#"{"changes": []}"#);
    server.user("alice").send("POST", "/api/sync", padded(1000)).ok();
    server.user("alice").send("POST", "/api/sync", padded(1001)).fails(413, "54000");
}

#[test]
fn a_lock_timeout_is_503_and_the_same_push_works_later() {
    let mut server = Server::start();
    server.db.run("ALTER ROLE syncfeed_app SET lock_timeout = 1");
    server.db.run("BEGIN; SELECT FROM books FOR UPDATE");
    let push =
        json!({"changes": [upsert("emma", json!({"page": 121, "updated_at": "2024-02-01Z"}))]});
    server.user("alice").post("/api/sync", push.clone()).fails(503, "55P03");
    server.db.run("COMMIT");
    assert_eq!(
        server.user("alice").post("/api/sync", push).ok()["results"][0]["outcome"],
        "applied"
    );
}
