//! A call's work follows the page. It is counted in buffers, which no other load can change.

use syncfeed_tests::*;

fn buffers(db: &mut Session, device: &Device) -> i64 {
    let call = format!(
        "sync_pull('alice', '{}', {})",
        device.cursor.clone().unwrap_or_default(),
        device.page_size
    );
    db.run(&format!("SELECT {call}"));
    let plan: serde_json::Value = serde_json::from_str(
        &db.one(&format!("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT {call}")),
    )
    .unwrap();
    ["Shared Hit Blocks", "Shared Read Blocks"]
        .iter()
        .map(|name| plan[0]["Plan"][name].as_i64().unwrap())
        .sum()
}

const BULK: &str = "INSERT INTO books SELECT id, 'alice' FROM generate_series(10, 50000) id";

#[test]
fn a_page_deep_in_one_version_reads_only_its_rows() {
    let (_cluster, mut db, mut alice) = books("");
    db.run(BULK);
    alice.page_size = 40_000;
    alice.page(&mut db);
    alice.page_size = 10;
    assert!(buffers(&mut db, &alice) < 20);
}

#[test]
fn polls_and_first_syncs_seek_past_an_open_bulk_write() {
    let (cluster, mut db, alice) = books("");
    let mut bulk = cluster.connect();
    db.run("UPDATE books SET page = 1 WHERE id = 1");
    bulk.run(&format!("BEGIN; {BULK}"));
    db.run("UPDATE books SET page = 1 WHERE id = 2");
    assert!(buffers(&mut db, &alice) < 20);
    assert!(buffers(&mut db, &Device::new("alice")) < 20);
}

#[test]
fn a_poll_seeks_past_what_was_written_since_a_transaction_was_left_open() {
    let (cluster, mut db, mut alice) = books("");
    let mut idle = cluster.connect();
    idle.run("BEGIN; UPDATE books SET page = 1 WHERE id = 1");
    db.run(BULK);
    db.run("DELETE FROM books WHERE id > 25000");
    alice.page_size = 100_000;
    alice.sync(&mut db);
    db.run("UPDATE books SET page = 1 WHERE id = 2");
    assert!(buffers(&mut db, &alice) < 25);
    idle.run("COMMIT");
    assert!(buffers(&mut db, &alice) < 25);
}

#[test]
fn tombstones_of_live_keys_are_passed_in_bounded_calls() {
    let (_cluster, mut db, mut alice) = books("");
    db.run(&format!("{BULK}; DELETE FROM books WHERE id >= 10; {BULK}"));
    let before = alice.cursor.clone();
    assert_eq!((alice.page(&mut db).len(), alice.has_more), (0, true));
    assert_ne!(alice.cursor, before);
    alice.page_size = 100_000;
    assert_eq!(alice.sync(&mut db).len(), 49_991);
}

#[test]
fn a_poll_moves_past_an_aborted_bulk_write() {
    let (_cluster, mut db, mut alice) = books("");
    db.run(&format!("BEGIN; {BULK}; ROLLBACK"));
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    db.run("UPDATE books SET page = 1 WHERE id = 4");
    assert!(buffers(&mut db, &alice) < 20);
}

#[test]
fn statement_timeout_and_cancel_stop_a_long_page() {
    let (cluster, mut db, _) = books("");
    db.run("INSERT INTO books SELECT id, 'alice', repeat('x', 1000000) FROM generate_series(10, 50) id");
    let endless = "SELECT count(sync_pull('alice', page_size => size)) FROM generate_series(100, 100000) size";
    assert_eq!(db.error(&format!("SET statement_timeout = 20; {endless}")).code().code(), "57014");
    let pid = db.pid();
    let running = std::thread::spawn(move || db.error(endless).code().code().to_owned());
    cluster.connect().wait_for(&format!("SELECT coalesce(bool_or(pg_cancel_backend(pid)), false) FROM pg_stat_activity WHERE pid = {pid} AND state = 'active'"));
    assert_eq!(running.join().unwrap(), "57014");
}

/// The executor looks for interrupts between calls anyway, so this counts the index entries read.
#[test]
fn an_interrupt_does_not_wait_for_the_page_to_end() {
    let (cluster, mut db, _) = books("");
    db.run(BULK);
    db.run("SET syncfeed.max_page_bytes = '100MB'; BEGIN; SAVEPOINT before");
    let (pid, mut operator) = (db.pid(), cluster.connect());
    let entries_read = |db: &mut Session| -> u64 {
        db.one("SELECT pg_stat_get_xact_tuples_returned('books_sync_idx'::regclass)")
            .parse()
            .unwrap()
    };
    let pages = |count| {
        format!(
            "SELECT count(sync_pull('alice', page_size => 100000 + 0 * n)) FROM generate_series(1, {count}) n"
        )
    };
    let before = entries_read(&mut db);
    db.run(&pages(1));
    let of_one_page = entries_read(&mut db) - before;

    for cancel in [false, true] {
        // An interrupt may come before the scan or after it, so each try sends it a little later.
        let mut delay = 0;
        wait_until("a page is stopped halfway", || {
            delay += 7;
            let timeout = if cancel { 0 } else { delay };
            let before = entries_read(&mut db);
            db.run(&format!("SET LOCAL statement_timeout = {timeout}"));
            std::thread::scope(|scope| {
                let running = scope.spawn(|| db.error(&pages(100_000)));
                if cancel {
                    operator.wait_for(&format!(
                        "SELECT coalesce(bool_or(pg_cancel_backend(pid)), false) FROM pg_stat_activity
                         WHERE pid = {pid} AND query ~ 'sync_pull' AND query_start < now() - interval '{delay} ms'"
                    ));
                }
                assert_eq!(running.join().unwrap().code().code(), "57014");
            });
            db.run("ROLLBACK TO before");
            (entries_read(&mut db) - before) % of_one_page != 0
        });
    }
}
