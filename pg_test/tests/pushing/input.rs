//! Pushes as devices and people write them.

use super::*;

fn typed_library() -> (Cluster, Session) {
    let (cluster, mut db) = library();
    db.run("ALTER TABLE books ADD due date, ADD at timestamptz, ADD naive timestamp, ADD alarm time, ADD days date[], ADD lent tstzrange, ADD big bigint");
    (cluster, db)
}

/// What a field then holds, or else the SQLSTATE.
fn stored(db: &mut Session, form: &str, field: &str, value: &str) -> String {
    let changes = format!(
        r#"[{{"table": "books", "op": "upsert", "key": {{"id": 1}}, "data": {{"{field}": {value}}}}}]"#
    );
    match db.client.batch_execute(&select("*", "ann", form.replace('@', &changes))) {
        Ok(()) => db.one(&format!("SELECT {field} FROM books WHERE id = 1")),
        Err(error) => {
            let error = error.as_db_error().unwrap();
            assert!(
                error.message().starts_with(&format!("change 1, field \"{field}\"")),
                "{error}"
            );
            let is_about_time = ["22007", "22008"].contains(&error.code().code());
            assert!(!is_about_time || error.hint().unwrap().contains("ISO 8601"), "{error}");
            error.code().code().to_owned()
        }
    }
}

const ARRAY: &str = "@";
const OBJECT: &str = r#"{"changes": @}"#;

