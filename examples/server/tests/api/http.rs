//! What a deployment needs around the API: CORS, compression, warnings and the health route.

use syncfeed_tests::wait_until;

use crate::harness::{Client, Server, turning_to};

fn allowed_origin(client: Client, method: &str, origin: &str) -> Option<String> {
    let reply = client.with_header("Origin", origin).send(method, "/api/sync", "");
    Some(reply.headers.get("access-control-allow-origin")?.to_str().unwrap().into())
}

#[test]
fn only_listed_origins_may_read_answers_and_errors() {
    let server = Server::start_with(|config| {
        config.allowed_origins =
            vec!["HTTPS://App.example:443/".into(), "http://localhost:5173".into()];
    });
    for (origin, is_listed) in [
        ("https://app.example", true),
        ("http://localhost:5173", true),
        ("http://app.example", false),
        ("https://app.example.net", false),
        ("null", false),
    ] {
        let expected = is_listed.then(|| origin.to_owned());
        assert_eq!(allowed_origin(server.anonymous(), "OPTIONS", origin), expected);
        assert_eq!(allowed_origin(server.anonymous(), "GET", origin), expected);
        assert_eq!(allowed_origin(server.user("alice"), "GET", origin), expected);
    }
    let preflight = server.anonymous().send("OPTIONS", "/api/sync/fetch", "");
    assert_eq!(preflight.status, 200);
    assert_eq!(preflight.headers["access-control-allow-headers"], "authorization,content-type");
    assert_eq!(allowed_origin(Server::start().user("alice"), "GET", "https://app.example"), None);
}

#[test]
fn pages_are_compressed_on_request_and_events_never() {
    let server = Server::start();
    let alice = server.user("alice").with_header("Accept-Encoding", "gzip");
    let (packed, plain) = (alice.get("/api/sync"), server.user("alice").get("/api/sync"));
    assert_eq!(packed.headers["content-encoding"], "gzip");
    assert!(!plain.headers.contains_key("content-encoding"));
    assert_eq!(packed.ok()["changes"], plain.ok()["changes"]);
    // It reads the opening event as plain text.
    alice.events();
}

#[test]
fn unknown_parameters_are_named_in_a_header() {
    let server = Server::start();
    let alice = server.user("alice");
    let long_name = format!("/api/sync?{}=1", "x".repeat(5000));
    for (reply, names) in [
        (alice.get("/api/sync?tables=books&page_size=9&Cursor=a"), Some("tables, Cursor")),
        (alice.get("/api/sync?%C3%A9%0A%7F=1"), Some(r"\u{e9}\n\u{7f}")),
        (alice.get(&long_name), Some(&"x".repeat(467))),
        (alice.post("/api/sync?feed=default&cursor=a", turning_to(121)), Some("cursor")),
        (alice.get("/api/v1/contacts?limit=1"), Some("limit")),
        (
            alice.get(
                "/api/sync?feed=&wait=0&cursor=&page_size=9&table=books&op=retain&filter=&groups=",
            ),
            None,
        ),
        (alice.get("/api/sync?since=&cursor_from_time="), None),
    ] {
        reply.ok();
        let warning =
            reply.headers.get("syncfeed-warning").map(|it| it.to_str().unwrap().to_owned());
        assert_eq!(warning, names.map(|names| format!("unknown parameters were ignored: {names}")));
    }
}

#[test]
fn the_health_route_follows_the_database() {
    let server = Server::start();
    let health = || server.anonymous().get("/health");
    assert_eq!(health().ok()["status"], "ok");
    server.cluster.pg_ctl(&["stop"]);
    wait_until("it is unwell", || health().status != 200);
    health().fails(503, "08006");
    server.cluster.pg_ctl(&["start"]);
    wait_until("it is well again", || health().status == 200);
}
