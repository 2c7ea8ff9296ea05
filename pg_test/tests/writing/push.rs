use super::*;

#[test]
fn an_absent_field_keeps_its_value_and_null_sets_null() {
    let (_cluster, mut db) = shelves();
    let exact: Value = serde_json::from_str(
        r#"{"n": 0.1234567890123456789012345678901234567890, "tags": null, "doc": null}"#,
    )
    .unwrap();
    let answers = db.rows(&format!(
        "SELECT * FROM {}",
        push_call(&[upsert("items", 1, exact), delete("items", 7, Value::Null)])
    ));
    let row = r#"{"id":1,"user_id":"alice","shelf":1,"n":0.1234567890123456789012345678901234567890,"tags":null,"doc":null}"#;
    assert_eq!(
        answers,
        [format!(r#"items|{{"id":1}}|applied|{row}"#), r#"items|{"id":7}|applied|"#.to_owned()]
    );
    assert_eq!(outcomes(&mut db, &[]), NOTHING);
}

#[test]
fn a_bad_change_is_named_and_nothing_is_written() {
    let (_cluster, mut db) = shelves();
    let deep = (0..20).fold(json!("x"), |inner, _| json!([inner]));
    for (change, sqlstate, named) in [
        (json!(7), "22023", "change 2: "),
        (json!({"op": "upsert", "key": {"id": 1}}), "22023", "field \"table\""),
        (upsert("nope", 1, json!({})), "55000", "field \"table\""),
        (upsert("genres", 1, json!({})), "42501", "field \"table\""),
        (json!({"table": "items", "op": "reset", "key": {"id": 1}}), "22023", "field \"op\""),
        (json!({"table": "items", "op": "delete"}), "22023", "field \"key\""),
        (json!({"table": "items", "op": "delete", "key": {"id": null}}), "22023", "field \"id\""),
        (
            json!({"table": "items", "op": "delete", "key": {"id": 1, "n": 1}}),
            "22023",
            "field \"n\"",
        ),
        (json!({"table": "items", "op": "delete", "key": {"id": 1e30}}), "22P02", "field \"id\""),
        (upsert("items", 1, json!([])), "22023", "field \"data\""),
        (upsert("items", 1, json!({"id": 2})), "22023", "field \"id\""),
        (upsert("items", 1, json!({"N": 1})), "42703", "field \"N\""),
        (upsert("items", 1, json!({"\0": 1})), "42703", "no such column"),
        (upsert("items", 1, json!({"n": "many"})), "22P02", "field \"n\""),
        (upsert("items", 1, json!({"n": {"a": 1}})), "22P02", "field \"n\""),
        (upsert("items", 1, json!({"tags": deep})), "22P02", "field \"tags\""),
        (upsert("items", 1, json!({"tags": ["\0"]})), "22P05", "field \"tags\""),
        (upsert("items", 1, json!({"n": -1})), "23514", "items_n_check"),
        (upsert("items", 9, json!({})), "23502", "\"shelf\""),
        (upsert("items", 1, json!({"sync_version": 1})), "42501", "field \"sync_version\""),
        (upsert("shelves", 1, json!({"secret": "x"})), "42501", "field \"secret\""),
        (upsert("shelves", 1, json!({"user_id": "bob"})), "42501", "field \"user_id\""),
        (upsert("shelves", 2, json!({"name": "mine"})), "42501", "not this user's"),
        (delete("shelves", 2, Value::Null), "42501", "not this user's"),
    ] {
        let error = db.refuses(
            &format!("SELECT {}", push_call(&[upsert("shelves", 0, json!({})), change])),
            sqlstate,
        );
        assert!(
            error.message().starts_with("change 2") && error.message().contains(named),
            "{error}"
        );
    }
    db.refuses("SELECT sync_push('alice', '{}')", "22023");
    db.refuses("SELECT sync_push('alice', NULL)", "22004");
    assert_eq!(db.error("SELECT sync_push('alice', '[{')").code().code(), "22P02");
    assert_eq!(
        db.error("SELECT sync_push('alice', (repeat('[', 1000000) || repeat(']', 1000000))::json)")
            .code()
            .code(),
        "54001"
    );
    assert_eq!(db.one("SELECT count(*), max(sync_version) FROM shelves"), "2|0");
}

#[test]
fn ten_thousand_changes_are_taken_and_no_more() {
    let (_cluster, mut db) = shelves();
    let changes: Vec<Value> =
        (0..=10_000).map(|id| upsert("items", id, json!({"shelf": 1}))).collect();
    db.refuses(&format!("SELECT {}", push_call(&changes)), "54000");
    assert_eq!(outcomes(&mut db, &changes[1..]).len(), 10_000);
}

#[test]
fn a_push_has_the_callers_rights_and_fires_the_tables_triggers() {
    let (_cluster, mut db) = shelves();
    db.run(
        "CREATE ROLE app; GRANT SELECT ON items, shelves TO app; GRANT UPDATE (n) ON items TO app;
         CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '% by %', TG_WHEN, current_user; NEW.n := NEW.n * 2; RETURN NEW; END $$;
         CREATE TRIGGER first BEFORE UPDATE ON items FOR EACH ROW EXECUTE FUNCTION shout();
         CREATE TRIGGER last AFTER UPDATE ON items FOR EACH ROW EXECUTE FUNCTION shout(); SET ROLE app",
    );
    assert_eq!(
        db.one(&format!(
            "SELECT data -> 'n' FROM {}",
            push_call(&[upsert("items", 1, json!({"n": 4}))])
        )),
        "8"
    );
    assert_eq!(db.notices(), ["NOTICE: BEFORE by app", "NOTICE: AFTER by app"]);
    for change in [
        upsert("items", 1, json!({"tags": []})),
        upsert("items", 2, json!({"shelf": 1})),
        delete("items", 1, Value::Null),
        delete("shelves", 9, Value::Null),
    ] {
        db.refuses(&format!("SELECT {}", push_call(&[change])), "42501");
    }
}

#[test]
fn a_pushed_watermark_keeps_its_floor_in_a_partitioned_table_with_the_owner_in_its_key() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE c (u text, p text, PRIMARY KEY (u, p)) PARTITION BY HASH (u); CREATE TABLE c0 PARTITION OF c FOR VALUES WITH (MODULUS 1, REMAINDER 0);
         CALL sync_track('c', 'u'); CALL sync_track_reads('c', 'p', 'w')",
    ]);
    let changes = [5, 3, 6].map(|w| json!({"table": "c", "op": "upsert", "key": {"u": "alice", "p": "bob"}, "data": {"w": w}}));
    assert_eq!(
        db.rows(&format!("SELECT outcome, data -> 'w' FROM {}", push_call(&changes))),
        ["applied|5", "stale|5", "applied|6"]
    );
}

