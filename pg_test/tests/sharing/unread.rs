//! Unread counts and `clamp` over a group's messages.

use syncfeed_tests::NOTHING;

use super::*;

const COUNTS: &str = "SELECT peer, unread FROM sync_unread_counts('ann')";

/// Ann has a thread for each of the three channels, and wrote message 22.
fn threads() -> (Cluster, Session) {
    let (cluster, mut db, _) = chat();
    db.run(
        "UPDATE messages SET sender = CASE id WHEN 22 THEN 'ann' WHEN 21 THEN 'ben' END;
         CREATE TABLE threads (user_id text, channel int, PRIMARY KEY (user_id, channel));
         INSERT INTO threads SELECT 'ann', generate_series(1, 3);
         CALL sync_track('threads', 'user_id'); CALL sync_track_reads('threads', 'channel')",
    );
    db.run("CALL sync_track_unread('threads', 'messages', 'channel_id', clamp => true, sender => 'sender')");
    (cluster, db)
}

#[test]
fn the_count_covers_her_groups_less_her_own_messages_by_the_index_or_without() {
    let (_cluster, mut db) = threads();
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
    for change in ["SELECT", "DROP INDEX messages_sync_unread_idx"] {
        db.run(&format!("BEGIN; {change}"));
        assert_eq!(db.rows(COUNTS), ["1|2", "2|1", "3|0"]);
        db.run("SELECT mark_peer_read('ann', 1, 11)");
        join(&mut db, "ann", 3);
        leave(&mut db, "ann", 2);
        assert_eq!(db.rows(COUNTS), ["1|1", "2|0", "3|2"]);
        db.run("ROLLBACK");
    }
}

#[test]
fn clamp_stops_at_the_groups_newest_message_and_tells_nothing_of_another_group() {
    let (_cluster, mut db) = threads();
    assert_eq!(db.one("SELECT * FROM mark_peer_read('ann', 2, 999)"), "t|2|22");
    assert_eq!(db.one("SELECT * FROM mark_peer_read('ann', 3, 999)"), "f|3|0");
}

#[test]
fn direct_messages_count_for_their_recipient() {
    let (_cluster, mut db) = database(&["
        CREATE TABLE letters (id int PRIMARY KEY, sender text, recipient text);
        INSERT INTO letters VALUES (1, 'ann', 'ben'), (2, 'ben', 'ann'), (3, 'ben', 'ann'), (4, 'ben', 'cyd');
        CALL sync_track('letters', 'sender'); CALL sync_share('letters', 'recipient');
        CREATE TABLE contacts (user_id text, peer text, PRIMARY KEY (user_id, peer)); INSERT INTO contacts VALUES ('ann', 'ben');
        CALL sync_track('contacts', 'user_id'); CALL sync_track_reads('contacts', 'peer');
        CALL sync_track_unread('contacts', 'letters', 'sender')"]);
    assert_eq!(db.rows(COUNTS), ["ben|2"]);
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
}

#[test]
fn the_sender_is_checked_followed_and_shown() {
    let (_cluster, mut db) = threads();
    let call = |peer, sender| {
        format!("CALL sync_track_unread('threads', 'messages', '{peer}', sender => '{sender}')")
    };
    db.refuses(&call("channel_id", "absent"), "42703");
    db.refuses(&call("channel_id", "id"), "42804");
    db.refuses(&call("id", "sender"), "55000");
    db.run("ALTER TABLE messages RENAME sender TO author");
    db.refuses("ALTER TABLE messages DROP author", "2BP01");
    assert_eq!(db.rows(COUNTS), ["1|2", "2|1", "3|0"]);
    let definition = db.one("SELECT definition FROM sync_tables WHERE table_name = 'threads'");
    assert!(definition.contains("sender => 'author'"), "{definition}");
    db.run("CALL sync_untrack_reads('threads')");
    assert_eq!(db.one("SELECT to_regclass('messages_sync_unread_idx')"), "");
}

#[test]
fn messages_that_no_longer_go_by_their_peer_are_named() {
    let (_cluster, mut db) = threads();
    db.run("CALL sync_track('messages', 'id', groups => 'my_channels')");
    assert!(db.refuses(COUNTS, "55000").message().contains("channel_id"));
}
