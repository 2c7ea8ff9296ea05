//! A stored configuration, or a private object, that is not as the library expects.

use serde_json::{Value, json};
use syncfeed_tests::*;

const PULL: &str = "SELECT sync_pull('alice')";

/// `threads` has every section of a configuration.
fn chat() -> (Cluster, Session) {
    database(&[
        "CREATE TABLE threads (user_id text, peer text, at timestamptz, PRIMARY KEY (user_id, peer));
         CREATE TABLE messages (id bigint PRIMARY KEY, user_id text, peer text);
         INSERT INTO threads VALUES ('alice', 'bob'), ('bob', 'alice');
         CREATE FUNCTION same(text) RETURNS text RETURN $1;
         CALL sync_track('threads', 'user_id'); CALL sync_track('messages', 'user_id');
         CALL sync_track_reads('threads', 'peer', normalizer => 'same'); CALL sync_track_unread('threads', 'messages', 'peer');
         CALL sync_track_time('threads'); CALL sync_merge_rule('threads', 'at')",
    ])
}

fn stored(db: &mut Session) -> Value {
    db.one("SELECT config FROM syncfeed.tracked WHERE table_name = 'threads'").parse().unwrap()
}

fn store(db: &mut Session, config: &Value) {
    db.run(&format!(
        "UPDATE syncfeed.tracked SET config = '{config}' WHERE table_name = 'threads'"
    ));
}

/// The JSON pointer of each object in a value.
fn objects(value: &Value, pointer: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(members) => members.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => (0..).map(|index: usize| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(key, child)| objects(child, format!("{pointer}/{key}")));
    below.chain(value.is_object().then(|| pointer.clone())).collect()
}

#[track_caller]
fn assert_refused(db: &mut Session, config: &Value, named: &str) {
    store(db, config);
    for sql in [PULL, "DELETE FROM threads"] {
        let error = db.refuses(sql, "22023");
        assert!(
            error.message().contains("\"threads\"") && error.message().contains(named),
            "{error}"
        );
    }
}

#[test]
fn any_unknown_or_missing_key_is_an_error_that_names_it() {
    let (_cluster, mut db) = chat();
    let whole = stored(&mut db);
    let pointers = objects(&whole, String::new());
    assert_eq!(pointers.len(), 8, "{pointers:?}");
    for pointer in pointers {
        let mut larger = whole.clone();
        larger.pointer_mut(&pointer).unwrap()["groups"] = json!("my_channels");
        assert_refused(&mut db, &larger, "`groups`");

        let keys = whole.pointer(&pointer).unwrap().as_object().unwrap().keys();
        for key in keys.filter(|key| !["format", "unread"].contains(&key.as_str())) {
            let mut smaller = whole.clone();
            smaller.pointer_mut(&pointer).unwrap().as_object_mut().unwrap().remove(key);
            assert_refused(&mut db, &smaller, &format!("`{key}`"));
        }
    }
    store(&mut db, &whole);
    assert_eq!(db.one("SELECT count(*) FROM sync_changes_since('alice') WHERE op = 'upsert'"), "1");
}

#[test]
fn only_known_formats_are_read_and_release_0_1_0_wrote_it_without_a_number() {
    let (_cluster, mut db) = chat();
    let mut config = stored(&mut db);
    assert_eq!(config["format"], 1);
    for other in [json!(3), json!(0), json!("1"), Value::Null] {
        config["format"] = other.clone();
        assert_refused(&mut db, &config, &format!("its format is {other}"));
    }
    config.as_object_mut().unwrap().remove("format");
    store(&mut db, &config);
    assert_eq!(db.one("SELECT count(*) FROM sync_changes_since('alice') WHERE op = 'upsert'"), "1");
}

#[test]
fn a_patch_that_leaves_the_owner_out_does_not_send_a_table_to_everyone() {
    let (_cluster, mut db) = chat();
    let before = stored(&mut db);
    for patch in [
        "jsonb_build_object('tracking', syncfeed.section('threads', 'tracking') - 'owner')",
        r#"'{"shares": []}'"#,
        r#"'{"time": ["synced_at", true]}'"#,
    ] {
        db.refuses(&format!("SELECT syncfeed.save('threads', {patch})"), "22023");
    }
    assert_eq!(stored(&mut db), before);
}

#[test]
fn each_kind_of_damage_to_the_private_schema_has_its_own_message() {
    let (_cluster, mut db) = chat();
    let no_event_triggers = "ALTER EVENT TRIGGER syncfeed_ddl_ends DISABLE";
    let redeclared = "CREATE FUNCTION wrong() RETURNS text LANGUAGE c AS 'pg_syncfeed', 'syncfeed_database_id';
                      CREATE FUNCTION wrong_rows() RETURNS TABLE (a int, b int, c int, d int) LANGUAGE c AS 'pg_syncfeed', 'syncfeed_check';
                      ALTER TABLE threads DISABLE TRIGGER ALL";
    let under_policies = "UPDATE syncfeed.instance SET secret = ''; INSERT INTO threads VALUES ('alice', 'carol');
                          CREATE ROLE reader; GRANT SELECT ON threads TO reader;
                          CREATE FUNCTION me() RETURNS text RETURN 'alice'; CALL sync_set_identity('me');
                          ALTER TABLE threads ENABLE ROW LEVEL SECURITY; CREATE POLICY everything ON threads USING (true);
                          SET LOCAL ROLE reader";
    let shapeless =
        "CREATE OR REPLACE FUNCTION syncfeed.shape(tbl oid) RETURNS json RETURN '{}'::json";
    for (damage, sql, named) in [
        (
            &*format!("{no_event_triggers}; ALTER TABLE syncfeed.identity RENAME TO other"),
            PULL,
            "syncfeed.identity does not exist",
        ),
        (
            "UPDATE pg_index SET indisvalid = false WHERE indrelid = 'syncfeed.history'::regclass;
             ALTER TABLE syncfeed.history SET (fillfactor = 90)",
            PULL,
            "syncfeed.history lacks its index",
        ),
        (
            &*format!("{no_event_triggers}; ALTER TABLE syncfeed.history ADD COLUMN note text"),
            "DELETE FROM threads",
            "table syncfeed.history is not declared as",
        ),
        (redeclared, "SELECT wrong()", "the function's result is not declared as"),
        (redeclared, "SELECT * FROM wrong_rows()", "the function's result is not declared as"),
        (under_policies, "SELECT sync_pull('alice', page_size => 2)", "holds no usable secret"),
        (
            shapeless,
            "ALTER TABLE threads ADD COLUMN note text",
            "syncfeed.shape is not declared as",
        ),
    ] {
        db.run(&format!("BEGIN; {damage}"));
        let error = db.refuses(sql, "55000");
        assert!(error.message().contains(named), "{error}");
        db.run("ROLLBACK");
    }
    db.run(PULL);
}
