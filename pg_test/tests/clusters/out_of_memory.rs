//! A call that runs out of memory fails with an error. Its connection lives on, as do all others.

use std::collections::BTreeSet;

use syncfeed_cursor::{Cursor, Frontier};
use syncfeed_tests::memory::status_bytes;
use syncfeed_tests::{Cluster, Session, database};

const TABLES: &str = "
    CREATE EXTENSION hstore; CREATE TYPE pair AS (a text, b int);
    CREATE TABLE t (id int PRIMARY KEY, u text, body text, n int, list int[], doc jsonb, tags hstore, two pair, vector int2vector);
    CALL sync_track('t', 'u', notify => true); INSERT INTO t VALUES (1, 'ann');
    CREATE TABLE everybody (id numeric[] PRIMARY KEY); CALL sync_track('everybody', everyone => true);
    CREATE TABLE threads (id int PRIMARY KEY, u text, peer text); CALL sync_track('threads', 'u', feed => 'chat');
    CALL sync_track_reads('threads', 'peer');
    CREATE TABLE given (text text); ALTER TABLE given ALTER text SET STORAGE EXTERNAL";
const PULL: &str = "SELECT length(sync_pull('ann')::text)";
const PUSH: &str = "SELECT count(*) FROM given, sync_push('ann', text::json)";

fn limit_address_space(cluster: &Cluster, pid: i32, bytes: &str) {
    let options = [format!("--pid={pid}"), format!("--as={bytes}:")];
    Cluster::run(cluster.command("/usr/bin/prlimit").args(options));
}

/// The SQLSTATE of a statement in a new backend that may grow by so many bytes; empty for none.
fn outcome(cluster: &Cluster, sql: &str, spare: u64) -> String {
    let mut db = cluster.connect();
    db.run("SELECT sync_pull('nobody', tables => '{t}'); BEGIN");
    let pid = db.pid();
    limit_address_space(cluster, pid, &(status_bytes(pid, "VmSize:") + spare).to_string());
    let error = db.client.batch_execute(sql).err();
    let error = error.map(|error| {
        error.as_db_error().cloned().unwrap_or_else(|| panic!("{sql}, {spare}: {error}"))
    });
    assert!(
        error.as_ref().is_none_or(|error| error.severity() == "ERROR"),
        "{sql}, {spare}: {error:?}"
    );
    limit_address_space(cluster, pid, "unlimited");
    db.run("ROLLBACK");
    db.run("SELECT sync_pull('nobody', tables => '{t}')");
    error.map(|error| error.code().code().to_owned()).unwrap_or_default()
}

/// Gives the statement more and more memory, so that a later allocation fails each time, until it
/// ends as it would with no limit.
fn assert_fails_cleanly(cluster: &Cluster, bystander: &mut Session, sql: &str, in_the_end: &str) {
    let (mut spare, mut seen) = (1 << 20, BTreeSet::new());
    while spare < 2 << 30 && !seen.contains(in_the_end) {
        seen.insert(outcome(cluster, sql, spare));
        spare += spare / 2;
    }
    assert_eq!(seen, BTreeSet::from(["53200", in_the_end].map(String::from)), "{sql}");
    bystander.run("SELECT");
}

fn give(db: &mut Session, text: &str) {
    db.run(&format!("TRUNCATE given; INSERT INTO given SELECT {text}"));
}

#[test]
fn in_a_page() {
    let (cluster, mut db) = database(&[TABLES]);
    for values in [
        "body = repeat('x', 12e6::int)",
        "body = repeat(chr(1), 2e6::int)",
        "list = array_fill(NULL::int, '{1000000}')",
        "doc = to_jsonb(repeat('x', 8e6::int))",
    ] {
        db.run(&format!("DELETE FROM t; INSERT INTO t VALUES (1, 'ann'); UPDATE t SET {values}"));
        assert_fails_cleanly(&cluster, &mut db, PULL, "");
        assert_fails_cleanly(
            &cluster,
            &mut db,
            "SELECT count(*) FROM sync_changes_since('ann')",
            "",
        );
    }
    db.run("DELETE FROM t; INSERT INTO t SELECT id, 'ann', repeat('x', 1000) FROM generate_series(1, 7000) AS id");
    assert_fails_cleanly(
        &cluster,
        &mut db,
        "SELECT length(sync_pull('ann', page_size => 7000)::text)",
        "",
    );
}

