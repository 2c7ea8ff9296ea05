//! A column whose type changed with no reset spoils no value.

use syncfeed_tests::{Cluster, Session, database};

use crate::support::{Mirror, Scripted, delete, page, reset, upsert};

fn retype(db: &mut Session, change: &str) {
    db.run(&format!(
        "BEGIN; SET LOCAL syncfeed.reset_on_ddl = off; ALTER TABLE t {change}; COMMIT"
    ));
}

/// Alice's mirror of `t`, which has one row.
fn mirrored(db: &mut Session, cluster: &Cluster, table: &str, row: &str, as_text: bool) -> Mirror {
    db.run(&format!(
        "DROP TABLE IF EXISTS t; CREATE TABLE t ({table}); INSERT INTO t VALUES ({row});
         CALL sync_track('t', everyone => true, numbers_as_text => {as_text})"
    ));
    let mirror = Mirror::of(cluster);
    mirror.sync();
    mirror
}

#[test]
fn a_value_that_its_column_would_spoil_brings_one_new_download() {
    let (cluster, mut db) = database(&[]);
    let long = "123456789012345678901234567890";
    for (old, first, new, value, as_text) in [
        ("int", "1", "numeric", "1.50", false),
        ("int", "1", "numeric", "2.0", false),
        ("bigint", "1", "numeric", long, false),
        ("bigint", "1", "numeric", "1.50", true),
        ("int", "1", "float8", "1e300", false),
        ("int", "1", "text", "007", false),
        ("float8", "1", "numeric", "9007199254740993", false),
        ("float8", "1", "numeric", "1.50", false),
        ("float8", "1", "numeric", "1e-400", false),
        ("bytea", "a", "text", "\\xAB", false),
        ("text", "a", "jsonb USING to_jsonb(v)", "true", false),
        ("boolean", "true", "jsonb USING to_jsonb(v)", "1", false),
    ] {
        let row = format!("1, '{first}'");
        let mirror =
            mirrored(&mut db, &cluster, &format!("id int PRIMARY KEY, v {old}"), &row, as_text);
        retype(&mut db, &format!("ALTER v TYPE {new}"));
        db.run(&format!("INSERT INTO t VALUES (2, '{value}')"));
        assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset", "{value} after {old}");
        mirror.assert_equals_a_fresh_one("t");
        assert_eq!(mirror.sync(), "0 upserted, 0 deleted, 0 reset");
    }
}

#[test]
fn a_value_that_still_fits_brings_no_download() {
    let (cluster, mut db) =
        database(&["CREATE DOMAIN stars AS int; CREATE TYPE shelf AS ENUM ('1')"]);
    for (old, new, value, stored) in [
        ("int", "bigint", "9007199254740993", "9007199254740993"),
        ("int", "stars", "5", "5"),
        ("stars", "numeric", "1.50", "'1.50'"),
        ("shelf", "text", "007", "'007'"),
        ("varchar(1)", "text", "1.50", "'1.50'"),
    ] {
        let mirror =
            mirrored(&mut db, &cluster, &format!("id int PRIMARY KEY, v {old}"), "1, '1'", false);
        retype(&mut db, &format!("ALTER v TYPE {new}"));
        db.run(&format!("UPDATE t SET v = '{value}'"));
        assert_eq!(mirror.sync(), "1 upserted, 0 deleted, 0 reset", "{old} to {new}");
        assert_eq!(mirror.rows("SELECT quote(v) FROM t"), [stored]);
    }
}

#[test]
fn every_float_that_postgres_prints_fits_its_column() {
    let (cluster, _db) = database(&["CREATE TABLE t (id serial PRIMARY KEY, wide float8, narrow real);
         SELECT setseed(0);
         INSERT INTO t (wide) SELECT 2::float8 ^ n FROM generate_series(-1074, 1023) n;
         INSERT INTO t (wide) SELECT (digit || 'e' || n)::float8 FROM generate_series(-9, 9) digit, generate_series(-320, 307) n;
         INSERT INTO t (wide) SELECT random() * 10 ^ (n % 50 - 20) FROM generate_series(1, 20000) n;
         UPDATE t SET narrow = wide WHERE abs(wide) BETWEEN 1e-44 AND 1e38;
         INSERT INTO t (wide, narrow) SELECT x, x FROM unnest('{-0,NaN,Infinity,-Infinity}'::float8[]) x;
         CALL sync_track('t', everyone => true)"]);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    assert_eq!(mirror.rows("SELECT type FROM pragma_table_info('t')"), ["INTEGER", "REAL", "REAL"]);
}

#[test]
fn an_integer_key_can_become_a_fraction() {
    let (whole, fraction) = (upsert(r#"{"id": 1}"#), upsert(r#"{"id": 1.50}"#));
    let server = Scripted::http(vec![
        page(&[reset(&[("id", "integer")]), whole.clone()].join(","), "a", true),
        page(&fraction, "b", false),
        page(&[reset(&[("id", "numeric")]), whole, fraction].join(","), "c", false),
    ]);
    let mirror = Mirror::from_url(&server.url);
    mirror.sync();
    assert_eq!(mirror.rows("SELECT quote(id) FROM t ORDER BY id"), ["'1'", "'1.50'"]);
}

#[test]
fn a_delete_whose_key_does_not_fit_takes_no_other_row() {
    let changes = [reset(&[("id", "integer")]), upsert(r#"{"id": 1}"#), delete(r#"{"id": 1.0}"#)];
    let server = Scripted::http(vec![page(&changes.join(","), "a", false)]);
    let mirror = Mirror::from_url(&server.url);
    mirror.sync();
    assert_eq!(mirror.rows("SELECT id FROM t"), ["1"]);
}

#[test]
fn a_source_that_insists_on_the_wrong_type_is_downloaded_again_only_once() {
    let layout = page(&reset(&[("id", "integer"), ("v", "integer")]), "a", true);
    let row = page(&upsert(r#"{"id": 1, "v": 1.50}"#), "b", false);
    let server = Scripted::http(vec![layout.clone(), row.clone(), layout.clone(), row.clone()]);
    let mirror = Mirror::from_url(&server.url);
    mirror.sync();
    assert_eq!(server.asked("cursor"), ["", "a", "", "a"]);
    assert_eq!(mirror.rows("SELECT quote(v) FROM t"), ["'1.50'"]);

    let with_no_second_reset = Scripted::http(vec![layout, row.clone(), row]);
    Mirror::from_url(&with_no_second_reset.url).refuses(&[], r#"does not fit the column "v""#);
}
