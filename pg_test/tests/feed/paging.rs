use syncfeed_cursor::{Cursor, PlaceKey, Position, RowPlace};
use syncfeed_tests::*;

#[test]
fn one_transaction_can_hold_more_rows_than_a_page() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("INSERT INTO books SELECT id, 'alice' FROM generate_series(10, 59) id; DELETE FROM books WHERE id % 2 = 0");
    alice.page_size = 7;
    assert_eq!(alice.sync(&mut db).len(), 25 + 26);
    alice.assert_mirrors(&mut db, "books", ALICES_BOOKS);
}

#[test]
fn a_page_that_is_exactly_full_says_that_nothing_is_left() {
    let (_cluster, mut db, _) = books("");
    let mut device = Device { page_size: 4, ..Device::new("alice") };
    assert_eq!((device.page(&mut db).len(), device.has_more), (4, false));
}

#[test]
fn a_page_ends_once_past_max_page_bytes() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("UPDATE books SET title = repeat('x', 3000); SET syncfeed.max_page_bytes = '4kB'");
    assert_eq!((alice.page(&mut db).len(), alice.has_more), (2, true));
    db.run("SET syncfeed.max_page_bytes = 1");
    assert_eq!((alice.page(&mut db).len(), alice.has_more), (1, false));
}

#[test]
fn a_cursor_can_be_used_again() {
    let (_cluster, mut db, alice) = books("");
    db.run("DELETE FROM books WHERE id = 1");
    for mut device in [alice.clone(), alice] {
        assert_eq!(device.sync_ops(&mut db), ["delete books 1"]);
    }
}

#[test]
fn an_owner_or_key_change_deletes_the_old_identity() {
    let (_cluster, mut db, mut alice) = books("");
    let mut bob = Device::new("bob");
    bob.sync(&mut db);
    db.run("UPDATE books SET user_id = 'bob' WHERE id = 1; UPDATE books SET id = 9 WHERE id = 2; UPDATE books SET user_id = NULL WHERE id = 3");
    assert_eq!(
        alice.sync_ops(&mut db),
        ["delete books 1", "delete books 2", "delete books 3", "upsert books 9"]
    );
    assert_eq!(bob.sync_ops(&mut db), ["upsert books 1"]);
}

#[test]
fn referenced_tables_come_first_and_tables_can_change_between_pages() {
    let (_cluster, mut db, _) = books("");
    db.run(
        "CREATE TABLE annotations (id int PRIMARY KEY, user_id text, book int REFERENCES books);
         INSERT INTO annotations VALUES (1, 'alice', 1), (2, 'alice', 1); CALL sync_track('annotations', 'user_id')",
    );
    let mut device = Device::new("alice");
    let tables: Vec<_> = device
        .sync(&mut db)
        .into_iter()
        .filter(|change| change.op == "reset")
        .map(|change| change.table)
        .collect();
    assert_eq!(tables, ["books", "annotations"]);

    db.run("UPDATE books SET page = 1; UPDATE annotations SET book = 2");
    device.page_size = 2;
    device.page(&mut db);
    device.only = Some("{annotations}".into());
    assert_eq!(device.sync_ops(&mut db), ["upsert annotations 1", "upsert annotations 2"]);
    device.only = None;
    assert_eq!(
        device.sync_ops(&mut db),
        ["reset books", "upsert books 1", "upsert books 2", "upsert books 3"]
    );
}

#[test]
fn a_round_with_nothing_left_ends_in_one_progress_row() {
    let (_cluster, mut db, _) = books("");
    let mut device = Device { page_size: 3, ..Device::new("alice") };
    device.page(&mut db);
    db.run("SET syncfeed.record_deletes = off; DELETE FROM books WHERE id = 3");
    let cursor = device.cursor.unwrap();
    let rows = db.rows(&format!(
        "SELECT table_name, op, key, data, has_more FROM sync_changes_since('alice', '{cursor}')"
    ));
    assert_eq!(rows, ["|progress|||f"]);
    let pulled = db.one(&format!("SELECT page -> 'changes', page ->> 'cursor' <> '{cursor}' FROM sync_pull('alice', '{cursor}') page"));
    assert_eq!(pulled, "[]|t");
}

#[test]
fn sync_pull_gives_the_same_page_and_hands_an_idle_cursor_back() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("DELETE FROM books WHERE id = 1; UPDATE books SET title = E'\"\\n' WHERE id = 2");
    for cursor in [String::new(), alice.cursor.clone().unwrap()] {
        let as_rows = db.one(&format!(
            "SELECT jsonb_agg(jsonb_build_object('table', table_name, 'op', op, 'key', key, 'data', data)) FROM sync_changes_since('alice', '{cursor}')"
        ));
        assert_eq!(
            db.one(&format!("SELECT sync_pull('alice', '{cursor}')::jsonb -> 'changes'")),
            as_rows
        );
    }
    alice.sync(&mut db);
    let cursor = alice.cursor.unwrap();
    assert_eq!(
        db.one(&format!("SELECT sync_pull('alice', '{cursor}')")),
        format!(r#"{{"changes":[],"cursor":"{cursor}","has_more":false}}"#)
    );
}

