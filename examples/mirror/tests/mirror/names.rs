//! Any name that Postgres allows gets a place in the file.

use syncfeed_tests::Cluster;

use crate::support::{Mirror, library};

#[test]
fn names_with_quotes_work_through_every_kind_of_change() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    let table = r#""it's ""odd""; --""#;
    db.run(&format!(
        r#"CREATE TABLE {table} ("the ""id""" int PRIMARY KEY, "o'wner" text, "select" text, "[?]`\" text);
           CALL sync_track($${table}$$, owner => 'o''wner');
           INSERT INTO {table} VALUES (1, 'alice', 'a', 'b'), (2, 'alice', 'c', 'd')"#
    ));
    let mirror = Mirror::of(&cluster);
    assert_eq!(mirror.sync(), "2 upserted, 0 deleted, 1 reset");

    db.run(&format!(r#"ALTER TABLE {table} ADD "new ""one""" text"#));
    db.run(&format!(
        r#"DELETE FROM {table} WHERE "select" = 'a'; UPDATE {table} SET "new ""one""" = 'e'"#
    ));
    assert_eq!(mirror.sync(), "1 upserted, 1 deleted, 0 reset");
    let query = format!(r#"SELECT "the ""id""", "o'wner", "[?]`\", "new ""one""" FROM {table}"#);
    assert_eq!(mirror.rows(&query), ["2|alice|d|e"]);

    db.run(&format!(r#"ALTER TABLE {table} DROP "select""#));
    assert_eq!(mirror.sync(), "1 upserted, 0 deleted, 1 reset");
    assert_eq!(mirror.rows(&query), ["2|alice|d|e"]);
}

#[test]
fn columns_that_differ_only_in_case_stay_apart() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run(
        r#"CREATE TABLE notes (id text, "ID" int PRIMARY KEY, id_2 text);
           CALL sync_track('notes', everyone => true);
           INSERT INTO notes VALUES ('a', 1, 'b'), ('a', 2, 'b')"#,
    );
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    db.run(r#"ALTER TABLE notes ADD "Id" text"#);
    db.run(r#"DELETE FROM notes WHERE "ID" = 1; UPDATE notes SET "Id" = 'c'"#);
    mirror.sync();
    assert_eq!(mirror.rows("SELECT id, ID_2, id_2_2, Id_3 FROM notes"), ["a|2|b|c"]);
    assert_eq!(
        mirror.rows("SELECT column_name, sqlite_name FROM _syncfeed_columns ORDER BY position"),
        ["id|id", "ID|ID_2", "id_2|id_2_2", "Id|Id_3"]
    );
}

#[test]
fn a_table_whose_name_is_taken_or_reserved_gets_another() {
    let (cluster, mut db) = library(1);
    let mirror = Mirror::of(&cluster);
    mirror.sync();
    mirror.run("CREATE TABLE mine (note); INSERT INTO mine VALUES ('kept')");
    db.run("CREATE SCHEMA app");
    let tables = [
        (r#""Books""#, "Books_2"),
        ("mine", "mine_2"),
        ("_syncfeed_state", "_syncfeed_state_2"),
        ("sqlite_master", "_sqlite_master"),
        ("app.books", "app.books"),
    ];
    for (table, _) in tables {
        db.run(&format!(
            "CREATE TABLE {table} (name text PRIMARY KEY); INSERT INTO {table} VALUES ('{table}');
             CALL sync_track('{table}', everyone => true)"
        ));
    }
    mirror.sync();
    db.run("SELECT sync_resync()");
    mirror.sync();
    for (table, sqlite_name) in tables {
        assert_eq!(mirror.rows(&format!(r#"SELECT * FROM "{sqlite_name}""#)), [table]);
    }
    assert_eq!(mirror.rows("SELECT title, note FROM books, mine"), ["Book 1|kept"]);
}
