//! Pages and polls, against the timestamp query on the same rows.

use syncfeed_tests::Cluster;
use syncfeed_tests::memory::{peak_memory, private_memory};

use crate::measure::{Bench, Script, mebibytes, verdict};

pub const COLUMNS: &str = "id, user_id, title, author, format, cover_url, page, pages, finished, created_at, updated_at, synced_at";

fn by_timestamp(bench: &mut Bench, table: &str) -> String {
    let columns = bench.db.one(&format!(
        "SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '{table}'::regclass AND attnum > 0 AND attname <> 'sync_version'"
    ));
    format!(
        "SELECT row_to_json(b) FROM (SELECT {columns} FROM {table} WHERE user_id = :user AND synced_at > :since ORDER BY synced_at LIMIT 1000) b"
    )
}

pub fn by_cursor(function: &str, feed: &str, user: &str, cursor: &str) -> Script {
    let call = format!("{function}(:user, :cursor, feed => '{feed}')");
    let sql = if function == "sync_pull" {
        format!("SELECT {call}")
    } else {
        format!("SELECT * FROM {call}")
    };
    Script::new(sql).with("user", user).with("cursor", cursor)
}

/// Other users write and delete after the cursor was issued, as on a live server. Otherwise the poll
/// would know from its snapshot alone that nothing is new.
pub fn others_write(bench: &mut Bench, table: &str, user: &str) {
    let others = format!("id IN (SELECT id FROM {table} WHERE user_id <> '{user}' LIMIT 2000)");
    bench.db.run(&format!(
        "UPDATE {table} SET page = 1 WHERE {others}; DELETE FROM {table} WHERE {others}"
    ));
}

const FUNCTIONS: [&str; 2] = ["sync_changes_since", "sync_pull"];
const AS_APP: &str = "-c role=app";

/// The tables of shapes.sql.
const SHAPES: [(&str, &str); 5] = [
    ("clustered", "rows stored together"),
    ("narrow", "4 narrow columns"),
    ("wide", "40 columns"),
    ("structured", "jsonb, arrays and so on"),
    ("long_texts", "2 kB texts"),
];

pub fn run(bench: &mut Bench) {
    println!("{:<52} {:>12} {:>12}  speed-up (middle half)", "", "ours", "baseline");
    let user = bench.reader(1);
    bench.tracked_books("books", 500_000, 200, "");
    bench.db.run(&format!(
        "CALL stamp_by_hand('books');
         CREATE ROLE app; GRANT SELECT ON books TO app; ALTER TABLE books ENABLE ROW LEVEL SECURITY;
         CREATE FUNCTION me() RETURNS uuid LANGUAGE sql STABLE RETURN current_setting('app.id')::uuid;
         CREATE POLICY own ON books USING (user_id = (SELECT me())); CALL sync_set_identity('me');
         ALTER DATABASE postgres SET app.id = '{user}'"
    ));
    bench.db.run(include_str!("shapes.sql"));
    for table in SHAPES.map(|(table, _)| table).into_iter().chain(["parted"]) {
        bench.db.run(&format!("CALL stamp_by_hand('{table}'); CALL sync_track('{table}', 'user_id', feed => '{table}')"));
        bench.db.run(&format!("VACUUM ANALYZE {table}"));
    }
    pages(bench, &user);
    polls(bench, &user);
    page_memory(bench);
}

/// Races both functions against a baseline. The target is for the first, which is the slower.
fn compare(bench: &mut Bench, work: &str, units: u32, scripts: [Script; 3], must_reach: f64) {
    let [rows, document, baseline] = bench.race(units, scripts.each_ref());
    bench.target(work, &rows, &baseline, must_reach);
    Bench::report("  sync_pull", &document, &baseline, "");
}

fn scripts(feed: &str, user: &str, cursor: &str, baseline: String, since: &str) -> [Script; 3] {
    let [rows, document] = FUNCTIONS.map(|function| by_cursor(function, feed, user, cursor));
    [rows, document, Script::new(baseline).with("user", user).with("since", since)]
}

