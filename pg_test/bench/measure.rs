//! Times pgbench scripts against each other, in alternating rounds on one cluster.

use std::collections::HashSet;
use std::fmt;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use syncfeed_tests::{Cluster, Session};

const ROUNDS: usize = 11;

/// A pgbench script. `:n` counts its transactions from 1, and carries on from round to round.
#[derive(Clone)]
pub struct Script {
    sql: String,
    variables: Vec<(&'static str, String)>,
    options: &'static str,
    database: String,
    clients: u32,
    /// How many of its transactions do the work of one of the other scripts'.
    repeats: u32,
}

impl Script {
    pub fn new(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            variables: Vec::new(),
            options: "",
            database: "postgres".into(),
            clients: 1,
            repeats: 1,
        }
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.variables.push((name, value.to_owned()));
        self
    }

    /// As PGOPTIONS takes them.
    pub fn options(self, options: &'static str) -> Self {
        Self { options, ..self }
    }

    pub fn database(self, name: &str) -> Self {
        Self { database: name.to_owned(), ..self }
    }

    pub fn clients(self, clients: u32) -> Self {
        Self { clients, ..self }
    }

    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats, ..self }
    }
}

/// Microseconds for each unit of work, round by round.
pub struct Times(Vec<f64>);

/// The median, and the middle half of the rounds.
#[derive(Clone, Copy)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| values[values.len() * quarter / 4]);
        Self { low, median, high }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:5.2}x ({:.2} to {:.2})", self.median, self.low, self.high)
    }
}

impl Times {
    pub fn median(&self) -> f64 {
        Spread::of(self.0.clone()).median
    }

    pub fn over(&self, other: &Self) -> Spread {
        Spread::of(self.0.iter().zip(&other.0).map(|(own, other)| own / other).collect())
    }
}

pub struct Bench {
    pub db: Session,
    pub cluster: Cluster,
    /// The speed-ups that the chart shows.
    pub charted: Vec<(String, Spread)>,
}

pub fn verdict(holds: bool) -> &'static str {
    if holds { "holds" } else { "MISSED" }
}

pub fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

impl Bench {
    pub fn start() -> Self {
        let cluster = Cluster::start_with(&[
            "fsync = on",
            "synchronous_commit = off",
            "shared_buffers = 4GB",
            "max_wal_size = 20GB",
            "checkpoint_timeout = 1h",
            "max_connections = 550",
            "autovacuum = off",
            // Or Postgres would plan the baselines anew on every call.
            "plan_cache_mode = force_generic_plan",
            "client_min_messages = error",
        ]);
        let mut db = cluster.connect();
        db.run(include_str!("schema.sql"));
        Self { db, cluster, charted: Vec::new() }
    }

    /// Makes a tracked table that is alone in a feed of its name.
    pub fn tracked_books(&mut self, name: &str, rows: u32, users: u32, options: &str) {
        self.db.run(&format!("CALL make_books('{name}', {rows}, {users}); CALL sync_track('{name}', 'user_id', feed => '{name}' {options})"));
        self.db.run(&format!("VACUUM ANALYZE {name}"));
    }

    pub fn reader(&mut self, number: u32) -> String {
        self.db.one(&format!("SELECT reader({number})"))
    }

    /// The cursor after so many changes of a first sync; with `None`, after all of them.
    pub fn cursor(&mut self, feed: &str, user: &str, changes: Option<u32>) -> String {
        let mut cursor = String::new();
        loop {
            let size = changes.unwrap_or(10_000);
            let page = self.db.one(&format!("SELECT next_cursor, has_more FROM sync_changes_since('{user}', '{cursor}', {size}, feed => '{feed}') WHERE next_cursor <> ''"));
            cursor = page[..page.len() - 2].to_owned();
            if changes.is_some() || page.ends_with('f') {
                return cursor;
            }
        }
    }

    pub fn pgbench(&self, script: &Script, done: u32) -> Command {
        let file = self.cluster.path().join("script.sql");
        std::fs::write(&file, format!("\\set n :n + 1\n{}\n", script.sql)).unwrap();
        let mut pgbench = self.cluster.command("pgbench");
        pgbench
            .args([
                "-n",
                "-M",
                "prepared",
                "-c",
                &script.clients.to_string(),
                "-D",
                &format!("n={done}"),
                "-f",
            ])
            .arg(file);
        pgbench
            .args(script.variables.iter().map(|(name, value)| format!("-D{name}={value}")))
            .env("PGOPTIONS", script.options)
            .env("PGDATABASE", &script.database);
        pgbench
    }

    /// A connection's first transaction loads the library and fills the caches, and is not counted.
    fn microseconds(&self, script: &Script, units: u32, round: u32) -> f64 {
        let (transactions, logs) =
            (units * script.repeats + 1, self.cluster.path().join("latencies"));
        std::fs::create_dir(&logs).unwrap();
        std::fs::set_permissions(&logs, std::fs::Permissions::from_mode(0o777)).unwrap();
        let mut pgbench = self.pgbench(script, round * transactions);
        pgbench
            .args(["-t", &transactions.to_string(), "--log", "--log-prefix"])
            .arg(logs.join("log"));
        Cluster::run(&mut pgbench);
        let log = std::fs::read_to_string(logs.read_dir().unwrap().next().unwrap().unwrap().path());
        std::fs::remove_dir_all(logs).unwrap();

        // A line starts with the client, its count of transactions, and the latency.
        let (mut warmed_up, mut total) = (HashSet::new(), 0.0);
        for line in log.unwrap().lines() {
            let fields = Vec::from_iter(line.split(' '));
            if !warmed_up.insert(fields[0].to_owned()) {
                total += fields[2].parse::<f64>().unwrap();
            }
        }
        total / f64::from(units * script.clients * script.clients)
    }

    /// Each script does `units` of work in each round. The order turns about.
    pub fn race<const N: usize>(&self, units: u32, scripts: [&Script; N]) -> [Times; N] {
        let mut times = [(); N].map(|()| Times(Vec::new()));
        for round in 0..ROUNDS {
            for turn in 0..N {
                let side = if round % 2 == 0 { turn } else { N - 1 - turn };
                times[side].0.push(self.microseconds(scripts[side], units, round as u32));
            }
        }
        times
    }

    pub fn report(work: &str, ours: &Times, baseline: &Times, remark: &str) {
        println!(
            "{work:<52} {:>9.1} us {:>9.1} us  {}  {remark}",
            ours.median(),
            baseline.median(),
            baseline.over(ours)
        );
    }

    pub fn chart(&mut self, work: &str, ours: &Times, baseline: &Times, remark: &str) {
        Self::report(work, ours, baseline, remark);
        self.charted.push((work.to_owned(), baseline.over(ours)));
    }

    pub fn target(&mut self, work: &str, ours: &Times, baseline: &Times, must_reach: f64) {
        let outcome = verdict(baseline.over(ours).median >= must_reach);
        self.chart(work, ours, baseline, &format!("must reach {must_reach}x: {outcome}"));
    }

    pub fn growth(work: &str, small: &Times, large: &Times, limit: f64) {
        Self::report(
            work,
            small,
            large,
            &format!("within {limit}x: {}", verdict(large.over(small).median <= limit)),
        );
    }
}
