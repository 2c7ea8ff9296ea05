//! What the command refuses, and that it then leaves the file alone.

use std::fs;

use syncfeed_tests::process::failure;

use crate::support::{Mirror, library, token};

#[track_caller]
fn assert_refused_untouched(mirror: &Mirror, options: &[&str], words: &str) {
    let before = fs::read(mirror.file()).unwrap();
    mirror.refuses(options, words);
    assert!(fs::read(mirror.file()).unwrap() == before, "the file changed");
}

#[test]
fn a_file_of_another_user_feed_or_format_is_refused() {
    let (cluster, _db) = library(2);
    let mut mirror = Mirror::of(&cluster);
    mirror.sync();
    assert_refused_untouched(
        &mirror,
        &["--feed", "teams"],
        r#"it mirrors the feed "default", not "teams""#,
    );
    mirror.identity[1] = "bob".into();
    assert_refused_untouched(&mirror, &[], r#"it mirrors the user "alice", not "bob""#);

    mirror.identity[1] = "alice".into();
    assert_eq!(mirror.rows("PRAGMA user_version"), ["1"]);
    mirror.run("PRAGMA user_version = 2");
    assert_refused_untouched(&mirror, &[], "it has format 2");
}

#[test]
fn a_uuid_in_capitals_is_the_same_user() {
    let user = "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11";
    let (cluster, mut db) = syncfeed_tests::database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u uuid); CALL sync_track('t', 'u')",
    ]);
    let mut mirror = Mirror::of(&cluster);
    for (id, spelling) in [(1, user.to_owned()), (2, user.to_lowercase())] {
        db.run(&format!("INSERT INTO t VALUES ({id}, '{user}')"));
        mirror.identity[1] = spelling;
        mirror.sync();
    }
    assert_eq!(mirror.rows("SELECT id FROM t ORDER BY id"), ["1", "2"]);
}

#[test]
fn a_file_that_is_not_a_mirror_is_refused() {
    let (cluster, _db) = library(2);
    let mirror = Mirror::of(&cluster);
    mirror.run("CREATE TABLE books (title); INSERT INTO books VALUES ('precious')");
    assert_refused_untouched(&mirror, &[], "not a mirror");
    fs::write(mirror.file(), "A shopping list. ".repeat(100)).unwrap();
    assert_refused_untouched(&mirror, &[], "file is not a database");
}

#[test]
fn a_mistyped_feed_is_not_retried_and_does_not_claim_the_file() {
    let (cluster, _db) = library(2);
    let mirror = Mirror::of(&cluster);
    let message = failure(&mut mirror.command(&["--feed", "defualt"]));
    assert!(
        message.starts_with("error: the database answered 55000") && message.contains("\nhint: "),
        "{message}"
    );
    assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset");
}

#[test]
fn a_damaged_cursor_loses_no_rows() {
    let (cluster, _db) = library(2);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    mirror.run("UPDATE _syncfeed_state SET cursor = substr(cursor, 1, 9)");
    assert_refused_untouched(&mirror, &[], "22023");
}

#[test]
fn a_database_without_the_extension_is_named_as_the_cause() {
    let (cluster, _db) = library(0);
    Mirror::from_url(&cluster.url("template1")).refuses(&[], "Is pg_syncfeed installed");
}

#[test]
fn bad_options_are_named_before_a_file_is_made() {
    let (jwt, database, server) =
        (token("alice"), "postgresql://me:hush@%2Fnowhere/app", "http://localhost:0");
    let alice = ["--user", "alice"];
    for (source, identity, options, words) in [
        ("localhost", alice, &[][..], "must start with postgresql://"),
        (database, ["--token", &jwt], &[], "needs --user"),
        (&format!("{database}?colour=red"), alice, &[], "unknown option `colour`"),
        (&format!("{database}?sslmode=maybe"), alice, &[], r#"sslmode is "maybe""#),
        (&format!("{database}?sslmode=verify-ca"), alice, &[], "needs sslrootcert"),
        (
            &format!("{database}?sslmode=require&sslrootcert=system"),
            alice,
            &[],
            "needs verify-full",
        ),
        (
            &format!("{database}?sslrootcert=%2Fnowhere"),
            alice,
            &[],
            "cannot read the sslrootcert /nowhere",
        ),
        (&format!("{database}?sslrootcert=/dev/null"), alice, &[], "no PEM certificate"),
        (server, alice, &[], "needs a JWT"),
        (server, ["--token", "a.b.c"], &[], "not a JWT"),
        (server, ["--token", &jwt], &["--user", "bob"], r#"the token is for the user "alice""#),
        (&format!("{server}/a b"), ["--token", &jwt], &[], "URL is not valid"),
        (&format!("{server}?feed=x"), ["--token", &jwt], &[], "cannot have a query"),
    ] {
        let mut mirror = Mirror::from_url(source);
        mirror.identity = identity.map(String::from);
        let message = failure(&mut mirror.command(options));
        assert!(message.contains(words) && !message.contains("hush"), "{source}: {message}");
        assert!(!mirror.file().exists());
    }
}
