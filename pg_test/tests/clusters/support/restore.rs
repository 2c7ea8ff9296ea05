//! Dumps the database `postgres`, and restores it.

use std::path::PathBuf;
use std::process::Command;

use syncfeed_tests::{Cluster, Session};

#[derive(Clone, Copy)]
pub enum Format {
    Plain,
    Custom,
    Parallel,
}

pub struct Dump {
    format: Format,
    path: PathBuf,
}

/// A warning counts as a failure too.
#[track_caller]
fn run_cleanly(command: &mut Command) {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    let complaints = printed.lines().filter(|line| !line.contains("NOTICE:"));
    assert!(output.status.success() && complaints.count() == 0, "{command:?}\n{printed}");
}

impl Dump {
    #[track_caller]
    pub fn take(source: &Cluster, format: Format, options: &[&str]) -> Self {
        let path = source.path().join("dump");
        let format_options: &[&str] = match format {
            Format::Plain => &["--format=plain"],
            Format::Custom => &["--format=custom"],
            Format::Parallel => &["--format=directory", "--jobs=3"],
        };
        run_cleanly(
            source
                .command("pg_dump")
                .args(format_options)
                .args(options)
                .arg("--no-sync")
                .arg("-f")
                .arg(&path),
        );
        Self { format, path }
    }

    #[track_caller]
    pub fn restore_into(&self, target: &Cluster, database: &str, options: &[&str]) -> Session {
        let (program, format_options): (&str, &[&str]) = match self.format {
            Format::Plain => ("psql", &["-X", "--set=ON_ERROR_STOP=1", "--file"]),
            Format::Custom => ("pg_restore", &["--exit-on-error"]),
            Format::Parallel => ("pg_restore", &["--exit-on-error", "--jobs=4"]),
        };
        run_cleanly(
            target
                .command(program)
                .args(["-d", database])
                .args(options)
                .args(format_options)
                .arg(&self.path),
        );
        Session::open(&target.url(database))
    }

    /// Restores into a new database.
    #[track_caller]
    pub fn restore(&self, target: &Cluster) -> Session {
        target.connect().run("CREATE DATABASE restored TEMPLATE template0");
        self.restore_into(target, "restored", &[])
    }
}
