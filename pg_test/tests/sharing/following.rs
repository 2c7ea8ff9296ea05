//! DDL on a `groups` function, and on owner columns.

use syncfeed_tests::NOTHING;

use super::*;

#[test]
fn a_function_is_followed_through_renames_with_no_reset() {
    let (cluster, mut db, mut ann) = chat();
    let mut reader = cluster.connect();
    for (ddl, name) in [
        ("ALTER FUNCTION my_channels RENAME TO channels_of", "channels_of"),
        ("CREATE SCHEMA app; ALTER ROUTINE channels_of SET SCHEMA app", "app.channels_of"),
        ("ALTER SCHEMA app RENAME TO chat", "chat.channels_of"),
        (
            "ALTER FUNCTION chat.channels_of RENAME TO kept;
             CREATE FUNCTION chat.channels_of(text) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 3; END",
            "chat.kept",
        ),
    ] {
        db.run(ddl);
        assert_eq!(ann.sync_ops(&mut reader), NOTHING, "{ddl}");
        assert_eq!(reader.one("SELECT DISTINCT groups FROM sync_groups('ann')"), name);
    }
}

#[test]
fn a_new_body_takes_effect_at_once_and_costs_only_the_groups_that_differ() {
    let (cluster, mut db, mut ann) = chat();
    cluster.connect().run("CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE BEGIN ATOMIC VALUES (2), (3); END");
    assert_eq!(
        ann.sync_ops(&mut db),
        [r#"retain messages {"channel_id":[2]}"#, "upsert messages 31", "upsert messages 32"]
    );
}

#[test]
fn a_function_in_use_cannot_be_dropped_or_made_volatile() {
    let (_cluster, mut db, mut ann) = chat();
    for (ddl, sqlstate) in [
        ("DROP FUNCTION my_channels", "2BP01"),
        ("DROP FUNCTION my_channels CASCADE", "2BP01"),
        ("DROP TABLE members CASCADE", "2BP01"),
        ("ALTER TABLE members DROP channel_id CASCADE", "2BP01"),
        ("ALTER FUNCTION my_channels VOLATILE", "42804"),
        (
            "CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint LANGUAGE sql AS 'SELECT 1'",
            "42804",
        ),
    ] {
        let error = db.refuses(ddl, sqlstate);
        assert!(
            error.message().contains("my_channels") && error.message().contains("messages"),
            "{error}"
        );
    }
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
    for ddl in [
        "DROP TABLE members, messages CASCADE",
        "CALL sync_untrack('messages'); DROP FUNCTION my_channels",
    ] {
        db.run(&format!("BEGIN; {ddl}; ROLLBACK"));
    }
}

#[test]
fn a_function_that_went_unnoticed_breaks_its_table_until_it_is_back() {
    let (_cluster, mut db, mut ann) = chat();
    for (unnoticed, fault, repair) in [
        (
            "ALTER FUNCTION my_channels RENAME TO other",
            "is missing",
            "ALTER FUNCTION other RENAME TO my_channels",
        ),
        ("ALTER FUNCTION my_channels VOLATILE", "is volatile", "ALTER FUNCTION my_channels STABLE"),
    ] {
        db.run(&format!(
            "ALTER EVENT TRIGGER syncfeed_ddl_ends DISABLE; {unnoticed}; ALTER EVENT TRIGGER syncfeed_ddl_ends ENABLE ALWAYS"
        ));
        assert!(db.refuses("SELECT sync_pull('ann')", "55000").message().contains(fault));
        assert!(
            db.one("SELECT problem FROM sync_check()").contains(&format!("my_channels {fault}"))
        );
        assert_eq!(db.one("SELECT state FROM sync_tables"), "broken");
        db.run("UPDATE messages SET body = 'still written' WHERE id = 11; CREATE TABLE other (); DROP TABLE other");
        db.run(repair);
        assert_eq!(ann.sync_ops(&mut db), ["upsert messages 11"]);
    }
}

#[test]
fn an_owner_column_is_followed_and_cannot_be_dropped() {
    let (_cluster, mut db, _) = chat();
    db.run("UPDATE messages SET sender = 'ann' WHERE id = 31; CALL sync_track('messages', 'channel_id', groups => 'my_channels', exclude => '{sender}')");
    db.run("CALL sync_share('messages', 'sender')");
    let mut ann = synced("ann", &mut db);
    db.run("DELETE FROM messages WHERE id = 31; ALTER TABLE messages RENAME sender TO author");
    assert_eq!(ann.sync_ops(&mut db), ["delete messages 31"]);
    assert!(
        db.refuses("ALTER TABLE messages DROP author", "2BP01")
            .hint()
            .unwrap()
            .contains("sync_unshare")
    );
    db.run("ALTER TABLE messages ALTER author TYPE text USING 'ann'");
    ann.sync(&mut db);
    assert_eq!(ann.mirror["messages"].len(), 5);
    db.run("ALTER TABLE messages ALTER channel_id TYPE text");
    assert!(db.one("SELECT problem FROM sync_check()").contains("another kind of id"));
    db.refuses("SELECT sync_pull('ann')", "55000");
}

#[test]
fn a_reset_that_retain_depends_on_cannot_be_waived() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("SET syncfeed.reset_on_ddl = off; ALTER TABLE messages RENAME body TO text");
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
    for change in [
        "ALTER TABLE messages RENAME channel_id TO room",
        "CALL sync_track('messages', 'room', groups => 'my_channels', numbers_as_text => true)",
    ] {
        db.run(change);
        assert_eq!(ann.sync_ops(&mut db)[0], "reset messages", "{change}");
    }
}

#[test]
fn a_function_that_is_made_in_the_place_of_another_takes_that_ones_groups_away() {
    let (_cluster, mut db, mut ann) = chat();
    db.run(
        "CREATE DOMAIN id AS text; CREATE FUNCTION my_channels(who id) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT 3; END;
         DROP FUNCTION my_channels(text)",
    );
    ann.sync(&mut db);
    ann.assert_mirrors(&mut db, "messages", "SELECT * FROM messages WHERE channel_id = 3");
}
