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
