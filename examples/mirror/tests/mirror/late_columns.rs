//! A column that was added with no reset is stored as a reset would have it.

use crate::support::{Mirror, Scripted, library, page, reference_server, reset, upsert};
use crate::values::{OWN_TYPES, VALUES};

#[test]
fn late_columns_of_each_type_equal_a_fresh_mirrors_from_both_sources() {
    let (cluster, mut db) = library(2);
    db.run(&format!(r#"{OWN_TYPES}; CREATE SCHEMA "a,b""#));
    let tables = [("plain", "plain", false), (r#""a,b"."c.d &e""#, "a,b.c.d &e", true)];
    for (table, _, as_text) in tables {
        db.run(&format!(
            "CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1), (2);
             CALL sync_track('{table}', everyone => true, numbers_as_text => {as_text})"
        ));
    }
    let (_server, url) = reference_server(&cluster);
    let mirrors = [Mirror::of(&cluster), Mirror::from_url(&url)];
    for mirror in &mirrors {
        mirror.sync();
    }
    for (table, ..) in tables {
        // Which of these gets the suffix depends on their order.
        db.run(&format!(r#"ALTER TABLE {table} ADD note text, ADD "Note" int"#));
        for (i, (kind, literal, _)) in VALUES.iter().enumerate() {
            db.run(&format!("ALTER TABLE {table} ADD c{i} {kind}"));
            db.run(&format!("UPDATE {table} SET c{i} = '{literal}' WHERE id = 1"));
        }
    }
    for mirror in &mirrors {
        assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 0 reset");
        assert_eq!(mirror.sync(), "0 upserted, 0 deleted, 0 reset");
        for (_, name, _) in tables {
            mirror.assert_equals_a_fresh_one(name);
        }
    }
}

/// A server that gives these answers between two rows that have a late `weight`.
fn with_a_late_weight(answers: &[(u16, String)]) -> Scripted {
    let before = [
        page(&reset(&[("id", "integer")]), "a", true),
        page(&upsert(r#"{"id": 1, "weight": 0.5}"#), "b", true),
    ];
    let after = [page(&upsert(r#"{"id": 2, "weight": 1.5}"#), "c", false)];
    Scripted::http([&before, answers, &after].concat())
}

const WEIGHTS: &str = "SELECT quote(weight) FROM t ORDER BY id";

#[test]
fn the_pull_for_a_layout_is_retried_and_its_cursor_is_not_kept() {
    let layout = page(&reset(&[("id", "integer"), ("weight", "real")]), "aside", true);
    let server = with_a_late_weight(&[(503, String::new()), layout]);
    let mirror = Mirror::from_url(&server.url);
    assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset");
    assert_eq!(server.asked("cursor"), ["", "a", "", "", "b"]);
    assert_eq!(mirror.rows(WEIGHTS), ["0.5", "1.5"]);
}

#[test]
fn a_late_column_that_the_source_does_not_describe_is_stored_by_value() {
    let of_another_table =
        reset(&[("id", "integer"), ("weight", "real")]).replace(r#""t""#, r#""u""#);
    for answer in [
        page(&of_another_table, "aside", true),
        page(&reset(&[("id", "integer")]), "aside", true),
        page("", "aside", false),
        (409, r#"{"error": "no such table"}"#.into()),
    ] {
        let server = with_a_late_weight(&[answer]);
        let mirror = Mirror::from_url(&server.url);
        assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset");
        assert_eq!(mirror.rows(WEIGHTS), ["'0.5'", "'1.5'"]);
    }
}

#[test]
fn a_token_that_expires_before_the_layout_comes_leaves_the_page_for_the_next_run() {
    let server = with_a_late_weight(&[(401, String::new())]);
    let mirror = Mirror::from_url(&server.url);
    mirror.refuses(&[], "401");
    assert_eq!(
        mirror.rows("SELECT cursor, (SELECT count(*) FROM t) FROM _syncfeed_state"),
        ["a|0"]
    );
}

#[test]
fn a_table_that_is_renamed_before_its_layout_comes_does_not_stop_the_mirror() {
    let (cluster, mut db) = library(1);
    let mut mirror = Mirror::of(&cluster);
    mirror.sync();
    db.run("ALTER TABLE books ADD weight real; UPDATE books SET weight = 0.5");
    db.run(
        "CREATE SCHEMA racing;
         CREATE FUNCTION racing.sync_fetch(text, json, text) RETURNS json LANGUAGE plpgsql AS $$
         DECLARE page json := public.sync_fetch($1, $2, $3);
         BEGIN ALTER TABLE books RENAME TO volumes; RETURN page; END $$",
    );
    mirror.source += "?options=-csearch_path%3Dracing,public";
    assert_eq!(mirror.sync(), "1 upserted, 0 deleted, 0 reset");
    assert_eq!(mirror.rows("SELECT quote(weight) FROM books"), ["'0.5'"]);
}
