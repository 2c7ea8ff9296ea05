//! The file follows the database.

use std::process::Command;

use syncfeed_tests::Cluster;

use crate::support::{Mirror, assert_has_her_books, library};

#[test]
fn the_first_run_brings_only_her_rows_and_the_next_only_what_changed() {
    let (cluster, mut db) = library(25);
    let mirror = Mirror::of(&cluster);
    assert_eq!(mirror.sync_with(&["--page-size", "2"]), "25 upserted, 0 deleted, 1 reset");
    assert_has_her_books(&mirror, &mut db);
    assert_eq!(mirror.sync(), "0 upserted, 0 deleted, 0 reset");

    db.run(
        "UPDATE books SET title = NULL WHERE id IN (0, 1);
         DELETE FROM books WHERE id = 2;
         UPDATE books SET user_id = 'bob' WHERE id = 3;
         UPDATE books SET id = 100 WHERE id = 4",
    );
    assert_eq!(mirror.sync(), "2 upserted, 3 deleted, 0 reset");
    assert_has_her_books(&mirror, &mut db);
}

#[test]
fn recomputing_90_days_of_old_rows_brings_exactly_those_rows() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run(
        "CREATE TABLE daily (user_id text, day date, minutes int, updated_at timestamptz, PRIMARY KEY (user_id, day));
         INSERT INTO daily SELECT name, day, 10, day FROM unnest('{alice,bob}'::text[]) name,
             generate_series('2022-01-01'::timestamptz, '2023-12-31', '1 day') day;
         CALL sync_track('daily', owner => 'user_id')",
    );
    let mirror = Mirror::of(&cluster);
    assert_eq!(mirror.sync(), "730 upserted, 0 deleted, 1 reset");
    mirror.run(
        "CREATE TABLE arrivals (day);
         CREATE TRIGGER note AFTER INSERT ON daily BEGIN INSERT INTO arrivals VALUES (new.day); END",
    );

    // updated_at stays old, so a timestamp client would see none of it.
    let mut recomputed = db.rows(
        "UPDATE daily SET minutes = extract(doy FROM day) WHERE day BETWEEN '2022-01-01' AND '2022-03-31' RETURNING day",
    );
    recomputed.sort();
    recomputed.dedup();
    assert_eq!(mirror.sync(), "90 upserted, 0 deleted, 0 reset");
    assert_eq!(mirror.rows("SELECT day FROM arrivals ORDER BY day"), recomputed);
    let all = "SELECT day, minutes FROM daily WHERE user_id = 'alice' ORDER BY day";
    assert_eq!(mirror.rows(all), db.rows(all));
}

#[test]
fn a_reset_with_new_columns_rebuilds_the_table() {
    let (cluster, mut db) = library(2);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    db.run("ALTER TABLE books DROP title, ADD stars int DEFAULT 5");
    assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset");
    assert_eq!(mirror.rows("SELECT * FROM books ORDER BY id"), ["1|alice|5", "2|alice|5"]);
}

#[test]
fn a_reset_with_the_same_columns_drops_the_rows_and_keeps_the_readers_index() {
    let (cluster, mut db) = library(2);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    mirror.run("CREATE INDEX by_title ON books (title)");
    db.run("TRUNCATE books; INSERT INTO books VALUES (9, 'alice', 'Emma')");
    assert_eq!(mirror.sync(), "1 upserted, 0 deleted, 1 reset");
    assert_eq!(mirror.rows("SELECT id FROM books INDEXED BY by_title"), ["9"]);
}

#[test]
fn clearing_the_cursor_restores_a_table_that_was_dropped_from_the_file() {
    let (cluster, mut db) = library(2);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    mirror.run("DROP TABLE books");
    db.run("DELETE FROM books WHERE id = 1");
    mirror.refuses(&[], "no such table: books");
    mirror.run("UPDATE _syncfeed_state SET cursor = NULL");
    mirror.sync();
    assert_has_her_books(&mirror, &mut db);
}

#[test]
fn following_applies_changes_while_a_reader_holds_its_snapshot() {
    let (cluster, mut db) = library(3);
    let mirror = Mirror::of(&cluster);
    let mut running = mirror.start(&["--follow", "--interval", "1"]);
    running.wait_for("3 upserted");
    let reader = mirror.sqlite();
    let count =
        || reader.query_row("SELECT count(*) FROM books", [], |row| row.get::<_, i64>(0)).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    assert_eq!(count(), 3);

    db.run("DELETE FROM books WHERE id = 2");
    running.wait_for("1 deleted");
    assert_has_her_books(&mirror, &mut db);
    assert_eq!(count(), 3);
}

#[test]
fn memory_does_not_grow_with_the_number_of_rows() {
    let (cluster, mut db) = library(0);
    db.run("ALTER DATABASE postgres SET syncfeed.max_page_bytes = '512kB'");
    let mut peak_after_adding = |first: u32, last: u32| {
        db.run(&format!(
            "INSERT INTO books SELECT n, 'alice', repeat('x', 1500) FROM generate_series({first}, {last}) n"
        ));
        let mirror = Mirror::of(&cluster);
        let mut running = mirror.start(&["--follow"]);
        running.wait_for(&format!(": {last} upserted"));
        running.peak_kilobytes()
    };
    let (of_3_megabytes, of_30_megabytes) =
        (peak_after_adding(1, 2000), peak_after_adding(2001, 20_000));
    assert!(
        of_30_megabytes < of_3_megabytes + 4000,
        "{of_3_megabytes} kB, then {of_30_megabytes} kB"
    );
}

#[test]
fn progress_shows_on_a_terminal_only_and_not_when_quiet() {
    let (cluster, _db) = library(1500);
    let on_terminal = |options: &str| {
        let mirror = Mirror::of(&cluster);
        let line = format!(r#""$PROGRAM" "$SOURCE" "$FILE" --user alice {options}"#);
        let mut script = Command::new("script");
        script
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
            .env("PROGRAM", Mirror::PROGRAM);
        Cluster::run(script.env("SOURCE", &mirror.source).env("FILE", mirror.file()))
    };
    let shown = on_terminal("");
    assert!(shown.contains("1,501 changes in"), "{shown:?}");
    assert_eq!(on_terminal("--quiet"), "");
    assert_eq!(Mirror::of(&cluster).command(&[]).output().unwrap().stderr, b"");
}
