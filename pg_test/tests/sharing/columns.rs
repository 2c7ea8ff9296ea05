//! `sync_share` and `sync_unshare`.

use syncfeed_tests::NOTHING;

use super::*;

const INDEXES: &str = "SELECT count(*) FROM pg_indexes WHERE indexname LIKE '%sync_idx%'";

/// Letter 1 is from Ann to Ben, 2 from Ben to Ann, and 3 from Ann to herself.
fn letters() -> (Cluster, Session) {
    database(&[
        "CREATE TABLE letters (id int PRIMARY KEY, sender text, recipient text, body text);
         INSERT INTO letters VALUES (1, 'ann', 'ben'), (2, 'ben', 'ann'), (3, 'ann', 'ann')",
        "CALL sync_track('letters', 'sender')",
        "CALL sync_share('letters', 'recipient')",
    ])
}

#[test]
fn a_row_comes_once_and_stays_while_any_column_still_has_the_user() {
    let (_cluster, mut db) = letters();
    let mut ann = Device { page_size: 1, ..Device::new("ann") };
    assert_eq!(
        ann.sync_ops(&mut db),
        ["reset letters", "upsert letters 1", "upsert letters 3", "upsert letters 2"]
    );
    db.run("UPDATE letters SET body = 'edited' WHERE id = 3");
    assert_eq!(ann.sync_ops(&mut db), ["upsert letters 3"]);
    db.run("UPDATE letters SET sender = 'cyd'");
    let changes = ann.sync_ops(&mut db);
    assert_eq!(
        Vec::from_iter(changes.iter().filter(|it| it.starts_with("del"))),
        ["delete letters 1"]
    );
    ann.assert_mirrors(&mut db, "letters", "SELECT * FROM letters WHERE recipient = 'ann'");
}

#[test]
fn user_7_gets_no_key_of_channel_7_and_a_member_of_it_none_of_user_7() {
    let (_cluster, mut db) = database(&["
        CREATE TABLE posts (id int PRIMARY KEY, author int, channel int, team int);
        INSERT INTO posts VALUES (1, 7, 0, 0), (2, 0, 7, 0), (3, 0, 0, 7);
        CREATE FUNCTION channels(who int) RETURNS SETOF int IMMUTABLE BEGIN ATOMIC SELECT 7 WHERE who = 8; END;
        CREATE FUNCTION teams(who int) RETURNS SETOF int IMMUTABLE BEGIN ATOMIC SELECT 7 WHERE who = 9; END;
        CALL sync_track('posts', 'author'); CALL sync_share('posts', 'channel', 'channels'); CALL sync_share('posts', 'team', 'teams')"]);
    let mut devices = ["7", "8", "9"].map(|user| synced(user, &mut db));
    db.run("DELETE FROM posts");
    let heard = devices.each_mut().map(|device| device.sync_ops(&mut db));
    assert_eq!(heard, [["delete posts 1"], ["delete posts 2"], ["delete posts 3"]]);
}

#[test]
fn sharing_and_unsharing_reset_the_table_and_repeating_either_does_not() {
    let (_cluster, mut db) = letters();
    let mut ben = synced("ben", &mut db);
    db.run("CALL sync_share('letters', 'Recipient'); CALL sync_share('letters', 'sender'); CALL sync_unshare('letters', 'body')");
    assert_eq!(ben.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one(INDEXES), "2");

    db.run("SET syncfeed.reset_on_ddl = off");
    db.run("CALL sync_unshare('letters', 'recipient')");
    assert_eq!(ben.sync_ops(&mut db), ["reset letters", "upsert letters 2"]);
    assert_eq!(db.one(INDEXES), "1");
    assert_eq!(db.one("SELECT config -> 'format' FROM syncfeed.tracked"), "1");
    db.run("CALL sync_share('letters', 'recipient')");
    assert_eq!(ben.sync_ops(&mut db), ["reset letters", "upsert letters 2", "upsert letters 1"]);
    db.run("CALL sync_untrack('letters')");
    assert_eq!(db.one(INDEXES), "0");
}

#[test]
fn sync_track_keeps_the_shares_and_builds_their_indexes_for_a_new_key() {
    let (_cluster, mut db) = letters();
    db.run("ALTER TABLE letters ADD code serial UNIQUE");
    db.run("CALL sync_track('letters', 'sender', key => '{code}')");
    assert_eq!(db.one(&format!("{INDEXES} AND indexdef LIKE '%code)'")), "2");
    assert_eq!(db.one(INDEXES), "2");
    assert_eq!(synced("ben", &mut db).mirror["letters"].len(), 2);
    db.run("CALL sync_track('letters', 'recipient')");
    assert_eq!(db.one("SELECT owner, shares FROM sync_tables"), "recipient|");
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
}

#[test]
fn a_missing_index_of_a_share_is_found_and_built_again() {
    let (_cluster, mut db) = letters();
    db.run("DROP INDEX letters_sync_idx1");
    db.refuses("SELECT sync_pull('ann')", "55000");
    assert!(db.one("SELECT problem FROM sync_check()").contains("sync index"));
    db.run("CALL sync_track('letters', 'sender')");
    assert_eq!(synced("ben", &mut db).mirror["letters"].len(), 2);
}

#[test]
fn a_merge_rule_governs_a_shared_column() {
    let (_cluster, mut db) = letters();
    db.run(
        "ALTER TABLE letters ADD edited int DEFAULT 5; CALL sync_merge_rule('letters', 'edited')",
    );
    let late = "UPDATE letters SET recipient = 'cyd', edited = 4 WHERE id = 1 RETURNING recipient";
    assert_eq!(db.one(late), "ben");
}

#[test]
fn a_timestamp_client_gets_only_what_is_newer_in_each_column() {
    let (_cluster, mut db) = letters();
    db.run("CALL sync_track_time('letters')");
    let mut ann = synced("ann", &mut db);
    let since = db.one("SELECT clock_timestamp()");
    db.run("UPDATE letters SET body = 'edited' WHERE id = 2");
    ann.cursor =
        Some(db.one(&format!("SELECT sync_cursor_from_time('ann', '{since}', margin => '0')")));
    assert_eq!(ann.sync_ops(&mut db), ["upsert letters 2"]);
}

#[test]
fn forgetting_a_user_removes_her_tombstones_in_each_column() {
    let (_cluster, mut db) = letters();
    db.run("DELETE FROM letters; CALL sync_forget_user('ann')");
    assert_eq!(db.rows("SELECT DISTINCT owner FROM syncfeed.history WHERE NOT is_reset"), ["ben"]);
}

#[test]
fn the_definition_sets_the_table_up_again() {
    let (_cluster, mut db, _) = chat();
    db.run(
        r#"CREATE FUNCTION "Teams"(text) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT 'red'; END;
           CREATE FUNCTION "Teams"(varchar) RETURNS SETOF text STABLE BEGIN ATOMIC SELECT 'blue'; END;
           CALL sync_share('messages', 'sender'); CALL sync_share('messages', 'body', '"Teams"(varchar)')"#,
    );
    let (config, definition) =
        ("SELECT config FROM syncfeed.tracked", db.one("SELECT definition FROM sync_tables"));
    let before = db.one(config);
    assert_eq!(
        db.one("SELECT owner, groups, shares FROM sync_tables"),
        r#"channel_id|my_channels|[{"owner": "sender", "groups": null}, {"owner": "body", "groups": "Teams"}]"#
    );
    db.run(&format!("CALL sync_untrack('messages'); {definition}"));
    assert_eq!(db.one(config), before);
}
