//! Values arrive exactly.

use syncfeed_tests::Cluster;

use crate::support::Mirror;

/// A type, a literal, and SQLite's `quote()` of what is stored.
pub const VALUES: &[(&str, &str, &str)] = &[
    ("bigint", "9223372036854775807", "9223372036854775807"),
    ("bigint", "-9223372036854775808", "-9223372036854775808"),
    ("smallint", "7", "7"),
    (
        "numeric",
        "123456789012345678901234567890.123456789",
        "'123456789012345678901234567890.123456789'",
    ),
    ("numeric(6, 2)", "1.1", "'1.10'"),
    ("numeric", "5", "'5'"),
    ("numeric", "NaN", "'NaN'"),
    ("double precision", "0.1", "0.1"),
    ("real", "2", "2.0"),
    ("double precision", "NaN", "'NaN'"),
    ("double precision", "-Infinity", "-9.0e+999"),
    ("boolean", "true", "1"),
    ("boolean", "false", "0"),
    ("text", "007", "'007'"),
    ("text", "null", "'null'"),
    ("varchar(20)", "\"é\"\n\\ 📚", "'\"é\"\n\\ 📚'"),
    ("bytea", "\\x00ff", "X'00FF'"),
    ("text", "\\x00ff", "'\\x00ff'"),
    ("timestamptz", "2024-03-01 12:00:00.000001+02", "'2024-03-01T10:00:00.000001+00:00'"),
    ("date", "2024-03-01", "'2024-03-01'"),
    ("time", "12:00", "'12:00:00'"),
    ("interval", "1 day", "'1 day'"),
    ("uuid", "a0eebc999c0b4ef8bb6d6bb9bd380a11", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"),
    ("jsonb", "null", "NULL"),
    ("jsonb", r#"{"n": 0.12345678901234567890123}"#, r#"'{"n": 0.12345678901234567890123}'"#),
    ("jsonb", r#""word""#, r#"'"word"'"#),
    ("json", "true", "'true'"),
    ("text[]", "{a,NULL}", r#"'["a",null]'"#),
    ("price", "0.10000000000000000001", "'0.10000000000000000001'"),
    ("stars", "5", "5"),
    ("shelf", "1", "'1'"),
];

/// The types of `VALUES` that Postgres does not bring.
pub const OWN_TYPES: &str =
    "CREATE DOMAIN price AS numeric; CREATE DOMAIN stars AS int; CREATE TYPE shelf AS ENUM ('1')";

fn assert_values_arrive(options: &str, values: &[&(&str, &str, &str)]) {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    let columns = values
        .iter()
        .enumerate()
        .map(|(i, (kind, literal, _))| format!("c{i} {kind} DEFAULT '{literal}'"));
    db.run(&format!(
        "{OWN_TYPES};
         CREATE TABLE things (id int PRIMARY KEY, {});
         INSERT INTO things (id) VALUES (1);
         CALL sync_track('things', everyone => true {options})",
        columns.collect::<Vec<_>>().join(", ")
    ));
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    for (i, (kind, literal, stored)) in values.iter().enumerate() {
        assert_eq!(
            mirror.rows(&format!("SELECT quote(c{i}) FROM things")),
            [*stored],
            "{literal} as {kind}"
        );
    }
}

#[test]
fn each_type_is_stored_without_loss() {
    assert_values_arrive("", &VALUES.iter().collect::<Vec<_>>());
}

#[test]
fn numbers_as_text_makes_no_difference_to_the_file() {
    let numbers =
        VALUES.iter().filter(|(kind, ..)| *kind == "bigint" || kind.starts_with("numeric"));
    assert_values_arrive(", numbers_as_text => true", &numbers.collect::<Vec<_>>());
}

#[test]
fn a_delete_tells_apart_keys_that_a_float_would_not() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run(
        "CREATE TABLE keyed (exact numeric, big bigint, bytes bytea, PRIMARY KEY (bytes, big, exact));
         CALL sync_track('keyed', everyone => true);
         INSERT INTO keyed VALUES (0.10000000000000000001, 9007199254740993, 'a'),
             (0.10000000000000000002, 9007199254740993, 'a'), (0.10000000000000000001, 9007199254740992, 'a')",
    );
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    db.run("DELETE FROM keyed WHERE exact = 0.10000000000000000001 AND big = 9007199254740993");
    mirror.sync();
    assert_eq!(
        mirror.rows("SELECT * FROM keyed ORDER BY big"),
        [
            "0.10000000000000000001|9007199254740992|61",
            "0.10000000000000000002|9007199254740993|61"
        ]
    );
}
