use syncfeed_tests::*;

fn with_notes() -> (Cluster, Session, Device, Device) {
    let (cluster, mut db, mut alice) = books("");
    db.run("CREATE TABLE notes (id int PRIMARY KEY, user_id text); INSERT INTO notes VALUES (1, 'alice'); CALL sync_track('notes', 'user_id')");
    let mut bob = Device::new("bob");
    alice.sync(&mut db);
    bob.sync(&mut db);
    (cluster, db, alice, bob)
}

#[test]
fn pruning_resets_only_the_table_of_the_device_that_missed_a_delete() {
    let (_cluster, mut db, mut away, mut bob) = with_notes();
    let mut current = away.clone();
    db.run("DELETE FROM books WHERE id = 1");
    current.sync(&mut db);
    db.run("CALL sync_prune()");
    assert_eq!(away.clone().sync_ops(&mut db), ["delete books 1"]);
    db.run("CALL sync_prune('0')");
    assert_eq!(db.one("SELECT sum(tombstones) FROM sync_tables"), "0");
    assert_eq!(away.sync_ops(&mut db), ["reset books", "upsert books 2", "upsert books 3"]);
    for device in [&mut away, &mut current, &mut bob] {
        assert_eq!(device.sync_ops(&mut db), NOTHING);
    }
}

#[test]
fn a_late_commits_tombstone_is_not_pruned_unnoticed() {
    let (cluster, mut db, mut alice) = books("");
    let mut slow = cluster.connect();
    slow.run("BEGIN; DELETE FROM books WHERE id = 1");
    db.run("DELETE FROM books WHERE id = 2");
    alice.sync(&mut db);
    db.run("CALL sync_prune('0')");
    assert_eq!(db.one("SELECT tombstones FROM sync_tables"), "1");
    slow.run("COMMIT");
    db.run("CALL sync_prune('0')");
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 3"]);
}

#[test]
fn pruning_commits_in_batches_and_leaves_one_mark_for_each_owner() {
    let (_cluster, mut db, _) = books("");
    for _ in 0..2 {
        db.run("INSERT INTO books SELECT id, 'u' || id % 10 FROM generate_series(10, 60000) id; DELETE FROM books WHERE id >= 10; SELECT sync_resync('books')");
        let before: i64 = db.one("SELECT pg_current_xact_id()").parse().unwrap();
        db.run("CALL sync_prune('0')");
        assert!(db.one("SELECT pg_current_xact_id()").parse::<i64>().unwrap() > before + 2);
    }
    assert_eq!(
        db.rows("SELECT cause, count(*) FROM syncfeed.history GROUP BY 1 ORDER BY 1"),
        ["pruned|11", "rows|1"]
    );
    db.run("BEGIN; CALL sync_prune('0'); COMMIT");
    db.refuses("CALL sync_prune('-1 day')", "22023");
    db.refuses("CALL sync_prune(NULL)", "22004");
}

#[test]
fn resync_reaches_exactly_whom_it_names() {
    let (_cluster, mut db, mut alice, mut bob) = with_notes();
    db.run("CREATE TABLE scores (id int PRIMARY KEY, u int); CALL sync_track('scores', 'u', feed => 'game');
            CREATE TABLE genres (id int PRIMARY KEY); CALL sync_track('genres', everyone => true)");
    for device in [&mut alice, &mut bob] {
        device.sync(&mut db);
    }
    for (arguments, count, expected) in [
        ("'books', 'alice'", "1", [1, 0]),
        ("'books'", "1", [1, 1]),
        ("user_id => 'bob'", "3", [0, 3]),
        ("", "4", [3, 3]),
    ] {
        assert_eq!(db.one(&format!("SELECT sync_resync({arguments})")), count);
        let resets = [&mut alice, &mut bob].map(|device| {
            device.sync(&mut db).iter().filter(|change| change.op == "reset").count()
        });
        assert_eq!(resets, expected, "{arguments}");
    }
    db.refuses("SELECT sync_resync('pg_class')", "55000");
    db.refuses("SELECT sync_resync('scores', 'bob')", "22P02");
}
