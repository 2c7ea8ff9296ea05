//! The pg_cron recipe, with a real pg_cron.

use syncfeed_tests::{Cluster, markdown};

#[test]
#[ignore = "needs pg_cron, which scripts/test provides for Debian's Postgres"]
fn pg_cron_prunes() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    let available = db.one("SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'");
    assert_eq!(available, "1", "this Postgres has no pg_cron");
    let restart = || cluster.pg_ctl(&["restart", "-m", "fast"]);
    db.run("ALTER SYSTEM SET shared_preload_libraries = pg_cron");
    // ALTER SYSTEM takes only settings that the connection has heard of.
    db.run("SET cron.host = ''");
    db.run(&format!("ALTER SYSTEM SET cron.host = '{}'", cluster.path().display()));
    restart();

    let page = crate::read("docs/operating.md");
    let recipe = markdown::labelled(&page, "sql pg_cron")[0];
    cluster.connect().run(&format!(
        "CREATE EXTENSION pg_cron; {recipe}
         SELECT cron.alter_job(jobid, schedule => '@reboot') FROM cron.job;
         CREATE TABLE books (id int PRIMARY KEY, user_id text); CALL sync_track('books', owner => 'user_id');
         INSERT INTO books VALUES (1, 'alice'), (2, 'alice'); DELETE FROM books;
         UPDATE syncfeed.history SET written_at = now() - interval '31 days' WHERE key = '[\"1\"]'"
    ));
    restart();

    let mut db = cluster.connect();
    db.wait_for("SELECT count(end_time) > 0 FROM cron.job_run_details");
    assert_eq!(db.one("SELECT status, return_message FROM cron.job_run_details"), "succeeded|CALL");
    assert_eq!(db.one("SELECT tombstones FROM sync_tables"), "1");
}
