//! Mirroring from a sync server.

use syncfeed_tests::process::failure;

use crate::support::{
    Mirror, Scripted, assert_has_her_books, library, page, reference_server, token,
};

const RESET: &str = r#"{"table": "t", "op": "reset", "key": null, "data": {"key": ["id"], "columns": [{"name": "id", "type": "integer"}]}}"#;
const UPSERT: &str = r#"{"table": "t", "op": "upsert", "key": {"id": 1}, "data": {"id": 1}}"#;

#[test]
fn one_file_can_be_filled_from_the_server_and_from_the_database() {
    let (cluster, mut db) = library(30);
    let (_server, url) = reference_server(&cluster);
    let mut mirror = Mirror::from_url(&url);
    assert_eq!(mirror.sync_with(&["--page-size", "4"]), "30 upserted, 0 deleted, 1 reset");

    db.run("UPDATE books SET id = 9007199254740993 WHERE id = 1");
    assert_eq!(mirror.sync(), "1 upserted, 1 deleted, 0 reset");
    assert_has_her_books(&mirror, &mut db);

    mirror.identity[1] = token("bob");
    mirror.refuses(&[], r#"it mirrors the user "alice", not "bob""#);
    (mirror.source, mirror.identity) = (cluster.url("postgres"), ["--user".into(), "alice".into()]);
    assert_eq!(mirror.sync(), "0 upserted, 0 deleted, 0 reset");
}

#[test]
fn following_a_server_gets_each_change_without_waiting_out_the_interval() {
    let (cluster, mut db) = library(3);
    let (_server, url) = reference_server(&cluster);
    let mirror = Mirror::from_url(&url);
    let mut running = mirror.start(&["--follow", "--interval", "3600"]);
    running.wait_for("3 upserted");
    db.run("DELETE FROM books WHERE id = 1");
    running.wait_for("1 deleted");
    db.run("DELETE FROM books WHERE id > 1");
    running.wait_for("2 deleted");
    assert_has_her_books(&mirror, &mut db);
}

#[test]
fn a_refusal_by_the_server_ends_even_following_and_shows_its_hint() {
    let (cluster, _db) = library(1);
    let (_server, url) = reference_server(&cluster);
    let mut mirror = Mirror::from_url(&url);
    mirror
        .start(&["--follow", "--feed", "a&b"])
        .wait_for(r#"error: the server answered 403 Forbidden: feed "a&b""#);
    mirror.identity[1] =
        syncfeed_server::issue_token("another secret, which the server does not know", "alice")
            .unwrap();
    let message = failure(&mut mirror.command(&[]));
    assert!(
        message.starts_with("error: the server answered 401") && message.contains("\nhint: "),
        "{message}"
    );
}

#[test]
fn pages_double_up_to_the_limit_and_start_small_again_after_a_failure() {
    let more = |cursor| page("", cursor, true);
    let busy = (503, r#"{"error": "busy"}"#.into());
    let server = Scripted::http(vec![
        more("a"),
        more("b"),
        more("c"),
        busy,
        more("d"),
        page("", "e", false),
    ]);
    Mirror::from_url(&server.url).sync_with(&["--page-size", "30000"]);
    assert_eq!(server.asked("page_size"), ["30000", "60000", "100000", "100000", "30000", "60000"]);
}

#[test]
fn a_hang_up_or_a_proxys_error_is_retried_with_the_same_cursor() {
    let (hang_up, proxy) = ((0, String::new()), (502, "<html>".into()));
    let server =
        Scripted::http(vec![page(RESET, "a", true), hang_up, proxy, page(UPSERT, "b", false)]);
    assert_eq!(Mirror::from_url(&server.url).sync(), "1 upserted, 0 deleted, 1 reset");
    assert_eq!(server.asked("cursor"), ["", "a", "a", "a"]);
}

#[test]
fn unknown_ops_tables_and_fields_are_ignored_and_a_change_may_come_twice() {
    let unknown = r#"{"table": "t", "op": "patch", "key": 1, "data": [], "extra": 1}, {"op": "ping"},
                     {"table": "unannounced", "op": "upsert", "key": {"id": 2}, "data": {"id": 2}}"#;
    let server =
        Scripted::http(vec![page(&format!("{RESET}, {UPSERT}, {unknown}, {UPSERT}"), "a", false)]);
    let mirror = Mirror::from_url(&server.url);
    mirror.sync();
    assert_eq!(mirror.rows("SELECT table_name, id FROM _syncfeed_tables, t"), ["t|1"]);
}

#[test]
fn a_malformed_page_is_named_and_none_of_it_is_stored() {
    let after_an_upsert =
        |change: &str| page(&format!(r#"{UPSERT}, {{"table": "t", {change}}}"#), "b", false);
    for (answer, words) in [
        ((200, "<html>Sign in</html>".into()), "not a page of a feed"),
        (
            after_an_upsert(r#""op": "upsert", "data": {"title": "x"}"#),
            r#"lacks the key column "id""#,
        ),
        (after_an_upsert(r#""op": "upsert", "data": [1]"#), "an upsert's data is not valid"),
        (after_an_upsert(r#""op": "delete""#), "a delete's key is not valid"),
        (
            after_an_upsert(r#""op": "reset", "data": {"key": ["id"], "columns": []}"#),
            "not among its columns",
        ),
    ] {
        let server = Scripted::http(vec![page(RESET, "a", true), answer]);
        let mirror = Mirror::from_url(&server.url);
        mirror.refuses(&[], words);
        assert_eq!(
            mirror.rows("SELECT cursor, (SELECT count(*) FROM t) FROM _syncfeed_state"),
            ["a|0"]
        );
    }
}
