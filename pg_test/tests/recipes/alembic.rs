//! Alembic's migrations around a tracked table.

use syncfeed_tests::{Cluster, Device, NOTHING};

use crate::{Recipe, manual};

const ADD_BOOK: &str = r#"python -c "
import os, models, sqlalchemy, sqlalchemy.orm
with sqlalchemy.orm.Session(sqlalchemy.create_engine(os.environ['DATABASE_URL'])) as session, session.begin():
    session.add(models.Book(user_id='alice', title='Ulysses', author='Joyce'))""#;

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

    let recipe = Recipe::copy("alembic");
    recipe.edit("models.py", "    title:", "    author: Mapped[str | None]\n    title:");
    recipe.run(&cluster, "alembic revision --autogenerate -m 'Add author'; alembic upgrade head");
    recipe.run(&cluster, ADD_BOOK);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 2"]);
    device.assert_mirrors(&mut db, "books", "SELECT * FROM books");
    assert_eq!(db.one(index), index_before);
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);

    recipe.run(&cluster, "alembic downgrade create_books");
    assert_eq!(db.rows("SELECT * FROM books ORDER BY id"), ["1|alice|Emma", "2|alice|Ulysses"]);
}

#[test]
fn the_filter_hides_each_kind_of_index_that_the_extension_builds() {
    let (cluster, recipe) = (Cluster::start(), Recipe::copy("alembic"));
    let columns = "    reply_to: Mapped[int | None]\n    synced_at = mapped_column(DateTime(timezone=True))\n    title:";
    recipe.edit("models.py", "    title:", columns);
    recipe.edit(
        "models.py",
        "from sqlalchemy.orm",
        "from sqlalchemy import DateTime\nfrom sqlalchemy.orm",
    );
    recipe.run(&cluster, "alembic upgrade head");
    let mut db = cluster.connect();
    db.run(
        "ALTER TABLE books ADD reply_to int; CREATE TABLE threads (id int PRIMARY KEY, user_id varchar, UNIQUE (user_id, id));
         CALL sync_track('threads', 'user_id'); CALL sync_track_reads('threads', 'id');
         CALL sync_share('books', 'title', parent => 'reply_to', parent_table => 'threads');
         CALL sync_track_time('books'); CALL sync_track_unread('threads', 'books', 'reply_to')",
    );
    let indexes = "SELECT count(*) FROM pg_indexes WHERE indexname LIKE 'books_sync%'";
    assert_eq!(db.one(indexes), "5");
    // No model has the table of threads.
    let plan = recipe.run(&cluster, "! alembic check");
    assert!(plan.contains("remove_table") && !plan.contains("books"), "{plan}");
}

#[test]
fn without_the_filter_autogenerate_would_drop_the_column_and_the_index() {
    let (cluster, recipe) = (Cluster::start(), Recipe::copy("alembic"));
    recipe.edit("migrations/env.py", ", include_schemas=True, include_name=include_name", "");
    let plan = recipe.run(&cluster, "alembic upgrade head; ! alembic check");
    for words in ["remove_column", "sync_version", "remove_index", "books_sync_idx"] {
        assert!(plan.contains(words), "{plan}");
    }
}
