//! `"atomic": false`, and finding the change that a failure is due to.

use super::*;

fn shelf(id: i64, beside: i64) -> Value {
    upsert("shelves", id, json!({"beside": beside}))
}

#[test]
fn each_bad_change_is_rejected_with_its_error_and_the_others_are_written() {
    let (_cluster, mut db) = library();
    db.run(
        "CREATE FUNCTION censor() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not here' USING ERRCODE = 'AB123'; END $$;
         CREATE TRIGGER censor AFTER INSERT ON books FOR EACH ROW WHEN (NEW.title = 'Ulysses') EXECUTE FUNCTION censor()",
    );
    let cases = [
        (upsert("books", 10, json!({"shelf": 10})), "applied"),
        (json!("nonsense"), "22023"),
        (with(upsert("books", 11, json!({})), "Data", json!({})), "22023"),
        (upsert("no\0pe", 1, json!({})), "55000"),
        (with(upsert("books", 1, json!({})), "key", json!({"id": "one"})), "22P02"),
        (upsert("books", 12, json!({"page": "ten"})), "22P02"),
        (upsert("books", 13, json!({"\0": 1})), "42703"),
        (upsert("books", 1, json!({"page": -1})), "23514"),
        (upsert("books", 1, json!({"page": 5})), "applied"),
        (upsert("books", 2, json!({"page": 5})), "42501"),
        (upsert("books", 14, json!({"shelf": 99})), "23503"),
        (change("update", "books", 14, json!({"page": 1})), "gone"),
        (upsert("books", 15, json!({"title": "Ulysses"})), "AB123"),
        (upsert("shelves", 11, json!({"name": "two"})), "23505"),
        (upsert("books", 16, json!({"shelf": 11})), "23503"),
        (upsert("shelves", 10, json!({"name": "one"})), "applied"),
        (upsert("shelves", 1, json!({"name": "first"})), "applied"),
    ];
    let (changes, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), expected);
    assert_eq!(db.rows("SELECT id, page FROM books ORDER BY 1"), ["1|5", "2|1", "10|"]);
    assert_eq!(
        db.rows(&select("*", "ann", with(not_atomic(&changes[4..6]), "rows", json!(false)))),
        [
            r#"books|{"id":"one"}|rejected|{"code":"22P02","message":"change 1, field \"id\": invalid input syntax for type integer: \"one\""}"#,
            r#"books|{"id":12}|rejected|{"code":"22P02","message":"change 2, field \"page\": invalid input syntax for type integer: \"ten\""}"#,
        ]
    );
}

#[test]
fn a_foreign_key_that_fails_is_put_down_to_its_change() {
    let (_cluster, mut db) = library();
    db.run("UPDATE books SET shelf = 1");
    for (changes, culprit) in [
        (vec![shelf(5, 99)], 1),
        (vec![shelf(5, 6), shelf(6, 1), shelf(7, 99), shelf(8, 6)], 3),
        (vec![shelf(5, 6), shelf(6, 7), shelf(7, 99)], 3),
        (vec![shelf(5, 6), shelf(6, 5), delete("shelves", 1)], 3),
    ] {
        let error = db.error(&select("*", "ann", json!(changes)));
        assert_eq!(error.code().code(), "23503");
        assert!(
            error.message().starts_with(&format!("change {culprit}:"))
                && error.constraint().is_some(),
            "{error}"
        );
    }
}

#[test]
fn changes_that_hold_only_together_are_written_beside_a_bad_one() {
    for timing in ["", "DEFERRABLE INITIALLY DEFERRED"] {
        let (_cluster, mut db) = library();
        db.run(&format!(
            "ALTER TABLE shelves DROP CONSTRAINT shelves_name_key, DROP CONSTRAINT shelves_beside_fkey,
                 ADD UNIQUE (name) DEFERRABLE, ADD FOREIGN KEY (beside) REFERENCES shelves {timing};
             INSERT INTO shelves VALUES (3, 'ann', 'three')"
        ));
        let named = |id, name| upsert("shelves", id, json!({"name": name}));
        let changes = [
            shelf(5, 6),
            named(1, "three"),
            shelf(8, 7),
            shelf(7, 99),
            shelf(6, 5),
            named(3, "one"),
        ];
        assert_eq!(
            outcomes(&mut db, not_atomic(&changes)),
            ["applied", "applied", "23503", "23503", "applied", "applied"]
        );
        assert_eq!(
            db.rows("SELECT id, name FROM shelves WHERE user_id = 'ann' ORDER BY 1"),
            ["1|three", "3|one", "5|", "6|"]
        );
    }
}

#[test]
fn a_long_chain_or_a_long_rotation_is_written_beside_a_bad_change() {
    let (_cluster, mut db) = library();
    db.run(
        "ALTER TABLE shelves DROP CONSTRAINT shelves_name_key, ADD UNIQUE (name) DEFERRABLE;
         INSERT INTO shelves SELECT n + 1000, 'ann', n FROM generate_series(0, 499) n",
    );
    let mut chain =
        Vec::from_iter((10..510).map(|id| shelf(id, if id == 10 { 1 } else { id - 1 })));
    seeded(14).shuffle(&mut chain);
    let rotation = Vec::from_iter(
        (0..500).map(|n| upsert("shelves", n + 1000, json!({"name": (n + 1) % 500}))),
    );
    for good in [chain, rotation] {
        for (bad, sqlstate) in
            [(shelf(5, 9999), "23503"), (upsert("books", 1, json!({"page": -1})), "23514")]
        {
            db.run("BEGIN");
            let outcomes = outcomes(&mut db, not_atomic(&[&good[..], &[bad]].concat()));
            assert!(
                outcomes[..500] == ["applied"; 500] && outcomes[500] == sqlstate,
                "{outcomes:?}"
            );
            db.run("ROLLBACK");
        }
    }
}

