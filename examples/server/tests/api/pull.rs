//! `GET /api/sync`.

use std::thread::{JoinHandle, spawn};

use serde_json::{Value, json};
use syncfeed_tests::{Device, wait_until};

use crate::harness::{Server, book_changes, cursor_of, wait_until_polled};

#[test]
fn pages_lead_to_all_rows_and_then_to_changes() {
    let mut server = Server::start();
    let alice = server.user("alice");
    let (mut cursor, mut books) = (String::new(), Vec::new());
    loop {
        let page = alice.get(&format!("/api/sync?cursor={cursor}&page_size=2")).ok();
        assert!(page["changes"].as_array().unwrap().len() <= 2);
        books.extend(book_changes(&page));
        cursor = cursor_of(&page);
        if page["has_more"] == false {
            break;
        }
    }
    books.sort();
    assert_eq!(books, ["reset", "upsert emma", "upsert moby-dick"]);

    server.db.run("DELETE FROM books WHERE id = 'emma'; UPDATE books SET page = 41");
    let reply = alice.get(&format!("/api/sync?cursor={cursor}&page_size=&feed=&wait="));
    assert_eq!(book_changes(&reply.ok()), ["delete emma", "upsert moby-dick"]);
    assert_eq!(reply.headers["cache-control"], "no-store");
}

