//! Runs examples/recipes, and checks docs/recipes.md against them.

mod alembic;
mod drivers;
mod manual;
mod postgrest;

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use syncfeed_tests::{Cluster, repository};

const SCHEMA: &str = include_str!("../../../examples/recipes/schema.sql");

/// A shell line, to be run in `folder` with the recipes' libraries and the cluster's `DATABASE_URL`.
fn shell(cluster: &Cluster, folder: &Path, line: &str) -> Command {
    static PYTHON_BIN: LazyLock<String> = LazyLock::new(|| {
        Cluster::run(&mut Command::new(repository().join("scripts/setup-recipes")))
    });
    // A demo would wait for ever for a notification that never comes.
    let mut command = Command::new("timeout");
    command.args(["120", "sh", "-c", line]).current_dir(folder).env("PYTHONDONTWRITEBYTECODE", "1");
    command.env("PATH", format!("{}:{}", PYTHON_BIN.trim(), std::env::var("PATH").unwrap()));
    command.env(
        "DATABASE_URL",
        format!("postgresql://postgres@/postgres?host={}", cluster.path().display()),
    );
    command
}