#[test]
fn a_cascade_spares_what_it_would_in_an_atomic_push_and_what_comes_after_its_row_is_back() {
    let (_cluster, mut db) = library();
    db.run("ALTER TABLE books DROP CONSTRAINT books_shelf_fkey, ADD FOREIGN KEY (shelf) REFERENCES shelves ON DELETE CASCADE");
    db.run("UPDATE books SET shelf = 1 WHERE id = 1");
    let moved_first = [
        change("update", "books", 1, json!({"shelf": 3})),
        shelf(3, 3),
        delete("shelves", 1),
        shelf(4, 99),
    ];
    assert_eq!(
        outcomes(&mut db, not_atomic(&moved_first)),
        ["applied", "applied", "applied", "23503"]
    );

    let [edit, again] = ["update", "insert"].map(|op| change(op, "shelves", 3, json!({})));
    outcomes(
        &mut db,
        json!([delete("shelves", 3), edit, again, upsert("books", 5, json!({"shelf": 3}))]),
    );
    assert_eq!(db.rows("SELECT id FROM books WHERE user_id = 'ann'"), ["5"]);
}

#[test]
fn a_deferred_trigger_that_a_later_change_makes_fail_is_put_down_to_that_change() {
    let (_cluster, mut db) = library();
    db.run(
        "CREATE FUNCTION is_empty() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN ASSERT NOT EXISTS (SELECT FROM books WHERE shelf = NEW.id); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER is_empty AFTER INSERT ON shelves INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION is_empty()",
    );
    let changes =
        [shelf(5, 1), upsert("books", 5, json!({"shelf": 5})), upsert("books", 6, json!({}))];
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["applied", "P0004", "applied"]);
}

#[test]
fn the_callers_constraints_stay_deferred_and_are_not_held_against_the_push() {
    let (_cluster, mut db) = library();
    db.run("ALTER TABLE books ALTER CONSTRAINT books_shelf_fkey DEFERRABLE INITIALLY DEFERRED; COMMIT; BEGIN");
    let changes =
        [upsert("books", 5, json!({"shelf": 99})), upsert("books", 6, json!({"shelf": 1}))];
    assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["23503", "applied"]);
    db.run("UPDATE books SET shelf = 7 WHERE id = 1");
    assert_eq!(
        outcomes(&mut db, not_atomic(&[upsert("books", 6, json!({"page": 1}))])),
        ["applied"]
    );
    db.run("INSERT INTO shelves VALUES (7); COMMIT");
}

#[test]
fn an_error_that_is_no_changes_fault_fails_the_call() {
    let (cluster, mut db) = library();
    db.run(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'later' USING ERRCODE = NEW.title; END $$;
         CREATE TRIGGER fail BEFORE INSERT ON books FOR EACH ROW WHEN (NEW.title IS NOT NULL) EXECUTE FUNCTION fail()",
    );
    let (good, bad) =
        (upsert("books", 1, json!({"page": 2})), upsert("books", 5, json!({"page": -1})));
    for sqlstate in ["40P01", "53100", "57014", "55P03"] {
        let push = not_atomic(&[
            good.clone(),
            bad.clone(),
            upsert("books", 6, json!({"title": sqlstate})),
        ]);
        let error = db.error(&select("*", "ann", push));
        assert_eq!(
            (error.code().code(), error.detail()),
            (sqlstate, Some("It happened at change 3 of the push."))
        );
    }
    for (trouble, sqlstate) in [
        ("SET transaction_read_only = on", "25006"),
        ("SET LOCAL syncfeed.max_push_bytes = 10", "54000"),
        ("DROP INDEX books_sync_idx", "55000"),
    ] {
        db.run(&format!("BEGIN; {trouble}"));
        assert_eq!(
            db.error(&select("*", "ann", not_atomic(&[bad.clone(), good.clone()]))).code().code(),
            sqlstate
        );
        db.run("ROLLBACK");
    }
    assert_eq!(cluster.connect().one("SELECT page FROM books WHERE id = 1"), "1");
}

#[test]
fn a_change_that_passes_its_trial_and_then_fails_is_rejected_too() {
    let (_cluster, mut db) = library();
    // It stands for a rival that gets in between: shelf 5 passes so many times, and then no more.
    db.run(
        "CREATE SEQUENCE tries; CREATE FUNCTION tire() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ASSERT nextval('tries') <= NEW.name::int; RETURN NEW; END $$;
         CREATE TRIGGER tire BEFORE INSERT ON shelves FOR EACH ROW WHEN (NEW.id = 5) EXECUTE FUNCTION tire()",
    );
    for passes in 1..=3 {
        db.run("ALTER SEQUENCE tries RESTART");
        let changes = [
            upsert("shelves", 5, json!({"name": passes.to_string()})),
            shelf(6, 99),
            shelf(10 + passes, 1),
        ];
        assert_eq!(outcomes(&mut db, not_atomic(&changes)), ["P0004", "23503", "applied"]);
    }
}

#[test]
fn an_atomic_push_finds_an_order_for_a_child_before_its_parent_and_a_value_that_a_cascade_frees() {
    let (_cluster, mut db) = library();
    db.run(
        "ALTER TABLE books ADD UNIQUE (title), DROP CONSTRAINT books_shelf_fkey, ADD FOREIGN KEY (shelf) REFERENCES shelves ON DELETE CASCADE;
         UPDATE books SET shelf = 1 WHERE id = 1",
    );
    let changes = json!([
        delete("shelves", 1),
        upsert("books", 5, json!({"title": "Emma", "shelf": 6})),
        upsert("shelves", 6, json!({}))
    ]);
    assert_eq!(outcomes(&mut db, changes), ["applied"; 3]);
}
