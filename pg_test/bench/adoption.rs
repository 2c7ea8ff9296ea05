//! Our two CALLs and the careful hand-written migration, each on a table that takes upserts throughout.

use std::process::Stdio;
use std::time::{Duration, Instant};

use syncfeed_tests::Session;
use syncfeed_tests::memory::peak_memory;
use syncfeed_tests::process::KillOnDrop;

use crate::measure::{Bench, Script, Spread, mebibytes, verdict};

const ROWS: u32 = 3_800_000;
const ROUNDS: usize = 3;
const CALLS: [(&str, &str); 2] = [
    ("sync_track", "CALL sync_track('library', owner => 'user_id')"),
    ("sync_track_time", "CALL sync_track_time('library', backfill_from => '{updated_at}')"),
];

/// A nullable column, batches along the key that skip locked rows, the index, and the trigger last.
const BY_HAND: [&str; 5] = [
    "ALTER TABLE library ADD synced_at timestamptz",
    "DO $$ DECLARE done bigint := 0; BEGIN WHILE done IS NOT NULL LOOP
         WITH batch AS (SELECT id FROM library WHERE id > done AND synced_at IS NULL ORDER BY id LIMIT 10000 FOR NO KEY UPDATE SKIP LOCKED),
              filled AS (UPDATE library SET synced_at = updated_at WHERE id = ANY (ARRAY(TABLE batch)) RETURNING id)
         SELECT max(id) INTO done FROM filled;
         COMMIT;
     END LOOP; END $$",
    "CREATE INDEX CONCURRENTLY ON library (user_id, synced_at)",
    "CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON library FOR EACH ROW EXECUTE FUNCTION stamp()",
    "UPDATE library SET synced_at = updated_at WHERE synced_at IS NULL",
];

struct Cost {
    seconds: f64,
    wal_mib: f64,
    memory_mib: f64,
}

fn cost(session: &mut Session, name: &str, statements: &[&str]) -> Cost {
    session.run("CHECKPOINT");
    let (pid, lsn, started) =
        (session.pid(), session.one("SELECT pg_current_wal_insert_lsn()"), Instant::now());
    let memory_mib = mebibytes(peak_memory(pid, || {
        statements.iter().for_each(|statement| session.run(statement))
    }));
    let seconds = started.elapsed().as_secs_f64();
    let wal_mib = session
        .one(&format!("SELECT (pg_current_wal_insert_lsn() - '{lsn}') / 2 ^ 20"))
        .parse()
        .unwrap();
    println!(
        "{name:<40} {seconds:6.1} s {wal_mib:7.0} MiB of WAL {memory_mib:6.1} MiB in the caller"
    );
    Cost { seconds, wal_mib, memory_mib }
}

/// Upserts of two rows each, 200 a second, until it is dropped. One that waits 250 ms for a lock fails.
fn start_traffic(bench: &mut Bench, rows: u32, options: &'static str) -> KillOnDrop {
    bench.db.run(&format!("DROP TABLE IF EXISTS library; CALL make_books('library', {rows}, 5000); ALTER TABLE library DROP synced_at"));
    bench.db.run("VACUUM ANALYZE library");
    let row = |name| format!("\\set {name} random(1, {}) * 4 + :client_id\n", rows / 4 + 1000);
    let sql = "INSERT INTO library (id, user_id) VALUES (:a, reader(1)), (:b::bigint + 2, reader(1)) ON CONFLICT (id) DO UPDATE SET page = library.page + 1, updated_at = now()";
    let script = Script::new(row("a") + &row("b") + sql).clients(2).options(options);
    let child = bench
        .pgbench(&script, 0)
        .args(["-R", "200", "-T", "3600"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    bench
        .db
        .wait_for("SELECT count(*) = 2 FROM pg_stat_activity WHERE application_name = 'pgbench'");
    KillOnDrop(child)
}

const STRICT: &str = "-c lock_timeout=250 -c synchronous_commit=on";

pub fn run(bench: &mut Bench) {
    let traffic = start_traffic(bench, ROWS / 10, STRICT);
    let mut session = bench.cluster.connect();
    let small = CALLS.map(|(name, call)| {
        let mut reader = bench.cluster.connect();
        reader.run("BEGIN; SELECT FROM library LIMIT 1");
        let reading = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_secs(4));
            reader.run("COMMIT");
        });
        let cost = cost(&mut session, &format!("{name}, a tenth, 4 s reader"), &[call]);
        reading.join().unwrap();
        cost
    });
    drop(traffic);

    // Whoever goes first also pays for new WAL files and untouched memory, so the order turns about.
    let rounds: Vec<([Cost; 2], Cost)> = (0..ROUNDS)
        .map(|round| {
            let first = (round % 2 == 0).then(|| by_hand(bench));
            (by_calls(bench), first.unwrap_or_else(|| by_hand(bench)))
        })
        .collect();
    let log = bench.cluster.log();
    let failures =
        log.lines().filter(|line| line.contains("STATEMENT:  INSERT INTO library")).count();
    println!(
        "\nwrites that failed, deadlocked or waited 250 ms for a lock during our CALLs: {failures}: {}",
        verdict(failures == 0)
    );
    let median = |ratio: &dyn Fn(&[Cost; 2], &Cost) -> f64| {
        Spread::of(rounds.iter().map(|(ours, by_hand)| ratio(ours, by_hand)).collect())
    };
    for (what, ratio, must_reach) in [
        ("sync_track, faster by", median(&|ours, by_hand| by_hand.seconds / ours[0].seconds), 5.0),
        (
            "sync_track, less WAL by",
            median(&|ours, by_hand| by_hand.wal_mib / ours[0].wal_mib),
            5.0,
        ),
        (
            "sync_track_time, faster by",
            median(&|ours, by_hand| by_hand.seconds / ours[1].seconds),
            1.0,
        ),
    ] {
        println!(
            "{what} {ratio}, must reach {must_reach}x: {}",
            verdict(ratio.median >= must_reach)
        );
    }
    let growth = median(&|ours, _| ours[1].memory_mib / small[1].memory_mib);
    println!("memory with tenfold rows {growth}, within 1.3x: {}", verdict(growth.median <= 1.3));
}

fn by_calls(bench: &mut Bench) -> [Cost; 2] {
    let traffic = start_traffic(bench, ROWS, STRICT);
    let mut session = bench.cluster.connect();
    let costs = CALLS.map(|(name, call)| cost(&mut session, name, &[call]));
    drop(traffic);
    costs
}

/// Its failed writes stay out of the log, which counts ours.
fn by_hand(bench: &mut Bench) -> Cost {
    let traffic = start_traffic(bench, ROWS, "-c synchronous_commit=on -c log_min_messages=fatal");
    let cost = cost(&mut bench.cluster.connect(), "by hand", &BY_HAND);
    drop(traffic);
    cost
}
