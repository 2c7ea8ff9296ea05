//! Tables that are shared with groups, and files that hold only a part of a feed.

use syncfeed_tests::database;

use crate::support::{Mirror, library, reference_server};

#[test]
fn leaving_a_group_drops_its_rows_and_downloads_none_from_either_source() {
    let (cluster, mut db) = database(&[r#"
        CREATE TABLE members (channel bigint); CREATE DOMAIN word AS text;
        CREATE FUNCTION channels(text) RETURNS SETOF bigint STABLE BEGIN ATOMIC TABLE members; END;
        CREATE TABLE posts (id int PRIMARY KEY, "Channel" bigint, "for" word);
        INSERT INTO posts VALUES (1, 9007199254740993, NULL), (2, 9007199254740992, NULL), (3, 9007199254740992, 'alice'), (4, NULL, 'alice');
        CALL sync_track('posts', 'Channel', groups => 'channels', numbers_as_text => true); CALL sync_share('posts', 'for')"#]);
    let (_server, url) = reference_server(&cluster);
    for mirror in [Mirror::of(&cluster), Mirror::from_url(&url)] {
        db.run("INSERT INTO members VALUES (9007199254740992), (9007199254740993)");
        assert_eq!(mirror.sync(), "4 upserted, 0 deleted, 1 reset");
        for (leaving, left) in [("9007199254740992", "1,3,4"), ("9007199254740993", "3,4")] {
            db.run(&format!("DELETE FROM members WHERE channel = {leaving}"));
            assert_eq!(mirror.sync(), "0 upserted, 1 deleted, 0 reset");
            assert_eq!(mirror.rows("SELECT id FROM posts ORDER BY id").join(","), left);
        }
    }
}

#[test]
fn a_database_that_has_no_sync_fetch_is_mirrored_as_before() {
    let (cluster, mut db) = library(2);
    db.run("ALTER FUNCTION sync_fetch(text, json, text) RENAME TO absent");
    let (_server, url) = reference_server(&cluster);
    for mirror in [Mirror::of(&cluster), Mirror::from_url(&url)] {
        assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset");
    }
}

#[test]
fn filter_and_groups_narrow_the_file_from_either_source() {
    let (cluster, mut db) = database(&["
        CREATE FUNCTION channels(text) RETURNS SETOF bigint STABLE BEGIN ATOMIC VALUES (9007199254740993), (2); END;
        CREATE TABLE posts (id int PRIMARY KEY, channel bigint, kind text);
        INSERT INTO posts VALUES (1, 9007199254740993, 'a&b'), (2, 9007199254740993, 'c'), (3, 2, 'a&b'), (4, 3, 'a&b');
        CALL sync_track('posts', 'channel', groups => 'channels')"]);
    let (_server, url) = reference_server(&cluster);
    let filter = ["--filter", r#"{"posts": {"kind": {"eq": "a&b"}}}"#];
    let groups = ["--groups", r#"{"channels": [9007199254740993, 3]}"#];
    let mirrors = [Mirror::of(&cluster), Mirror::from_url(&url)];
    for mirror in &mirrors {
        for (options, summary, left) in [
            ([filter, groups].concat(), "1 upserted, 0 deleted, 1 reset", "1"),
            (filter.to_vec(), "1 upserted, 0 deleted, 0 reset", "1,3"),
            (groups.to_vec(), "2 upserted, 0 deleted, 1 reset", "1,2"),
        ] {
            assert_eq!(mirror.sync_with(&options), summary);
            assert_eq!(mirror.rows("SELECT id FROM posts ORDER BY id").join(","), left);
        }
        mirror.refuses(&["--filter", r#"{"posts": {"Kind": {"eq": 1}}}"#], "no column \"Kind\"");
        for options in [["--filter", "kind = 'c'"], ["--groups", "[2]"]] {
            let output = mirror.command(&options).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stderr).contains("must be a JSON object"));
        }
    }
    db.run("ALTER FUNCTION sync_fetch(text, json, text) RENAME TO absent");
    for mirror in &mirrors {
        mirror.refuses(&[&filter[..], &["--retries", "0"]].concat(), "answered");
    }
}
