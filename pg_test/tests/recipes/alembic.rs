//! Alembic's migrations around a tracked table.

use std::fs;
use std::process::Command;

use syncfeed_tests::{Cluster, Device, repository};
use tempfile::TempDir;

use crate::{manual, shell};

/// A copy of the recipe, with one piece of one file replaced.
fn edited_recipe(file: &str, old: &str, new: &str) -> TempDir {
    let copy = TempDir::new().unwrap();
    Cluster::run(
        Command::new("cp")
            .arg("-R")
            .arg(repository().join("examples/recipes/alembic/."))
            .arg(copy.path()),
    );
    let path = copy.path().join(file);
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains(old));
    fs::write(path, text.replace(old, new)).unwrap();
    copy
}

const ADD_BOOK: &str = "
import os, models, sqlalchemy, sqlalchemy.orm
with sqlalchemy.orm.Session(sqlalchemy.create_engine(os.environ['DATABASE_URL'])) as session, session.begin():
    session.add(models.Book(user_id='alice', title='Ulysses', author='Joyce'))";

#[test]
fn a_generated_migration_leaves_tracking_and_cursors_alone() {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run("DROP EXTENSION pg_syncfeed");
    manual::assert_prints_what_is_shown(&cluster, "cd alembic");
    db.run("INSERT INTO books (user_id, title) VALUES ('alice', 'Emma')");
    let mut device = Device::new("alice");
    assert_eq!(device.sync_ops(&mut db), ["reset books", "upsert books 1"]);
    let index = "SELECT to_regclass('books_sync_idx')::oid";
    let index_before = db.one(index);

    let recipe =
        edited_recipe("models.py", "    title:", "    author: Mapped[str | None]\n    title:");
    let run = |line| Cluster::run(shell(&cluster, recipe.path(), line).env("ADD_BOOK", ADD_BOOK));
    run(
        r#"alembic revision --autogenerate -m 'Add author' && alembic upgrade head && python -c "$ADD_BOOK""#,
    );
    assert_eq!(device.sync_ops(&mut db), ["upsert books 2"]);
    device.assert_mirrors(&mut db, "books", "SELECT * FROM books");
    assert_eq!(db.one(index), index_before);
    assert_eq!(db.rows("SELECT * FROM sync_check()"), [""; 0]);

    run("alembic downgrade create_books");
    assert_eq!(db.rows("SELECT * FROM books ORDER BY id"), ["1|alice|Emma", "2|alice|Ulysses"]);
}

#[test]
fn without_the_filter_autogenerate_would_drop_the_column_and_the_index() {
    let cluster = Cluster::start();
    let recipe =
        edited_recipe("migrations/env.py", ", include_schemas=True, include_name=include_name", "");
    let plan = Cluster::run(&mut shell(
        &cluster,
        recipe.path(),
        "alembic upgrade head && ! alembic check 2>&1",
    ));
    for words in ["remove_column", "sync_version", "remove_index", "books_sync_idx"] {
        assert!(plan.contains(words), "{plan}");
    }
}
