//! What a parent costs: a child's insert, a move, and filling the copied column of a live table.

use std::process::Stdio;
use std::time::Instant;

use syncfeed_tests::process::KillOnDrop;

use crate::measure::{Bench, Script, Spread, verdict};

const CARDS: u32 = 100_000;
const LINKED: &str = "'user_id', parent => 'card_id'";

/// Tasks with a foreign key and its index. Those of one card lie far apart.
fn make_tasks(bench: &mut Bench, table: &str, rows: u32) {
    bench.db.run(&format!(
        "DROP TABLE IF EXISTS {table}; CREATE TABLE {table} (id bigint, card_id bigint NOT NULL, title text DEFAULT repeat('task ', 12), done boolean DEFAULT false);
         INSERT INTO {table} (id, card_id) SELECT id, 1 + id * 7919 % {CARDS} FROM generate_series(1::bigint, {rows}) id;
         ALTER TABLE {table} ADD PRIMARY KEY (id), ADD FOREIGN KEY (card_id) REFERENCES cards; CREATE INDEX ON {table} (card_id)"
    ));
    bench.db.run(&format!("VACUUM ANALYZE {table}"));
}

fn track(table: &str, arguments: &str) -> String {
    format!("CALL sync_track('{table}', {arguments}, feed => 'cards')")
}

pub fn run(bench: &mut Bench) {
    bench.tracked_books("cards", CARDS, 1000, "");
    inserts(bench);
    moves(bench);
}

fn inserts(bench: &mut Bench) {
    for table in ["linked", "plain", "middle"] {
        make_tasks(bench, table, 200_000);
    }
    bench.db.run(
        "ALTER TABLE plain ADD user_id uuid; UPDATE plain SET user_id = reader(card_id % 1000)",
    );
    bench.db.run("CREATE TABLE lowest (id bigint PRIMARY KEY, task_id bigint REFERENCES middle); INSERT INTO lowest SELECT id, id FROM middle");
    for (table, arguments) in [
        ("linked", LINKED),
        ("plain", "'user_id'"),
        ("middle", LINKED),
        ("lowest", "'user_id', parent => 'task_id'"),
    ] {
        bench.db.run(&track(table, arguments));
        bench.db.run(&format!("VACUUM ANALYZE {table}"));
    }
    let one = "(SELECT 1000000 + :n::bigint) AS ids (id)";
    let many = "generate_series(2000000 + :n::bigint * 1000, 2000999 + :n::bigint * 1000) id";
    for (work, units, ids) in [("insert", 300, one), ("bulk insert", 2, many)] {
        let card = format!("1 + id * 7919 % {CARDS}");
        let child = |table| {
            Script::new(format!("INSERT INTO {table} (id, card_id) SELECT id, {card} FROM {ids}"))
        };
        let plain = format!(
            "INSERT INTO plain (id, card_id, user_id) SELECT id, {card}, reader(({card}) % 1000) FROM {ids}"
        );
        let [linked, middle, plain] =
            bench.race(units, [&child("linked"), &child("middle"), &Script::new(plain)]);
        bench.target(&format!("a child's {work}"), &linked, &plain, 0.8);
        bench.target(&format!("a child's {work}, in a table with children"), &middle, &plain, 0.8);
    }
    bench.db.run("DROP TABLE linked, plain, middle, lowest");
}

/// Ten parents of 1,000 descendants each, against one of 10,000. A tenth of them are children.
fn moves(bench: &mut Bench) {
    bench.db.run(
        "CREATE TABLE trunks (id int PRIMARY KEY, user_id bigint); INSERT INTO trunks SELECT generate_series(0, 10), 0;
         CREATE TABLE boughs (id int PRIMARY KEY, trunk int REFERENCES trunks); CREATE TABLE twigs (id int PRIMARY KEY, bough int REFERENCES boughs);
         INSERT INTO boughs SELECT n, greatest(0, n / 100 - 9) FROM generate_series(0, 1999) n; INSERT INTO twigs SELECT n, n % 2000 FROM generate_series(0, 17999) n;
         CALL sync_track('trunks', 'user_id', feed => 'trees'); CALL sync_track('boughs', 'user_id', feed => 'trees', parent => 'trunk');
         CALL sync_track('twigs', 'user_id', feed => 'trees', parent => 'bough'); ANALYZE trunks, boughs, twigs",
    );
    let small = Script::new("UPDATE trunks SET user_id = user_id + 1 WHERE id = 1 + :n::int % 10")
        .repeats(10);
    let [small, large] = bench
        .race(1, [&small, &Script::new("UPDATE trunks SET user_id = user_id + 1 WHERE id = 0")]);
    Bench::growth("ten moves of 1,000 descendants, one of 10,000", &small, &large, 1.3);
}

