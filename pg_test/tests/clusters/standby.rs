//! One cursor moves freely between a primary and its streaming standbys.

use syncfeed_tests::{Device, Session, wait_until};

use crate::support::books::{
    self, add, assert_carries_on, assert_is_reset, assert_mirrored, mid_round, synced,
};
use crate::support::number;
use crate::support::replication::{catch_up, pause, resume, standby_of};

#[test]
fn a_transaction_that_is_open_during_a_read_arrives_after_it_commits() {
    let (primary, mut db) = books::cluster(&[]);
    let [mut before_backup, mut after_backup] = [primary.connect(), primary.connect()];
    before_backup.run("BEGIN; DELETE FROM books WHERE id = 1");
    let (_standby, mut replica) = standby_of(&primary);
    let mut device = synced(&mut replica);
    after_backup.run("BEGIN");
    add(&mut after_backup, 6..=6);
    add(&mut db, 7..=7);
    catch_up(&mut replica, &mut db);
    assert_eq!(device.sync_ops(&mut replica), ["upsert books 7"]);

    after_backup.run("COMMIT");
    catch_up(&mut replica, &mut db);
    assert_eq!(device.sync_ops(&mut replica), ["upsert books 6"]);
    before_backup.run("COMMIT");
    catch_up(&mut replica, &mut db);
    assert_eq!(device.clone().sync_ops(&mut db), ["delete books 1"]);
    assert_eq!(device.sync_ops(&mut replica), ["delete books 1"]);
}

#[test]
fn a_transaction_with_overflowed_subtransactions_arrives_whole() {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    let mut device = synced(&mut replica);
    let mut slow = primary.connect();
    slow.run("BEGIN");
    // A backend caches 64 ids. The standby forgets them in batches of 64, and still lists the remainder.
    for id in 100..300 {
        slow.run("SAVEPOINT step");
        add(&mut slow, id..=id);
        slow.run(if id % 10 == 0 { "ROLLBACK TO step; RELEASE step" } else { "RELEASE step" });
    }
    add(&mut db, 6..=6);
    catch_up(&mut replica, &mut db);
    assert_eq!(device.sync_ops(&mut replica), ["upsert books 6"]);
    let fresh = synced(&mut replica);

    slow.run("COMMIT");
    catch_up(&mut replica, &mut db);
    assert_carries_on(&device, &mut db);
    assert_carries_on(&fresh, &mut replica);
    assert_eq!(device.sync(&mut replica).len(), 180);
    assert_mirrored(&device, &mut db);
}

#[test]
fn a_cursor_changes_server_on_every_page_while_rows_change() {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    add(&mut db, 6..=30);
    let mut slow = primary.connect();
    let mut device = Device { page_size: 4, ..Device::new("alice") };
    let mut changes = Vec::new();
    let mut pages_in_mid_round = 0;
    for step in 1..=24 {
        slow.run(&format!("BEGIN; UPDATE books SET title = 'late' WHERE id = {step} + 1"));
        db.run(&format!("DELETE FROM books WHERE id = {step}"));
        catch_up(&mut replica, &mut db);
        changes.extend(device.page(if step % 2 == 0 { &mut db } else { &mut replica }));
        if device.has_more {
            pages_in_mid_round += 1;
        } else {
            assert_mirrored(&device, &mut db);
        }
        slow.run("COMMIT");
    }
    assert!((4..20).contains(&pages_in_mid_round), "both kinds of cursor should have moved");
    assert_eq!(books::reset_tables(&changes), ["books"]);
    catch_up(&mut replica, &mut db);
    assert_carries_on(&device, &mut replica);
}

#[test]
fn a_lagging_standby_has_no_rows_for_a_cursor_at_rest() {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    pause(&mut replica);
    db.run("UPDATE books SET title = 'newer than the standby'");
    let mut device = synced(&mut db);
    let cursor = device.cursor.clone().unwrap();
    assert_eq!(
        replica.rows(&format!("SELECT * FROM sync_changes_since('alice', '{cursor}')")),
        [""; 0]
    );
    let pull = format!(
        "SELECT page->>'cursor', page->>'has_more' FROM sync_pull('alice', '{cursor}') page"
    );
    assert_eq!(replica.one(&pull), format!("{cursor}|false"));

    add(&mut db, 6..=6);
    resume(&mut replica, &mut db);
    assert_eq!(device.sync_ops(&mut replica), ["upsert books 6"]);
}

