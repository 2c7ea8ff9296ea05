//! The examples of docs/mirror.md.

use std::path::Path;
use std::process::Command;

use syncfeed_tests::Cluster;
use syncfeed_tests::markdown::labelled;
use tempfile::TempDir;

use crate::support::{Mirror, reference_server, token};

const MANUAL: &str = include_str!("../../../../docs/mirror.md");

#[test]
fn each_example_prints_what_the_manual_shows() {
    let cluster = Cluster::start();
    labelled(MANUAL, "sql").into_iter().for_each(|sql| cluster.connect().run(sql));
    let (_server, server_url) = reference_server(&cluster);
    let folder = TempDir::new().unwrap();
    let path = format!("{}:/usr/bin:/bin", Path::new(Mirror::PROGRAM).parent().unwrap().display());

    let examples: Vec<&str> = labelled(MANUAL, "console")
        .into_iter()
        .flat_map(|block| block.split("$ ").skip(1))
        .collect();
    assert!(!examples.is_empty());
    for example in examples {
        let (line, shown) = example.split_once('\n').unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&folder).env_clear().env("PATH", &path);
        shell
            .env("DATABASE_URL", cluster.url("postgres"))
            .env("SERVER_URL", &server_url)
            .env("JWT", token("alice"));
        assert_eq!(Cluster::run(&mut shell), shown, "{line}");
    }
}

#[test]
fn the_manual_lists_every_option() {
    let help = Cluster::run(Command::new(Mirror::PROGRAM).arg("--help"));
    let options = help.split([' ', '\n', ',', ']']).filter(|word| word.starts_with("--"));
    for option in options.filter(|option| !["--help", "--version"].contains(option)) {
        assert!(MANUAL.contains(&format!("| `{option}")), "{option}");
    }
}
