//! Tables that are shared with groups.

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
