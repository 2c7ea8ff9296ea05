//! A push that alters nothing, and values that would spoil things for others.

use super::*;

#[test]
fn it_is_not_stamped_and_needs_no_right_to_update() {
    let (_cluster, mut db) = library();
    db.run(
        "ALTER TABLE books ADD edited date DEFAULT '2024-06-01', ADD price numeric DEFAULT 7.50, ADD extra jsonb DEFAULT 'null';
         CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.title := trim(NEW.title); RETURN NEW; END';
         CREATE TRIGGER tidy BEFORE UPDATE ON books FOR EACH ROW EXECUTE FUNCTION tidy();
         CALL sync_merge_rule('books', 'edited', '{page}'); INSERT INTO books (id, user_id, is_deleted) VALUES (3, 'ann', true);
         CREATE ROLE appender; GRANT SELECT, INSERT ON books TO appender; GRANT UPDATE (title) ON books TO appender",
    );
    let mut device = Device::new("ann");
    device.sync(&mut db);
    let same =
        json!({"title": "Emma", "page": "1", "price": 7.5, "extra": null, "edited": "20240601"});
    let changes = json!([
        upsert("books", 1, same.clone()),
        upsert("books", 1, json!({"title": " Emma "})),
        upsert("books", 1, json!({"page": 2, "edited": "2024-01-01"})),
        delete("books", 3),
    ]);
    assert_eq!(outcomes(&mut db, changes), ["applied", "applied", "stale", "applied"]);
    assert_eq!(device.sync_ops(&mut db), NOTHING);

    db.run("SET ROLE appender");
    let changes =
        [same.clone(), with(same.clone(), "title", json!("Kim")), with(same, "page", json!(2))];
    assert_eq!(
        outcomes(&mut db, not_atomic(&changes.map(|data| upsert("books", 1, data)))),
        ["applied", "applied", "42501"]
    );
    assert_eq!(db.one("SELECT title, price, extra FROM books WHERE id = 1"), "Kim|7.50|null");
}

#[test]
fn it_still_holds_its_row_so_that_two_pushes_do_not_mix() {
    let (cluster, mut db) = library();
    db.run(&format!(
        "BEGIN; {}",
        select("*", "ann", json!([upsert("books", 1, json!({"page": 1}))]))
    ));
    assert_eq!(cluster.connect().rows("SELECT id FROM books FOR NO KEY UPDATE SKIP LOCKED"), ["2"]);
}

#[test]
fn an_upsert_that_leaves_its_row_deleted_is_not_answered_applied() {
    let (_cluster, mut db) = library();
    let changes = [1, 2].map(|page| upsert("books", 1, json!({"page": page})));
    for (hidden, push, expected) in [
        ("{is_deleted}", json!(changes), ["stale|", "merged|"]),
        ("{is_deleted}", not_atomic(&changes), ["stale|", "merged|"]),
        ("{}", not_atomic(&changes), ["stale|", "merged|"]),
        // But for a client of release 0.1.0, which could have cleared the column.
        ("{}", json!(changes), ["applied|", "applied|"]),
    ] {
        db.run(&format!("UPDATE books SET is_deleted = true, page = 1; CALL sync_track('books', 'user_id', soft_delete => 'is_deleted', exclude => '{hidden}')"));
        assert_eq!(db.rows(&select("outcome, data", "ann", push)), expected, "{hidden}");
    }
}

#[test]
fn an_identity_column_outside_the_key_keeps_to_its_sequence() {
    let (_cluster, mut db) = library();
    db.run("ALTER TABLE shelves ADD ticket int GENERATED ALWAYS AS IDENTITY UNIQUE");
    for id in [5, 5, 6] {
        outcomes(&mut db, json!([upsert("shelves", id, json!({"ticket": 5}))]));
    }
    db.run("INSERT INTO shelves VALUES (7)");
    assert_eq!(db.rows("SELECT ticket FROM shelves WHERE id >= 5 ORDER BY id"), ["3", "4", "5"]);
}

#[test]
fn json_that_postgres_operators_would_refuse_is_not_stored() {
    let (_cluster, mut db) = library();
    db.run("CREATE TYPE note AS (body json); ALTER TABLE books ADD doc json, ADD docs json[], ADD note note, ADD binary_doc jsonb, ADD prices numeric[]");
    let push = |field: &str, value: &str| {
        format!(
            r#"[{{"table": "books", "op": "upsert", "key": {{"id": 1}}, "data": {{"{field}": {value}}}}}]"#
        )
    };
    let deep = format!("{}{}", "[".repeat(1001), "]".repeat(1001));
    for (field, value, sqlstate) in [
        ("doc", r#"{"a": "b\u0000"}"#, "22P05"),
        ("doc", r#"{"\u0000": 1}"#, "22P05"),
        ("doc", r#"["\ud83d"]"#, "22P02"),
        ("doc", "[1e999999]", "22003"),
        ("binary_doc", "[1e1000]", "22003"),
        ("prices", r#"["1e-1000"]"#, "22003"),
        ("doc", &deep, "54000"),
        ("docs", r#"[1, "\u0000"]"#, "22P05"),
        ("docs", r#""{\"\\\"\\\\u0000\\\"\"}""#, "22P05"),
        ("note", r#"{"body": "\udc00"}"#, "22P02"),
        ("title", r#""\ud83d""#, "22P02"),
    ] {
        let message = refusal(&mut db, push(field, value), sqlstate);
        assert!(message.contains(&format!("field \"{field}\"")), "{message}");
    }
    db.run(&select("*", "ann", push("doc", r#"["\ud83d\ude42", "\\u0000", 1e300]"#)));
    assert_eq!(db.one("SELECT sync_pull('ann')::jsonb ->> 'has_more'"), "false");
}

#[test]
fn a_type_with_casts_to_json_and_back_takes_a_new_value_as_json() {
    let (_cluster, mut db) = library();
    db.run(
        "CREATE TYPE span AS RANGE (subtype = int); ALTER TABLE books ADD span span;
         CREATE FUNCTION ends(span) RETURNS json IMMUTABLE RETURN json_build_array(lower($1), upper($1)); CREATE CAST (span AS json) WITH FUNCTION ends(span);
         CREATE FUNCTION of_ends(json) RETURNS span IMMUTABLE RETURN span(($1 ->> 0)::int, ($1 ->> 1)::int); CREATE CAST (json AS span) WITH FUNCTION of_ends(json)",
    );
    assert_eq!(
        answer(&mut db, upsert("books", 1, json!({"span": [2, 7]})), "span"),
        "applied|[2, 7]"
    );
}
