//! A file that the real last release fills, from a database that it made, carries on after both are updated.

use syncfeed_tests::{Install, Update};

use crate::support::Mirror;

#[test]
#[ignore = "needs the last release, which scripts/test builds"]
fn its_file_gets_only_what_has_changed_and_equals_a_fresh_one() {
    let update = Update::start();
    update.cluster.connect().run(
        "CREATE TABLE books (id bigint PRIMARY KEY, user_id text, price numeric, cover bytea, tags text[], is_read boolean);
         CALL sync_track('books', owner => 'user_id');
         INSERT INTO books SELECT id, 'alice', id * 1.50, '\\x00ff', '{a,b}', id > 2 FROM generate_series(1, 4) id",
    );
    let old_program = Install::named_by("SYNCFEED_RELEASE_BINDIR").bindir.join("syncfeed-mirror");
    let mut mirror = Mirror::of(&update.cluster);
    mirror.program = old_program;
    assert_eq!(mirror.sync(), "4 upserted, 0 deleted, 1 reset");

    let (_, mut db) = update.install_files();
    db.run("DELETE FROM books WHERE id = 1");
    update.update_catalog();
    assert_eq!(mirror.sync(), "0 upserted, 1 deleted, 0 reset");

    mirror.program = Mirror::PROGRAM.into();
    db.run("DELETE FROM books WHERE id = 2; UPDATE books SET price = 9.90 WHERE id = 3");
    assert_eq!(mirror.sync(), "1 upserted, 1 deleted, 0 reset");
    assert_eq!(mirror.rows("SELECT id, price FROM books ORDER BY id"), ["3|9.90", "4|6.00"]);
    mirror.assert_equals_a_fresh_one("books");
}
