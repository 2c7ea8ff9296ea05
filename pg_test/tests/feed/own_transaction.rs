//! All in one transaction that is never committed, as an application's test suite would work.

use syncfeed_tests::*;

fn contacts() -> (Cluster, Session) {
    database(&[
        "BEGIN",
        "CREATE TABLE contacts (user_id text, url text, name text, PRIMARY KEY (user_id, url));
         INSERT INTO contacts VALUES ('alice', 'bob'), ('alice', 'carol'), ('bob', 'alice');
         CALL sync_track('contacts', owner => 'user_id')",
    ])
}

#[test]
fn the_loop_ends_in_the_transaction_that_tracked_the_table() {
    let (_cluster, mut db) = contacts();
    let mut device = Device { page_size: 1, ..Device::new("alice") };
    let mut drain = |db: &mut Session| Vec::from_iter(device.sync(db).into_iter().map(|it| it.op));
    assert_eq!(drain(&mut db), ["reset", "upsert", "upsert"]);
    assert_eq!(drain(&mut db), NOTHING);
    db.run("DELETE FROM contacts WHERE url = 'bob'");
    assert_eq!(drain(&mut db), ["delete"]);
    db.run("UPDATE contacts SET name = 'Carol'");
    assert_eq!(drain(&mut db), ["upsert"]);
    db.run("TRUNCATE contacts");
    assert_eq!(drain(&mut db), ["reset"]);
    assert_eq!(drain(&mut db), NOTHING);
}

#[test]
fn the_stamp_is_the_top_level_transaction_even_in_a_savepoint() {
    let (_cluster, mut db) = contacts();
    db.run("SAVEPOINT inner_work; UPDATE contacts SET name = 'x'; RELEASE inner_work");
    let stamp = db.one("SELECT min(sync_version) FROM contacts");
    assert_eq!(stamp, db.one("SELECT pg_current_xact_id()"));
}

#[test]
fn a_rolled_back_configuration_leaves_no_cache_behind() {
    let (_cluster, mut db) = contacts();
    db.run("SAVEPOINT before_reads; CALL sync_track_reads('contacts', 'url')");
    db.run("SELECT mark_peer_read('alice', 'bob', 1)");
    assert_eq!(db.error("SELECT 1 / 0").code().code(), "22012");
    db.run("ROLLBACK TO before_reads");
    db.refuses("SELECT mark_peer_read('alice', 'bob', 1)", "55000");
    db.run("ROLLBACK TO before_reads");
    assert_eq!(db.rows("UPDATE contacts SET name = 'x' RETURNING name"), ["x"; 3]);
}
