//! Exactly once, by `device` and `sequence`.

use super::*;

fn new_book() -> Value {
    json!({"table": "books", "op": "insert", "data": {"title": "New"}})
}

const NEW_BOOKS: &str = "SELECT count(*) FROM books WHERE title = 'New'";

#[test]
fn a_repeat_writes_nothing_and_gives_the_first_outcomes_and_keys_with_todays_rows() {
    let (_cluster, mut db) = library();
    let changes = [
        upsert("books", 1, json!({"page": 2, "title": "É"})),
        new_book(),
        upsert("books", 3, json!({"page": -1})),
        change("update", "books", 4, json!({})),
        upsert("nope", 5, json!({})),
    ];
    let push = with(numbered(7, &changes), "atomic", json!(false));
    let columns = "table_name, key ->> 'id', outcome, coalesce(data ->> 'page', data ->> 'code')";
    let mut answers = [
        "books|1|applied|2".to_owned(),
        db.rows(&select(columns, "ann", &push)).remove(1),
        "books|3|rejected|23514".into(),
        "books|4|gone|".into(),
        "nope|5|rejected|55000".into(),
    ];
    assert_eq!(db.rows(&select(columns, "ann", &push)), answers);

    db.run("UPDATE books SET page = 9; INSERT INTO books VALUES (4, 'ann'); ALTER TABLE books DROP CONSTRAINT books_page_check");
    answers[0] = "books|1|applied|9".into();
    answers[1] += "9";
    // A client that has parsed its queue writes it with other blanks and escapes, and in another order.
    let respelled = db.one(&format!("SELECT $push${push}$push$::jsonb")).replace('É', "\\u00c9");
    assert_eq!(db.rows(&select(columns, "ann", respelled)), answers);
    assert_eq!(db.one(NEW_BOOKS), "1");

    db.run("CALL sync_allow_push('books', ops => '{}')");
    assert_eq!(db.rows(&select(columns, "ann", &push)), answers);
}

#[test]
fn a_lower_sequence_or_the_same_with_other_changes_is_refused_with_the_last_one() {
    let (_cluster, mut db) = library();
    let edit = |page: i32, title| upsert("books", 1, json!({"page": page, "title": title}));
    assert_eq!(outcomes(&mut db, numbered(0, &[])), NOTHING);
    outcomes(&mut db, numbered(41, &[edit(2, "a"), edit(3, "b")]));
    for push in [
        numbered(40, &[edit(2, "a"), edit(3, "b")]),
        numbered(41, &[edit(3, "b"), edit(2, "a")]),
        numbered(41, &[edit(3, "a"), edit(2, "b")]),
        numbered(41, &[]),
    ] {
        let error = db.refuses(&select("*", "ann", push), "22023");
        assert!(error.detail().unwrap().contains("41"), "{error}");
    }
    // A push that fails leaves no record.
    refusal(&mut db, numbered(50, &[edit(-1, "c")]), "23514");
    assert_eq!(outcomes(&mut db, numbered(42, &[edit(4, "c")])), ["applied"]);
}

/// The record is stored, so an update of the library must not change how it is made.
#[test]
fn the_record_of_a_push_keeps_its_form() {
    let (_cluster, mut db) = library();
    outcomes(
        &mut db,
        numbered(1, &[new_book(), change("update", "books", 9, json!({"page": [1.5, null]}))]),
    );
    assert_eq!(
        db.one("SELECT fingerprint, answers FROM syncfeed.devices"),
        r#"8059990903054238981|[[0,"applied","{\"id\":1000}"],[1,"gone",null]]"#
    );
}

#[test]
fn of_two_copies_that_arrive_together_one_is_written_and_no_other_device_waits() {
    let (cluster, mut db) = library();
    // The first is the device's first push, which makes its record.
    for (sequence, end) in [(1, "ROLLBACK"), (2, "COMMIT"), (3, "ROLLBACK"), (4, "COMMIT")] {
        let push = numbered(sequence, &[new_book()]);
        if sequence == 2 {
            db.run("DELETE FROM syncfeed.devices");
        }
        db.run(&format!("BEGIN; {}", select("*", "ann", &push)));
        let copy = Background::start(&cluster, &select("*", "ann", &push));
        db.wait_until_blocked(copy.pid);

        let mut other = cluster.connect();
        other.run("SET lock_timeout = '10s'");
        let edit = numbered(sequence, &[upsert("shelves", 10 + sequence, json!({}))]);
        other.run(&select("*", "ann", with(edit, "device", json!("tablet"))));
        other.run(&select("*", "ben", numbered(sequence, &[])));
        other.run("CALL sync_prune()");

        db.run(end);
        assert_eq!(copy.end().0, "");
        assert_eq!(db.one(NEW_BOOKS), sequence.to_string());
    }
}