#[test]
fn dates_are_iso_in_the_object_form_and_unambiguous_in_the_array_form() {
    let (_cluster, mut db) = typed_library();
    const EIGHT: &str = "2024-02-03 08:00:00+00";
    for (field, typed, in_array, in_object) in [
        ("due", "2024-02-03", "2024-02-03", "2024-02-03"),
        ("due", " 20240204 ", "2024-02-04", "2024-02-04"),
        ("due", "2024-02-05T00:00:00.000Z", "2024-02-05", "2024-02-05"),
        ("due", "2024-02-06T23:00:00Z", "2024-02-06", "22007"),
        ("due", "3.2.2024", "22007", "22007"),
        ("due", "03/02/24", "22007", "22007"),
        ("due", "3 2 2024", "22007", "22007"),
        ("due", "13.2.2024", "22008", "22007"),
        ("due", "2/13/2024", "2024-02-13", "22007"),
        ("due", "2/2/2024", "2024-02-02", "22007"),
        ("due", "2024/02/03", "2024-02-03", "22007"),
        ("due", "4-Feb-2024", "2024-02-04", "22007"),
        ("due", "2024-02-30", "22008", "22008"),
        ("due", "", "22007", "22007"),
        ("at", "2024-02-03T10:00:00+02:00", EIGHT, EIGHT),
        ("at", "2024-02-03 08:00", EIGHT, EIGHT),
        ("at", "20240203T100000+0200", EIGHT, EIGHT),
        ("at", "2024-02-03t08:00:00.000z", EIGHT, EIGHT),
        ("at", "2024-02-03 10:00 UTC+2", "22007", "22007"),
        ("at", "Sat Feb 03 2024 10:00:00 GMT+0200", "22007", "22007"),
        ("at", "Sat, 03 Feb 2024 08:00:00 GMT", EIGHT, "22007"),
        ("at", "2024-02-03 08:00 GMT+00:00", EIGHT, "22007"),
        ("at", "2024-02-03 10:00 Etc/GMT-2", EIGHT, "22007"),
        ("at", "2024-02-03 09:00 Europe/Berlin", EIGHT, "22007"),
        ("at", "10:00 3.2.2024", "22007", "22007"),
        ("at", "1706951101", "22007", "22007"),
        ("naive", "2024-02-03T10:00:00+02:00", "2024-02-03 10:00:00", "2024-02-03 08:00:00"),
        ("alarm", "07:30", "07:30:00", "07:30:00"),
        ("alarm", "7:30 pm", "19:30:00", "22007"),
        ("alarm", "07:30+02", "07:30:00", "22007"),
        ("days", "{2024-02-03,NULL}", "{2024-02-03,NULL}", "{2024-02-03,NULL}"),
        ("days", "{2024-02-03,3.2.2024}", "22007", "22007"),
        ("lent", "[2024-02-03 10:00 UTC+2,)", "22007", "22007"),
    ] {
        let value = json!(typed).to_string();
        assert_eq!(
            [ARRAY, OBJECT].map(|form| stored(&mut db, form, field, &value)),
            [in_array, in_object],
            "{typed}"
        );
    }
    assert_eq!(stored(&mut db, ARRAY, "days", r#"["3.2.2024"]"#), "22007");
}

#[test]
fn a_whole_number_fits_an_integer_however_it_is_written() {
    let (_cluster, mut db) = typed_library();
    for (field, typed, expected) in [
        ("page", "130.0", "130"),
        ("page", "1.31E+2", "131"),
        ("page", r#""132.00""#, "132"),
        ("page", "-0.0", "0"),
        ("page", "130.5", "22P02"),
        ("page", "1e-1", "22P02"),
        ("page", "3e9", "22003"),
        ("page", "1e99999999999", "22P02"),
        ("big", "9007199254740993.0", "9007199254740993"),
        ("big", "-9.223372036854775808e18", "-9223372036854775808"),
    ] {
        assert_eq!(stored(&mut db, ARRAY, field, typed), expected, "{typed}");
    }
    let push = r#"{"changes": [{"table": "books", "op": "delete", "key": {"id": 1.0}}], "device": "d", "sequence": 4.0}"#;
    assert_eq!(db.one(&select("key", "ann", push)), r#"{"id":1}"#);
}

#[test]
fn a_misspelled_member_is_refused_and_named() {
    let (_cluster, mut db) = typed_library();
    db.run("CALL sync_merge_rule('books', 'at')");
    let bare = |op| json!({"table": "books", "op": op, "key": {"id": 1}});
    let edit = json!({"page": 130});
    for (change, member, value, is_refused_in_array) in [
        (bare("upsert"), "Data", &edit, true),
        (bare("upsert"), "values", &edit, true),
        (bare("upsert"), "page", &json!(130), true),
        (bare("delete"), "values", &json!({"at": "2020-01-01"}), true),
        (upsert("books", 1, edit.clone()), "Expect", &edit, true),
        (change("update", "books", 1, edit.clone()), "where", &edit, true),
        (upsert("books", 1, json!({})), "meta", &edit, false),
        (bare("upsert"), "id", &json!("change 17"), false),
        (bare("delete"), "meta", &json!({"app": 3}), false),
    ] {
        let changes = json!([with(change, member, value.clone())]);
        let named = format!("change 1: it has an unknown member \"{member}\"");
        assert_eq!(refusal(&mut db, json!({"changes": changes}), "22023"), named);
        if is_refused_in_array {
            assert_eq!(refusal(&mut db, changes, "22023"), named);
        } else {
            assert_eq!(outcomes(&mut db, changes), ["applied"]);
        }
    }
    for (members, named) in [
        (r#""Atomic": false"#, "Atomic"),
        (r#""atomic": "false""#, "atomic"),
        (r#""rows": 0"#, "rows"),
        (r#""changes": []"#, "changes"),
        (r#""device": "d""#, "sequence"),
        (r#""sequence": 1"#, "device"),
        (r#""device": "", "sequence": 1"#, "device"),
        (r#""device": "\u0000", "sequence": 1"#, "device"),
        (r#""device": 7, "sequence": 1"#, "device"),
        (r#""device": "d", "sequence": -1"#, "sequence"),
        (r#""device": "d", "sequence": 1.5"#, "sequence"),
        (r#""device": "d", "sequence": 9223372036854775808"#, "sequence"),
    ] {
        let message = refusal(&mut db, format!(r#"{{"changes": [], {members}}}"#), "22023");
        assert!(message.contains(&format!("\"{named}\"")), "{message}");
    }
    assert_eq!(
        outcomes(&mut db, json!({"changes": [], "device": null, "sequence": null, "atomic": null})),
        NOTHING
    );
}

#[test]
fn an_error_quotes_at_most_200_characters_of_a_value_or_a_name() {
    let (_cluster, mut db) = typed_library();
    db.run("CREATE TYPE mood AS ENUM ('glad'); ALTER TABLE books ADD mood mood, ADD doc jsonb");
    for length in [201, 2000, 100_000] {
        let (long, digits) = ("é".repeat(length), "9".repeat(length));
        let in_field = |name: &str, value: &str| upsert("books", 1, json!({name: value}));
        let twice = [5, 6].map(|id| upsert("shelves", id, json!({"name": long})));
        for changes in [
            vec![in_field("page", &long)],
            vec![in_field("page", &digits)],
            vec![in_field("due", &long)],
            vec![in_field("lent", &long)],
            vec![in_field("mood", &long)],
            vec![in_field(&long, "")],
            vec![upsert(&long, 1, json!({}))],
            vec![change(&long, "books", 1, json!({}))],
            vec![with(delete("books", 1), &long, json!(1))],
            vec![with(delete("books", 1), "key", json!({"id": long}))],
            twice.to_vec(),
        ] {
            let error = format!("{:?}", db.error(&select("*", "ann", json!({"changes": changes}))));
            db.run("BEGIN");
            let answers = db
                .rows(&select("*", "ann", with(not_atomic(&changes), "rows", json!(false))))
                .concat();
            db.run("ROLLBACK");
            for text in [error, answers] {
                let quotes_more = |letter: &str| text.contains(&letter.repeat(201));
                assert!(
                    !quotes_more("é") && !quotes_more("9") && text.contains("change "),
                    "{text}"
                );
            }
        }
    }
}

#[test]
fn an_exclusion_constraint_does_not_show_the_row_that_is_in_the_way() {
    let (_cluster, mut db) = library();
    db.run(
        "ALTER TABLE shelves ADD span int4range; UPDATE shelves SET span = '[1,777)' WHERE id = 2",
    );
    for timing in ["", "DEFERRABLE INITIALLY DEFERRED"] {
        db.run(&format!("ALTER TABLE shelves DROP CONSTRAINT IF EXISTS apart, ADD CONSTRAINT apart EXCLUDE USING gist (span WITH &&) {timing}"));
        let error =
            db.error(&select("*", "ann", json!([upsert("shelves", 1, json!({"span": "[2,3)"}))])));
        assert_eq!((error.code().code(), error.detail()), ("23P01", None));
    }
}
