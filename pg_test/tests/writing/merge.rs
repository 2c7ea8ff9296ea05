use super::*;

const BOOK: &str = "SELECT page, extract(hour FROM updated_at), status, extract(hour FROM status_at) FROM books WHERE id = 1";

#[test]
fn the_newer_page_and_the_newer_status_both_survive_and_reach_every_device() {
    let (_cluster, mut db) = reading_app("");
    let mut devices = [(); 2].map(|()| Device::new("alice"));
    devices.iter_mut().for_each(|device| drop(device.sync(&mut db)));
    let read_on = upsert(
        "books",
        1,
        json!({"page": 90, "updated_at": at(12), "status": "reading", "status_at": at(9)}),
    );
    let finished_offline = upsert(
        "books",
        1,
        json!({"page": 10, "updated_at": at(9), "status": "finished", "status_at": at(11)}),
    );
    assert_eq!(outcomes(&mut db, &[read_on]), ["applied"]);
    let answer = db.one(&format!(
        "SELECT outcome, data ->> 'page', data ->> 'status' FROM {}",
        push_call(std::slice::from_ref(&finished_offline))
    ));
    assert_eq!(answer, "merged|90|finished");
    assert_eq!(outcomes(&mut db, &[finished_offline]), ["stale"]);
    assert_eq!(db.one(BOOK), "90|12|finished|11");
    for mut device in devices {
        device.sync(&mut db);
        device.assert_mirrors(&mut db, "books", ALICES_BOOKS);
    }
}

#[test]
fn rules_hold_for_plain_sql_and_null_is_oldest() {
    let (_cluster, mut db) = reading_app("");
    for (write, expected) in [
        ("UPDATE books SET page = 5, updated_at = '2020-01-01 08:00'", "10|9|reading|9"),
        (
            "UPDATE books SET page = 5, updated_at = NULL, status = 'x', status_at = '2020-01-01 10:00'",
            "10|9|x|10",
        ),
        (
            "INSERT INTO books VALUES (1, 'alice', '', 7, '2020-01-01 07:00') ON CONFLICT (id) DO UPDATE SET page = 7, updated_at = excluded.updated_at",
            "10|9|x|10",
        ),
        ("UPDATE books SET page = 11", "11|9|x|10"),
    ] {
        db.run(write);
        assert_eq!(db.one(BOOK), expected, "{write}");
    }
    db.run("CALL sync_drop_merge_rule('books', 'updated_at')");
    db.run("CALL sync_drop_merge_rule('books', 'updated_at')");
    db.run("UPDATE books SET page = 1, updated_at = NULL, status_at = NULL");
    assert_eq!(db.one(BOOK), "1||x|10");
}

#[test]
fn ties_go_to_whom_the_rule_says() {
    let (_cluster, mut db) = reading_app("");
    for (ties, row_hour, expected) in [
        ("incoming", 8, "new"),
        ("Stored", 10, "reading"),
        ("row", 8, "reading"),
        ("row", 10, "new"),
    ] {
        db.run(&format!(
            "BEGIN; CALL sync_merge_rule('books', 'status_at', '{{status}}', ties => '{ties}')"
        ));
        assert_eq!(
            db.one(&format!(
                "UPDATE books SET status = 'new', updated_at = '{}' WHERE id = 1 RETURNING status",
                at(row_hour)
            )),
            expected,
            "{ties}"
        );
        db.run("ROLLBACK");
    }
}

#[test]
fn a_fast_clock_cannot_lock_others_out() {
    let (_cluster, mut db) = reading_app("");
    let future = json!({"page": 1, "updated_at": "2999-01-01"});
    outcomes(&mut db, &[upsert("books", 1, future.clone()), upsert("books", 3, future)]);
    assert_eq!(db.one("SELECT count(*) FROM books WHERE updated_at BETWEEN now() - interval '1 hour' AND now()"), "2");
    assert_eq!(db.one("UPDATE books SET page = 2, updated_at = now() + interval '30 s' WHERE id = 1 RETURNING page, updated_at > now() + interval '29 s'"), "2|t");

    db.run("CALL sync_drop_merge_rule('books', 'updated_at'); UPDATE books SET updated_at = 'infinity'; CALL sync_merge_rule('books', 'updated_at')");
    assert_eq!(
        db.one("UPDATE books SET page = 3, updated_at = now() WHERE id = 1 RETURNING page"),
        "3"
    );
}

