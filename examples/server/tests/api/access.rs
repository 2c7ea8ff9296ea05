//! Who is let in, and what they can reach.

use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};
use syncfeed_server::{issue_token, issue_token_until};

use crate::harness::{Client, SECRET, Server, book_changes};

fn signed(algorithm: Algorithm, claims: Value) -> String {
    jsonwebtoken::encode(
        &Header::new(algorithm),
        &claims,
        &EncodingKey::from_secret(SECRET.as_bytes()),
    )
    .unwrap()
}

fn later() -> u64 {
    get_current_timestamp() + 3600
}

#[test]
fn every_route_needs_a_token() {
    let server = Server::start();
    for (method, path) in [
        ("GET", "/api/sync"),
        ("GET", "/api/sync?since=2020-01-01"),
        ("POST", "/api/sync"),
        ("POST", "/api/sync/fetch"),
        ("POST", "/api/sync/read"),
        ("POST", "/api/sync/unread"),
        ("GET", "/api/events"),
        ("GET", "/api/v1/contacts"),
        ("POST", "/api/v1/contacts/read"),
        ("POST", "/api/v1/contacts/unread"),
    ] {
        let reply = server.anonymous().send(method, path, "");
        reply.fails(401, "28000");
        assert_eq!(reply.headers["www-authenticate"], "Bearer");
    }
}

#[test]
fn a_token_must_be_ours_current_and_name_a_user() {
    let server = Server::start();
    let good = issue_token(SECRET, "alice").unwrap();
    server.bearer(&good).get("/api/sync").ok();
    let from_a_fast_clock =
        json!({"sub": "alice", "exp": later(), "nbf": get_current_timestamp() + 20});
    server.bearer(&signed(Algorithm::HS256, from_a_fast_clock)).get("/api/sync").ok();
    for token in [
        signed(
            Algorithm::HS256,
            json!({"sub": "alice", "exp": later(), "nbf": later().to_string()}),
        ),
        "nonsense".into(),
        // The header is {"alg":"none"}.
        format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap()),
        issue_token("another key", "alice").unwrap(),
        issue_token_until(SECRET, "alice", get_current_timestamp() - 1).unwrap(),
        signed(Algorithm::HS384, json!({"sub": "alice", "exp": later()})),
        signed(Algorithm::HS256, json!({"sub": "alice"})),
        signed(Algorithm::HS256, json!({"exp": later()})),
        signed(Algorithm::HS256, json!({"sub": "", "exp": later()})),
        signed(Algorithm::HS256, json!({"sub": "alice", "exp": later(), "nbf": later()})),
        signed(Algorithm::HS256, json!({"sub": "alice", "exp": later(), "aud": "another service"})),
    ] {
        println!("{token}");
        server.bearer(&token).get("/api/sync").fails(401, "28000");
    }
}

#[test]
fn a_configured_audience_is_required() {
    let server = Server::start_with(|config| config.audience = Some("sync".into()));
    let meant_for = |audience| {
        signed(Algorithm::HS256, json!({"sub": "alice", "exp": later(), "aud": audience}))
    };
    server.bearer(&meant_for("sync")).get("/api/sync").ok();
    server.bearer(&meant_for("billing")).get("/api/sync").fails(401, "28000");
    server.user("alice").get("/api/sync").fails(401, "28000");
}

#[test]
fn a_configured_issuer_is_required() {
    let server = Server::start_with(|config| config.issuer = Some("us".into()));
    let from =
        |issuer| signed(Algorithm::HS256, json!({"sub": "alice", "exp": later(), "iss": issuer}));
    server.bearer(&from("us")).get("/api/sync").ok();
    server.bearer(&from("them")).get("/api/sync").fails(401, "28000");
    server.user("alice").get("/api/sync").fails(401, "28000");
}

#[test]
fn the_user_comes_from_the_token_even_without_row_level_security() {
    let mut server = Server::start();
    server.db.run("ALTER ROLE syncfeed_app BYPASSRLS");
    let bob = server.user("bob");
    assert_eq!(
        book_changes(&bob.get("/api/sync?user=alice&user_id=alice").ok()),
        ["reset", "upsert walden"]
    );
    assert_eq!(bob.get("/api/sync?since=2020-01-01").ok()["books"].as_array().unwrap().len(), 1);
    assert_eq!(bob.get("/api/v1/contacts").ok().as_array().unwrap().len(), 1);
    bob.get(&format!("/api/sync?cursor={}", server.user("alice").caught_up())).fails(400, "22023");
}

#[test]
fn policies_see_the_claims_of_each_request_on_a_shared_connection() {
    let mut server = Server::start_with(|config| config.pool_size = 1);
    server.db.run(
        "CREATE POLICY paid_only ON books AS RESTRICTIVE
         USING (id <> 'emma' OR current_setting('request.jwt.claims')::json ->> 'plan' = 'paid')",
    );
    let paying = signed(Algorithm::HS256, json!({"sub": "alice", "exp": later(), "plan": "paid"}));
    let books = |client: Client| book_changes(&client.get("/api/sync").ok());
    assert_eq!(books(server.bearer(&paying)), ["reset", "upsert emma", "upsert moby-dick"]);
    assert_eq!(books(server.user("bob")), ["reset", "upsert walden"]);
    assert_eq!(books(server.user("alice")), ["reset", "upsert moby-dick"]);
}

#[test]
fn only_the_configured_feeds_are_served() {
    let mut server =
        Server::start_with(|config| config.feeds = vec!["notes".into(), "empty".into()]);
    server.db.run(
        "CREATE TABLE notes (id int PRIMARY KEY, author text);
         CREATE TABLE plans (id int PRIMARY KEY, team text);
         GRANT ALL ON notes, plans TO syncfeed_app;
         CALL sync_track('notes', owner => 'author', feed => 'notes');
         CALL sync_track('plans', owner => 'team', feed => 'teams')",
    );
    let alice = server.user("alice");
    let push = |table| json!({"changes": [{"table": table, "op": "upsert", "key": {"id": 1}, "data": {}}]});
    alice.post("/api/sync?feed=notes", push("notes")).ok();
    assert_eq!(
        alice.get("/api/sync?feed=notes").ok()["changes"][1]["data"],
        json!({"id": 1, "author": "alice"})
    );
    assert!(alice.get("/api/sync?feed=teams").fails(403, "42501").contains("\"teams\""));
    alice.post("/api/sync?feed=teams", push("plans")).fails(403, "42501");
    alice.post("/api/sync/fetch?feed=teams", json!({})).fails(403, "42501");
    alice.get("/api/sync?feed=empty").fails(409, "55000");
}

#[test]
fn an_internal_error_is_not_described_to_the_client() {
    let mut server = Server::start();
    server.db.run("ALTER TABLE books RENAME TO private_books");
    assert_eq!(
        server.user("alice").get("/api/sync?since=2020-01-01").fails(500, "42P01"),
        "internal error"
    );
}

#[test]
fn unknown_paths_and_methods_get_errors_in_json() {
    let server = Server::start();
    server.user("alice").get("/api/nothing").fails(404, "42704");
    server.user("alice").send("PUT", "/api/sync", "").fails(405, "0A000");
    // The demo page is off unless asked for.
    server.anonymous().get("/").fails(404, "42704");
}
