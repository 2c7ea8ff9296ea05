use super::*;

fn chat(options: &str) -> (Cluster, Session) {
    database(&[
        "CREATE EXTENSION citext; CREATE TABLE contacts (user_id text, url citext, PRIMARY KEY (user_id, url));
         CREATE TABLE messages (id bigint PRIMARY KEY, user_id text, peer text, inbound boolean, deleted boolean);
         INSERT INTO contacts VALUES ('alice', 'Bob'), ('alice', 'carol'), ('bob', 'alice');
         INSERT INTO messages VALUES (1, 'alice', 'Bob', true, false), (2, 'alice', 'Bob', false, false), (3, 'alice', 'Bob', true, true),
                                     (4, 'alice', 'Bob', true, NULL), (5, 'bob', 'alice', true, false), (6, 'bob', 'Bob', true, false);
         CALL sync_track('contacts', 'user_id'); CALL sync_track('messages', 'user_id', soft_delete => 'deleted'); CALL sync_track_reads('contacts', 'url')",
        &format!("CALL sync_track_unread('contacts', 'messages', 'peer' {options})"),
    ])
}

#[test]
fn unread_means_inbound_undeleted_and_above_the_watermark() {
    let (_cluster, mut db) = chat(", inbound => 'inbound'");
    assert_eq!(db.rows("SELECT * FROM sync_unread_counts('alice')"), ["Bob|0|2", "carol|0|0"]);
    db.run("SELECT mark_peer_read('alice', 'bob', 1)");
    assert_eq!(
        db.rows("SELECT * FROM sync_unread_counts('alice', 'contacts')"),
        ["Bob|1|1", "carol|0|0"]
    );
    db.run("CALL sync_track_unread('contacts', 'messages', 'peer')");
    assert_eq!(db.rows("SELECT * FROM sync_unread_counts('alice')")[0], "Bob|1|2");
    assert_eq!(db.rows("SELECT * FROM sync_unread_counts('nobody')"), NOTHING);
}

#[test]
fn clamp_stops_at_the_newest_message_and_does_nothing_in_an_empty_thread() {
    let (_cluster, mut db) = chat(", clamp => true");
    assert_eq!(db.one("SELECT * FROM mark_peer_read('alice', 'BOB', 999)"), "t|Bob|4");
    assert_eq!(db.one("SELECT * FROM mark_peer_read('alice', 'BOB', 999)"), "f|Bob|4");
    assert_eq!(db.one("SELECT * FROM mark_peer_read('alice', 'carol', 999)"), "f|carol|0");
    db.refuses("SELECT mark_peer_read('alice', 'dave', 1)", "P0002");
}

#[test]
fn counting_does_not_read_the_history_that_has_been_read() {
    let (_cluster, mut db) = chat("");
    // With one thread in the statistics, the planner would read every message.
    db.run("DELETE FROM messages; INSERT INTO messages SELECT id, 'alice', 'Bob' FROM generate_series(10, 50000) id; SELECT mark_peer_read('alice', 'Bob', 49990); ANALYZE");
    assert_eq!(db.rows("SELECT * FROM sync_unread_counts('alice')"), ["Bob|49990|10", "carol|0|0"]);
    let plan: Value = serde_json::from_str(
        &db.one("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT sync_unread_counts('alice')"),
    )
    .unwrap();
    assert!(plan[0]["Plan"]["Shared Hit Blocks"].as_i64().unwrap() < 30, "{plan}");
}

#[test]
fn the_index_is_made_or_adopted_and_only_ours_is_dropped() {
    let (_cluster, mut db) = chat("");
    let indexes = "SELECT indexname FROM pg_indexes WHERE indexdef LIKE '%(user_id, peer, id)'";
    assert_eq!(db.rows(indexes), ["messages_sync_unread_idx"]);
    db.run("CALL sync_untrack_reads('contacts')");
    db.run("CREATE INDEX theirs ON messages (user_id, peer, id); CALL sync_track_reads('contacts', 'url')");
    db.refuses("SELECT sync_unread_counts('alice')", "55000");
    db.run("CALL sync_track_unread('contacts', 'messages', 'peer')");
    db.run("CALL sync_untrack('messages')");
    assert_eq!(db.rows(indexes), ["theirs"]);
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
}

