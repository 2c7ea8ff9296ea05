//! No cursor, however made, shows a row or a key of a group that the caller is not in.

use syncfeed_cursor::{Cursor, Frontier, unwrap, wrap};
use syncfeed_tests::seeded;

use super::*;

/// Ben's cursors before each change of a first sync and of a later one. Channel 3 is his alone.
fn cursors_of_ben(db: &mut Session) -> Vec<Cursor> {
    db.run(
        "ALTER TABLE messages ADD also int; CALL sync_share('messages', 'also', 'my_channels');
         INSERT INTO messages SELECT channel * 10 + n, channel, NULL, NULL, 0, channel FROM generate_series(1, 3) channel, generate_series(3, 9) n",
    );
    let (mut ben, mut cursors) = (Device { page_size: 1, ..Device::retaining("ben") }, Vec::new());
    for change in
        ["SELECT", "DELETE FROM messages WHERE id % 10 > 6; UPDATE messages SET body = 'edited'"]
    {
        db.run(change);
        ben.has_more = true;
        while ben.has_more {
            ben.page(db);
            cursors.push(Cursor::decode(ben.cursor.as_ref().unwrap()).unwrap());
        }
    }
    cursors
}

#[test]
fn another_users_cursor_with_wild_bytes_shows_only_the_callers_groups() {
    let (_cluster, mut db, _) = chat();
    let genuine = cursors_of_ben(&mut db);
    let holder = Cursor::decode(&synced("ann", &mut db).cursor.unwrap()).unwrap().holder;
    let (mut random, mut answered) = (seeded(12), 0);
    for _ in 0..3000 {
        let mut cursor = Cursor { holder, ..random.choice(&genuine).unwrap().clone() };
        if random.bool() {
            cursor.from = Frontier::new(random.i64(0..=cursor.from.bound()), Vec::new(), None);
        }
        let mut bytes = unwrap(&cursor.encode().unwrap()).unwrap();
        for _ in 0..random.u8(..3) {
            // The groups and the bookmark are in front.
            let end = if random.bool() { 16 } else { bytes.len() };
            bytes[random.usize(1..end)] =
                if random.bool() { random.u8(..4) } else { random.u8(..) };
        }
        let mut ann = Device { cursor: Some(wrap(bytes)), ..Device::retaining("ann") };
        match ann.try_page(&mut db) {
            Ok(changes) => {
                answered += 1;
                for change in changes {
                    assert!(change.key["id"].as_i64().is_none_or(|id| id < 30), "{change:?}");
                    assert!(
                        change.op != "retain" || !change.data.to_string().contains('3'),
                        "{change:?}"
                    );
                }
            }
            Err(error) => {
                assert_eq!(error.code().map(|code| code.code()), Some("22023"), "{error:?}")
            }
        }
    }
    assert!(answered > 1000, "only {answered} were answered");
}
