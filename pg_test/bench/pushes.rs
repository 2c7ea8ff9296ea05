//! `sync_push`, against the upserts that a server would run in its place, and against itself.

use std::time::Instant;

use syncfeed_tests::memory::{peak_memory, private_memory};

use crate::measure::{Bench, Script, mebibytes, verdict};

const FIELDS: [&str; 10] = [
    "title",
    "author",
    "format",
    "cover_url",
    "page",
    "pages",
    "finished",
    "created_at",
    "updated_at",
    "synced_at",
];

/// Whole rows, in two editions that the scripts send in turn, since a push that alters nothing writes
/// nothing. The editions differ in three columns, or in all but the clock, on which they tie.
const BATCHES: &str = "
    CREATE TABLE batches AS SELECT size, alters, edition, (
        SELECT json_agg(json_build_object('table', table_name, 'op', op, 'key', key, 'data', data::jsonb || few || rest))::text
        FROM sync_changes_since(reader(0), NULL, size + 1, feed => 'pushed') WHERE op = 'upsert') AS changes
    FROM unnest('{1,1000,5000}'::int[]) size, unnest('{few,all}'::text[]) alters, generate_series(1, 2) edition,
         jsonb_build_object('page', edition, 'finished', edition = 1, 'synced_at', now() + edition * interval '1 s') AS few,
         LATERAL (SELECT coalesce((
             SELECT jsonb_build_object('title', title || edition, 'author', author || edition, 'format', format || edition,
                                       'cover_url', cover_url || edition, 'pages', edition, 'created_at', few -> 'synced_at')
             FROM pushed WHERE id = 10 AND alters = 'all'), '{}')) AS more (rest)";

/// The text before and after the changes, and the SQL of what follows that.
type Form<'f> = (&'f str, &'f str, &'f str);

