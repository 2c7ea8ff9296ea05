//! Pages and polls, against the timestamp query on the same rows.

use syncfeed_tests::Cluster;
use syncfeed_tests::memory::{peak_memory, private_memory};

use crate::measure::{Bench, Script, mebibytes, verdict};

pub const COLUMNS: &str = "id, user_id, title, author, format, cover_url, page, pages, finished, created_at, updated_at, synced_at";

fn by_timestamp(table: &str) -> String {
    format!(
        "SELECT row_to_json(b) FROM (SELECT {COLUMNS} FROM {table} WHERE user_id = :user AND synced_at > :since ORDER BY synced_at LIMIT 1000) b"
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

pub fn run(bench: &mut Bench) {
    println!("{:<52} {:>12} {:>12}  speed-up (middle half)", "", "ours", "baseline");
    let user = bench.reader(1);
    bench.tracked_books("books", 1_000_000, 400, "");
    bench.db.run("CALL stamp_by_hand('books')");
    pages(bench, &user);
    polls(bench, &user);
    page_memory(bench);
}

fn pages(bench: &mut Bench, user: &str) {
    bench.db.run(
        "CREATE TABLE parted (LIKE book INCLUDING DEFAULTS, PRIMARY KEY (id)) PARTITION BY HASH (id);
         DO $$ BEGIN FOR n IN 0..7 LOOP EXECUTE format('CREATE TABLE parted_%s PARTITION OF parted FOR VALUES WITH (MODULUS 8, REMAINDER %1$s)', n); END LOOP; END $$;
         INSERT INTO parted (id, user_id) SELECT id, reader(id % 81) FROM generate_series(1, 200000) id;
         CALL stamp_by_hand('parted'); CALL sync_track('parted', 'user_id', feed => 'parted'); ANALYZE parted;
         CREATE ROLE app; GRANT SELECT ON books TO app; ALTER TABLE books ENABLE ROW LEVEL SECURITY;
         CREATE FUNCTION me() RETURNS uuid LANGUAGE sql STABLE RETURN current_setting('app.id')::uuid;
         CREATE POLICY own ON books USING (user_id = (SELECT me())); CALL sync_set_identity('me')",
    );
    bench.db.run(&format!("ALTER DATABASE postgres SET app.id = '{user}'"));
    let cursor = bench.cursor("books", user, Some(500));
    let baseline = Script::new(by_timestamp("books")).with("user", user).with("since", "epoch");
    let [rows, document] = ["sync_changes_since", "sync_pull"]
        .map(|function| by_cursor(function, "books", user, &cursor));
    let bare = Script::new("SELECT count(title) FROM (SELECT title FROM books WHERE user_id = :user ORDER BY sync_version, id LIMIT 1000) b").with("user", user);
    let guarded = [&rows, &baseline].map(|script| script.clone().options("-c role=app"));

    let [rows, document, baseline, bare] = bench.race(50, [&rows, &document, &baseline, &bare]);
    bench.target("1,000-row page, sync_changes_since", &rows, &baseline, 2.0);
    bench.target("1,000-row page, sync_pull", &document, &baseline, 2.0);
    Bench::report("  the bare index scan", &bare, &baseline, "the limit for a page");
    let [ours, baseline] = bench.race(25, [&guarded[0], &guarded[1]]);
    Bench::report("  under row-level security", &ours, &baseline, "");
    let ours =
        by_cursor("sync_changes_since", "parted", user, &bench.cursor("parted", user, Some(500)));
    let [ours, baseline] = bench.race(
        25,
        [&ours, &Script::new(by_timestamp("parted")).with("user", user).with("since", "epoch")],
    );
    Bench::report("  over 8 partitions", &ours, &baseline, "");
}

fn polls(bench: &mut Bench, user: &str) {
    let ten: Vec<String> = (0..10).map(|number| format!("books_{number}")).collect();
    for table in &ten {
        bench.db.run(&format!("CALL make_books('{table}', 30000, 100); CALL stamp_by_hand('{table}'); CALL sync_track('{table}', 'user_id', feed => 'ten'); ANALYZE {table}"));
    }
    let [of_one, of_ten, of_parts] =
        ["books", "ten", "parted"].map(|feed| bench.cursor(feed, user, None));
    let since = bench.db.one("SELECT now()");
    ten.iter()
        .map(String::as_str)
        .chain(["books", "parted"])
        .for_each(|table| others_write(bench, table, user));
    let baseline = |sql: String| Script::new(sql).with("user", user).with("since", &since);
    let ours = |feed, cursor| by_cursor("sync_changes_since", feed, user, cursor);

    let union = ten
        .iter()
        .map(|table| format!("({})", by_timestamp(table)))
        .collect::<Vec<_>>()
        .join(" UNION ALL ");
    let [feed, query] = bench.race(1600, [&ours("ten", &of_ten), &baseline(union)]);
    bench.target("empty poll, 10 tables", &feed, &query, 1.0);
    let one = [ours("books", &of_one), baseline(by_timestamp("books"))];
    let [feed, query] = bench.race(3500, [&one[0], &one[1]]);
    bench.target("empty poll, 1 table", &feed, &query, 0.8);
    let [feed, query] = bench.race(
        1000,
        [&one[0].clone().options("-c role=app"), &one[1].clone().options("-c role=app")],
    );
    Bench::report("  under row-level security", &feed, &query, "");
    let [feed, query] =
        bench.race(1000, [&ours("parted", &of_parts), &baseline(by_timestamp("parted"))]);
    Bench::report("  over 8 partitions", &feed, &query, "");
    bench.db.run("UPDATE books SET page = 2 WHERE id = 1");
    let [feed, query] = bench.race(3500, [&one[0], &one[1]]);
    bench.target("one-row poll, 1 table", &feed, &query, 0.8);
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
