//! `sync_track` on a table that is tracked already.

use syncfeed_tests::*;

fn track(options: &str) -> String {
    format!("CALL sync_track('books', owner => 'user_id' {options})")
}

#[test]
fn new_options_reset_devices_only_if_rows_would_differ() {
    let (_cluster, mut db, mut alice) = books("");
    for (options, resets) in [
        (", notify => true", false),
        (", skip_unchanged => true", false),
        (", skip_unchanged => true, ignore => '{page}'", false),
        (", skip_unchanged => true", true),
        (", numbers_as_text => true", false),
        (", columns => '{id,user_id,title,page,deleted_at}'", false),
        (", columns => '{user_id,title}'", true),
        (", exclude => '{page,deleted_at}'", false),
        ("", true),
        (", soft_delete => 'deleted_at'", true),
    ] {
        db.run(&track(options));
        assert_eq!(!alice.sync(&mut db).is_empty(), resets, "{options}");
    }
    db.run("ALTER TABLE books ADD counts bigint[]");
    db.run(&track(", soft_delete => 'deleted_at', numbers_as_text => true"));
    assert_eq!(alice.sync_ops(&mut db)[0], "reset books");
}

#[test]
fn each_column_that_becomes_published_is_named() {
    let (_cluster, mut db, _) = books(", columns => '{user_id}'");
    let named = |column| {
        format!("column \"{column}\" of table \"books\" was private, and now goes to devices")
    };
    assert_eq!(db.warnings(&track(", exclude => '{page}'")), ["title", "deleted_at"].map(named));
    assert_eq!(db.warnings(&track(", exclude => '{page,title}', notify => true")), NOTHING);
    assert_eq!(db.warnings(&track(", notify => true")), ["title", "page"].map(named));
}