#[test]
fn a_copy_under_an_older_snapshot_must_try_again() {
    let (cluster, mut db) = library();
    for sequence in [1, 2] {
        let push = numbered(sequence, &[new_book()]);
        db.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        outcomes(&mut cluster.connect(), push.clone());
        assert_eq!(db.error(&select("*", "ann", push)).code().code(), "40001");
        db.run("ROLLBACK");
    }
}

#[test]
fn a_record_is_one_users_in_one_feed_however_her_id_is_spelled() {
    let (_cluster, mut db) = database(&["CREATE EXTENSION citext"]);
    let uuid = "0a0b0c0d-0000-4000-8000-00000000000e";
    for (ty, first, same, other) in [
        ("text", "ann", "ann", "Ann"),
        ("citext", "Ann", "aNN", "ben"),
        ("uuid", uuid, &uuid.to_uppercase(), &uuid.replace('e', "f")),
        ("bigint", "7", "007", "70"),
    ] {
        db.run(&format!(r#"CREATE TABLE "{ty}s" (id serial PRIMARY KEY, u {ty}); CALL sync_track('"{ty}s"', 'u', feed => '{ty}')"#));
        let push = numbered(1, &[json!({"table": format!("{ty}s"), "op": "insert"})]);
        let key = |user| {
            db.one(&format!("SELECT key ->> 'id' FROM sync_push('{user}', '{push}', '{ty}')"))
        };
        assert_eq!([first, same, other].map(key), ["1", "1", "2"], "{ty}");
        db.run(&format!("CALL sync_forget_user('{same}', '{ty}')"));
        assert_eq!(
            db.one(&format!("SELECT count(*) FROM syncfeed.devices WHERE feed = '{ty}'")),
            "1"
        );
    }
}

#[test]
fn nobody_else_can_read_or_disturb_a_users_record() {
    let (_cluster, mut db) = library();
    outcomes(&mut db, numbered(41, &[]));
    db.run(
        "CREATE ROLE app; CREATE ROLE reader; GRANT ALL ON books TO app; GRANT SELECT ON books TO reader;
         ALTER TABLE books ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON books USING (true);
         CREATE FUNCTION me() RETURNS text RETURN 'ben'; CALL sync_set_identity('me')",
    );
    for role in ["app", "reader"] {
        db.run(&format!("SET ROLE {role}"));
        for sequence in [1, 41, 99] {
            refusal(
                &mut db,
                with(numbered(sequence, &[json!(0)]), "atomic", json!(false)),
                "42501",
            );
        }
        for sql in [
            "TABLE syncfeed.devices",
            "SELECT syncfeed.add_device('default', 'ann', 'x')",
            "SELECT syncfeed.prune_devices('infinity')",
        ] {
            assert_eq!(db.error(sql).code().code(), "42501");
        }
    }
    db.run("SET ROLE app");
    db.run(&select("*", "ben", numbered(1, &[])));
    // A wrong user is no change's fault, so nothing is rejected for it.
    refusal(&mut db, not_atomic(&[new_book()]), "42501");
    db.run("RESET ROLE");
    assert_eq!(
        db.rows("SELECT user_id, sequence FROM syncfeed.devices ORDER BY 1"),
        ["ann|41", "ben|1"]
    );
}

#[test]
fn a_user_has_at_most_1000_records_and_pruning_removes_the_old_ones() {
    let (_cluster, mut db) = library();
    db.run("SELECT count(*) FROM generate_series(1, 1000) n, sync_push('ann', json_build_object('changes', '[]'::json, 'device', n::text, 'sequence', 1))");
    refusal(&mut db, numbered(1, &[new_book()]), "54000");
    db.run(&select("*", "ben", numbered(1, &[])));
    db.run("UPDATE syncfeed.devices SET pushed_at = now() - interval '31 days' WHERE device IN ('1', '2', '3')");
    outcomes(&mut db, with(numbered(2, &[]), "device", json!("3")));
    db.run("CALL sync_prune()");
    assert_eq!(db.one("SELECT count(*) FROM syncfeed.devices WHERE user_id = 'ann'"), "998");
    assert_eq!(outcomes(&mut db, numbered(1, &[new_book()])), ["applied"]);
}
