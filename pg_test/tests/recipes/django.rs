//! Django's migrations and models over tracked tables.

use serde_json::{Value, json};
use syncfeed_tests::{Cluster, Device, NOTHING, Session, database};

use crate::{Recipe, manual};

/// The database after the manual's commands. Users 1 and 2 each have the shelf of their number.
fn set_up() -> (Cluster, Session, Recipe) {
    let (cluster, db) = database(&["DROP EXTENSION pg_syncfeed"]);
    let recipe = Recipe::copy("django");
    let printed = recipe.run(&cluster, manual::commands_in("django"));
    assert!(printed.ends_with("No changes detected\n"), "{printed}");
    let rows = "for name in ('alice', 'bob'): Shelf.objects.create(user=User.objects.create(username=name))
Book.objects.create(shelf_id=1, title='Emma')";
    recipe.run(&cluster, &in_django(rows));
    (cluster, db, recipe)
}

/// Django's shell has imported every model.
fn in_django(python: &str) -> String {
    format!(r#"python manage.py shell --command "{python}""#)
}

#[test]
fn a_model_that_is_saved_late_overwrites_neither_the_version_nor_the_copied_owner() {
    let (cluster, mut db, recipe) = set_up();
    let [mut alice, mut bob] = ["1", "2"].map(Device::new);
    assert!(alice.sync_ops(&mut db).contains(&"upsert library_book 1".into()));
    bob.sync(&mut db);

    let late_save = "book = Book.objects.get(); Shelf.objects.filter(id=1).update(user_id=2); book.page = 9; book.save()";
    recipe.run(&cluster, &in_django(late_save));
    assert_eq!(db.one("SELECT user_id, page FROM library_book"), "2|9");
    assert_eq!(alice.sync_ops(&mut db), ["delete library_shelf 1", "delete library_book 1"]);
    assert_eq!(bob.sync_ops(&mut db), ["upsert library_shelf 1", "upsert library_book 1"]);

    recipe.run(&cluster, &in_django("Shelf.objects.get(id=1).delete()"));
    assert_eq!(bob.sync_ops(&mut db), ["delete library_shelf 1", "delete library_book 1"]);
    assert_eq!(db.rows("SELECT * FROM sync_check()"), NOTHING);

    recipe.run(&cluster, "python manage.py migrate library 0001");
    let columns = "SELECT column_name FROM information_schema.columns WHERE table_name = 'library_book' ORDER BY 1";
    assert_eq!(db.rows(columns), ["id", "page", "shelf_id", "title"]);
}

#[test]
fn a_new_field_resets_its_table_only_if_it_has_a_value_and_pushes_get_no_python_default() {
    let (cluster, mut db, recipe) = set_up();
    let mut device = Device::new("1");
    device.sync(&mut db);
    let add_field = |field: &str| {
        recipe.edit("library/models.py", "    title =", &format!("    {field}\n    title ="));
        recipe.run(&cluster, "python manage.py makemigrations; python manage.py migrate");
    };
    let insert = r#"SELECT outcome FROM sync_push('1', '[{"table": "library_book", "op": "insert", "data": {"shelf_id": 1, "title": "Kim"}}]')"#;

    add_field("rating = models.IntegerField(null=True)");
    assert_eq!(db.one(insert), "applied");
    assert_eq!(device.sync_ops(&mut db), ["upsert library_book 2"]);

    add_field("is_read = models.BooleanField(default=False)");
    assert_eq!(device.sync_ops(&mut db)[0], "reset library_book");
    db.refuses(insert, "23502");
}

#[test]
fn a_pushed_delete_does_not_cascade() {
    let (_cluster, mut db, _) = set_up();
    let delete = |table| json!({"table": table, "op": "delete", "key": {"id": 1}});
    let mut push = |changes: &[Value]| {
        let push = json!({"atomic": false, "changes": changes});
        db.rows(&format!("SELECT outcome, data ->> 'code' FROM sync_push('1', '{push}')"))
    };
    assert_eq!(push(&[delete("library_shelf")]), ["rejected|23503"]);
    assert_eq!(push(&[delete("library_shelf"), delete("library_book")]), ["applied|"; 2]);
}
