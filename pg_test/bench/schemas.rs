//! Whether a call's cost follows its work, and not the number of partitions or of tracked tables.

use crate::measure::{Bench, Script};
use crate::reading::by_cursor;

const COUNTS: [u32; 2] = [20, 2000];
/// A push is planned for each change if its table has many partitions.
const USUAL_PLANS: &str = "-c plan_cache_mode=auto";

pub fn run(bench: &mut Bench) {
    println!("{:<52} {:>12} {:>12}  growth (middle half)", "", "20", "2,000");
    let user = bench.reader(1);
    for column in ["id", "user_id"] {
        let tables = COUNTS.map(|count| partitioned(bench, column, count));
        partitions(bench, &format!("partitions by {column}"), &tables, &user);
    }
    unrelated_ddl(bench);
}

/// One user has ids 1 to 2,000.
fn partitioned(bench: &mut Bench, column: &str, count: u32) -> String {
    let table = format!("by_{column}_{count}");
    bench.db.run(&format!(
        "CREATE TABLE {table} (LIKE book INCLUDING DEFAULTS, PRIMARY KEY (user_id, id)) PARTITION BY HASH ({column});
         DO $$ BEGIN FOR n IN 0..{count} - 1 LOOP
             EXECUTE format('CREATE TABLE {table}_%s PARTITION OF {table} FOR VALUES WITH (MODULUS {count}, REMAINDER %1$s)', n);
         END LOOP; END $$;
         INSERT INTO {table} (id, user_id) SELECT generate_series(1, 2000), reader(1)"
    ));
    bench
        .db
        .run(&format!("BEGIN; CALL sync_track('{table}', 'user_id', feed => '{table}'); COMMIT"));
    table
}

fn partitions(bench: &mut Bench, what: &str, tables: &[String; 2], user: &str) {
    let pulls = tables.each_ref().map(|table| {
        by_cursor("sync_changes_since", table, user, &bench.cursor(table, user, None))
    });
    let compare = |bench: &mut Bench, work: &str, units, scripts: &[Script; 2]| {
        let [few, many] = bench.race(units, scripts.each_ref());
        Bench::growth(&format!("{what}: {work}"), &few, &many, 2.0);
    };
    bench.db.run("SELECT pg_current_xact_id()");
    compare(bench, "empty poll", 20, &pulls);
    for table in tables {
        bench.db.run(&format!("DELETE FROM {table} WHERE id > 1000"));
    }
    compare(bench, "1,000 deletes", 3, &pulls);
    let pushes = tables.each_ref().map(|table| {
        let change = "json_build_object('table', :feed::text, 'op', 'upsert', 'key', json_build_object('user_id', :user::text, 'id', id), \
                      'data', json_build_object('page', :n::int))";
        let sql = format!("SELECT * FROM sync_push(:user, (SELECT json_agg({change}) FROM generate_series(1, 1000) id), :feed)");
        Script::new(sql).with("user", user).with("feed", table).options(USUAL_PLANS)
    });
    compare(bench, "push of 1,000", 1, &pushes);
}

fn unrelated_ddl(bench: &mut Bench) {
    let databases = COUNTS.map(|count| {
        let name = format!("tables_{count}");
        bench.db.run(&format!("CREATE DATABASE {name}"));
        let mut db = syncfeed_tests::Session::open(&bench.cluster.url(&name));
        db.run("CREATE EXTENSION pg_syncfeed; CREATE TYPE mood AS ENUM ('fine'); CREATE SCHEMA reports");
        for n in 0..count {
            db.run(&format!("CREATE TABLE t{n} (id int PRIMARY KEY, user_id text); CALL sync_track('t{n}', 'user_id', feed => 'feed {}')", n / 100));
        }
        name
    });
    for (command, rest) in [
        ("ALTER TYPE", "mood ADD VALUE 'sad'"),
        ("ALTER SCHEMA", "reports RENAME TO archive"),
        ("CREATE PUBLICATION", "everything FOR ALL TABLES"),
    ] {
        let scripts = databases.each_ref().map(|name| {
            Script::new(format!("BEGIN;\n{command} {rest};\nROLLBACK;")).database(name)
        });
        let [few, many] = bench.race(50, scripts.each_ref());
        Bench::growth(&format!("tracked tables: {command}"), &few, &many, 2.0);
    }
}
