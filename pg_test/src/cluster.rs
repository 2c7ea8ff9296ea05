//! Throwaway clusters. Each test has its own, so no test sees another's transactions.

use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{Uid, User};
use tempfile::TempDir;

use crate::Session;

/// A Postgres installation that has the extension.
#[derive(Clone)]
pub struct Install {
    pub bindir: PathBuf,
}

/// Postgres refuses to run as root.
fn server_account() -> Option<User> {
    Uid::effective().is_root().then(|| User::from_name("nobody").unwrap().unwrap())
}

fn server_folder(parent: &Path) -> TempDir {
    let folder = TempDir::with_prefix_in("syncfeed.", parent).unwrap();
    if let Some(account) = server_account() {
        std::os::unix::fs::chown(
            folder.path(),
            Some(account.uid.as_raw()),
            Some(account.gid.as_raw()),
        )
        .unwrap();
    }
    folder
}

impl Install {
    /// The installation under test.
    pub fn current() -> Self {
        Self::named_by("SYNCFEED_BINDIR")
    }

    /// The installation whose bin folder is in this variable.
    #[track_caller]
    pub fn named_by(variable: &str) -> Self {
        Self { bindir: crate::required_variable(variable).into() }
    }

    /// The folder of its libraries.
    pub fn libraries(&self) -> PathBuf {
        Cluster::run(self.command("pg_config").arg("--pkglibdir")).trim().into()
    }

    /// The folder of its extensions' control files and scripts.
    pub fn scripts(&self) -> PathBuf {
        Path::new(Cluster::run(self.command("pg_config").arg("--sharedir")).trim())
            .join("extension")
    }

    pub fn major(&self) -> u32 {
        let version = Cluster::run(self.command("pg_config").arg("--version"));
        version["PostgreSQL ".len()..][..2].parse().unwrap()
    }

    /// A program of this installation, or one at an absolute path, run as the server's account.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bindir.join(program));
        command.env_remove("RUST_BACKTRACE").env("LC_ALL", "C").current_dir("/");
        if let Some(account) = server_account() {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        }
        command
    }

    /// A data directory that is made once, because copying is much quicker than initdb.
    fn template(&self) -> PathBuf {
        let kept = self.bindir.join("template");
        let lock = fs::File::create(self.bindir.join("template.lock")).unwrap();
        lock.lock().unwrap();
        if !kept.exists() {
            let folder = server_folder(&self.bindir);
            self.initdb(&folder.path().join("data"), &[]);
            fs::rename(folder.keep(), &kept).unwrap();
        }
        kept.join("data")
    }

    /// Makes a data directory with a system identifier of its own.
    pub fn initdb(&self, data: &Path, options: &[&str]) {
        let usual = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"];
        Cluster::run(self.command("initdb").args(usual).args(options).arg(data));
    }
}

/// A server that listens only on a socket in its own folder, and is removed when dropped.
pub struct Cluster {
    pub install: Install,
    folder: TempDir,
}

impl Cluster {
    /// A running cluster with the extension created in the database `postgres`.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// The same, with more lines of postgresql.conf.
    pub fn start_with(settings: &[&str]) -> Self {
        Self::start_on(Install::current(), settings)
    }

    /// The same, of any installation.
    pub fn start_on(install: Install, settings: &[&str]) -> Self {
        let cluster = Self::empty(install);
        let template = cluster.install.template();
        Self::run(cluster.command("/bin/cp").arg("-a").arg(template).arg(cluster.data()));
        cluster.boot(settings);
        cluster.connect().run("CREATE EXTENSION pg_syncfeed");
        cluster
    }

    /// A folder for a cluster. The caller fills `data()`, by initdb or a base backup, and calls `boot`.
    pub fn empty(install: Install) -> Self {
        Self { install, folder: server_folder(Path::new("/tmp")) }
    }

    /// Adds the settings and starts the server.
    pub fn boot(&self, settings: &[&str]) {
        let socket = format!("unix_socket_directories = '{}'", self.path().display());
        let usual = [
            "listen_addresses = ''",
            "fsync = off",
            "shared_buffers = 32MB",
            "jit = off",
            "timezone = UTC",
        ];
        let mut file =
            fs::File::options().append(true).open(self.data().join("postgresql.conf")).unwrap();
        writeln!(file, "{socket}\n{}\n{}", usual.join("\n"), settings.join("\n")).unwrap();
        self.pg_ctl(&["start"]);
    }

    /// Restarts it on a free loopback port, with this as all of pg_hba.conf.
    pub fn listen(&self, hba: &str, settings: &[&str]) -> u16 {
        self.pg_ctl(&["stop"]);
        fs::write(self.data().join("pg_hba.conf"), hba).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.boot(
            &[&["listen_addresses = '127.0.0.1'", &format!("port = {port}")], settings].concat(),
        );
        port
    }

    pub fn pg_ctl(&self, arguments: &[&str]) {
        let log = self.path().join("log");
        Self::run(
            self.command("pg_ctl").arg("-D").arg(self.data()).arg("-l").arg(log).args(arguments),
        );
    }

    /// The folder that holds the socket, the log and the data directory.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.path().join("data")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path().join("log")).unwrap_or_default()).into_owned()
    }

    /// A program whose libpq environment points at this cluster.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.install.command(program);
        command.current_dir(self.path()).env("PGHOST", self.path()).env("PGUSER", "postgres");
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(command: &mut Command) -> String {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let printed = String::from_utf8_lossy(&output.stdout).into_owned();
        assert!(
            output.status.success(),
            "{command:?}\n{printed}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        printed
    }

    /// Feeds a script to psql, and returns all that it printed, errors included.
    pub fn psql(&self, options: &[&str], script: &str) -> String {
        fs::write(self.path().join("psql.sql"), script).unwrap();
        let mut psql = self.command("/bin/sh");
        psql.args(["-c", "\"$0\" -X -v SHOW_CONTEXT=never \"$@\" <psql.sql 2>&1"]);
        Self::run(
            psql.arg(self.install.bindir.join("psql"))
                .args(options)
                .env("PGCLIENTENCODING", "UTF8"),
        )
    }

    pub fn url(&self, database: &str) -> String {
        format!(
            "postgresql://postgres@{}/{database}",
            self.path().to_str().unwrap().replace('/', "%2F")
        )
    }

    pub fn connect(&self) -> Session {
        Session::open(&self.url("postgres"))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // It fails, harmlessly, when the test has stopped the server.
        let _ = self
            .command("pg_ctl")
            .arg("-D")
            .arg(self.data())
            .args(["stop", "-m", "immediate"])
            .output();
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<&str> = log.lines().collect();
            // A failed assertion is followed by a long backtrace.
            lines
                .iter()
                .filter(|line| line.starts_with("TRAP"))
                .for_each(|line| println!("{line}"));
            println!(
                "--- end of the server log\n{}",
                lines[lines.len().saturating_sub(15)..].join("\n")
            );
        } else {
            for crash in ["signal 11", "signal 6", "PANIC:"] {
                assert!(!log.contains(crash), "the server crashed:\n{log}");
            }
        }
    }
}
