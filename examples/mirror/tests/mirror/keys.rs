//! Keys whose JSON differs are different rows, whatever SQLite makes of their values.

use syncfeed_tests::database;

use crate::support::{Mirror, Scripted, delete, page, reset, upsert};

const DOCUMENTS: &[&str] = &[
    "null",
    r#""null""#,
    "1",
    r#""1""#,
    "true",
    r#""true""#,
    "0",
    "false",
    "1.5",
    r#""1.5""#,
    r#""""#,
    "[]",
    r#""[]""#,
    "{}",
    r#""{}""#,
];

/// A type, and literals that Postgres tells apart.
const KEYS: &[(&str, &[&str])] = &[
    ("jsonb", DOCUMENTS),
    ("document", DOCUMENTS),
    ("float8", &["-0", "NaN", "Infinity", "-Infinity", "5e-324"]),
    ("numeric", &["1.0", "NaN", "Infinity", "1e30"]),
    ("text", &["", " ", "a", "A", "1", "1.0", "null"]),
    ("bytea", &["", "\\x00", "\\x0000", "1"]),
    ("boolean", &["true", "false"]),
    ("text[]", &["{}", "{NULL}", r#"{"NULL"}"#, r#"{""}"#]),
    ("pair", &["(,)", "(1,)", r#"(1,"")"#]),
];

#[test]
fn each_key_is_upserted_updated_and_deleted_alone() {
    let (cluster, mut db) =
        database(&["CREATE DOMAIN document AS jsonb; CREATE TYPE pair AS (a int, b text)"]);
    for (kind, literals) in KEYS {
        db.run(&format!(
            r#"DROP TABLE IF EXISTS t;
               CREATE TABLE t (id int DEFAULT 1, "ID" {kind}, n int, edits int DEFAULT 0, PRIMARY KEY ("ID", id));
               CALL sync_track('t', everyone => true)"#
        ));
        for (n, literal) in literals.iter().enumerate() {
            db.run(&format!(r#"INSERT INTO t ("ID", n) VALUES ('{literal}', {n})"#));
        }
        let mirror = Mirror::of(&cluster);
        mirror.sync();
        for n in 0..literals.len() {
            db.run(&format!("UPDATE t SET edits = edits + 1; DELETE FROM t WHERE n = {n}"));
            assert!(mirror.sync().ends_with("1 deleted, 0 reset"), "{kind}");
            let all = "SELECT n, edits FROM t ORDER BY n";
            assert_eq!(mirror.rows(all), db.rows(all), "{kind}");
        }
    }
}

#[test]
fn a_key_that_is_spelled_anew_outlives_the_delete_of_its_old_spelling() {
    for (kind, one, other) in [
        ("double precision", "0", "-0"),
        ("weight", "0", "-0"),
        ("numeric", "1.0", "1.00"),
        ("jsonb", "1.0", "1.00"),
    ] {
        for (old, new) in [(one, other), (other, one)] {
            let row = |id, n| upsert(&format!(r#"{{"id": {id}, "n": {n}}}"#));
            let gone = |id| delete(&format!(r#"{{"id": {id}}}"#));
            let first =
                [reset(&[("id", kind), ("n", "integer")]), row(old, 1), row(new, 2), gone(old)];
            let steps = [
                (first.join(","), &["2"][..]),
                (gone(old), &["2"]),
                (row(new, 3), &["3"]),
                (gone(new), &[]),
            ];
            let server = Scripted::http(
                steps.iter().map(|(changes, _)| page(changes, "a", false)).collect(),
            );
            let mirror = Mirror::from_url(&server.url);
            for (changes, left) in steps {
                mirror.sync();
                assert_eq!(mirror.rows("SELECT n FROM t"), left, "{changes}");
            }
        }
    }
}

#[test]
fn a_key_keeps_its_usual_form_unless_another_has_it() {
    let layout = reset(&[("id", "document")]);
    let row = |id| upsert(&format!(r#"{{"id": {id}}}"#));
    let server = Scripted::http(vec![
        page(&[layout.clone(), row("1"), row("true"), row("null")].join(","), "a", false),
        page(&[layout, row("true")].join(","), "b", false),
    ]);
    let mirror = Mirror::from_url(&server.url);
    let keys = "SELECT typeof(id), CAST(id AS TEXT) FROM t ORDER BY id";
    mirror.sync();
    assert_eq!(mirror.rows(keys), ["integer|1", "text|null", "blob|true"]);
    mirror.sync();
    assert_eq!(mirror.rows(keys), ["integer|1"]);
}

#[test]
fn a_table_cannot_take_the_name_under_which_keys_are_recorded() {
    let (cluster, _db) = database(&["CREATE TABLE _syncfeed_keys (id float8 PRIMARY KEY);
         INSERT INTO _syncfeed_keys VALUES (0); CALL sync_track('_syncfeed_keys', everyone => true)"]);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    assert_eq!(mirror.rows("SELECT id FROM _syncfeed_keys_2"), ["0"]);
}