#[test]
fn bad_registrations_are_refused() {
    let (_cluster, mut db) = chat("");
    for (arguments, sqlstate) in [
        ("'messages', 'contacts', 'url'", "55000"),
        ("'contacts', NULL, 'peer'", "22004"),
        ("'contacts', 'messages', 'pear'", "42703"),
        ("'contacts', 'messages', 'id'", "42804"),
        ("'contacts', 'messages', 'peer', id => 'peer'", "42804"),
        ("'contacts', 'messages', 'peer', inbound => 'peer'", "42804"),
    ] {
        db.refuses(&format!("CALL sync_track_unread({arguments})"), sqlstate);
    }
}

#[test]
fn clamp_does_not_keep_the_unread_flag_from_clearing() {
    let (_cluster, mut db) = chat(", clamp => true");
    db.run("CALL sync_track_reads('contacts', 'url', unread_flag => 'flag'); SELECT mark_peer_read('alice', 'Bob', 4); DELETE FROM messages WHERE id = 4");
    for (peer, row_id, flagged) in
        [("Bob", 3, "1"), ("Bob", 4, "0"), ("Bob", 99, "0"), ("carol", 0, "0")]
    {
        db.run(&format!("SELECT mark_peer_unread('alice', '{peer}'), mark_peer_read('alice', '{peer}', {row_id})"));
        assert_eq!(db.one("SELECT count(*) FROM contacts WHERE flag"), flagged, "{peer} {row_id}");
    }
}

#[test]
fn integer_peers_need_not_have_the_same_width() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE c (u int, p bigint, PRIMARY KEY (u, p)); CREATE TABLE m (id int PRIMARY KEY, u int, p int);
         INSERT INTO c VALUES (1, 2), (1, 5000000000); INSERT INTO m VALUES (1, 1, 2);
         CALL sync_track('c', 'u'); CALL sync_track('m', 'u'); CALL sync_track_reads('c', 'p'); CALL sync_track_unread('c', 'm', 'p', clamp => true)",
    ]);
    assert_eq!(db.rows("SELECT * FROM sync_unread_counts(1)"), ["2|0|1", "5000000000|0|0"]);
    assert_eq!(db.one("SELECT * FROM mark_peer_read(1, 2, 9)"), "t|2|1");
}

#[test]
fn counts_are_the_same_over_partitions_with_no_index_and_under_grants_and_policies() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE c (u text, p varchar(9), PRIMARY KEY (u, p)); INSERT INTO c VALUES ('alice', 'bob'), ('alice', 'carol');
         CREATE TABLE m (id int PRIMARY KEY, u text, p text, inbound boolean, gone date) PARTITION BY HASH (id);
         CREATE TABLE m0 PARTITION OF m FOR VALUES WITH (MODULUS 2, REMAINDER 0);
         CREATE TABLE m1 (gone date, inbound boolean, p text, u text, id int NOT NULL); ALTER TABLE m ATTACH PARTITION m1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
         INSERT INTO m SELECT id, 'alice', 'bob', CASE WHEN id <> 13 THEN id <> 11 END, CASE id WHEN 12 THEN current_date END FROM generate_series(1, 20) id;
         CALL sync_track('c', 'u'); CALL sync_track('m', 'u', soft_delete => 'gone'); CALL sync_track_reads('c', 'p');
         CALL sync_track_unread('c', 'm', 'p', inbound => 'inbound'); SELECT mark_peer_read('alice', 'bob', 10), mark_peer_read('alice', 'carol', 5000000000);
         CREATE ROLE app; GRANT SELECT ON c TO app; GRANT SELECT (id, u, p, gone) ON m TO app;
         CREATE FUNCTION me() RETURNS text RETURN 'alice'; CALL sync_set_identity('me')",
    ]);
    let counts = "SELECT unread FROM sync_unread_counts('alice')";
    let as_app = "GRANT SELECT ON m TO app; SET LOCAL ROLE app";
    for (setup, unread) in [
        (as_app.to_owned(), "7"),
        ("DROP INDEX m_sync_unread_idx".to_owned(), "7"),
        (
            format!(
                "ALTER TABLE m ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON m USING (id < 20); {as_app}"
            ),
            "6",
        ),
    ] {
        db.run(&format!("BEGIN; {setup}"));
        assert_eq!(db.rows(counts), [unread, "0"], "{setup}");
        db.run("ROLLBACK");
    }
    db.run("SET ROLE app");
    assert_eq!(db.error(counts).code().code(), "42501");
}
