//! What each release in pg_test/releases left in a database, and on devices, under today's code.

use std::fs;
use std::path::PathBuf;

use syncfeed_tests::{Cluster, Device, database, repository};

use crate::support::application;
use crate::support::catalog::{assert_same_schema, schema};

fn releases() -> Vec<PathBuf> {
    let folders = fs::read_dir(repository().join("pg_test/releases")).unwrap();
    let folders: Vec<_> = folders.map(|entry| entry.unwrap().path()).collect();
    assert!(!folders.is_empty());
    folders
}

#[test]
fn an_updated_release_equals_a_fresh_install_and_keeps_its_devices() {
    let fresh = Cluster::start();
    application::create(&fresh);
    let scripts = fresh.install.scripts();
    let wanted = schema(&fresh);

    for release in releases() {
        // Under a name of its own, since today's script may have the same version.
        let version = release.file_name().unwrap().to_str().unwrap();
        let script = |name: String| scripts.join(format!("pg_syncfeed--{name}.sql"));
        fs::copy(release.join("install.sql"), script(format!("frozen{version}"))).unwrap();
        fs::write(script(format!("frozen{version}--{version}")), "").unwrap();
        let install = format!("CREATE EXTENSION pg_syncfeed VERSION 'frozen{version}'");

        let (unused, _) = database(&["DROP EXTENSION pg_syncfeed", &install]);
        application::create(&unused);
        unused.connect().run("ALTER EXTENSION pg_syncfeed UPDATE");
        assert_same_schema(
            &schema(&unused),
            &wanted,
            &format!("{version} needs an upgrade script"),
        );

        let (used, mut db) = database(&["DROP EXTENSION pg_syncfeed", &install]);
        let mut device = application::create(&used);
        db.run("DELETE FROM messages WHERE id = 1");
        db.run("ALTER EXTENSION pg_syncfeed UPDATE");
        assert_eq!(device.sync_ops(&mut db), ["delete messages 1"]);
        application::assert_features_work(&mut device, &mut db);
    }
}

#[test]
fn the_dump_of_each_release_keeps_its_options_and_the_record_of_its_push() {
    const SAME_PUSH: &str = r#"SELECT key FROM sync_push('alice',
        '{"device": "phone", "sequence": 1, "changes": [{"table": "cards", "op": "insert", "data": {"list_id": 10}}]}')"#;
    // The first release kept none. The tests of the last release take one from its own build.
    for release in releases().into_iter().filter(|release| !release.ends_with("0.1.0")) {
        let read = |file| fs::read_to_string(release.join(file)).unwrap();
        let (cluster, mut db) = database(&["DROP EXTENSION pg_syncfeed"]);
        cluster.connect().run(&read("dump.sql"));
        let definitions = db.rows("SELECT definition FROM sync_tables ORDER BY table_name");
        assert_eq!(definitions.join("\n"), read("definitions.txt").trim_end());
        application::assert_healthy(&mut db);

        assert_eq!(db.one(SAME_PUSH), r#"{"id":1}"#);
        let mut device = Device::new("alice");
        device.sync(&mut db);
        device.assert_mirrors(&mut db, "members", "SELECT * FROM members WHERE board_id = 1");
        device.assert_mirrors(&mut db, "lists", "SELECT * FROM lists WHERE id = 10");
        device.assert_mirrors(&mut db, "cards", "SELECT * FROM cards WHERE id = 1");
    }
}

#[test]
fn the_cursors_of_each_release_still_read() {
    let (_cluster, mut db, _) = syncfeed_tests::books("");
    for release in releases() {
        let samples = fs::read_to_string(release.join("cursors.txt")).unwrap();
        assert!(!samples.is_empty());
        for (cursor, meaning) in samples.lines().map(|line| line.split_once('|').unwrap()) {
            let same = format!("SELECT sync_describe_cursor('{cursor}')::jsonb @> '{meaning}'");
            assert_eq!(db.one(&same), "t", "{cursor}");
            // It is from another database, and must be known as Alice's.
            let mut device = Device { cursor: Some(cursor.into()), ..Device::new("alice") };
            assert_eq!(device.sync_ops(&mut db)[0], "reset books");
        }
    }
}
