//! A `soft_delete` column that is an integer.

use super::*;

fn soft_deleting(ty: &str, options: &str) -> (Cluster, Session, Device) {
    let (cluster, mut db, mut alice) = books("");
    db.run(&format!("ALTER TABLE books ADD gone {ty}; CALL sync_track('books', 'user_id', soft_delete => 'gone' {options})"));
    alice.sync(&mut db);
    (cluster, db, alice)
}

fn push(db: &mut Session, op: &str, id: i32, data: &str) -> String {
    let change =
        format!(r#"{{"table": "books", "op": "{op}", "key": {{"id": {id}}}, "data": {{{data}}}}}"#);
    db.run(&format!("SELECT sync_push('alice', '[{change}]')"));
    db.one(&format!("SELECT gone FROM books WHERE id = {id}"))
}

#[test]
fn null_and_zero_are_live() {
    let (_cluster, mut db, mut alice) = soft_deleting("smallint", "");
    db.run("UPDATE books SET gone = id - 2");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1", "delete books 3", "upsert books 2"]);
    db.run("UPDATE books SET gone = NULL WHERE id = 1; DELETE FROM books WHERE id = 3");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1"]);
    assert!(
        db.warnings("CALL sync_track('books', 'user_id')")[0]
            .contains("no longer has a soft_delete")
    );
}

#[test]
fn a_pushed_delete_stores_its_own_value_or_else_the_time_or_one() {
    let (_cluster, mut db, _) = soft_deleting("bigint NOT NULL DEFAULT 0", "");
    assert_eq!(push(&mut db, "delete", 1, r#""gone": 77"#), "77");
    assert_eq!(push(&mut db, "delete", 1, ""), "77");
    let now = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)";
    let (before, stored, after) =
        (db.one(now), push(&mut db, "delete", 2, r#""gone": 0"#), db.one(now));
    assert!(before <= stored && stored <= after, "{before} {stored} {after}");
    assert_eq!(push(&mut db, "upsert", 1, r#""gone": 0"#), "0");
    let (_cluster, mut db, mut alice) = soft_deleting("int", "");
    assert_eq!(push(&mut db, "delete", 1, ""), "1");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
}

#[test]
fn a_newer_upsert_clears_a_column_that_devices_do_not_see() {
    let (_cluster, mut db, _) = soft_deleting("int NOT NULL DEFAULT 0", ", exclude => '{gone}'");
    db.run("CALL sync_merge_rule('books', 'page')");
    assert_eq!(push(&mut db, "delete", 1, r#""page": 5"#), "1");
    assert_eq!(push(&mut db, "upsert", 1, r#""page": 4"#), "1");
    assert_eq!(push(&mut db, "upsert", 1, r#""page": 6"#), "0");
}
