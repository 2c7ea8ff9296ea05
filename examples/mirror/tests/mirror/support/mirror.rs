//! The command under test, and the file that it writes.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use rusqlite::Connection;
use rusqlite::types::Value;
use syncfeed_tests::memory::status_bytes;
use syncfeed_tests::process::{KillOnDrop, failure};
use syncfeed_tests::{Cluster, wait_until};
use tempfile::TempDir;

use super::token;

pub struct Mirror {
    pub program: PathBuf,
    pub source: String,
    /// `--user` or `--token`, and its value.
    pub identity: [String; 2],
    folder: TempDir,
}

impl Mirror {
    pub const PROGRAM: &str = env!("CARGO_BIN_EXE_syncfeed-mirror");

    /// Alice's mirror of the cluster's database.
    pub fn of(cluster: &Cluster) -> Self {
        Self::from_url(&cluster.url("postgres"))
    }

    /// Alice's mirror of a database or a server.
    pub fn from_url(url: &str) -> Self {
        let identity = if url.starts_with("http") {
            ["--token".into(), token("alice")]
        } else {
            ["--user".into(), "alice".into()]
        };
        let folder = TempDir::new().unwrap();
        Self { program: Self::PROGRAM.into(), source: url.into(), identity, folder }
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("mirror.db")
    }

    pub fn command(&self, options: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().arg(&self.source).arg(self.file()).args(&self.identity).args(options);
        command
    }

    /// Runs it to its end, and returns the counts of its summary.
    #[track_caller]
    pub fn sync(&self) -> String {
        self.sync_with(&[])
    }

    #[track_caller]
    pub fn sync_with(&self, options: &[&str]) -> String {
        Cluster::run(&mut self.command(options))
            .trim_start_matches("up to date: ")
            .trim_end()
            .into()
    }

    /// Asserts that it fails, with these words in its message.
    #[track_caller]
    pub fn refuses(&self, options: &[&str], words: &str) {
        let message = failure(&mut self.command(options));
        assert!(message.contains(words), "{message}");
    }

    pub fn start(&self, options: &[&str]) -> Running {
        let log = self.folder.path().join("output");
        let output = File::create(&log).unwrap();
        let child = self
            .command(options)
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        Running { child: KillOnDrop(child), log }
    }

    pub fn sqlite(&self) -> Connection {
        Connection::open(self.file()).unwrap()
    }

    #[track_caller]
    pub fn run(&self, sql: &str) {
        self.sqlite().execute_batch(sql).unwrap();
    }

    /// A table's definition, its recorded columns, and its values with their storage classes.
    #[track_caller]
    pub fn contents(&self, table: &str) -> Vec<String> {
        let columns =
            format!("FROM _syncfeed_columns WHERE table_name = '{table}' ORDER BY position");
        let values = self.rows(&format!(r#"SELECT format('quote("%w")', sqlite_name) {columns}"#));
        let mut rows = self.rows(&format!(r#"SELECT {} FROM "{table}""#, values.join(", ")));
        rows.sort();
        rows.extend(self.rows(&format!("SELECT name, type, pk FROM pragma_table_info('{table}')")));
        rows.extend(self.rows(&format!("SELECT * {columns}")));
        rows
    }

    #[track_caller]
    pub fn assert_equals_a_fresh_one(&self, table: &str) {
        let fresh = Self::from_url(&self.source);
        fresh.sync();
        assert_eq!(self.contents(table), fresh.contents(table));
    }

    /// Each row as its values joined by `|`, like `Session::rows`.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let text = |value| match value {
            Value::Null => String::new(),
            Value::Integer(number) => number.to_string(),
            Value::Real(number) => number.to_string(),
            Value::Text(text) => text,
            Value::Blob(bytes) => hex::encode(bytes),
        };
        let db = self.sqlite();
        let mut query = db.prepare(sql).unwrap();
        let width = query.column_count();
        let rows = query.query_map([], |row| {
            Ok((0..width).map(|i| text(row.get_unwrap(i))).collect::<Vec<_>>())
        });
        rows.unwrap().map(|row| row.unwrap().join("|")).collect()
    }
}

/// The command in the background. Dropping it sends SIGKILL.
pub struct Running {
    child: KillOnDrop,
    log: PathBuf,
}

impl Running {
    pub fn output(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        wait_until(words, || {
            let ended = self.child.0.try_wait().unwrap().is_some();
            let output = self.output();
            assert!(
                output.contains(words) || !ended,
                "it ended without saying {words:?}:\n{output}"
            );
            output.contains(words)
        });
    }

    pub fn peak_kilobytes(&self) -> u64 {
        status_bytes(self.child.0.id().try_into().unwrap(), "VmHWM:") / 1024
    }
}
