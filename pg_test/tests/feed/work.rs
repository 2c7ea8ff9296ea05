//! A call's work follows the page. It is counted in buffers, which no other load can change.

use syncfeed_tests::*;

fn buffers(db: &mut Session, device: &Device) -> i64 {
    let call = format!(
        "sync_pull('alice', '{}', {})",
        device.cursor.clone().unwrap_or_default(),
        device.page_size
    );
    db.run(&format!("SELECT {call}"));
    db.buffers(&format!("SELECT {call}"))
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

/// Syncs, and gives the changes and the buffers of the dearest call.
fn sync_counting(db: &mut Session, device: &mut Device) -> (usize, i64) {
    let (mut changes, mut most) = (0, 0);
    for _ in 0..30 {
        most = most.max(buffers(db, device));
        changes += device.page(db).len();
        if !device.has_more {
            return (changes, most);
        }
    }
    panic!("the device makes no progress");
}

/// The first device's scans mark the entries as dead, and the index then hides them from a plain scan.
#[test]
fn every_device_gets_past_dead_rows_and_tombstones_in_bounded_calls() {
    for undone in [BULK.to_owned(), format!("{BULK}; DELETE FROM books WHERE id >= 10")] {
        let (_cluster, mut db, first) = books("");
        let mut second = Device::new("alice");
        second.sync(&mut db);
        db.run(&format!("BEGIN; {undone}; ROLLBACK"));
        db.run("UPDATE books SET page = 1 WHERE id = 1; DELETE FROM books WHERE id = 2");
        for mut device in [first, second] {
            assert_eq!(
                (device.page(&mut db).len(), device.has_more),
                (usize::from(undone == BULK), true)
            );
            assert!(sync_counting(&mut db, &mut device).1 < 250);
            device.assert_mirrors(&mut db, "books", ALICES_BOOKS);
            db.run("UPDATE books SET page = 1 WHERE id = 4");
            assert!(buffers(&mut db, &device) < 20);
        }
    }
}

#[test]
fn a_page_that_ends_at_a_dead_entry_loses_no_row_and_shows_no_key() {
    for key in ["title", "user_id, title", "title, shelf, user_id"] {
        let (_cluster, mut db) = database(&[
            &format!("CREATE TABLE books (user_id text, title name, shelf numeric, PRIMARY KEY ({key}))"),
            "CALL sync_track('books', 'user_id')",
            "INSERT INTO books SELECT 'alice', 'secret' || n, n % 3 FROM generate_series(1, 25000) n;
             DELETE FROM books WHERE title !~ '00$'",
        ]);
        let mut alice = Device::new("alice");
        assert!(alice.page(&mut db).len() < 250 && alice.has_more);
        let cursor = syncfeed_cursor::unwrap(alice.cursor.as_ref().unwrap()).unwrap();
        assert!(!String::from_utf8_lossy(&cursor).contains("secret"));
        sync_counting(&mut db, &mut alice);
        alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
    }
}

#[test]
fn more_dead_entries_of_one_key_than_a_call_may_pass_stall_no_device() {
    for key in ["id", "user_id"] {
        let (_cluster, mut db) = database(&[
            &format!("CREATE TABLE books (id int, user_id text, PRIMARY KEY ({key}) DEFERRABLE INITIALLY DEFERRED)"),
            "CALL sync_track('books', 'user_id')",
            "BEGIN; SAVEPOINT load; INSERT INTO books SELECT 1, 'alice' FROM generate_series(1, 12000);
             ROLLBACK TO load; INSERT INTO books VALUES (1, 'alice'); COMMIT",
        ]);
        assert_eq!(sync_counting(&mut db, &mut Device::new("alice")).0, 2);
    }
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
