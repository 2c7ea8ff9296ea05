//! Grants and row-level security on shared tables.

use syncfeed_tests::NOTHING;

use super::*;

const AS_ANN: &str = "SET ROLE app; SET app.id = 'ann'";

fn with_policy(db: &mut Session, policy: &str) {
    db.run(&format!(
        "CREATE ROLE app; GRANT SELECT ON messages, members TO app;
         CREATE FUNCTION me() RETURNS text LANGUAGE sql STABLE AS $$ SELECT current_setting('app.id') $$; CALL sync_set_identity('me');
         ALTER TABLE messages ENABLE ROW LEVEL SECURITY; CREATE POLICY visible ON messages USING ({policy})"
    ));
}

#[test]
fn the_function_runs_with_the_callers_rights_whoever_planned_it() {
    let (_cluster, mut db, _) = chat();
    db.run("CREATE ROLE app; GRANT SELECT ON messages TO app; SET ROLE app");
    let error = db.refuses("SELECT sync_pull('ann')", "42501");
    assert!(error.message().contains("members") && error.hint().unwrap().contains("my_channels"));
    db.run("RESET ROLE; GRANT SELECT ON members TO app; REVOKE ALL ON FUNCTION my_channels FROM PUBLIC; SELECT sync_pull('ann'); SET ROLE app");
    assert!(db.refuses("SELECT sync_pull('ann')", "42501").message().contains("my_channels"));
    assert_eq!(db.one("SELECT state FROM sync_tables"), "broken");

    db.run(
        "RESET ROLE; GRANT EXECUTE ON FUNCTION my_channels TO app;
         ALTER TABLE members ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON members USING (channel_id = 2)",
    );
    let groups = "SELECT group_id FROM sync_groups('ann')";
    assert_eq!(db.rows(groups), ["1", "2"]);
    db.run("SET ROLE app");
    assert_eq!(db.rows(groups), ["2"]);
}

#[test]
fn column_grants_must_cover_each_owner_column() {
    let (_cluster, mut db, _) = chat();
    db.run(
        "CALL sync_track('messages', 'channel_id', groups => 'my_channels', columns => '{body}'); CALL sync_share('messages', 'sender');
         CREATE ROLE app; GRANT SELECT ON members TO app; GRANT SELECT (id, channel_id, body, sync_version) ON messages TO app; SET ROLE app",
    );
    assert!(db.refuses("SELECT sync_pull('ann')", "42501").message().contains("sender"));
    db.run("RESET ROLE; GRANT SELECT (sender) ON messages TO app; SET ROLE app");
    assert_eq!(synced("ann", &mut db).mirror["messages"].len(), 4);
}

#[test]
fn rows_pass_through_the_policies_and_the_user_must_be_the_caller() {
    let (_cluster, mut db, _) = chat();
    with_policy(&mut db, "body IS NULL");
    db.run(&format!("UPDATE messages SET body = 'secret' WHERE id = 22; {AS_ANN}"));
    let mut ann = Device { page_size: 1, ..synced("ann", &mut db) };
    assert_eq!(ann.mirror["messages"].len(), 3);
    for call in ["sync_fetch('ben')", "sync_groups('ben')", "sync_pull('1')"] {
        db.refuses(&format!("SELECT {call}"), "42501");
    }
    db.run(&format!(
        "RESET ROLE; UPDATE messages SET channel_id = 2, body = 'secret' WHERE id = 11; {AS_ANN}"
    ));
    assert_eq!(ann.sync_ops(&mut db), ["delete messages 11"]);
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
}

#[test]
fn a_row_of_her_own_that_a_policy_shows_only_to_members_comes_when_she_joins() {
    let (_cluster, mut db) = untracked_chat();
    db.run("UPDATE messages SET sender = 'ann'; CALL sync_track('messages', 'sender'); CALL sync_share('messages', 'channel_id', 'my_channels')");
    with_policy(&mut db, "channel_id IN (SELECT my_channels(me()))");
    db.run(AS_ANN);
    let mut ann = synced("ann", &mut db);
    db.run(&format!("RESET ROLE; INSERT INTO members VALUES ('ann', 3); {AS_ANN}"));
    assert_eq!(ann.sync_ops(&mut db), ["upsert messages 31", "upsert messages 32"]);
}

#[test]
fn an_id_that_a_type_would_cut_is_not_taken_for_the_shorter_one() {
    let (_cluster, mut db) =
        database(&["CREATE DOMAIN short AS varchar(5); CREATE DOMAIN padded AS char(5)"]);
    for (ty, id) in
        [("short", "élise".to_owned()), ("padded", "élise".into()), ("name", "a".repeat(63))]
    {
        db.run(&format!(
            "CREATE FUNCTION rooms(who {ty}) RETURNS SETOF int STABLE BEGIN ATOMIC SELECT 1 WHERE who = '{id}'; END;
             CREATE TABLE notes (id int PRIMARY KEY, room int, author {ty}); INSERT INTO notes VALUES (1, 1, NULL), (2, NULL, '{id}');
             CALL sync_track('notes', 'room', groups => 'rooms'); CALL sync_share('notes', 'author')"
        ));
        assert_eq!(synced(&id, &mut db).mirror["notes"].len(), 2, "{ty}");
        assert_eq!(synced(&format!("{id}2"), &mut db).mirror["notes"].len(), 0, "{ty}");
        db.run("DROP TABLE notes; DROP FUNCTION rooms");
    }
}
