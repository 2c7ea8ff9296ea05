//! The `filter` of `sync_track`.

use super::*;

#[test]
fn a_row_that_fails_the_filter_counts_as_deleted() {
    let (_cluster, mut db, mut alice) =
        filtered("UPDATE books SET page = id WHERE id < 3", "page > 1 AND books.title <> 'draft'");
    assert_eq!(ids(&alice), [2]);
    db.run("UPDATE books SET page = 5 WHERE id = 1; UPDATE books SET title = 'draft' WHERE id = 2");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 2", "upsert books 1"]);
    db.run("UPDATE books SET page = NULL WHERE id = 1; UPDATE books SET page = 7 WHERE id = 1");
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1"]);
    assert_eq!(
        db.one("SELECT filter FROM sync_tables"),
        "((page > 1) AND (title <> 'draft'::text))"
    );
}

#[test]
fn a_row_that_never_passed_is_never_told_of_and_one_that_stays_leaves_no_tombstone() {
    let (_cluster, mut db, mut alice) = filtered("", "title <> 'draft'");
    db.run(
        "INSERT INTO books VALUES (5, 'alice', 'draft'), (6, 'alice', NULL); UPDATE books SET page = 1 WHERE id = 5;
         UPDATE books SET id = 7 WHERE id = 6; DELETE FROM books WHERE id > 4; UPDATE books SET title = 'final' WHERE id = 1",
    );
    assert_eq!(alice.sync_ops(&mut db), ["upsert books 1"]);
    assert_eq!(db.one("SELECT tombstones FROM sync_tables"), "0");
}

#[test]
fn generated_unpublished_and_ignored_columns_and_partitions_can_be_filtered_by() {
    for (filter, options) in [
        ("twice < 10", ""),
        ("n < 5", ", exclude => '{n,twice}', skip_unchanged => true"),
        ("n < 5", ", skip_unchanged => true, ignore => '{n,twice}'"),
    ] {
        let (_cluster, mut db) = database(&[
            "CREATE TABLE books (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (n * 2) STORED) PARTITION BY LIST (id);
             CREATE TABLE one PARTITION OF books FOR VALUES IN (1);
             CREATE TABLE two (twice int GENERATED ALWAYS AS (n * 2) STORED, n int, id int NOT NULL); ALTER TABLE books ATTACH PARTITION two DEFAULT;
             INSERT INTO books VALUES (1, 1), (2, 2), (3, 9)",
            &format!("CALL sync_track('books', everyone => true, filter => '{filter}' {options})"),
        ]);
        let mut anyone = Device::new("anyone");
        assert_eq!(anyone.sync_ops(&mut db), ["reset books", "upsert books 1", "upsert books 2"]);
        db.run("UPDATE books SET n = 10 - n");
        assert_eq!(
            anyone.sync_ops(&mut db),
            ["delete books 1", "delete books 2", "upsert books 3"]
        );
        let definition = db.one("SELECT definition FROM sync_tables");
        db.run(&definition);
        assert_eq!(anyone.sync_ops(&mut db), NOTHING, "{definition}");
    }
}

#[test]
fn another_filter_resets_and_another_spelling_does_not() {
    let (_cluster, mut db, mut alice) = filtered("", "id <> 2");
    db.run(&track("  (ID != 2) -- not that one"));
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
    db.run(&format!("SET syncfeed.reset_on_ddl = off; {}", track("id <> 1")));
    assert_eq!(alice.sync_ops(&mut db), ["reset books", "upsert books 2", "upsert books 3"]);
    assert!(
        db.warnings("CALL sync_track('books', 'user_id')")[0].contains("no longer has a filter")
    );
    alice.sync(&mut db);
    assert_eq!(ids(&alice), [1, 2, 3]);
}

#[test]
fn it_means_the_same_in_every_connection() {
    let (cluster, mut db, _) = books("");
    db.run(
        r"CREATE SCHEMA mine; CREATE FUNCTION mine.is_odd(int) RETURNS boolean IMMUTABLE RETURN $1 % 2 = 1;
          UPDATE books SET title = 'a\b', deleted_at = '2020-02-01 12:00+02';
          SET search_path = mine, public; SET datestyle = 'German'; SET timezone = 'Europe/Helsinki'",
    );
    db.run(&track(r"is_odd(id) AND title = 'a\b' AND deleted_at = '01.02.2020 12:00'"));
    let mut other = cluster.connect();
    other.run(
        "CREATE SCHEMA trap; CREATE FUNCTION trap.never(text, text) RETURNS boolean IMMUTABLE RETURN false;
         CREATE OPERATOR trap.= (LEFTARG = text, RIGHTARG = text, FUNCTION = trap.never);
         SET search_path = trap, pg_catalog, public; SET standard_conforming_strings = off; SET datestyle = 'SQL, MDY'",
    );
    assert_eq!(
        Device::new("alice").sync_ops(&mut other),
        ["reset books", "upsert books 1", "upsert books 3"]
    );
}

