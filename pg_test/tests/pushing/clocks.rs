//! A rule's second clock, and clocks that count from 1970.

use std::time::SystemTime;

use super::*;

fn at(hour: u32) -> String {
    format!("2020-01-01T{hour:02}:00:00Z")
}

#[test]
fn a_write_wins_if_either_clock_is_newer() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id int PRIMARY KEY, u text, v int, edited timestamptz, deleted timestamptz); INSERT INTO t VALUES (1, 'ann', 0, '2020-01-01 09:00Z');
         CALL sync_track('t', 'u', soft_delete => 'deleted'); CALL sync_merge_rule('t', 'edited', or_clock => 'deleted')",
    ]);
    let row = "SELECT v, extract(hour FROM edited), extract(hour FROM deleted) FROM t";
    for (op, data, outcome, stored) in [
        ("upsert", json!({"v": 1, "edited": at(8), "deleted": null}), "stale", "0|9|"),
        ("delete", json!({"edited": at(8), "deleted": null}), "stale", "0|9|"),
        ("upsert", json!({"v": 2, "edited": at(9)}), "applied", "2|9|"),
        ("delete", json!({"deleted": at(11)}), "applied", "2|9|11"),
        ("delete", json!({"deleted": at(10)}), "stale", "2|9|11"),
        // A repeat from before the delete.
        ("upsert", json!({"v": 2, "edited": at(9), "deleted": null}), "stale", "2|9|11"),
        ("upsert", json!({"v": 3, "edited": at(12), "deleted": null}), "applied", "3|12|"),
        ("upsert", json!({"v": 4, "edited": at(9), "deleted": at(13)}), "applied", "4|9|13"),
    ] {
        assert_eq!(
            outcomes(&mut db, json!([change(op, "t", 1, data.clone())])),
            [outcome],
            "{data}"
        );
        assert_eq!(db.one(row), stored, "{data}");
    }
    assert_eq!(db.one("UPDATE t SET v = 5, edited = NULL, deleted = 'infinity' RETURNING v, deleted <= clock_timestamp()"), "5|t");
    db.run("ALTER TABLE t RENAME deleted TO gone");
    assert!(
        db.one("SELECT definition FROM sync_tables")
            .ends_with("clock => 'edited', or_clock => 'gone');")
    );
}

#[test]
fn with_a_unit_a_counting_clock_cannot_lock_others_out() {
    let (_cluster, mut db) = library();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    for (ty, unit, per_second) in [
        ("int", "s", 1),
        ("bigint", " MS", 1000),
        ("numeric(20, 1)", "us", 1_000_000),
        ("float8", "s", 1),
    ] {
        let set_up = format!(
            "BEGIN; ALTER TABLE books ADD edited {ty}; CALL sync_merge_rule('books', 'edited', max_skew => '1 hour', unit => '{unit}')"
        );
        assert_eq!(db.warnings(&set_up), NOTHING);
        let edit = |ahead: u64| {
            upsert("books", 1, json!({"page": ahead, "edited": (now + ahead) * per_second}))
        };
        assert_eq!(
            outcomes(&mut db, json!([edit(86_400), edit(3000), edit(2000)])),
            ["applied", "applied", "stale"],
            "{ty}"
        );
        db.run("ROLLBACK");
    }
}

#[test]
fn a_max_skew_that_cannot_hold_is_said_so_and_bad_options_are_refused() {
    let (_cluster, mut db) = library();
    db.run("ALTER TABLE books ADD at timestamptz, ADD doc json, ADD ms bigint");
    for clocks in ["'page'", "'title'", "'at', or_clock => 'ms'"] {
        let warnings = db.warnings(&format!(
            "BEGIN; CALL sync_merge_rule('books', {clocks}, max_skew => '5 min'); ROLLBACK"
        ));
        assert!(warnings.concat().starts_with("max_skew has no effect"), "{clocks}");
        db.run(&format!("BEGIN; CALL sync_merge_rule('books', {clocks}); ROLLBACK"));
        assert!(db.notices().concat().starts_with("NOTICE: max_skew has no effect"), "{clocks}");
    }
    for (arguments, sqlstate) in [
        ("'ms', unit => 'days'", "22023"),
        ("'at', unit => 's'", "22023"),
        ("'page', unit => 'ms'", "42804"),
        ("'title', unit => 's'", "42804"),
        ("'at', or_clock => 'AT'", "22023"),
        ("'at', or_clock => 'id'", "22023"),
        ("'at', or_clock => 'doc'", "42804"),
        ("'at', or_clock => 'nope'", "42703"),
    ] {
        db.refuses(&format!("CALL sync_merge_rule('books', {arguments})"), sqlstate);
    }
    db.run("CALL sync_merge_rule('books', 'at', or_clock => 'ms', unit => 'ms')");
    db.refuses("CALL sync_merge_rule('books', 'ms', '{title}')", "22023");
    db.refuses("ALTER TABLE books DROP ms", "2BP01");
}
