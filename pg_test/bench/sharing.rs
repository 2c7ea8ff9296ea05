//! Shared tables: polls and pages for a user in many groups, and what sharing costs writers.

use syncfeed_tests::memory::{peak_memory, private_memory};

use crate::measure::{Bench, Script, mebibytes, verdict};
use crate::reading::{COLUMNS, by_cursor};

/// A user is named by how many groups she is in.
const USERS: [u32; 3] = [10, 200, 2000];

/// 10,000 groups have 200 rows each, and 20 other members. The column `user_id` holds the group.
const SCHEMA: &str = "
    CREATE TABLE members (member uuid, group_id uuid, PRIMARY KEY (member, group_id));
    INSERT INTO members SELECT reader(100000 + n / 20), reader(n * 7919 % 10000) FROM generate_series(0::bigint, 199999) n;
    INSERT INTO members SELECT reader(size), reader(n * 5 - 1) FROM unnest('{10,200,2000}'::int[]) size, generate_series(1, size) n;
    CREATE FUNCTION my_groups(who uuid) RETURNS SETOF uuid STABLE BEGIN ATOMIC SELECT group_id FROM members WHERE member = who; END";

const GROUPS: &str = ", groups => 'my_groups'";

fn by_timestamp(user: &str, since: &str) -> Script {
    let sql = format!(
        "SELECT row_to_json(b) FROM (SELECT {COLUMNS} FROM shared WHERE user_id IN (SELECT group_id FROM members WHERE member = :user) \
         AND synced_at > :since ORDER BY synced_at LIMIT 1000) b"
    );
    Script::new(sql).with("user", user).with("since", since)
}

pub fn run(bench: &mut Bench) {
    bench.db.run(SCHEMA);
    bench.tracked_books("shared", 2_000_000, 10_000, GROUPS);
    bench.db.run("CALL stamp_by_hand('shared')");
    bench.db.run("VACUUM ANALYZE members");
    pages(bench);
    // The other parts' tombstones would be in the way of a small history.
    bench.db.run("TRUNCATE syncfeed.history");
    polls(bench, "empty poll");
    bench.db.run("DELETE FROM shared WHERE id > 1800000");
    bench.db.run("VACUUM shared");
    polls(bench, "empty poll, many tombstones");
    writes(bench);
    memory(bench);
}

fn pages(bench: &mut Bench) {
    for groups in USERS {
        let user = bench.reader(groups);
        let ours = by_cursor(
            "sync_changes_since",
            "shared",
            &user,
            &bench.cursor("shared", &user, Some(500)),
        );
        let [ours, baseline] = bench.race(1 + 50 / groups, [&ours, &by_timestamp(&user, "epoch")]);
        bench.target(&format!("page, {groups} groups"), &ours, &baseline, 2.5);
    }
}

fn polls(bench: &mut Bench, work: &str) {
    let users = USERS.map(|groups| bench.reader(groups));
    let cursors = users.each_ref().map(|user| bench.cursor("shared", user, None));
    let since = bench.db.one("SELECT now()");
    // As on a live server, other groups are written to after the cursors were issued.
    let others = "id IN (SELECT id FROM shared WHERE id % 5 = 0 LIMIT 2000)";
    bench.db.run(&format!(
        "UPDATE shared SET page = 1 WHERE {others}; DELETE FROM shared WHERE {others}"
    ));
    for ((groups, user), cursor) in USERS.into_iter().zip(&users).zip(&cursors) {
        let ours = by_cursor("sync_changes_since", "shared", user, cursor);
        let [ours, baseline] =
            bench.race(12_000 / (groups + 30), [&ours, &by_timestamp(user, &since)]);
        bench.target(&format!("{work}, {groups} groups"), &ours, &baseline, 1.5);
    }
}

fn writes(bench: &mut Bench) {
    bench.tracked_books("of_groups", 100_000, 200, GROUPS);
    bench.tracked_books("of_users", 100_000, 200, "");
    bench.db.run("INSERT INTO members SELECT reader(200000 + n), reader(0) FROM generate_series(1, 200000) n");
    for (work, units, sql) in [
        ("insert", 400, "INSERT INTO @ (id, user_id) VALUES (1000000 + :n::bigint, reader(0))"),
        ("update", 400, "UPDATE @ SET page = page + 1 WHERE id = 1000000 + :n::bigint"),
        ("delete", 400, "DELETE FROM @ WHERE id = 1000000 + :n::bigint"),
        (
            "bulk delete",
            3,
            "\\set high :n * 1000\n\\set low :high - 999\nDELETE FROM @ WHERE id BETWEEN :low AND :high",
        ),
    ] {
        let scripts = ["of_groups", "of_users"].map(|table| Script::new(sql.replace('@', table)));
        let [shared, owned] = bench.race(units, scripts.each_ref());
        bench.target(&format!("shared {work}, against an owned one"), &shared, &owned, 0.95);
    }
}

fn memory(bench: &mut Bench) {
    let user = bench.reader(100_000_000);
    bench.db.run(&format!(
        "INSERT INTO members SELECT '{user}', reader(n) FROM generate_series(10000, 109999) n"
    ));
    let cursor = bench.cursor("shared", &user, None);
    bench.db.run("DELETE FROM shared WHERE id = 1");
    let mut session = bench.cluster.connect();
    let pid = session.pid();
    session.run("SELECT sync_pull(reader(10), NULL, 1, feed => 'shared')");
    let before = private_memory(pid);
    let poll = || {
        let sql = "SELECT sync_pull($1::text, $2, feed => 'shared')";
        for _ in 0..5 {
            session.client.execute(sql, &[&user, &cursor]).unwrap();
        }
    };
    let growth = mebibytes(peak_memory(pid, poll)) - mebibytes(before);
    let characters = cursor.len() as f64 / 1e5;
    println!(
        "100,000 groups: {characters:.1} characters each in a cursor, {growth:.1} MiB, under 30.5 (32 MB): {}",
        verdict(growth < mebibytes(32_000_000))
    );
}