#[test]
fn any_ordered_type_is_a_clock_and_rules_show_in_sync_tables() {
    let (_cluster, mut db) = reading_app("");
    db.run("CALL sync_merge_rule('books', 'page', '{title}', max_skew => '1 hour')");
    assert_eq!(db.one("UPDATE books SET page = 9, title = 'x', updated_at = now() WHERE id = 1 RETURNING page, title, updated_at = now()"), "10|Emma|t");
    assert_eq!(
        db.one("SELECT merge_rules -> 2 FROM sync_tables"),
        r#"{"ties": "incoming", "clock": "page", "columns": ["title"], "max_skew": "01:00:00"}"#
    );
}

#[test]
fn an_absent_clock_is_oldest_and_an_untouched_group_is_left_alone() {
    let (_cluster, mut db) = reading_app("");
    let changes = [
        json!({"page": 99}),
        json!({"page": 99, "status": "x", "status_at": at(10)}),
        json!({"status": "y", "status_at": at(11)}),
    ];
    assert_eq!(
        outcomes(&mut db, &changes.map(|data| upsert("books", 1, data))),
        ["stale", "merged", "applied"]
    );
    assert_eq!(db.one(BOOK), "10|9|y|11");
}

#[test]
fn a_delete_obeys_the_rows_clock_if_it_has_one() {
    for options in ["", ", soft_delete => 'deleted_at'"] {
        let (_cluster, mut db) = reading_app(options);
        let answer = |db: &mut Session, change: Value| {
            db.one(&format!("SELECT outcome, data ->> 'title' FROM {}", push_call(&[change])))
        };
        assert_eq!(answer(&mut db, delete("books", 1, json!({"updated_at": at(8)}))), "stale|Emma");
        db.run("BEGIN");
        assert_eq!(answer(&mut db, delete("books", 1, Value::Null)), "applied|");
        db.run("ROLLBACK");
        assert_eq!(answer(&mut db, delete("books", 1, json!({"updated_at": at(11)}))), "applied|");
        assert_eq!(answer(&mut db, delete("books", 1, json!({"updated_at": at(11)}))), "applied|");
        let late =
            upsert("books", 1, json!({"title": "late", "updated_at": at(10), "deleted_at": null}));
        assert_eq!(
            answer(&mut db, late),
            if options.is_empty() { "applied|late" } else { "stale|" }
        );
    }
}

#[test]
fn bad_rules_are_refused() {
    let (_cluster, mut db) = reading_app("");
    db.run("ALTER TABLE books ADD blob json");
    for (arguments, sqlstate) in [
        ("NULL", "22004"),
        ("'nope'", "42703"),
        ("'blob', '{title}'", "42804"),
        ("'page'", "22023"),
        ("'page', '{status}'", "22023"),
        ("'page', '{id}'", "22023"),
        ("'page', '{title}', 'newest'", "22023"),
        ("'updated_at', ties => 'row'", "22023"),
        ("'updated_at', max_skew => '-1 s'", "22023"),
    ] {
        db.refuses(&format!("CALL sync_merge_rule('books', {arguments})"), sqlstate);
    }
    db.refuses("CALL sync_merge_rule('pg_class', 'oid')", "55000");
    db.run("CALL sync_merge_rule('books', 'status_at', '{page,deleted_at}')");
    db.refuses("CALL sync_track_reads('books', 'title', watermark => 'page')", "22023");
    db.refuses("CALL sync_track_time('books', stamp => 'deleted_at')", "22023");
}

#[test]
fn a_right_clock_with_no_zone_is_kept_and_a_fast_one_is_not() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text, v int, at timestamp(0), w int, day date); INSERT INTO t VALUES (1, 'alice');
         CALL sync_track('t', 'u'); CALL sync_merge_rule('t', 'at'); CALL sync_merge_rule('t', 'day', '{w}')",
    ]);
    for (zone, clock) in
        [("America/Los_Angeles", "now() AT TIME ZONE 'UTC'"), ("Asia/Tokyo", "localtimestamp")]
    {
        db.run(&format!("BEGIN; SET LOCAL timezone = '{zone}'"));
        assert_eq!(
            db.one(&format!(
                "UPDATE t SET v = 1, at = {clock} RETURNING at = ({clock})::timestamp(0)"
            )),
            "t"
        );
        assert_eq!(db.one("UPDATE t SET v = 2, at = '2020-01-01' RETURNING v"), "1");
        db.run("ROLLBACK");
    }
    assert_eq!(db.one("UPDATE t SET day = current_date + 1 RETURNING day - current_date"), "1");
    db.run("DELETE FROM t; INSERT INTO t VALUES (1, 'alice', 0, '2999-01-01', 0, '9999-01-01')");
    assert_eq!(
        db.one("SELECT at = at::timestamp(0), at <= localtimestamp, day <= current_date FROM t"),
        "t|t|t"
    );
}

