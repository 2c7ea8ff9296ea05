//! `drizzle-kit push` around tracked tables.

use syncfeed_tests::{Cluster, Device, NOTHING, Session, database};

use crate::{Recipe, manual};

const PUSH: &str = "npx drizzle-kit push";

/// The database after the manual's commands, and a device that has Alice's shelf.
fn set_up() -> (Cluster, Session, Recipe, Device) {
    let (cluster, mut db) = database(&["DROP EXTENSION pg_syncfeed"]);
    let recipe = Recipe::copy("drizzle");
    let printed = recipe.run(&cluster, manual::commands_in("drizzle"));
    assert!(printed.trim_end().ends_with("No changes detected"), "{printed}");
    db.run("INSERT INTO shelves (user_id) VALUES ('alice')");
    let mut device = Device::new("alice");
    device.sync(&mut db);
    (cluster, db, recipe, device)
}

#[test]
fn a_later_push_leaves_tracking_and_cursors_alone() {
    const ADD_BOOK: &str = r#"npx tsx -e '
        import { drizzle } from "drizzle-orm/node-postgres";
        import { books } from "./schema.ts";
        const db = drizzle(process.env.DATABASE_URL);
        db.insert(books).values({ shelfId: 1, title: "Emma", author: "Austen" }).then(() => db.$client.end())'"#;
    let (cluster, mut db, recipe, mut device) = set_up();
    recipe.edit("schema.ts", "    title:", "    author: text(),\n    title:");
    recipe.run(&cluster, PUSH);
    recipe.run(&cluster, ADD_BOOK);
    assert_eq!(device.sync_ops(&mut db), ["upsert books 1"]);
    assert_eq!(db.one("SELECT user_id, author FROM books"), "alice|Austen");
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);
}

#[test]
fn without_the_filter_a_push_fails_on_the_view_and_still_exits_with_0() {
    let (cluster, _, recipe, _) = set_up();
    recipe.edit("drizzle.config.ts", r#"tablesFilter: ["!sync_tables"],"#, "");
    let printed = recipe.run(&cluster, PUSH);
    assert!(
        printed.contains("cannot drop view sync_tables") && printed.contains("2BP01"),
        "{printed}"
    );
}

#[test]
fn an_index_that_the_schema_lacks_is_dropped_and_tracking_again_resets_no_device() {
    let (cluster, mut db, recipe, mut device) = set_up();
    let index = r#"index("books_sync_idx").on(table.userId, table.syncVersion, table.id),"#;
    recipe.edit("schema.ts", index, "");
    recipe.run(&cluster, PUSH);
    db.refuses("SELECT sync_pull('alice')", "55000");
    recipe.run(&cluster, r#"psql "$DATABASE_URL" -f track.sql"#);
    assert_eq!(device.sync_ops(&mut db), NOTHING);
}