const BY_HAND: &str = "
    DO $$ BEGIN FOR low IN 1..1000000 BY 10000 LOOP
        UPDATE tasks SET user_id = cards.user_id FROM cards WHERE cards.id = card_id AND tasks.id BETWEEN low AND low + 9999;
        COMMIT;
    END LOOP; END $$";

/// New tasks, edits and moves of cards, 200 a second of each. One that waits 250 ms for a lock fails.
fn start_traffic(bench: &mut Bench, options: &'static str) -> KillOnDrop {
    let sql = format!(
        "\\set card random(1, {CARDS})\n\\set task random(1, 1000000)
         INSERT INTO tasks (id, card_id) VALUES (2000000 + :n::bigint * 2 + :client_id::bigint, :card);
         UPDATE tasks SET done = true WHERE id = :task;
         UPDATE cards SET user_id = reader(:task::bigint % 1000) WHERE id = :card;"
    );
    let mut pgbench = bench.pgbench(&Script::new(sql).clients(2).options(options), 0);
    let traffic = KillOnDrop(
        pgbench.args(["-R", "200", "-T", "3600"]).stdout(Stdio::null()).spawn().unwrap(),
    );
    bench
        .db
        .wait_for("SELECT count(*) = 2 FROM pg_stat_activity WHERE application_name = 'pgbench'");
    traffic
}

/// The seconds that each statement takes, on a million tasks under traffic.
fn migrate<const N: usize>(
    bench: &mut Bench,
    options: &'static str,
    statements: [&str; N],
) -> [f64; N] {
    make_tasks(bench, "tasks", 1_000_000);
    bench.db.run("CHECKPOINT");
    let mut traffic = start_traffic(bench, options);
    let seconds = statements.map(|statement| {
        let started = Instant::now();
        bench.db.run(statement);
        started.elapsed().as_secs_f64()
    });
    assert!(traffic.0.try_wait().unwrap().is_none(), "the writers stopped");
    seconds
}

pub fn fill(bench: &mut Bench) {
    bench.db.run("DROP TABLE IF EXISTS cards CASCADE");
    bench.tracked_books("cards", CARDS, 1000, "");
    let ours = |bench: &mut Bench| migrate(bench, "-c lock_timeout=250", [&track("tasks", LINKED)]);
    let by_hand = |bench: &mut Bench| {
        let steps = ["ALTER TABLE tasks ADD user_id uuid", BY_HAND, &track("tasks", "'user_id'")];
        migrate(bench, "-c log_min_messages=fatal", steps)
    };
    let round = |round: usize| {
        let first = round.is_multiple_of(2).then(|| by_hand(bench));
        let ([ours], [_, update, tracking]) =
            (ours(bench), first.unwrap_or_else(|| by_hand(bench)));
        println!(
            "a million children: {ours:.1} s in all; by hand {update:.1} s for the UPDATE, and {tracking:.1} s to track"
        );
        (update + tracking) / ours
    };
    let speedup = Spread::of((0..3).map(round).collect());
    println!(
        "filling and tracking, faster by {speedup}, must reach 1x: {}",
        verdict(speedup.median >= 1.0)
    );
    let log = bench.cluster.log();
    let is_writer = |line: &&str| {
        ["INSERT INTO tasks (id, card_id) VALUES", "UPDATE tasks SET done", "UPDATE cards SET"]
            .iter()
            .any(|it| line.contains(it))
    };
    let failures = log.lines().filter(is_writer).count();
    println!(
        "writes that failed, deadlocked or waited 250 ms for a lock: {failures}: {}",
        verdict(failures == 0)
    );
}
