//! The ops `insert` and `update`, and `expect`.

use super::*;

fn expecting(change: Value, fields: Value) -> Value {
    with(change, "expect", fields)
}

#[test]
fn an_update_writes_only_a_row_that_is_there() {
    let (_cluster, mut db) = library();
    let edit = |table, id| change("update", table, id, json!({"user_id": "ann"}));
    assert_eq!(
        answer(&mut db, change("update", "books", 1, json!({"page": 2})), "page"),
        "applied|2"
    );
    outcomes(&mut db, json!([delete("books", 1), delete("shelves", 1)]));
    let edits = json!([edit("books", 1), edit("books", 9), edit("shelves", 1)]);
    assert_eq!(db.rows(&select("outcome, data", "ann", edits)), ["gone|"; 3]);
    assert_eq!(db.one("SELECT count(*), bool_and(is_deleted) FROM books"), "2|t");
    refusal(&mut db, json!([edit("books", 2)]), "42501");
}

#[test]
fn an_insert_never_overwrites_and_can_leave_its_key_to_the_default() {
    let (_cluster, mut db) = library();
    let insert = |id| change("insert", "books", id, json!({"title": "New"}));
    assert_eq!(answer(&mut db, insert(1), "title"), "conflict|Emma");
    assert_eq!(answer(&mut db, insert(3), "title"), "applied|New");
    outcomes(&mut db, json!([delete("books", 3)]));
    assert_eq!(answer(&mut db, insert(3), "title"), "conflict|");
    refusal(&mut db, json!([insert(2)]), "42501");

    let keyless = |data| json!({"table": "books", "op": "insert", "data": data});
    let changes = json!([
        keyless(json!({"title": "b"})),
        keyless(json!({"id": 7})),
        with(keyless(json!({"id": null, "title": "a"})), "key", json!({})),
    ]);
    assert_eq!(
        db.rows(&select("key, data ->> 'title'", "ann", changes)),
        [r#"{"id":1000}|b"#, r#"{"id":7}|"#, r#"{"id":1001}|a"#]
    );
    // The sequence has yet to come to this key.
    outcomes(&mut db, json!([insert(1002)]));
    refusal(&mut db, json!([keyless(json!({}))]), "23505");

    db.run("CREATE TABLE tags (user_id text, id int GENERATED ALWAYS AS IDENTITY, PRIMARY KEY (user_id, id)); CALL sync_track('tags', 'user_id')");
    let tag = json!([{"table": "tags", "op": "insert"}]);
    assert_eq!(db.one(&select("key", "ann", tag)), r#"{"user_id":"ann","id":1}"#);
}

#[test]
fn expect_writes_only_over_the_values_that_it_names() {
    let (_cluster, mut db) = library();
    db.run("ALTER TABLE books ADD read_at timestamptz DEFAULT '2024-02-03 08:00+00'");
    let edit = |op, page: i32| change(op, "books", 1, json!({"page": page}));
    for (change, fields, expected) in [
        (edit("update", 2), json!({"title": "Emma", "page": 1, "shelf": null}), "applied|2"),
        (edit("update", 3), json!({"title": "Emma", "page": 1}), "conflict|2"),
        (edit("upsert", 3), json!({"title": "emma"}), "conflict|2"),
        (
            edit("upsert", 3),
            json!({"read_at": "2024-02-03T10:00:00+02:00", "page": 2.0}),
            "applied|3",
        ),
        (upsert("books", 9, json!({})), json!({"page": null}), "conflict|"),
        (change("update", "books", 9, json!({})), json!({"page": 1}), "gone|"),
        (delete("books", 1), json!({"page": 2}), "conflict|3"),
        (delete("books", 1), json!({"page": 3}), "applied|"),
        (delete("books", 1), json!({"page": 3}), "applied|"),
        (edit("upsert", 4), json!({"page": 3}), "conflict|"),
    ] {
        assert_eq!(
            answer(&mut db, expecting(change, fields.clone()), "page"),
            expected,
            "{fields}"
        );
    }
    for (op, fields, sqlstate, field) in [
        ("update", json!({"secret": null}), "42501", "secret"),
        ("update", json!({"Page": 1}), "42703", "Page"),
        ("update", json!([]), "22023", "expect"),
        ("insert", json!({"page": 1}), "22023", "expect"),
    ] {
        let message = refusal(&mut db, json!([expecting(edit(op, 5), fields)]), sqlstate);
        assert!(message.starts_with(&format!("change 1, field \"{field}\"")), "{message}");
    }
}

#[test]
fn a_change_that_waits_for_its_row_is_judged_by_what_it_finds_afterwards() {
    let (cluster, mut db) = library();
    let edit = change("update", "shelves", 1, json!({"name": "mine"}));
    for (rival, change, expected) in [
        (
            "UPDATE shelves SET name = 'first' WHERE id = 1",
            expecting(edit.clone(), json!({"name": "one"})),
            "conflict",
        ),
        (
            "INSERT INTO shelves VALUES (3, 'ann')",
            change("insert", "shelves", 3, json!({})),
            "conflict",
        ),
        ("UPDATE shelves SET user_id = 'ben' WHERE id = 3", delete("shelves", 3), "42501"),
        ("DELETE FROM shelves WHERE id = 1", edit, "gone"),
    ] {
        db.run(&format!("BEGIN; {rival}"));
        let mut other = cluster.connect();
        let (pid, pushing) =
            (other.pid(), std::thread::spawn(move || outcomes(&mut other, not_atomic(&[change]))));
        db.wait_until_blocked(pid);
        db.run("COMMIT");
        assert_eq!(pushing.join().unwrap(), [expected], "{rival}");
    }
    db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    cluster.connect().run("UPDATE books SET page = 5");
    refusal(&mut db, not_atomic(&[upsert("books", 1, json!({"page": 1}))]), "40001");
}

#[test]
fn a_row_that_a_policy_hides_is_in_no_answer() {
    let (_cluster, mut db) = library();
    db.run(
        "CREATE ROLE app; GRANT ALL ON books TO app; ALTER TABLE books ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON books USING (title <> 'Emma');
         CREATE FUNCTION me() RETURNS text RETURN 'ann'; CALL sync_set_identity('me'); SET ROLE app",
    );
    let changes = [
        change("insert", "books", 1, json!({})),
        upsert("books", 1, json!({})),
        upsert("books", 1, json!({"page": 2})),
        expecting(delete("books", 1), json!({"page": 7})),
    ];
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["42501"; 4]);
}
