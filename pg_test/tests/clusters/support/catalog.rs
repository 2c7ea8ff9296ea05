//! Compares what two ways of installing the extension leave in the catalog.

use syncfeed_tests::Cluster;

/// The whole schema as pg_dump writes it, once the extension's objects are no longer its members.
pub fn schema(cluster: &Cluster) -> Vec<String> {
    let mut db = cluster.connect();
    let mut lines = db.rows(
        "SELECT extversion, extconfig::regclass[], extcondition, ARRAY(
             SELECT pg_describe_object(classid, objid, 0) FROM pg_depend WHERE deptype = 'e' AND refobjid = oid ORDER BY 1)
         FROM pg_extension WHERE extname = 'pg_syncfeed'",
    );
    db.run("DELETE FROM pg_depend USING pg_extension WHERE deptype = 'e' AND refobjid = oid AND extname = 'pg_syncfeed'");
    let dump = Cluster::run(cluster.command("pg_dump").arg("--schema-only"));
    // psql's \restrict lines hold a random key.
    lines.extend(dump.lines().filter(|line| !line.starts_with('\\')).map(str::to_owned));
    lines
}

/// Fails at the first line that differs.
#[track_caller]
pub fn assert_same_schema(found: &[String], wanted: &[String], advice: &str) {
    for (found, wanted) in found.iter().zip(wanted) {
        assert_eq!(found, wanted, "{advice}");
    }
    assert_eq!(found.len(), wanted.len(), "{advice}");
}
