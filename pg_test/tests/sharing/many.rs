//! A user with very many groups.

use serde_json::json;
use syncfeed_tests::NOTHING;
use syncfeed_tests::memory::{peak_memory, private_memory};

use super::*;

/// User n is in the groups 1 to n. The first and the last of 100,000 have a row.
fn counted(group_type: &str, as_group: &str) -> (Cluster, Session) {
    database(&[&format!(
        "CREATE FUNCTION up_to(who int) RETURNS SETOF {group_type} IMMUTABLE BEGIN ATOMIC SELECT {as_group} FROM generate_series(1, who) n; END;
         CREATE TABLE posts (id int PRIMARY KEY, team {group_type}); INSERT INTO posts SELECT n, {as_group} FROM unnest('{{1,100000}}'::int[]) n;
         CALL sync_track('posts', 'team', groups => 'up_to')"
    )])
}

#[test]
fn a_poll_of_the_most_groups_ends_in_one_call_within_its_memory_and_its_cursor_size() {
    for (group_type, as_group) in [("uuid", "md5(n::text)::uuid"), ("bigint", "n::bigint << 40")] {
        let (_cluster, mut db) = counted(group_type, as_group);
        let without_groups = synced("0", &mut db).cursor.unwrap().len();
        let (pid, mut device) = (db.pid(), Device { page_size: 2, ..Device::retaining("100000") });
        let before = private_memory(pid);
        let peak = peak_memory(pid, || {
            for _ in 0..2 {
                device.page(&mut db);
                assert!(device.cursor.as_ref().unwrap().len() <= without_groups + 12 * 100_000);
            }
            assert!(!device.has_more);
            db.run("DELETE FROM posts WHERE id = 100000");
            assert_eq!(device.page(&mut db).len(), 1);
            assert!(!device.has_more);
        });
        assert!(peak - before < 32 << 20, "{} MB", (peak - before) >> 20);
        assert_eq!(device.sync_ops(&mut db), NOTHING);
    }
}

#[test]
fn repeats_take_no_memory() {
    let (_cluster, mut db) = database(&["
        CREATE EXTENSION citext; CREATE TABLE posts (id int PRIMARY KEY, team citext);
        CREATE FUNCTION teams(int) RETURNS SETOF citext IMMUTABLE BEGIN ATOMIC SELECT repeat('a', 100 + generate_series(1, $1) % 3); END;
        CALL sync_track('posts', 'team', groups => 'teams'); SELECT sync_pull(1)"]);
    let pid = db.pid();
    let before = private_memory(pid);
    let peak = peak_memory(pid, || assert_eq!(db.rows("SELECT FROM sync_groups(300000)").len(), 3));
    assert!(peak - before < 8 << 20, "{} MB", (peak - before) >> 20);
}

#[test]
fn the_limit_is_for_all_functions_together_after_narrowing() {
    let (_cluster, mut db) = counted("int", "n");
    assert!(db.refuses("SELECT sync_pull(100001)", "54000").message().contains("up_to"));
    let mut device =
        Device { request: Some(json!({"groups": {"up_to": [100_000]}})), ..Device::new("1000000") };
    assert_eq!(device.sync_ops(&mut db), ["reset posts", "upsert posts 100000"]);
    db.run("CREATE FUNCTION one(int) RETURNS SETOF int IMMUTABLE BEGIN ATOMIC SELECT 1; END; CALL sync_share('posts', 'id', 'one')");
    db.refuses("SELECT sync_pull(100000)", "54000");
    db.run("SELECT sync_pull(99999)");
}

#[test]
fn one_walk_of_a_small_history_and_probes_of_a_large_one_find_the_same() {
    let (_cluster, mut db) = counted("int", "n");
    for others in [0, 20_000] {
        db.run("INSERT INTO posts SELECT n, n FROM generate_series(2, 41) n");
        let mut device = synced("40", &mut db);
        db.run(&format!(
            "INSERT INTO posts SELECT -n, -n FROM generate_series(1, {others}) n; DELETE FROM posts WHERE id < 0 OR id BETWEEN 2 AND 41"
        ));
        assert_eq!(device.clone().sync(&mut db).len(), 39);
        db.run("CALL sync_prune('0')");
        assert_eq!(device.sync_ops(&mut db), [r#"retain posts {"team":[1]}"#]);
    }
}