#[test]
fn a_cursor_over_ten_tables_stays_under_120_characters() {
    let (_cluster, mut db) = database(&[]);
    for table in 0..10 {
        db.run(&format!("CREATE TABLE t{table} (id int PRIMARY KEY, user_id text); CALL sync_track('t{table}', 'user_id')"));
    }
    let cursor = db.one("SELECT sync_pull('alice') ->> 'cursor'");
    assert!(
        cursor.len() < 120 && cursor.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)),
        "{cursor}"
    );
}

#[test]
fn a_cursor_of_another_user_or_feed_is_refused() {
    let (_cluster, mut db, alice) = books("");
    db.run("CREATE TABLE notes (id int PRIMARY KEY, user_id text); CALL sync_track('notes', 'user_id', feed => 'other')");
    let cursor = alice.cursor.unwrap();
    for call in [
        format!("'bob', '{cursor}'"),
        format!("'Alice', '{cursor}'"),
        format!("'alice', '{cursor}', feed => 'other'"),
    ] {
        db.refuses(&format!("SELECT sync_pull({call})"), "22023");
    }
    for length in 1..cursor.len() {
        db.refuses(&format!("SELECT sync_pull('alice', '{}')", &cursor[..length]), "22023");
    }
    db.refuses("SELECT sync_pull('alice', repeat('A', 3000000))", "22023");
}

#[test]
fn the_largest_and_most_compressible_keys_page_one_by_one() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE t (id text PRIMARY KEY, user_id text); CALL sync_track('t', 'user_id');
         INSERT INTO t SELECT repeat(letter, 200000), 'alice' FROM unnest('{a,b,c}'::text[]) letter",
    ]);
    let mut device = Device { page_size: 1, ..Device::new("alice") };
    assert_eq!(device.sync(&mut db).len(), 4);
    assert_eq!(db.error("INSERT INTO t SELECT string_agg(md5(i::text), ''), 'alice' FROM generate_series(1, 100) i").code().code(), "54000");
}

/// Checksums hold, and all else is wild.
#[test]
fn forged_cursors_neither_crash_nor_widen_what_the_caller_reads() {
    let (_cluster, mut db, mut alice) = books(", exclude => '{title}'");
    db.run("INSERT INTO books SELECT id, 'bob' FROM generate_series(100, 120) id; DELETE FROM books WHERE id > 110 OR id = 1");
    db.run("UPDATE books SET page = 1");
    alice.page_size = 1;
    let mut random = seeded(5);
    let mut samples = Vec::new();
    for mut device in [alice.clone(), Device { cursor: None, ..alice.clone() }] {
        while !device.page(&mut db).is_empty() {
            samples.push(Cursor::decode(device.cursor.as_ref().unwrap()).unwrap());
        }
    }
    let (mut answered, mut refused) = (0, 0);
    for _ in 0..3000 {
        let mut cursor = random.choice(&samples).unwrap().clone();
        if let Some((_, Position::Rows { resume_at: Some(RowPlace { key, version, .. }), .. })) =
            cursor.round.as_mut().and_then(|round| round.position.as_mut())
        {
            *version = random.choice([*version, i64::MIN, i64::MAX, 0, -1]).unwrap();
            let texts = ["", "x", "\0", "-1", "99999999999", "1"].map(str::to_owned);
            *key = match random.u8(..4) {
                0 => PlaceKey::Sealed(vec![7; random.usize(..60)]),
                count => PlaceKey::Plain(
                    (1..count).map(|_| random.choice(&texts).unwrap().clone()).collect(),
                ),
            };
        }
        let mut bytes = syncfeed_cursor::unwrap(&cursor.encode().unwrap()).unwrap();
        for _ in 0..random.u8(..3) {
            let place = random.usize(21..bytes.len());
            bytes[place] = random.u8(..);
        }
        let mut device =
            Device { cursor: Some(syncfeed_cursor::wrap(bytes)), page_size: 100, ..alice.clone() };
        match device.try_page(&mut db) {
            Ok(changes) => {
                answered += 1;
                for change in changes.iter().filter(|change| change.op != "reset") {
                    assert!(
                        change.key["id"].as_i64().unwrap() <= 3
                            && change.data.get("title").is_none(),
                        "{change:?}"
                    );
                }
            }
            Err(error) => {
                refused += 1;
                assert_eq!(error.code().map(|code| code.code()), Some("22023"), "{error:?}");
            }
        }
    }
    assert!(answered > 300 && refused > 300, "{answered} answered, {refused} refused");
}
