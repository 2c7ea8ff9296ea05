//! A `groups` function is the user's code, run inside our call.

use std::thread;

use syncfeed_tests::NOTHING;

use super::*;

fn replace_body(db: &mut Session, body: &str) {
    db.run(&format!(
        "CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE LANGUAGE plpgsql AS $$ BEGIN {body}; END $$"
    ));
}

const PLAIN: &str = "RETURN QUERY SELECT channel_id FROM members WHERE user_id = who";

#[test]
fn it_runs_once_for_a_call_however_many_tables_and_rounds_need_it() {
    let (_cluster, mut db, mut ann) = chat();
    replace_body(&mut db, &format!("RAISE NOTICE 'asked'; {PLAIN}"));
    db.run("CALL sync_track('members', 'channel_id', groups => 'my_channels')");
    ann.page_size = 3;
    ann.page(&mut db);
    db.notices();
    ann.page(&mut db);
    assert!(!ann.has_more);
    assert_eq!(db.notices(), ["NOTICE: asked"]);
}

#[test]
fn one_that_raises_or_reads_the_feed_gives_a_clean_error() {
    let (_cluster, mut db, mut ann) = chat();
    for (body, sqlstate) in [
        ("RAISE 'no' USING ERRCODE = 'AB123', HINT = 'Its own.'", "AB123"),
        ("PERFORM sync_pull(who)", "42P19"),
        ("RETURN QUERY SELECT group_id::bigint FROM sync_groups(who)", "42P19"),
        ("RETURN QUERY SELECT generate_series(1, 1000000)::bigint", "54000"),
    ] {
        replace_body(&mut db, body);
        db.refuses("SELECT sync_fetch('ann')", sqlstate);
        replace_body(&mut db, PLAIN);
        assert_eq!(ann.sync_ops(&mut db), NOTHING);
    }
    replace_body(
        &mut db,
        &format!(
            "BEGIN PERFORM sync_pull(who); EXCEPTION WHEN invalid_recursion THEN {PLAIN}; END"
        ),
    );
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
}

#[test]
fn one_that_never_ends_is_stopped_at_the_limit_or_by_a_timeout() {
    let (_cluster, mut db, _) = chat();
    let endless = |step| {
        format!(
            "CREATE OR REPLACE FUNCTION my_channels(who text) RETURNS SETOF bigint STABLE BEGIN ATOMIC
             WITH RECURSIVE counting (n) AS (SELECT 1::bigint UNION ALL SELECT n + {step} FROM counting) TABLE counting; END"
        )
    };
    db.run(&endless(1));
    db.refuses("SELECT sync_pull('ann')", "54000");
    db.run(&endless(0));
    db.run("SET statement_timeout = 100");
    assert_eq!(db.error("SELECT sync_pull('ann')").code().code(), "57014");
}

#[test]
fn the_settings_that_it_changes_are_put_back() {
    let (_cluster, mut db, mut ann) = chat();
    db.run("CREATE ROLE nobody");
    replace_body(
        &mut db,
        &format!(
            "{PLAIN}; PERFORM set_config('role', 'nobody', false), set_config('search_path', '', true)"
        ),
    );
    db.run("BEGIN");
    assert_eq!(ann.sync_ops(&mut db), NOTHING);
    assert_eq!(db.one("SELECT current_user, current_schema"), "postgres|public");
}

#[test]
fn it_sees_the_calls_snapshot_and_not_what_commits_while_it_runs() {
    let (cluster, mut db, mut ann) = chat();
    replace_body(&mut db, &format!("PERFORM pg_advisory_xact_lock(1); {PLAIN}"));
    let mut reader = cluster.connect();
    let pid = reader.pid();
    db.run("BEGIN; SELECT pg_advisory_xact_lock(1)");
    thread::scope(|scope| {
        let reading = scope.spawn(|| ann.sync_ops(&mut reader));
        db.wait_until_blocked(pid);
        join(&mut db, "ann", 3);
        db.run("COMMIT");
        assert_eq!(reading.join().unwrap(), NOTHING);
    });
    assert_eq!(ann.sync_ops(&mut db), ["upsert messages 31", "upsert messages 32"]);
}

/// Ann is a member of channel 3, and banned from it.
fn with_a_ban(db: &mut Session) {
    db.run(
        "CREATE TABLE bans (user_id text, channel_id int); INSERT INTO bans VALUES ('ann', 3); INSERT INTO members VALUES ('ann', 3)",
    );
    replace_body(db, &format!("{PLAIN} EXCEPT SELECT channel_id FROM bans WHERE user_id = who"));
}

const REWRITES: [&str; 3] = [
    "ALTER TABLE bans ALTER channel_id TYPE bigint USING channel_id + 0",
    "TRUNCATE bans; INSERT INTO bans VALUES ('ann', 3)",
    "CREATE TABLE new_bans AS TABLE bans; DROP TABLE bans; ALTER TABLE new_bans RENAME TO bans",
];

#[test]
fn behind_a_rewrite_of_the_bans_a_banned_user_stays_banned() {
    let (cluster, mut db, mut ann) = chat();
    with_a_ban(&mut db);
    let mut reader = cluster.connect();
    let pid = reader.pid();
    for rewrite in REWRITES {
        db.run(&format!("BEGIN; {rewrite}"));
        thread::scope(|scope| {
            let reading = scope.spawn(|| ann.sync_ops(&mut reader));
            db.wait_until_blocked(pid);
            db.run("COMMIT");
            assert_eq!(reading.join().unwrap(), NOTHING, "{rewrite}");
        });
    }
}

#[test]
fn a_fixed_snapshot_from_before_that_rewrite_is_told_to_try_again() {
    let (cluster, mut db, mut ann) = chat();
    with_a_ban(&mut db);
    let mut reader = cluster.connect();
    for rewrite in REWRITES {
        reader.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
        db.run(rewrite);
        reader.run("SELECT FROM bans");
        assert!(reader.refuses("SELECT sync_pull('ann')", "40001").message().contains("bans"));
        reader.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ");
        assert_eq!(ann.sync_ops(&mut reader), NOTHING);
        reader.run("COMMIT");
    }
}
