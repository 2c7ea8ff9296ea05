//! Any UPDATE computes a row's generated columns again, and gives other values once a function in
//! their expressions has been replaced.

use syncfeed_tests::*;

fn define(result: &str) -> String {
    format!("CREATE OR REPLACE FUNCTION f(n int) RETURNS text IMMUTABLE RETURN {result}")
}

/// A table with the generated column `made`, and a device of `ann` in sync.
fn tracked(expression: &str, options: &str) -> (Cluster, Session, Device) {
    let (cluster, mut db) = database(&[
        &define("'ann'"),
        &format!(
            "CREATE TABLE t (id int PRIMARY KEY, u text DEFAULT 'ann', n int DEFAULT 1, made {expression} STORED); INSERT INTO t VALUES (1), (2)"
        ),
        &format!("CALL sync_track('t', {options}, exclude => '{{n}}')"),
    ]);
    let mut device = Device::new("ann");
    device.sync(&mut db);
    (cluster, db, device)
}

const TEXT: &str = "text GENERATED ALWAYS AS (f(n))";

#[test]
fn skip_unchanged_sends_a_row_only_if_its_value_is_new() {
    let (_cluster, mut db, mut ann) = tracked(TEXT, "'u', skip_unchanged => true");
    for (result, expected) in [("'ann'", 0), ("'new'", 2), ("'new'", 0), ("NULL", 2), ("NULL", 0)] {
        db.run(&format!("{}; UPDATE t SET n = n", define(result)));
        assert_eq!(ann.sync(&mut db).len(), expected, "{result}");
        ann.assert_mirrors(&mut db, "t", "SELECT id, u, made FROM t");
    }
}

#[test]
fn a_row_whose_owner_or_soft_delete_is_recomputed_leaves_the_device() {
    for (expression, options) in [
        (TEXT, "'made'"),
        ("boolean GENERATED ALWAYS AS (ascii(f(n)) <> ascii('a'))", "'u', soft_delete => 'made'"),
    ] {
        let (_cluster, mut db, mut ann) = tracked(expression, options);
        db.run(&format!("{}; UPDATE t SET n = n WHERE id = 1", define("'bob'")));
        assert_eq!(ann.sync_ops(&mut db), ["delete t 1"], "{options}");
    }
}

#[test]
fn the_backfill_computes_nothing() {
    let (_cluster, mut db, _) = tracked(TEXT, "'u'");
    db.run(&define("'new'"));
    db.run("CALL sync_track_time('t')");
    assert_eq!(db.one("SELECT DISTINCT made, synced_at IS NOT NULL FROM t"), "ann|t");
}
