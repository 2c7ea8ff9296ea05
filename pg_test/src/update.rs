//! A server that runs the last release, and is taken through the steps of an update.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::{Cluster, Install, Session};

pub struct Update {
    pub cluster: Cluster,
    /// These tests change the files of one spare installation, so they take turns.
    _turn: File,
}

fn extension_files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("pg_syncfeed"))
        .map(|entry| entry.path())
}

/// Replaces the files as a package does: a process that has the old library mapped keeps it.
fn replace_extension(target: &Install, source: &Install) {
    for folder in [Install::libraries, Install::scripts] {
        let (from, to) = (folder(source), folder(target));
        extension_files(&to).for_each(|file| fs::remove_file(file).unwrap());
        for file in extension_files(&from) {
            fs::copy(&file, to.join(file.file_name().unwrap())).unwrap();
        }
    }
}

/// Whether the connection runs a library whose file has since been replaced.
fn has_old_library(db: &mut Session) -> bool {
    db.one("SELECT strpos(pg_read_file('/proc/self/maps'), 'pg_syncfeed.so (deleted)') > 0") == "t"
}

fn version(db: &mut Session) -> String {
    db.one("SELECT extversion FROM pg_extension WHERE extname = 'pg_syncfeed'")
}

impl Update {
    /// A cluster in which the last release has created the extension.
    pub fn start() -> Self {
        let spare = Install::named_by("SYNCFEED_SPARE_BINDIR");
        let turn = File::create(spare.bindir.join("update.lock")).unwrap();
        turn.lock().unwrap();
        replace_extension(&spare, &Install::named_by("SYNCFEED_RELEASE_BINDIR"));
        // Autovacuum's open transactions would make some changes come twice.
        Self { cluster: Cluster::start_on(spare, &["autovacuum = off"]), _turn: turn }
    }

    /// Installs today's files. Returns a connection from before, which keeps the old library, and one
    /// from after.
    pub fn install_files(&self) -> (Session, Session) {
        let connect = || {
            let mut db = self.cluster.connect();
            // This loads the library, and fills its cache of tracked tables.
            db.run("SELECT sync_pull('alice')");
            db
        };
        let mut old = connect();
        replace_extension(&self.cluster.install, &Install::current());
        let mut new = connect();
        assert!(has_old_library(&mut old) && !has_old_library(&mut new));
        (old, new)
    }

    /// Runs ALTER EXTENSION UPDATE from a new connection, as the manual says to.
    pub fn update_catalog(&self) {
        let mut db = self.cluster.connect();
        assert_ne!(version(&mut db), env!("CARGO_PKG_VERSION"));
        db.run("ALTER EXTENSION pg_syncfeed UPDATE");
        assert_eq!(version(&mut db), env!("CARGO_PKG_VERSION"));
    }
}
