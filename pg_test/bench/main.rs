//! `make bench` and `make bench-adoption`. Arguments name the parts to run.

mod adoption;
mod chart;
mod filters;
mod growth;
mod losses;
mod measure;
mod parents;
mod pushes;
mod reading;
mod schemas;
mod sharing;
mod writing;

use std::time::Instant;

use measure::Bench;

type Part = (&'static str, fn(&mut Bench));

const PARTS: [Part; 11] = [
    ("reading", reading::run),
    ("writing", writing::run),
    ("watermarks", writing::watermarks),
    ("push", pushes::run),
    ("growth", growth::run),
    ("losses", losses::run),
    ("mirror", reading::mirror),
    ("sharing", sharing::run),
    ("parents", parents::run),
    ("filters", filters::run),
    ("browser", reading::browser),
];

/// These take minutes each, and run only when they are named.
const SLOW_PARTS: [Part; 3] =
    [("adoption", adoption::run), ("filling", parents::fill), ("schemas", schemas::run)];

fn main() {
    let named: Vec<String> = std::env::args().skip(1).collect();
    let find = |name: &String| {
        let found = PARTS.into_iter().chain(SLOW_PARTS).find(|(known, _)| known == name);
        found.unwrap_or_else(|| panic!("the benchmark has no part \"{name}\""))
    };
    let parts = if named.is_empty() { PARTS.to_vec() } else { named.iter().map(find).collect() };
    let mut bench = Bench::start();
    println!("{}", bench.db.one("SELECT version()"));
    let release = bench.db.one("SELECT extversion FROM pg_extension WHERE extname = 'pg_syncfeed'");
    println!("pg_syncfeed {release}");
    for (name, run) in parts {
        println!("\n{name}");
        let started = Instant::now();
        run(&mut bench);
        println!("({name} took {:.0} s)", started.elapsed().as_secs_f64());
    }
    if named.is_empty() {
        std::fs::write(
            syncfeed_tests::repository().join("docs/benchmark.svg"),
            chart::draw(&bench.charted),
        )
        .unwrap();
    }
}
