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
mod sharing;
mod writing;

use measure::Bench;

type Part = (&'static str, fn(&mut Bench));

const PARTS: [Part; 10] = [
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
];

fn main() {
    let named: Vec<String> = std::env::args().skip(1).collect();
    let mut bench = Bench::start();
    println!("{}", bench.db.one("SELECT version()"));
    let release = bench.db.one("SELECT extversion FROM pg_extension WHERE extname = 'pg_syncfeed'");
    println!("pg_syncfeed {release}");
    if named == ["adoption"] {
        return adoption::run(&mut bench);
    }
    for (name, run) in PARTS
        .into_iter()
        .filter(|(name, _)| named.is_empty() || named.iter().any(|part| part == name))
    {
        println!("\n{name}");
        run(&mut bench);
    }
    if named.is_empty() {
        std::fs::write(
            syncfeed_tests::repository().join("docs/benchmark.svg"),
            chart::draw(&bench.targets),
        )
        .unwrap();
    }
}