#[test]
fn it_is_one_immutable_expression_over_the_rows_own_columns() {
    let (_cluster, mut db, mut alice) = books("");
    db.run("CREATE FUNCTION pg_temp.fleeting(int) RETURNS boolean IMMUTABLE RETURN true");
    db.run("CREATE DOMAIN pg_temp.brief AS int; CREATE EXTENSION citext; CREATE EXTENSION ltree");
    for (state, filters) in [
        (
            "42601",
            &[
                "",
                "page >",
                "true;",
                "true; DROP TABLE books",
                "true) OR (true",
                "true, true",
                "true ORDER BY 1",
                "true UNION SELECT",
                "true LIMIT 1",
                "true FROM books",
                "true AS x",
                "true GROUP BY 1",
            ][..],
        ),
        (
            "42P17",
            &[
                "deleted_at > now()",
                "random() < 2",
                "deleted_at < 'NOW'",
                "user_id = current_user",
                "deleted_at::date > '2020-01-01'",
                "pg_temp.fleeting(id)",
                "id::brief > 0",
            ],
        ),
        (
            "42703",
            &[
                "nope",
                "title = draft",
                "books IS NULL",
                "books.* IS NULL",
                "other.id = 1",
                "ctid IS NULL",
            ],
        ),
        ("42804", &["page"]),
        ("42883", &["nope(id)", "title > 1"]),
        (
            "0A000",
            &[
                "id IN (SELECT 1)",
                "generate_series(1, id) = 1",
                "title::citext IS DISTINCT FROM 'draft'",
                "nullif(text2ltree(title), 'a') IS NULL",
            ],
        ),
        ("42803", &["count(*) > 1"]),
        ("42P02", &["id = $1"]),
        ("22012", &["1 / (id - 4) < 1"]),
        ("54000", &[&"id = 1 OR ".repeat(20_000)]),
        ("54001", &[&format!("id{} > 0", " + 1".repeat(20_000))]),
    ] {
        for filter in filters {
            let error = db.refuses(&track(filter), state);
            assert!(error.message().contains("filter") && error.position().is_none(), "{error:?}");
        }
    }
    assert_eq!(alice.sync_ops(&mut db), NOTHING);
}

#[test]
fn a_row_that_it_fails_on_stops_its_writer_and_no_reader() {
    let (_cluster, mut db, mut alice) = filtered("UPDATE books SET page = 1", "100 / page > 1");
    db.refuses("INSERT INTO books VALUES (5, 'alice', '', 0)", "22012");
    db.refuses("UPDATE books SET page = 0", "22012");
    db.run("UPDATE books SET page = 100 WHERE id = 1");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
}

#[test]
fn a_push_is_answered_with_no_row_that_the_filter_hides() {
    let (_cluster, mut db, _) = filtered("", "title <> 'draft'");
    let push = |title| {
        let change = format!(
            r#"{{"table": "books", "op": "upsert", "key": {{"id": 1}}, "data": {{"title": "{title}"}}}}"#
        );
        format!(
            "SELECT outcome, data ->> 'title', data IS NULL FROM sync_push('alice', '[{change}]')"
        )
    };
    assert_eq!(db.one(&push("draft")), "applied||t");
    assert_eq!(db.one(&push("final")), "applied|final|f");
}

#[test]
fn hidden_messages_are_not_unread_and_hidden_threads_are_not_found() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE threads (user_id text, peer text, is_hidden boolean, PRIMARY KEY (user_id, peer));
         CREATE TABLE messages (id int PRIMARY KEY, user_id text, peer text, kind text, gone int);
         INSERT INTO threads VALUES ('alice', 'bob', false), ('alice', 'eve', true);
         INSERT INTO messages VALUES (1, 'alice', 'bob', 'text', 0), (2, 'alice', 'bob', 'typing', 0), (3, 'alice', 'bob', 'text', 7), (4, 'alice', 'bob', 'text', NULL);
         CALL sync_track('threads', 'user_id', filter => $$NOT is_hidden AND peer <> 'now'$$); CALL sync_track_reads('threads', 'peer');
         CALL sync_track('messages', 'user_id', filter => $$kind = 'text'$$, soft_delete => 'gone'); CALL sync_track_unread('threads', 'messages', 'peer')",
    ]);
    // With no index the count is a query.
    for ddl in ["", "DROP INDEX messages_sync_unread_idx"] {
        db.run(ddl);
        assert_eq!(db.rows("SELECT * FROM sync_unread_counts('alice')"), ["bob|0|2"]);
    }
    db.refuses("SELECT mark_peer_read('alice', 'eve', 1)", "P0002");
    assert_eq!(db.one("SELECT advanced FROM mark_peer_read('alice', 'bob', 1)"), "t");
}

#[test]
fn it_cannot_read_a_column_that_is_stamped_after_it_has_run() {
    let (_cluster, mut db, _) = filtered("", "deleted_at IS NULL");
    db.refuses("CALL sync_track_time('books', 'deleted_at')", "55000");
    db.run("CALL sync_track_time('books')");
    for filter in ["synced_at IS NULL", "sync_version = 0"] {
        db.refuses(&track(filter), "55000");
    }
}

#[test]
fn a_writers_output_formats_do_not_change_its_verdict() {
    let (_cluster, mut db, mut alice) =
        filtered("ALTER TABLE books ADD cover bytea DEFAULT ''", r"cover::text <> '\x00'");
    db.run(r"SET bytea_output = escape; UPDATE books SET cover = '\x00' WHERE id = 1; RESET bytea_output");
    assert_eq!(alice.sync_ops(&mut db), ["delete books 1"]);
}
