//! A table's filter is its owner's code, whoever reads or writes.

use super::*;

/// Its function says whom it runs as, and tries to leave a setting behind.
fn nosy_filter() -> (Cluster, Session) {
    let (cluster, mut db, _) = books("");
    db.run(
        "CREATE ROLE keeper; CREATE ROLE app; GRANT CREATE ON SCHEMA public TO keeper; ALTER TABLE books OWNER TO keeper; SET ROLE keeper;
         CREATE FUNCTION nosy(id int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
         BEGIN
             RAISE NOTICE '% %', current_user, current_setting('search_path');
             PERFORM set_config('work_mem', '77kB', false);
             PERFORM set_config('role', 'none', false) WHERE id = 666;
             RETURN id <> 2;
         END $$",
    );
    db.run(&track("nosy(id) AND nosy(7)"));
    (cluster, db)
}

#[test]
fn it_runs_as_the_tables_owner_and_leaves_nothing_behind() {
    let (cluster, _keeper) = nosy_filter();
    for statement in [
        "SELECT sync_pull('alice')",
        "SELECT sync_check()",
        "UPDATE books SET page = 1",
        "DELETE FROM books WHERE id = 1",
        "ALTER TABLE books RENAME id TO number",
        "ALTER FUNCTION nosy RENAME TO curious",
    ] {
        let mut superuser = cluster.connect();
        superuser.run(statement);
        let mut said = superuser.notices();
        said.retain(|notice| !notice.contains("is reset"));
        said.dedup();
        assert_eq!(said, ["NOTICE: keeper pg_catalog, pg_temp"], "{statement}");
        assert_eq!(
            superuser.one("SELECT current_user = session_user, current_setting('work_mem')"),
            "t|4MB"
        );
    }
    cluster.connect().refuses("INSERT INTO books VALUES (666)", "42501");
}

#[test]
fn a_reader_needs_its_columns_and_not_its_functions() {
    let (_cluster, mut db) = nosy_filter();
    db.run("REVOKE EXECUTE ON FUNCTION nosy FROM PUBLIC; GRANT SELECT (id, user_id, sync_version) ON books TO app");
    db.run("CALL sync_track('books', 'user_id', columns => '{id}', filter => 'nosy(id) AND page IS NULL'); SET ROLE app");
    assert!(db.refuses("SELECT sync_pull('alice')", "42501").message().contains("\"page\""));
    db.run("SET ROLE keeper; GRANT SELECT (page) ON books TO app; SET ROLE app");
    assert_eq!(
        Device::new("alice").sync_ops(&mut db),
        ["reset books", "upsert books 1", "upsert books 3"]
    );
    db.refuses("SELECT syncfeed.passes_filter('books'::regclass, 1, 1)", "42501");
}