fn pages(bench: &mut Bench, user: &str) {
    let mut page = |table, shape, options, must_reach| {
        let cursor = bench.cursor(table, user, Some(500));
        let all = scripts(table, user, &cursor, by_timestamp(bench, table), "epoch");
        compare(bench, &format!("page, {shape}"), 6, all.map(|it| it.options(options)), must_reach);
    };
    page("books", "12 columns", "", 4.0);
    SHAPES.into_iter().for_each(|(table, shape)| page(table, shape, "", 2.5));
    page("books", "row-level security", AS_APP, 2.5);
    page("parted", "8 partitions", "", 2.5);

    let bare = "SELECT count(title) FROM (SELECT title FROM books WHERE user_id = :user ORDER BY sync_version, id LIMIT 1000) b";
    let both = [bare.to_owned(), by_timestamp(bench, "books")]
        .map(|sql| Script::new(sql).with("user", user).with("since", "epoch"));
    let [bare, baseline] = bench.race(6, both.each_ref());
    Bench::report("the bare index scan", &bare, &baseline, "the limit for a page");
}

fn polls(bench: &mut Bench, user: &str) {
    let ten: Vec<String> = (0..10).map(|number| format!("books_{number}")).collect();
    for table in &ten {
        bench.db.run(&format!("CALL make_books('{table}', 30000, 100); CALL stamp_by_hand('{table}'); CALL sync_track('{table}', 'user_id', feed => 'ten'); ANALYZE {table}"));
    }
    let union = Vec::from_iter(ten.iter().map(|table| format!("({})", by_timestamp(bench, table))));
    let since = bench.db.one("SELECT now()");
    let [of_one, of_ten, of_parts] = [
        ("books", by_timestamp(bench, "books")),
        ("ten", union.join(" UNION ALL ")),
        ("parted", by_timestamp(bench, "parted")),
    ]
    .map(|(feed, baseline)| scripts(feed, user, &bench.cursor(feed, user, None), baseline, &since));
    for table in ten.iter().map(String::as_str).chain(["books", "parted"]) {
        others_write(bench, table, user);
    }

    compare(bench, "empty poll, 1 table", 500, of_one.clone(), 1.0);
    let guarded = of_one.clone().map(|script| script.options(AS_APP));
    compare(bench, "empty poll, row-level security", 500, guarded, 1.0);
    compare(bench, "empty poll, 10 tables", 250, of_ten, 2.0);
    compare(bench, "empty poll, 8 partitions", 250, of_parts, 1.0);
    bench.db.run("UPDATE books SET page = 2 WHERE id = 1");
    compare(bench, "one-row poll, 1 table", 500, of_one, 1.0);
}

fn page_memory(bench: &mut Bench) {
    bench.tracked_books("one_reader", 100_000, 1, "");
    for call in ["* FROM sync_changes_since", "sync_pull"] {
        let mut session = bench.cluster.connect();
        let (pid, page) = (session.pid(), |size: u32| {
            format!("SELECT {call}(reader(0), NULL, {size}, feed => 'one_reader')")
        });
        session.run(&page(1));
        let before = private_memory(pid);
        let peak = peak_memory(pid, || (0..5).for_each(|_| session.run(&page(100_000))));
        let growth = mebibytes(peak) - mebibytes(before);
        println!(
            "memory of a full 8 MiB page, {}: {growth:.1} MiB, under 24: {}",
            call.trim_start_matches("* FROM "),
            verdict(growth < 24.0)
        );
    }
}

pub fn mirror(bench: &mut Bench) {
    let mut script =
        std::process::Command::new(syncfeed_tests::repository().join("pg_test/bench/mirror.sh"));
    let path =
        format!("{}:{}", bench.cluster.install.bindir.display(), std::env::var("PATH").unwrap());
    script
        .arg(std::env::var("SYNCFEED_MIRROR").unwrap())
        .env("PATH", path)
        .env("PGHOST", bench.cluster.path())
        .env("PGUSER", "postgres")
        .env("PGDATABASE", "postgres");
    print!("{}", Cluster::run(&mut script));
}

/// The JavaScript client, which starts a cluster of its own from the extension that is built.
pub fn browser(_: &mut Bench) {
    let mut script =
        std::process::Command::new(syncfeed_tests::repository().join("clients/js/bench/run"));
    print!("{}", Cluster::run(script.env("SYNCFEED_NO_BUILD", "1").env_remove("SYNCFEED_DEBUG")));
}