#[test]
fn in_a_key_that_is_small_in_its_index_and_long_as_text() {
    let (cluster, mut db) =
        database(&[TABLES, "INSERT INTO everybody VALUES (array_fill(1e131000, '{60}'))"]);
    let cursor = db.one("SELECT max(next_cursor) FROM sync_changes_since('ann')");
    let first_of_two =
        "SELECT length(sync_pull('ann', page_size => 1, tables => '{everybody}')::text)";
    assert_fails_cleanly(&cluster, &mut db, first_of_two, "54000");
    assert_fails_cleanly(&cluster, &mut db, "DELETE FROM everybody", "");
    db.run("DELETE FROM everybody");
    assert_fails_cleanly(
        &cluster,
        &mut db,
        &format!("SELECT length(sync_pull('ann', '{cursor}')::text)"),
        "",
    );
}

#[test]
fn in_a_push() {
    let (cluster, mut db) = database(&[TABLES]);
    let members =
        "(SELECT string_agg(format('\"%s\": \"\"', n), ',') FROM generate_series(1, 200000) AS n)";
    let escaped = "'\"' || repeat('\\n', 3e6::int) || '\"'";
    for (data, in_the_end) in [
        (format!("'\"body\":' || {escaped}"), ""),
        (format!("'\"n\":' || {escaped}"), "22P02"),
        (format!("{escaped} || ':1'"), "42703"),
        (members.to_owned(), "42703"),
        (format!("'\"tags\":{{' || {members} || '}}'"), ""),
        (format!("'\"two\":{{' || {members} || '}}'"), "22P02"),
        ("'\"list\":[' || repeat('null,', 300000) || '1]'".to_owned(), ""),
        ("'\"list\":[' || repeat('[1],', 200000) || '[1]]'".to_owned(), ""),
        ("'\"vector\":[' || repeat('1,', 500000) || '\"x\"]'".to_owned(), "22P02"),
    ] {
        let start = r#"[{"table": "t", "op": "upsert", "key": {"id": 1}, "data": {"#;
        give(&mut db, &format!("'{start}' || {data} || '}}}}]'"));
        println!("{data}");
        assert_fails_cleanly(&cluster, &mut db, PUSH, in_the_end);
    }
    db.run("UPDATE t SET body = repeat('x', 100000)");
    give(
        &mut db,
        r#"json_agg('{"table": "t", "op": "upsert", "key": {"id": 1}, "data": {"n": 1}}'::json) FROM generate_series(1, 200)"#,
    );
    assert_fails_cleanly(&cluster, &mut db, PUSH, "");
}

#[test]
fn too_many_changes_are_refused_before_memory_is_spent_on_them() {
    let (cluster, mut db) = database(&[TABLES]);
    give(&mut db, "'[' || repeat('0,', 4e6::int) || '0]'");
    assert_eq!(outcome(&cluster, PUSH, 40 << 20), "54000");
}

#[test]
fn in_an_argument() {
    let (cluster, mut db) = database(&[TABLES]);
    give(&mut db, "repeat('X', 8e6::int)");
    for (call, in_the_end) in [
        ("length(sync_pull(text)::text)", ""),
        ("sync_pull('ann', text)", "22023"),
        ("sync_pull('ann', feed => text)", "55000"),
        ("sync_pull('ann', tables => array_fill('t'::regclass, '{1000000}'))", ""),
        ("mark_peer_read('ann', text, 1)", "P0002"),
        ("sync_resync('everybody', text)", ""),
        ("sync_resync('t', text)", ""),
        ("syncfeed.save('t', jsonb_build_object('rules', array_fill(0, '{300000}')))", "22023"),
    ] {
        assert_fails_cleanly(&cluster, &mut db, &format!("SELECT {call} FROM given"), in_the_end);
    }
}

#[test]
fn in_a_cursor_with_a_million_open_transactions() {
    let (cluster, mut db) = database(&[TABLES]);
    let genuine = Cursor::decode(&db.one("SELECT sync_pull('ann') ->> 'cursor'")).unwrap();
    let from = Frontier::new(2_000_000, (0..1_000_000).map(|id| id * 2).collect(), None);
    give(&mut db, &format!("'{}'", Cursor { from, ..genuine }.encode().unwrap()));
    for call in ["sync_pull('ann', text)", "sync_describe_cursor(text)"] {
        assert_fails_cleanly(
            &cluster,
            &mut db,
            &format!("SELECT length({call}::text) FROM given"),
            "",
        );
    }
}