const ARRAY: Form = ("", "", "left(:n, 0)");
const OBJECT: Form = (r#"{"changes": "#, "}", ARRAY.2);
const NOT_ATOMIC: Form = (r#"{"atomic": false, "changes": "#, "}", ARRAY.2);

fn pushing(user: &str, size: u32, alters: &str, (start, end, last): Form) -> Script {
    let batch = format!("FROM batches WHERE size = {size} AND alters = '{alters}'");
    let [load_1, load_2] = [1, 2].map(|n| {
        format!(
            "SELECT '{start}' || changes || '{end}' AS push_{n} {batch} AND edition = {n} \\gset"
        )
    });
    let [push_1, push_2] = [1, 2]
        .map(|n| format!("SELECT * FROM sync_push(:user, (:push_{n} || {last})::json, 'pushed');"));
    let sql = format!(
        "\\if :loaded = 0\n{load_1}\n{load_2}\n\\set loaded 1\n\\endif\n\\if :n % 2 = 0\n{push_1}\n\\else\n{push_2}\n\\endif"
    );
    Script::new(sql).with("user", user).with("loaded", "0")
}

/// They give the same answer as a push does: the row that won.
fn upserts(bench: &mut Bench, user: &str) -> Script {
    let upsert = format!(
        "\\set id :id % 10000 + 10
         INSERT INTO pushed (id, user_id, {}) VALUES (:id, :user, :{}) ON CONFLICT (id) DO UPDATE SET {} WHERE pushed.user_id = :user RETURNING *;\n",
        FIELDS.join(", "),
        FIELDS.join(", :"),
        FIELDS.map(|field| format!("{field} = excluded.{field}")).join(", ")
    );
    let script = Script::new(format!("BEGIN;\n{}COMMIT;", upsert.repeat(1000)))
        .with("id", "0")
        .with("user", user);
    let values = bench.db.one(&format!("SELECT {} FROM pushed WHERE id = 10", FIELDS.join(", ")));
    FIELDS
        .into_iter()
        .zip(values.split('|'))
        .fold(script, |script, (field, value)| script.with(field, value))
}

pub fn run(bench: &mut Bench) {
    bench.tracked_books("pushed", 100_000, 10, "");
    bench.db.run(&format!("CALL sync_merge_rule('pushed', 'updated_at'); {BATCHES}"));
    let user = bench.reader(0);
    let (plain, baseline) = (|size| pushing(&user, size, "few", ARRAY), upserts(bench, &user));

    let [few, all, baseline] =
        bench.race(1, [&plain(1000), &pushing(&user, 1000, "all", ARRAY), &baseline]);
    bench.target("push of 1,000 changes, against 1,000 upserts", &few, &baseline, 3.0);
    Bench::report("  altering nine columns, and not three", &all, &baseline, "");
    for (size, units, limit) in [(1, 300, 1.25), (1000, 2, 1.02)] {
        let end = format!(r#", "device": "{size}", "sequence": "#);
        let numbered = pushing(&user, size, "few", (OBJECT.0, &end, ":n || '}'"));
        let [plain, numbered] =
            bench.race(units, [&pushing(&user, size, "few", OBJECT), &numbered]);
        Bench::growth(
            &format!("push of {size}, and with device and sequence"),
            &plain,
            &numbered,
            limit,
        );
    }
    let [atomic, other] = bench
        .race(2, [OBJECT, NOT_ATOMIC].map(|form| pushing(&user, 1000, "few", form)).each_ref());
    Bench::growth("push of 1000, and one that is not atomic", &atomic, &other, 1.05);
    let [small, large] = bench.race(1, [&plain(1000).repeats(5), &plain(5000)]);
    Bench::growth("5 pushes of 1,000, and one of 5,000", &small, &large, 1.3);
    large_pushes(bench, &user);
}

/// Each is one push of new rows that is not atomic, on a new connection. `n` counts its changes.
fn large_pushes(bench: &mut Bench, user: &str) {
    bench.db.run("ALTER TABLE pushed ADD CHECK (page >= 0), ADD sequel bigint REFERENCES pushed");
    for (work, count, data) in [
        ("10,000 good changes", 10_000, "'page', n"),
        ("10,000 bad values", 10_000, "'page', 'ten'"),
        ("10,000 broken checks", 10_000, "'page', -1"),
        ("10,000 broken foreign keys", 10_000, "'sequel', -1"),
        ("5,000 of those between 5,000 good changes", 10_000, "'sequel', n % 2 * 11 - 1"),
        (
            "one of those after 9,999 good changes",
            10_000,
            "'sequel', CASE WHEN n < 10000 THEN 10 ELSE -1 END",
        ),
        ("10,000 changes of 4 kB", 10_000, "'title', repeat(md5(n::text), 128)"),
        ("one change of 40 MB", 1, "'title', repeat(md5(n::text), 1280000)"),
    ] {
        let push = bench.db.one(&format!(
            "SELECT json_build_object('atomic', false, 'changes', json_agg(json_build_object(
                 'table', 'pushed', 'op', 'insert', 'key', json_build_object('id', 1000000 + n), 'data', json_build_object({data}))))
             FROM generate_series(1, {count}) n"
        ));
        let mut db = bench.cluster.connect();
        db.run("BEGIN; SELECT sync_push('', '[]')");
        let (pid, started) = (db.pid(), Instant::now());
        let (before, parameter) = (private_memory(pid), (&push as _, postgres::types::Type::TEXT));
        let sql = format!("SELECT count(*) FROM sync_push('{user}', $1::json, 'pushed')");
        let taken =
            peak_memory(pid, || drop(db.client.query_typed(&sql, &[parameter]).unwrap())) - before;
        let (seconds, size) = (started.elapsed().as_secs_f64(), push.len() as u64);
        println!(
            "{work:<52} {seconds:9.2} s  {:6.1} MiB for {:4.1} MiB, within 4x and 16 MiB: {}",
            mebibytes(taken),
            mebibytes(size),
            verdict(taken <= 4 * size + (16 << 20))
        );
    }
}