#[test]
fn a_lagging_standby_refuses_a_cursor_in_mid_round_until_it_catches_up() {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    let at_rest = synced(&mut db);
    pause(&mut replica);
    add(&mut db, 6..=10);
    let devices = [mid_round(&at_rest, &mut db), mid_round(&Device::new("alice"), &mut db)];
    for device in &devices {
        replica.refuses(
            &format!("SELECT sync_pull('alice', '{}')", device.cursor.as_ref().unwrap()),
            "40001",
        );
    }
    resume(&mut replica, &mut db);
    for device in &devices {
        assert_carries_on(device, &mut replica);
    }
}

#[test]
fn a_cursor_from_a_lagging_standby_gets_the_rest_from_the_primary() {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    pause(&mut replica);
    db.run("DELETE FROM books WHERE id = 1");
    add(&mut db, 6..=6);
    assert_eq!(synced(&mut replica).sync_ops(&mut db), ["delete books 1", "upsert books 6"]);
    assert_carries_on(&mid_round(&Device::new("alice"), &mut replica), &mut db);
}

/// Issues a cursor while the primary's next record would start `offset` bytes into a unit of WAL, just past
/// its header, and resumes it on the standby.
fn assert_resumes_at_boundary(unit: u64, offset: u64, move_to_boundary: &str) {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    let at_rest = synced(&mut db);
    add(&mut db, 6..=10);
    let at_boundary = |db: &mut Session| {
        number(db, "SELECT pg_current_wal_insert_lsn() - '0/0'") % unit == offset
    };
    // A background process may write a record at any time.
    wait_until("the WAL has stayed at the boundary", || {
        db.run(move_to_boundary);
        let device = mid_round(&at_rest, &mut db);
        assert_carries_on(&at_rest, &mut db);
        catch_up(&mut replica, &mut db);
        assert_carries_on(&device, &mut replica);
        assert_carries_on(&mid_round(&at_rest, &mut replica), &mut db);
        at_boundary(&mut db)
    });
}

#[test]
fn a_caught_up_standby_is_not_behind_at_a_segment_boundary() {
    assert_resumes_at_boundary(16 << 20, 40, "SELECT pg_switch_wal()");
}

#[test]
fn a_caught_up_standby_is_not_behind_at_a_page_boundary() {
    let fill_page = "DO $$ DECLARE n int := 0; BEGIN
        WHILE (pg_current_wal_insert_lsn() - '0/0') % 8192 <> 24 LOOP
            n := n + 1;
            PERFORM pg_logical_emit_message(false, 'filler', repeat('x', n % 17));
        END LOOP;
    END $$";
    assert_resumes_at_boundary(8192, 24, fill_page);
}

#[test]
fn a_connection_to_a_standby_follows_what_operators_do_on_the_primary() {
    let (primary, mut db) = books::cluster(&[]);
    let (_standby, mut replica) = standby_of(&primary);
    let events: [&[&str]; 5] = [
        &["ALTER TABLE books RENAME COLUMN title TO name"],
        &["SELECT sync_resync('books', 'alice')"],
        &["SELECT sync_resync()"],
        &["DELETE FROM books WHERE id = 1", "CALL sync_prune('0')"],
        &["TRUNCATE books"],
    ];
    for statements in events {
        println!("{statements:?}");
        let device = synced(&mut replica);
        statements.iter().for_each(|statement| db.run(statement));
        // Pruning need not wait for its own flush.
        db.run(
            "INSERT INTO books VALUES (0, 'bob') ON CONFLICT (id) DO UPDATE SET user_id = 'bob'",
        );
        catch_up(&mut replica, &mut db);
        assert_is_reset(&device, &mut replica);
    }
}
