use syncfeed_tests::*;

#[test]
fn a_late_commit_arrives_after_a_later_one() {
    let (cluster, mut db, mut alice) = books("");
    let mut slow = cluster.connect();
    slow.run("BEGIN; UPDATE books SET page = 1 WHERE id = 1; DELETE FROM books WHERE id = 3");
    db.run("UPDATE books SET page = 2 WHERE id = 2");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 2"]);
    slow.run("COMMIT");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 3", "upsert books 1"]);
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
}

#[test]
fn rollbacks_and_rolled_back_savepoints_send_nothing() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("BEGIN; DELETE FROM books; ROLLBACK");
    let cursor = alice.cursor.clone();
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    assert_eq!(alice.cursor, cursor);
    db.run(
        "BEGIN; SAVEPOINT a; DELETE FROM books WHERE id = 1; UPDATE books SET page = 1 WHERE id = 2; ROLLBACK TO a;
         SAVEPOINT b; UPDATE books SET page = 1 WHERE id = 3; RELEASE b; COMMIT",
    );
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 3"]);
}

#[test]
fn an_idle_open_transaction_delays_nobody() {
    let (cluster, mut db, mut alice) = books("");
    let mut idle = cluster.connect();
    idle.run("BEGIN; UPDATE books SET page = 1 WHERE id = 1");
    for page in 1..=5 {
        db.run(&format!("UPDATE books SET page = {page} WHERE id = 2"));
        assert_eq!(alice.sync_ops(&mut db), ["upsert books 2"]);
    }
    idle.run("COMMIT");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1"]);
}

#[test]
fn writers_that_take_users_in_opposite_orders_never_wait() {
    let (cluster, mut db, mut alice) = books(", notify => true");
    let [mut first, mut second] = [(); 2].map(|()| cluster.connect());
    first.run("SET lock_timeout = 1; BEGIN; DELETE FROM books WHERE id = 1");
    second.run("SET lock_timeout = 1; BEGIN; DELETE FROM books WHERE id = 4");
    first.run("INSERT INTO books VALUES (5, 'bob')");
    second.run("UPDATE books SET user_id = 'bob' WHERE id = 2; INSERT INTO books VALUES (6, 'alice'); COMMIT");
    first.run("COMMIT");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1", "delete books 2", "upsert books 6"]);
}

#[test]
fn a_key_deleted_by_a_higher_id_and_inserted_by_a_lower_one_stays() {
    let (cluster, mut db, mut alice) = books("");
    let mut older = cluster.connect();
    older.run("BEGIN; SELECT pg_current_xact_id()");
    db.run("DELETE FROM books WHERE id = 1");
    older.run("INSERT INTO books VALUES (1, 'alice', 'again'); COMMIT");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1"]);
}

#[test]
fn a_transaction_sees_its_own_writes_and_others_get_them_after_commit() {
    let (cluster, mut db, mut alice) = books("");
    let mut outside = alice.clone();
    alice.page_size = 1;
    db.run("BEGIN; UPDATE books SET page = 1 WHERE id < 3; DELETE FROM books WHERE id = 3");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 3", "upsert books 1", "upsert books 2"]);
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    db.run("DELETE FROM books WHERE id = 2");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 2", "upsert books 1"]);
    assert_eq!(outside.sync_ops(&mut cluster.connect()), NOTHING);
    db.run("UPDATE books SET page = 2 WHERE id = 1; COMMIT");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 3", "delete books 2", "upsert books 1"]);
    alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
}

#[test]
fn an_old_snapshot_gets_nothing_new_and_loses_nothing() {
    let (cluster, mut db, mut alice) = books("");
    let mut old = cluster.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("UPDATE books SET page = 1 WHERE user_id = 'alice'");
    alice.page_size = 1;
    alice.page(&mut db);
    alice.sync(&mut old);
    alice.sync(&mut db);
    alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
}

#[test]
fn a_table_rewritten_after_a_fixed_snapshot_is_a_serialization_failure() {
    let (cluster, mut db, _) = books(", exclude => '{page}'");
    let mut old = cluster.connect();
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.run("ALTER TABLE books ALTER page TYPE bigint");
    old.refuses("SELECT sync_pull('alice')", "40001");
}

#[test]
fn a_call_that_waited_for_a_rewrite_reads_the_new_table() {
    let (cluster, mut db, _) = books(", exclude => '{page}'");
    let mut reader = cluster.connect();
    let pid = reader.pid();
    db.run("BEGIN; ALTER TABLE books ALTER page TYPE bigint");
    let waiting = std::thread::spawn(move || Device::new("alice").sync(&mut reader).len());
    cluster.connect().wait_until_blocked(pid);
    db.run("COMMIT");
    assert_eq!(waiting.join().unwrap(), 4);
}

#[test]
fn a_long_cursor_is_made_short_when_its_transactions_have_ended() {
    let (cluster, mut db, mut alice) = books("");
    let mut open: Vec<Session> = (0..60).map(|_| cluster.connect()).collect();
    open.iter_mut().for_each(|session| session.run("BEGIN; SELECT pg_current_xact_id()"));
    db.run("UPDATE books SET page = 1 WHERE id = 1");
    alice.sync(&mut db);
    assert!(alice.cursor.as_ref().unwrap().len() > 120);
    open.iter_mut().for_each(|session| session.run("COMMIT"));
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    assert!(alice.cursor.unwrap().len() < 60);
}
