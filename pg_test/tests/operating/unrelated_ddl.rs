//! DDL that touches no tracked table costs the same however many there are.

use syncfeed_tests::*;

/// The buffers of the catalogs and of the extension's tables that the statement reads, with its event triggers.
fn buffers(db: &mut Session, statement: &str) -> i64 {
    let so_far = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM unnest(:oids::oid[]) oid";
    let oids = db.one("SELECT array_agg(oid) FROM pg_class WHERE oid < 16384 OR relnamespace = 'syncfeed'::regnamespace");
    let so_far = so_far.replace(":oids", &format!("'{oids}'"));
    // Any DDL has the connection read its configuration again, if it must.
    db.run("BEGIN; CREATE SCHEMA first");
    let before: i64 = db.one(&so_far).parse().unwrap();
    db.run(statement);
    let after: i64 = db.one(&so_far).parse().unwrap();
    db.run("ROLLBACK");
    after - before
}

#[test]
fn ddl_on_types_schemas_and_publications_reads_no_tracked_table() {
    let (_cluster, mut db) = database(&[
        "CREATE TYPE mood AS ENUM ('fine'); CREATE SCHEMA reports; CREATE PUBLICATION everything FOR ALL TABLES",
    ]);
    let statements = [
        "ALTER TYPE mood ADD VALUE 'sad'",
        "ALTER TYPE mood RENAME VALUE 'fine' TO 'well'",
        "DROP TYPE mood",
        "ALTER SCHEMA reports RENAME TO archive",
        "CREATE PUBLICATION another FOR ALL TABLES",
        "ALTER PUBLICATION everything SET (publish = 'insert')",
        "DROP PUBLICATION everything",
    ];
    let [few, many] = [0..1, 1..30].map(|tables| {
        for n in tables {
            db.run(&format!("CREATE TABLE t{n} (id int PRIMARY KEY, user_id text); CALL sync_track('t{n}', 'user_id')"));
        }
        statements.map(|statement| buffers(&mut db, statement).min(buffers(&mut db, statement)))
    });
    assert!(few.iter().zip(many).all(|(few, many)| many < few * 3 / 2 + 50), "{few:?} {many:?}");
}