#[test]
fn no_rule_undoes_the_action_of_a_foreign_key() {
    let (_cluster, mut db) = reading_app("");
    db.run(
        "CREATE TABLE pages (id int PRIMARY KEY); INSERT INTO pages VALUES (1), (10);
         ALTER TABLE books ADD FOREIGN KEY (page) REFERENCES pages ON DELETE SET NULL ON UPDATE CASCADE;
         CALL sync_merge_rule('books', 'updated_at', ties => 'stored'); DELETE FROM pages WHERE id = 1; UPDATE pages SET id = 11",
    );
    assert_eq!(db.rows("SELECT page FROM books ORDER BY id"), ["11", ""]);
}

#[test]
fn a_new_rows_absent_clock_is_oldest_whatever_its_default() {
    for constraint in ["", ", ALTER status_at SET NOT NULL"] {
        let (_cluster, mut db) = reading_app("");
        db.run(&format!(
            "DELETE FROM books; ALTER TABLE books ALTER status_at SET DEFAULT now() {constraint}"
        ));
        let changes = [json!({"page": 1}), json!({"status": "finished", "status_at": at(1)})];
        assert_eq!(
            outcomes(&mut db, &changes.map(|data| upsert("books", 1, data))),
            ["applied"; 2]
        );
    }
}

#[test]
fn a_newer_upsert_clears_a_soft_delete_that_is_not_published() {
    let (_cluster, mut db) =
        reading_app(", soft_delete => 'deleted_at', exclude => '{deleted_at}'");
    let changes = [
        delete("books", 1, json!({"updated_at": at(11)})),
        upsert("books", 1, json!({"page": 1, "updated_at": at(10)})),
        upsert("books", 1, json!({"updated_at": at(11)})),
        upsert("books", 1, json!({"status": "x", "status_at": at(12)})),
        upsert("books", 1, json!({"page": 2, "updated_at": at(12)})),
    ];
    assert_eq!(
        db.rows(&format!("SELECT outcome, data ->> 'page' FROM {}", push_call(&changes))),
        ["applied|", "stale|", "stale|", "merged|", "applied|2"]
    );
}

#[test]
fn a_soft_delete_with_a_rule_of_its_own_obeys_whichever_clock_it_has() {
    let (_cluster, mut db) = reading_app(", soft_delete => 'deleted_at'");
    db.run("CALL sync_merge_rule('books', 'status_at', '{status,deleted_at}')");
    for (clock, hour, expected) in [
        ("updated_at", 8, "stale|f"),
        ("updated_at", 10, "applied|t"),
        ("status_at", 8, "stale|f"),
        ("status_at", 10, "applied|t"),
    ] {
        db.run("BEGIN");
        let call = push_call(&[delete("books", 1, json!({clock: at(hour)}))]);
        assert_eq!(
            db.one(&format!("SELECT outcome, data IS NULL FROM {call}")),
            expected,
            "{clock}"
        );
        db.run("ROLLBACK");
    }
    db.run("CALL sync_drop_merge_rule('books', 'status_at'); CALL sync_merge_rule('books', 'deleted_at', '{status}')");
    outcomes(&mut db, &[delete("books", 1, json!({"deleted_at": at(10)}))]);
    assert_eq!(db.one("SELECT extract(hour FROM deleted_at) FROM books WHERE id = 1"), "10");
}

#[test]
fn applying_the_rules_runs_no_query() {
    let (_cluster, mut db) = reading_app("");
    let stale = "UPDATE books SET page = 5, updated_at = '2019-01-01', status = 'x', status_at = '2999-01-01' WHERE id = 1 RETURNING page, status";
    db.run(&format!("BEGIN; {stale}; ROLLBACK"));
    db.run("LOAD 'auto_explain'; SET auto_explain.log_level = notice; SET auto_explain.log_nested_statements = on; SET auto_explain.log_min_duration = 0");
    assert_eq!(db.one(stale), "10|x");
    let plans = db.notices();
    assert!(plans.len() == 1 && plans[0].contains(stale), "{plans:?}");
}
