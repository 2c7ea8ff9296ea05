//! Runs examples/recipes, and checks docs/recipes.md against them. The recipe for PostgREST is tested in clients/js,
//! which has a stand-in for that server.

mod alembic;
mod django;
mod drivers;
mod drizzle;
mod manual;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use syncfeed_tests::{Cluster, repository};
use tempfile::TempDir;

const SCHEMA: &str = include_str!("../../../examples/recipes/schema.sql");

/// A shell line, to be run in `folder` with the recipes' libraries and the cluster's `DATABASE_URL`.
fn shell(cluster: &Cluster, folder: &Path, line: &str) -> Command {
    static PYTHON_BIN: LazyLock<String> = LazyLock::new(|| {
        Cluster::run(&mut Command::new(repository().join("scripts/setup-recipes")))
    });
    // A demo would wait for ever for a notification that never comes.
    let mut command = Command::new("timeout");
    command
        .args(["120", "sh", "-ec", line])
        .current_dir(folder)
        .env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("PATH", format!("{}:{}", PYTHON_BIN.trim(), std::env::var("PATH").unwrap()));
    command.env(
        "DATABASE_URL",
        format!("postgresql://postgres@/postgres?host={}", cluster.path().display()),
    );
    command
}

/// A copy of one recipe's folder, which a test may edit.
struct Recipe(TempDir);

impl Recipe {
    fn copy(name: &str) -> Self {
        let (recipes, copy) = (repository().join("examples/recipes"), TempDir::new().unwrap());
        Cluster::run(
            Command::new("cp").arg("-R").arg(recipes.join(name).join(".")).arg(copy.path()),
        );
        symlink(recipes.join("node_modules"), copy.path().join("node_modules")).unwrap();
        Self(copy)
    }

    #[track_caller]
    fn edit(&self, file: &str, old: &str, new: &str) {
        let path = self.0.path().join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{file} lacks {old}");
        fs::write(path, text.replace(old, new)).unwrap();
    }

    /// What a shell line, which must succeed there, prints on both of its outputs.
    #[track_caller]
    fn run(&self, cluster: &Cluster, line: &str) -> String {
        Cluster::run(&mut shell(cluster, self.0.path(), &format!("exec 2>&1; {line}")))
    }
}
