//! A device can write neither a group's rows nor the tables that decide who is in a group.

use serde_json::json;
use syncfeed_tests::NOTHING;

use super::*;

fn push(table: &str, key: serde_json::Value) -> String {
    let changes = json!([{"table": table, "op": "upsert", "key": key, "data": {}}]);
    format!("SELECT outcome FROM sync_push('ann', '{changes}')")
}

/// The chat, with `members`, `bans` and `notes` tracked by user.
fn with_owned_tables() -> (Cluster, Session) {
    let (cluster, mut db) = untracked_chat();
    db.run(
        "CREATE TABLE notes (id int PRIMARY KEY, user_id text); CREATE TABLE bans (id int PRIMARY KEY, user_id text) PARTITION BY HASH (id);
         CREATE TABLE all_bans PARTITION OF bans FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         CALL sync_track('notes', 'user_id'); CALL sync_track('bans', 'user_id'); CALL sync_track('members', 'user_id')",
    );
    (cluster, db)
}

fn closed_tables(db: &mut Session) -> Vec<&'static str> {
    let keys = [
        ("bans", json!({"id": 1})),
        ("members", json!({"user_id": "ann", "channel_id": 3})),
        ("notes", json!({"id": 1})),
    ];
    let is_closed = |(table, key)| {
        let outcome = db.client.batch_execute(&format!("BEGIN; {}", push(table, key)));
        db.run("ROLLBACK");
        outcome.err().map(|error| assert_eq!(error.code().unwrap().code(), "42501")).map(|()| table)
    };
    keys.into_iter().filter_map(is_closed).collect()
}

#[test]
fn tracking_with_groups_closes_the_table_and_those_that_its_function_reads_and_says_so() {
    let (_cluster, mut db) = with_owned_tables();
    assert_eq!(closed_tables(&mut db), NOTHING);
    let warnings = db.warnings(TRACK).join("\n");
    assert!(
        warnings.contains("\"members\"")
            && warnings.contains("\"messages\"")
            && !warnings.contains("notes"),
        "{warnings}"
    );
    assert_eq!(db.warnings(TRACK), NOTHING);
    assert_eq!(closed_tables(&mut db), ["members"]);
    assert!(
        db.refuses(&push("messages", json!({"id": 11})), "42501").message().contains("messages")
    );

    db.run("ALTER TABLE notes ADD channel_id int");
    let warnings = db.warnings("CALL sync_share('notes', 'channel_id', 'my_channels')");
    assert_eq!(warnings, ["sync_push now refuses \"notes\", because rows there go to groups"]);
    assert_eq!(closed_tables(&mut db), ["members", "notes"]);
    db.run("CALL sync_unshare('notes', 'channel_id'); CALL sync_untrack('messages')");
    assert_eq!(closed_tables(&mut db), NOTHING);
}

#[test]
fn the_tables_that_a_function_reads_are_found_however_it_reads_them() {
    let (cluster, mut db) = with_owned_tables();
    db.run(TRACK);
    let body = |query: &str| {
        format!(
            "CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE BEGIN ATOMIC {query}; END"
        )
    };
    let all = ["bans", "members", "notes"];
    for (ddl, closed) in [
        (body("SELECT 1"), &[][..]),
        (body("SELECT id FROM all_bans"), &["bans"]),
        (format!("CREATE VIEW ids AS SELECT id FROM notes; {}", body("TABLE ids")), &["notes"]),
        ("CREATE OR REPLACE VIEW ids AS SELECT id FROM bans".into(), &["bans"]),
        (format!("CREATE FUNCTION last() RETURNS int STABLE RETURN (SELECT max(id) FROM notes); {}", body("SELECT last()")), &["notes"]),
        ("CREATE OR REPLACE FUNCTION last() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1'".into(), &all),
        (format!("CREATE EXTENSION citext; {}", body("SELECT id FROM notes WHERE user_id::citext = who::citext")), &["notes"]),
        ("CREATE POLICY unless_banned ON notes USING (NOT EXISTS (TABLE bans))".into(), &["bans", "notes"]),
        (
            "CREATE FUNCTION me() RETURNS text STABLE LANGUAGE sql AS 'SELECT current_user::text'; CALL sync_set_identity('me');
             ALTER POLICY unless_banned ON notes USING (user_id = me())".into(),
            &["notes"],
        ),
        ("CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE LANGUAGE sql AS 'SELECT 1'".into(), &all),
    ] {
        cluster.connect().run(&ddl);
        assert_eq!(closed_tables(&mut db), closed, "{ddl}");
    }
}

#[test]
fn a_table_that_a_function_of_another_feed_reads_is_closed_too() {
    let (_cluster, mut db) = with_owned_tables();
    db.run("CALL sync_track('messages', 'channel_id', groups => 'my_channels', feed => 'chat')");
    assert_eq!(closed_tables(&mut db), ["members"]);
}

#[test]
fn a_row_that_is_only_shared_with_a_user_is_not_hers_to_write() {
    let (_cluster, mut db) = with_owned_tables();
    db.run("ALTER TABLE notes ADD reader text; CALL sync_share('notes', 'reader'); INSERT INTO notes (id, user_id, reader) VALUES (1, 'ben', 'ann')");
    db.refuses(&push("notes", json!({"id": 1})), "42501");
    assert_eq!(db.one(&push("notes", json!({"id": 2}))), "applied");
}

#[test]
fn a_table_whose_update_would_cascade_into_the_membership_is_closed_too() {
    let (cluster, mut db) = with_owned_tables();
    db.run(&format!("{TRACK}; TRUNCATE members; ALTER TABLE notes ADD code bigint UNIQUE; CREATE TABLE rooms (id bigint PRIMARY KEY)"));
    for (table, key, closed) in [
        ("members", "(channel_id) REFERENCES bans (id)", &["members"][..]),
        ("members", "(channel_id) REFERENCES rooms (id)", &["members"]),
        ("rooms", "(id) REFERENCES notes (code)", &["members", "notes"]),
    ] {
        cluster
            .connect()
            .run(&format!("ALTER TABLE {table} ADD FOREIGN KEY {key} ON UPDATE CASCADE"));
        assert_eq!(closed_tables(&mut db), closed, "{key}");
    }
}

#[test]
fn the_hint_names_the_function_that_postgres_cannot_see_into() {
    let (_cluster, mut db) = with_owned_tables();
    db.run(&format!(
        "{TRACK}; CREATE FUNCTION helper() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1';
         CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE BEGIN ATOMIC SELECT helper(); END"
    ));
    let error = db.refuses(&push("notes", json!({"id": 1})), "42501");
    assert!(
        error.message().contains("my_channels") && error.hint().unwrap().contains("helper"),
        "{error}"
    );
}
