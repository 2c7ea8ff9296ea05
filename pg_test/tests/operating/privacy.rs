//! What a role may not see stays out of errors, and what it no longer gets is not left out in silence.

use syncfeed_tests::*;

const NOTES: &str = "
    CREATE TABLE folders (id int PRIMARY KEY, u text); INSERT INTO folders VALUES (1, 'ann'); CALL sync_track('folders', 'u');
    CREATE TABLE notes (id int PRIMARY KEY, u text, body text, folder int REFERENCES folders ON DELETE SET NULL, token text);
    INSERT INTO notes VALUES (1, 'ann', 'a', 1, 'hush'), (2, 'ann', 'b', 1, 'hush too');
    CALL sync_track('notes', 'u', exclude => '{token}'); CALL sync_track_reads('notes', 'id')";

fn push(table: &str, op: &str, data: &str) -> String {
    format!(
        r#"SELECT sync_push('ann', '[{{"table": "{table}", "op": "{op}", "key": {{"id": 1}}, "data": {{{data}}}}}]')"#
    )
}

#[test]
fn no_broken_constraint_shows_an_unpublished_column() {
    let (edit, delete) = (push("notes", "upsert", r#""body": "b""#), push("notes", "delete", ""));
    let referenced = "ADD UNIQUE (token); CREATE TABLE links AS SELECT token FROM notes;
                      ALTER TABLE links ADD FOREIGN KEY (token) REFERENCES notes (token)";
    let unique = "ALTER token TYPE text USING 'hush'; ALTER TABLE notes ADD UNIQUE (body, token)";
    for (constraint, call) in [
        ("ADD CHECK (id <> 1 OR body = 'a')", &*edit),
        (unique, &edit),
        (&format!("{unique} DEFERRABLE"), &edit),
        (&format!("{unique} INITIALLY DEFERRED"), &edit),
        (&format!("{unique} INITIALLY DEFERRED"), &format!("BEGIN; {edit}; COMMIT")),
        (referenced, &delete),
        (&format!("{referenced} INITIALLY DEFERRED"), &delete),
        ("ALTER folder SET NOT NULL", &push("folders", "delete", "")),
        (
            "ALTER token TYPE text USING 'hush'; UPDATE notes SET folder = NULL WHERE id = 2;
             ALTER TABLE notes ADD UNIQUE NULLS NOT DISTINCT (folder, token) INITIALLY DEFERRED",
            &push("folders", "delete", ""),
        ),
        ("ADD CHECK (last_read_row_id < 5)", "SELECT mark_peer_read('ann', 1, 5)"),
    ] {
        let (_cluster, mut db) = database(&[NOTES, &format!("ALTER TABLE notes {constraint}")]);
        let error = db.error(call);
        assert!(error.code().code().starts_with("23"), "{constraint}: {error}");
        assert!(!format!("{error:?}").contains("hush"), "{constraint}: {error}");
        // The application's own statements keep theirs.
        assert!(db.error("INSERT INTO folders VALUES (1)").detail().is_some());
    }
}

#[test]
fn a_table_with_nothing_private_keeps_its_details() {
    let (_cluster, mut db) =
        database(&[NOTES, "ALTER TABLE folders ADD size int CHECK (size > 0)"]);
    let error = db.error(&push("folders", "upsert", r#""size": 0"#));
    assert!(error.detail().unwrap().starts_with("Failing row"), "{error}");
}

#[test]
fn a_column_that_a_reader_lacks_is_an_error_that_names_it() {
    let (cluster, mut db, _) = books(", exclude => '{page,deleted_at}'");
    db.run(
        "CREATE TABLE tags (id int PRIMARY KEY, user_id text); CALL sync_track('tags', 'user_id'); CREATE ROLE app; GRANT SELECT ON tags TO app;
         GRANT SELECT (id, user_id, title, sync_version) ON books TO app",
    );
    let (mut app, mut alice) = (cluster.connect(), Device::new("alice"));
    app.run("SET ROLE app");
    alice.sync(&mut app);
    db.run("ALTER TABLE books ADD rating int; UPDATE books SET title = 'new' WHERE id = 1");
    let error = app.refuses("SELECT sync_pull('alice')", "42501");
    assert_eq!(error.message(), r#"permission denied for column "rating" of table "books""#);
    assert_eq!(app.one("SELECT state FROM sync_tables WHERE table_name = 'books'"), "broken");
    assert!(db.one("SELECT problem FROM sync_check()").contains(r#"role "app""#));

    db.run("GRANT SELECT (rating) ON books TO app");
    assert_eq!(alice.sync_ops(&mut app), ["upsert books 1"]);
    assert!(
        db.warnings("CALL sync_track_time('books')")[0].ends_with("has grants on single columns")
    );
    db.run("REVOKE SELECT (sync_version) ON books FROM app");
    assert_eq!(Device::new("alice").sync_ops(&mut app), ["reset tags"]);
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
}

#[test]
fn a_table_for_everyone_needs_policies_that_hide_nothing() {
    let (_cluster, mut db) = database(&[
        "CREATE ROLE app; CREATE ROLE other; CREATE TABLE genres (id int PRIMARY KEY); INSERT INTO genres VALUES (1), (2);
         GRANT SELECT ON genres TO app; ALTER TABLE genres ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON genres USING (id = 1)",
    ]);
    db.refuses("CALL sync_track('genres', everyone => true)", "55000");
    db.run("CREATE POLICY open ON genres FOR SELECT TO app USING (true)");
    db.run("CALL sync_track('genres', everyone => true)");
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
    for narrowing in [
        "DROP POLICY open ON genres",
        "ALTER POLICY open ON genres TO other",
        "ALTER POLICY open ON genres USING (false)",
        "CREATE POLICY but ON genres AS RESTRICTIVE USING (id = 1)",
    ] {
        db.run(&format!("BEGIN; {narrowing}; SET LOCAL ROLE app"));
        assert_eq!(db.one("SELECT state FROM sync_tables"), "broken");
        db.refuses("SELECT sync_pull('alice')", "55000");
        db.run("ROLLBACK");
    }
    db.run("CREATE POLICY writes ON genres AS RESTRICTIVE FOR DELETE USING (false); SET ROLE app");
    let mut alice = Device::new("alice");
    assert_eq!(alice.sync(&mut db).len(), 3);
    db.run("RESET ROLE; DELETE FROM genres WHERE id = 2; SET ROLE app");
    assert_eq!(alice.sync_ops(&mut db), ["delete genres 2"]);
}