#[test]
fn an_error_shows_no_unpublished_value() {
    let (_cluster, mut db) = shelves();
    db.run("UPDATE shelves SET secret = 'hidden'; ALTER TABLE shelves ADD CHECK (name <> ''), ALTER name SET NOT NULL, ADD UNIQUE (parent, secret)");
    db.run("UPDATE shelves SET parent = 1 WHERE id = 2");
    for (data, sqlstate) in [
        (json!({"name": ""}), "23514"),
        (json!({"name": null}), "23502"),
        (json!({"parent": 1}), "23505"),
    ] {
        let error =
            db.refuses(&format!("SELECT {}", push_call(&[upsert("shelves", 1, data)])), sqlstate);
        assert!(!format!("{error:?}").contains("hidden"), "{error:?}");
    }
}

#[test]
fn a_generated_owner_cannot_be_made_another_user() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, doc jsonb, u text GENERATED ALWAYS AS (doc ->> 'user') STORED); CALL sync_track('t', 'u')",
    ]);
    let change = |id, user| [upsert("t", id, json!({"doc": {"user": user}}))];
    assert_eq!(outcomes(&mut db, &change(1, "alice")), ["applied"]);
    for id in [1, 2] {
        db.refuses(&format!("SELECT {}", push_call(&change(id, "bob"))), "42501");
    }
}

#[test]
fn the_answer_has_the_key_as_stored() {
    let (_cluster, mut db) = database(&[
        "CREATE EXTENSION citext; CREATE TABLE t (k citext PRIMARY KEY, u text); INSERT INTO t VALUES ('Bob', 'alice'); CALL sync_track('t', 'u')",
    ]);
    let changes =
        ["upsert", "delete"].map(|op| json!({"table": "t", "op": op, "key": {"k": "BOB"}}));
    assert_eq!(db.rows(&format!("SELECT key FROM {}", push_call(&changes))), [r#"{"k":"Bob"}"#; 2]);
}

#[test]
fn a_key_that_clashes_in_part_is_an_error() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, r int NOT NULL, u text); INSERT INTO t VALUES (1, 1, 'alice'); CALL sync_track('t', 'u', key => '{id,r}')",
    ]);
    let change = json!({"table": "t", "op": "upsert", "key": {"id": 1, "r": 2}});
    db.refuses(&format!("SELECT {}", push_call(&[change])), "23505");
}
