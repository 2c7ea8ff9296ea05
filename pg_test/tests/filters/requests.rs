//! The `filter` of a request to `sync_fetch`.

use serde_json::{Value, json};

use super::*;

fn filtering(filter: Value) -> Device {
    Device { request: Some(json!({"ops": ["retain"], "filter": filter})), ..Device::new("alice") }
}

fn fetch(filter: &str) -> String {
    format!(r#"SELECT sync_fetch('alice', $json${{"filter": {filter}}}$json$)"#)
}

#[test]
fn each_operator_agrees_with_sql_for_each_type() {
    let (_cluster, mut db, _) = books("");
    db.run("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad'); CREATE DOMAIN small AS int CHECK (VALUE < 9)");
    let collation = dictionary_order(&mut db).unwrap_or("\"C\"".into());
    let collated_text = format!("text COLLATE {collation}");
    // The values of books 1 and 2, and one to compare with. Book 3 has NULL.
    for (ty, stored, given) in [
        ("bigint", ["9007199254740993", "9007199254740992"], json!(9007199254740993_i64)),
        ("bigint", ["1", "2"], json!("2")),
        ("small", ["1", "2"], json!(10)),
        ("numeric(5, 2)", ["1.00", "1.01"], json!(1.005)),
        ("boolean", ["true", "false"], json!(false)),
        ("varchar(3)", ["abc", "abd"], json!("abcd")),
        ("text", ["x'' OR true --", "y"], json!("x' OR true --")),
        (&collated_text, ["a", "C"], json!("B")),
        ("citext", ["Ab", "b"], json!("aB")),
        ("mood", ["sad", "glad"], json!("fine")),
        (
            "uuid",
            ["a0000000-0000-0000-0000-000000000000", "b0000000-0000-0000-0000-000000000000"],
            json!("A0000000-0000-0000-0000-000000000000"),
        ),
        (
            "timestamptz",
            ["2020-01-01 00:00Z", "2020-01-01 01:00Z"],
            json!("2020-01-01T03:00:00+02:00"),
        ),
    ] {
        let [one, two] = stored;
        db.run(&format!("ALTER TABLE books DROP IF EXISTS c; ALTER TABLE books ADD c {ty}; UPDATE books SET c = '{one}' WHERE id = 1; UPDATE books SET c = '{two}' WHERE id = 2"));
        let literal = format!(
            "'{}'",
            given.as_str().map_or(given.to_string(), |text| text.replace('\'', "''"))
        );
        let comparisons =
            [("eq", "="), ("neq", "<>"), ("lt", "<"), ("lte", "<="), ("gt", ">"), ("gte", ">=")];
        let mut tests = Vec::from_iter(
            comparisons.map(|(name, sql)| (json!({name: given}), format!("c {sql} {literal}"))),
        );
        tests.extend([
            (json!({"in": [two, given, given]}), format!("c = '{two}' OR c = {literal}")),
            (json!({"in": []}), "false".into()),
            (json!({"is_null": true}), "c IS NULL".into()),
            (json!({"is_null": false, "neq": two}), "id = 1".into()),
        ]);
        for (test, sql) in tests {
            println!("{ty}: {test}");
            let mut device = filtering(json!({"books": {"c": test, "id": {"gt": 0}}}));
            device.sync(&mut db);
            device.assert_mirrors(
                &mut db,
                "books",
                &format!("SELECT * FROM books WHERE user_id = 'alice' AND ({sql})"),
            );
        }
    }
}

#[test]
fn a_row_that_stops_matching_is_deleted() {
    let (_cluster, mut db, _) = books("");
    let mut alice = filtering(json!({"books": {"page": {"is_null": true}}}));
    db.run("UPDATE books SET page = 1 WHERE id = 3");
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 1", "upsert books 2"]);
    db.run("UPDATE books SET page = 1 WHERE id = 1; UPDATE books SET page = NULL WHERE id = 3");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1", "upsert books 3"]);
    db.run("DELETE FROM books WHERE id = 2; INSERT INTO books VALUES (2, 'alice', 'again', 1)");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 2"]);
}

#[test]
fn another_filter_resets_its_table_alone_also_in_mid_round() {
    let (_cluster, mut db, _) = books("");
    db.run("CREATE TABLE notes AS SELECT id, user_id FROM books; ALTER TABLE notes ADD PRIMARY KEY (id); CALL sync_track('notes', 'user_id')");
    let mut alice = filtering(json!({"books": {"id": {"in": [1, 2]}}, "notes": {"id": {"eq": 1}}}));
    alice.sync(&mut db);
    let mut with = |filter: Value, db: &mut Session| {
        alice.request = filtering(filter).request;
        alice.sync_ops(db)
    };
    assert_eq!(
        with(json!({"notes": {"id": {"in": ["1"]}}, "books": {"id": {"in": [2, 1, 2]}}}), &mut db),
        NOTHING
    );
    assert_eq!(
        with(json!({"books": {"id": {"eq": 3}}, "notes": {"id": {"eq": 1}}}), &mut db),
        ["reset books", "upsert books 3"]
    );
    assert_eq!(with(json!({"books": {"id": {"eq": 3}}, "notes": {}}), &mut db).len(), 4);
    let described =
        format!("SELECT sync_describe_cursor('{}') -> 'filtered'", alice.cursor.as_ref().unwrap());
    assert_eq!(db.one(&described), r#"["books"]"#);
    for pages in 1..6 {
        let mut device = Device { page_size: 1, ..filtering(json!({"books": {"id": {"gt": 1}}})) };
        (0..pages).for_each(|_| drop(device.page(&mut db)));
        device.request = None;
        device.sync(&mut db);
        assert_eq!(ids(&device), [1, 2, 3]);
    }
}

#[test]
fn a_filter_that_hides_nearly_every_row_makes_progress_in_bounded_steps() {
    let (_cluster, mut db, _) = books("");
    db.run("INSERT INTO books SELECT n, 'alice' FROM generate_series(5, 35000) n");
    db.run("CREATE TABLE notes (LIKE books INCLUDING ALL); INSERT INTO notes SELECT id, user_id FROM books");
    db.run("CALL sync_track('notes', 'user_id', feed => 'notes', filter => 'id = 35000')");
    let by_table = Device { feed: "notes".into(), ..Device::new("alice") };
    for mut device in [filtering(json!({"books": {"id": {"eq": 35000}}})), by_table] {
        let sizes = Vec::from_iter(
            std::iter::from_fn(|| device.has_more.then(|| device.page(&mut db).len())).take(9),
        );
        assert_eq!(sizes, [1, 0, 0, 1]);
    }
}

#[test]
fn policies_and_the_tables_own_filter_come_first() {
    let (_cluster, mut db, _) = filtered("", "id <> 1");
    db.run(
        "CREATE FUNCTION me() RETURNS text RETURN 'alice'; CALL sync_set_identity('me'); CREATE ROLE app; GRANT SELECT ON books TO app;
         ALTER TABLE books ENABLE ROW LEVEL SECURITY; CREATE POLICY most ON books USING (id <> 2); SET ROLE app",
    );
    let mut alice = filtering(json!({"books": {"page": {"is_null": true}}}));
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 3"]);
    db.run("RESET ROLE; UPDATE books SET page = 1; SET ROLE app");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 3"]);
}

#[test]
fn a_bad_filter_is_refused_with_the_name_of_its_fault() {
    let (_cluster, mut db, _) =
        books(", exclude => '{title}', skip_unchanged => true, ignore => '{page}'");
    db.run("ALTER TABLE books ADD notes json, ADD open tstzrange; DELETE FROM books");
    for (filter, state, named) in [
        (r#"[]"#, "22023", "\"filter\""),
        (r#"{"Books": {}}"#, "22023", "Books"),
        (r#"{"books": 1}"#, "22023", "books"),
        (r#"{"books": {"ID": {"eq": 1}}}"#, "22023", "ID"),
        (r#"{"books": {"id": 1}}"#, "22023", "\"id\""),
        (r#"{"books": {"id": {}}}"#, "22023", "\"id\""),
        (r#"{"books": {"id": {"like": 1}}}"#, "22023", "like"),
        (r#"{"books": {"id": {"in": 1}}}"#, "22023", "\"in\""),
        (r#"{"books": {"id": {"is_null": "yes"}}}"#, "22023", "is_null"),
        (r#"{"books": {"id": {"eq": null}}}"#, "22023", "null"),
        (r#"{"books": {"id": {"in": [1, null]}}}"#, "22023", "null"),
        (r#"{"books": {"page": {"eq": 1}}}"#, "22023", "page"),
        (r#"{"books": {"title": {"is_null": true}}}"#, "42501", "title"),
        (r#"{"books": {"sync_version": {"gt": 0}}}"#, "42501", "sync_version"),
        (r#"{"books": {"id": {"eq": "1 OR true"}}}"#, "22P02", "\"id\""),
        (r#"{"books": {"id": {"eq": [1]}}}"#, "22P02", "\"id\""),
        (r#"{"books": {"id": {"lt": 3000000000}}}"#, "22003", "\"id\""),
        (r#"{"books": {"user_id": {"eq": "\u0000"}}}"#, "22P05", "user_id"),
        (r#"{"books": {"deleted_at": {"gt": "Yesterday"}}}"#, "22007", "deleted_at"),
        (r#"{"books": {"open": {"eq": "[\u006eow,)"}}}"#, "22007", "open"),
        (r#"{"books": {"notes": {"eq": 1}}}"#, "42804", "notes"),
        (
            &format!(r#"{{"books": {{"id": {{"in": [{}1]}}}}}}"#, "1,".repeat(100_000)),
            "54000",
            "100000",
        ),
    ] {
        let error = db.refuses(&fetch(filter), state);
        assert!(error.message().contains(named), "{error}");
    }
}
