//! The primary waits for its own readers, and not for those of a standby.

use syncfeed_tests::{Device, Session};

use crate::support::books::{self, add, assert_mirrored, synced};
use crate::support::replication::{catch_up, standby_of};

fn wait_until_blocked_by(db: &mut Session, waiter: i32, holder: i32) {
    db.wait_for(&format!("SELECT {holder} = ANY (pg_blocking_pids({waiter}))"));
}

#[test]
fn a_reader_in_one_transaction_leaves_an_index_that_is_no_longer_kept_up() {
    for (table, index, write) in [
        ("books", "books_sync_idx", "INSERT INTO books VALUES (7, 'alice')"),
        (
            "syncfeed.history",
            "syncfeed.history_relid_owner_hash_is_reset_version_sequence_idx",
            "DELETE FROM books WHERE id = 1",
        ),
    ] {
        let (primary, mut db) = books::cluster(&[]);
        let (standby, mut replica) = standby_of(&primary);
        let mut reader = standby.connect();
        let mut device = synced(&mut reader);
        add(&mut db, 6..=6);
        catch_up(&mut replica, &mut db);
        reader.run("BEGIN");
        device.sync(&mut reader);
        // The next statement drops the page's portal, whose snapshot would hold up replay.
        reader.run("SELECT");

        // The second of these stops the command when the old index is dead, and not yet dropped.
        let [mut first, mut second, mut operator] = [(); 3].map(|()| primary.connect());
        let [first_pid, second_pid, operator_pid] =
            [&mut first, &mut second, &mut operator].map(Session::pid);
        let hold = format!("BEGIN; LOCK {table} IN ACCESS SHARE MODE");
        first.run(&hold);
        let reindex = std::thread::spawn(move || {
            operator.run(&format!("REINDEX INDEX CONCURRENTLY {index}"))
        });
        wait_until_blocked_by(&mut db, operator_pid, first_pid);
        second.run(&hold);
        first.run("COMMIT");
        wait_until_blocked_by(&mut db, operator_pid, second_pid);

        db.run(write);
        catch_up(&mut replica, &mut db);
        assert_eq!(device.sync(&mut reader).len(), 1, "{index}");
        reader.run("COMMIT");
        second.run("COMMIT");
        reindex.join().unwrap();
        assert_mirrored(&device, &mut db);
    }
}

#[test]
fn a_fixed_snapshot_from_before_an_index_was_built_is_refused() {
    let (primary, mut db) = books::cluster(&[]);
    let (standby, mut replica) = standby_of(&primary);
    let mut reader = standby.connect();
    reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    db.run("DELETE FROM books WHERE id = 1");
    db.run("REINDEX INDEX books_sync_idx");
    catch_up(&mut replica, &mut db);
    reader.refuses("SELECT sync_pull('alice')", "40001");
}

#[test]
fn an_imported_snapshot_is_refused_if_it_lacks_the_open_transactions() {
    let (primary, mut db) = books::cluster(&[]);
    let (standby, mut exporter) = standby_of(&primary);
    let (mut slow, mut device) = (primary.connect(), Device::new("alice"));
    let mut import = |db: &mut Session| {
        catch_up(&mut exporter, db);
        exporter.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
        let (id, mut importer) = (exporter.one("SELECT pg_export_snapshot()"), standby.connect());
        importer.run(&format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{id}'"
        ));
        exporter.run("COMMIT");
        importer
    };
    slow.run("BEGIN");
    add(&mut slow, 6..=6);
    add(&mut db, 7..=7);
    device.sync(&mut import(&mut db));

    slow.run(&"SAVEPOINT again; UPDATE books SET title = 'later' WHERE id = 6;".repeat(70));
    add(&mut db, 8..=8);
    import(&mut db).refuses("SELECT sync_pull('alice')", "40001");
    let mut own_snapshot = standby.connect();
    assert_eq!(device.sync_ops(&mut own_snapshot), ["upsert books 8"]);
    slow.run("COMMIT");
    assert_eq!(device.sync_ops(&mut db), ["upsert books 6"]);
}
