//! The code blocks of docs/recipes.md.

use std::fs;

use syncfeed_tests::{Cluster, markdown, repository};

use crate::shell;

const MANUAL: &str = include_str!("../../../docs/recipes.md");

fn blocks(language: &str) -> Vec<&'static str> {
    markdown::labelled(MANUAL, language)
}

/// Runs the command that starts with these words, and compares its output with the manual's.
#[track_caller]
pub fn assert_prints_what_is_shown(cluster: &Cluster, start: &str) {
    let mut examples = blocks("console")
        .into_iter()
        .filter_map(|block| block.strip_prefix("$ ")?.split_once('\n'));
    let (line, shown) = examples.find(|(line, _)| line.starts_with(start)).unwrap();
    assert_eq!(
        Cluster::run(&mut shell(cluster, &repository().join("examples/recipes"), line)),
        shown
    );
}

/// The commands that the manual gives for a recipe, less the one that enters its folder.
#[track_caller]
pub fn commands_in(folder: &str) -> &'static str {
    let entering = format!("cd {folder}\n");
    blocks("sh").into_iter().find_map(|block| block.strip_prefix(&entering)).unwrap()
}

#[test]
fn each_excerpt_is_in_a_recipe() {
    let unindented = |code: &str| code.lines().map(str::trim_start).collect::<Vec<_>>().join("\n");
    let recipes = [
        "schema.sql",
        "psycopg/device.py",
        "node-postgres/device.mjs",
        "postgrest/setup.sql",
        "alembic/migrations/env.py",
        "alembic/migrations/versions/track_books.py",
        "drizzle/schema.ts",
        "drizzle/drizzle.config.ts",
        "drizzle/track.sql",
        "django/library/models.py",
        "django/library/migrations/0002_track.py",
    ]
    .map(|file| {
        unindented(&fs::read_to_string(repository().join("examples/recipes").join(file)).unwrap())
    });
    for excerpt in ["sql", "python", "js", "ts"].into_iter().flat_map(blocks) {
        assert!(recipes.iter().any(|recipe| recipe.contains(&unindented(excerpt))), "{excerpt}");
    }
}