#[test]
fn numbers_keep_every_digit_in_both_directions() {
    let mut server = Server::start();
    server.db.run("ALTER TABLE books ADD price numeric, ADD isbn bigint");
    let alice = server.user("alice");
    let (price, isbn) = ("12345678901234567890.123456789012345678900", "9223372036854775807");
    let data = format!(r#"{{"title": "Ulysses", "price": {price}, "isbn": {isbn}}}"#);
    let push = format!(
        r#"{{"changes": [{{"table": "books", "op": "upsert", "key": {{"id": "u"}}, "data": {data}}}]}}"#
    );
    for reply in [alice.send("POST", "/api/sync", push), alice.get("/api/sync")] {
        assert!(reply.text.contains(price) && reply.text.contains(isbn), "{}", reply.text);
    }
}

#[test]
fn bad_parameters_are_400() {
    let server = Server::start();
    for (query, code) in [
        ("cursor=damaged", "22023"),
        ("cursor=%00", "22021"),
        ("page_size=0", "22023"),
        ("page_size=many", "22P02"),
        ("page_size=99999999999", "22003"),
        ("wait=-1", "22023"),
        ("since=soon", "22007"),
        ("cursor_from_time=soon", "22007"),
        ("since=2020-01-01&cursor=a", "22023"),
        ("cursor=a&cursor=b", "22023"),
    ] {
        println!("{query}");
        server.user("alice").get(&format!("/api/sync?{query}")).fails(400, code);
    }
}

#[test]
fn a_timestamp_client_gets_what_the_server_stamped_after_its_time() {
    let mut server = Server::start();
    let alice = server.user("alice");
    let since = |time: &str| {
        alice.get(&format!("/api/sync?since={}", time.replace('+', "%2B"))).ok()["books"].take()
    };
    let first = since("1970-01-01T00:00:00Z");
    assert_eq!(first.as_array().unwrap().len(), 2);
    let newest = first[1]["synced_at"].as_str().unwrap();
    assert_eq!(since(newest), json!([]));

    server.db.run("UPDATE books SET deleted = true WHERE id IN ('emma', 'walden')");
    let second = since(newest);
    assert_eq!(second.as_array().unwrap().len(), 1);
    assert_eq!((&second[0]["id"], &second[0]["deleted"]), (&json!("emma"), &json!(true)));
}

#[test]
fn a_timestamp_client_moves_to_a_cursor_without_a_reset() {
    let mut server = Server::start();
    server.db.run(
        "CALL sync_untrack_time('books');
         UPDATE books SET synced_at = '2024-01-01Z';
         CALL sync_track_time('books')",
    );
    server.db.run("UPDATE books SET page = 121 WHERE id = 'emma'");
    let now = server.db.one("SELECT to_char(now(), 'YYYY-MM-DD\"T\"HH24:MI:SS.US\"Z\"')");
    let alice = server.user("alice");
    let page = alice.get(&format!("/api/sync?cursor_from_time={now}")).ok();
    assert_eq!(book_changes(&page), ["upsert emma"]);
    assert_eq!(
        alice.get(&format!("/api/sync?cursor={}", cursor_of(&page))).ok()["changes"],
        json!([])
    );
}

/// Starts alice's long poll as the server's first request, and returns once it has found nothing.
fn waiting_poll(server: &mut Server) -> JoinHandle<Value> {
    let mut device = Device::new("alice");
    device.sync(&mut server.db);
    let (alice, path) =
        (server.user("alice"), format!("/api/sync?wait=60&cursor={}", device.cursor.unwrap()));
    let poll = spawn(move || alice.get(&path).ok());
    wait_until_polled(&server.cluster, &mut server.db);
    poll
}

#[test]
fn a_long_poll_holds_no_connection_and_answers_at_the_commit() {
    let mut server = Server::start_with(|config| config.pool_size = 1);
    let poll = waiting_poll(&mut server);
    server.notify("sync_changed", json!({"feed": "default", "user": "alice"}));
    server.db.run("UPDATE books SET page = 8 WHERE id = 'walden'");
    server.user("bob").get("/api/sync").ok();
    server.db.run("UPDATE books SET page = 121 WHERE id = 'emma'");
    assert_eq!(book_changes(&poll.join().unwrap()), ["upsert emma"]);
}

#[test]
fn a_long_poll_gets_a_change_that_was_made_while_nobody_listened() {
    let mut server = Server::start();
    let poll = waiting_poll(&mut server);
    server.stop_listening();
    server.db.run("UPDATE books SET page = 121 WHERE id = 'emma'");
    server.allow_listening();
    assert_eq!(book_changes(&poll.join().unwrap()), ["upsert emma"]);
}

#[test]
fn a_long_poll_with_nothing_new_hands_the_cursor_back() {
    let server = Server::start();
    let alice = server.user("alice");
    let cursor = alice.caught_up();
    let page = alice.get(&format!("/api/sync?wait=1&cursor={cursor}")).ok();
    assert_eq!(page, json!({"changes": [], "cursor": cursor, "has_more": false}));
}

#[test]
fn a_long_poll_does_not_wait_when_there_is_news() {
    let server = Server::start();
    let page = server.user("bob").get(&format!("/api/sync?wait={}", u64::MAX)).ok();
    assert_eq!(book_changes(&page), ["reset", "upsert walden"]);
}

#[test]
fn an_outage_of_the_database_is_503_until_it_ends() {
    let server = Server::start();
    let alice = server.user("alice");
    let path = format!("/api/sync?cursor={}", alice.caught_up());
    server.cluster.pg_ctl(&["stop"]);
    let reply = alice.get(&path);
    reply.fails(503, "08006");
    assert_eq!(reply.headers["retry-after"], "1");
    server.cluster.pg_ctl(&["start"]);
    wait_until("the server answers again", || alice.get(&path).status == 200);
}

/// The tables that a page resets, sorted.
fn tables_reset(page: &Value) -> Vec<&str> {
    let resets =
        page["changes"].as_array().unwrap().iter().filter(|change| change["op"] == "reset");
    let mut tables: Vec<&str> = resets.map(|change| change["table"].as_str().unwrap()).collect();
    tables.sort();
    tables
}

#[test]
fn a_pull_can_name_its_tables_as_the_feed_spells_them() {
    let mut server = Server::start();
    server.db.run(
        r#"CREATE SCHEMA "App"; CREATE TABLE "App"."a,""b"".c" (id int PRIMARY KEY);
           CALL sync_track('"App"."a,""b"".c"', everyone => true);
           GRANT USAGE ON SCHEMA "App" TO syncfeed_app; GRANT SELECT ON "App"."a,""b"".c" TO syncfeed_app"#,
    );
    let alice = server.user("alice");
    let odd = r#"App.a,"b".c"#;
    for (query, tables) in [
        ("table=messages&page_size=1", &["messages"][..]),
        ("table=App.a,%22b%22.c&table=books&table=books", &[odd, "books"]),
        ("table=", &[odd, "books", "contacts", "messages"]),
    ] {
        assert_eq!(tables_reset(&alice.get(&format!("/api/sync?{query}")).ok()), tables, "{query}");
    }
    let from_time = alice.get("/api/sync?table=books&cursor_from_time=2020-01-01").ok();
    assert_eq!(tables_reset(&from_time), [""; 0]);
}

#[test]
fn a_table_that_the_feed_does_not_give_is_refused_by_name() {
    let mut server = Server::start();
    server.db.run(
        "CREATE TABLE hidden (id int PRIMARY KEY); CALL sync_track('hidden', everyone => true);
         CREATE TABLE prices (id int PRIMARY KEY); CALL sync_track('prices', everyone => true, feed => 'shop');
         GRANT SELECT ON prices TO syncfeed_app",
    );
    let alice = server.user("alice");
    for name in ["nothing", "Books", "public.books", "books,contacts", "hidden", "prices"] {
        let message = alice.get(&format!("/api/sync?table=books&table={name}")).fails(409, "55000");
        assert_eq!(message, format!(r#"feed "default" has no table "{name}""#));
    }
    alice.get("/api/sync?table=%00").fails(400, "22P05");
    alice.get("/api/sync?table=books&since=2020-01-01").fails(400, "22023");
}

#[test]
fn it_serves_a_database_that_lacks_the_functions_of_this_release() {
    let mut server = Server::start();
    let renames = server.db.rows(
        "SELECT format('ALTER FUNCTION %s RENAME TO not_%s', oid::regprocedure, proname)
         FROM pg_proc WHERE proname IN ('sync_fetch', 'sync_groups')",
    );
    renames.iter().for_each(|rename| server.db.run(rename));
    let page = server.user("bob").get("/api/sync?op=retain&wait=1").ok();
    assert_eq!(book_changes(&page), ["reset", "upsert walden"]);
}
