//! A restored database tracks as the original did with no manual step, and resets the original's cursors.

use syncfeed_tests::{Cluster, Session};

use crate::support::application::{
    self, assert_copy_works, assert_healthy, assert_options_hold, assert_starts_over,
};
use crate::support::restore::{Dump, Format};
use crate::support::{advance_next_id_to, transaction_id};

const OLD_CLUSTER_ID: u64 = 5000;

fn assert_restores_here_and_in_a_younger_cluster(format: Format) {
    let source = Cluster::start();
    advance_next_id_to(&mut source.connect(), OLD_CLUSTER_ID);
    let device = application::create(&source);
    let dump = Dump::take(&source, format, &[]);
    assert_copy_works(&device, &mut dump.restore(&source));
    assert_eq!(device.clone().sync(&mut source.connect()), []);

    let younger = Cluster::start();
    application::create_roles(&younger);
    let mut db = dump.restore(&younger);
    assert_copy_works(&device, &mut db);
    assert!(transaction_id(&mut db) < OLD_CLUSTER_ID);
}

#[test]
fn a_plain_dump_restores_every_feature() {
    assert_restores_here_and_in_a_younger_cluster(Format::Plain);
}

#[test]
fn a_custom_dump_restores_every_feature() {
    assert_restores_here_and_in_a_younger_cluster(Format::Custom);
}

#[test]
fn a_parallel_dump_restores_every_feature() {
    assert_restores_here_and_in_a_younger_cluster(Format::Parallel);
}

#[test]
fn a_restore_in_one_transaction_restores_every_feature() {
    let cluster = Cluster::start();
    let device = application::create(&cluster);
    let dump = Dump::take(&cluster, Format::Custom, &[]);
    cluster.connect().run("CREATE DATABASE restored");
    assert_copy_works(
        &device,
        &mut dump.restore_into(&cluster, "restored", &["--single-transaction"]),
    );
}

#[test]
fn a_restore_over_the_same_database_resets_its_cursors() {
    let cluster = Cluster::start();
    let mut device = application::create(&cluster);
    let dump = Dump::take(&cluster, Format::Custom, &[]);
    let mut db = cluster.connect();
    db.run("DELETE FROM books WHERE id = 1");
    assert_eq!(device.sync_ops(&mut db), ["delete books 1"]);
    // Postgres cannot drop a partition's inherited key, which --clean would try.
    db.run("DROP TABLE app.events");
    dump.restore_into(&cluster, "postgres", &["--clean", "--if-exists"]);
    assert_copy_works(&device, &mut db);
}

fn restored_without(table: &str) -> (Cluster, Session) {
    let cluster = Cluster::start();
    let mut device = application::create(&cluster);
    let mut db =
        Dump::take(&cluster, Format::Custom, &["--exclude-table", table]).restore(&cluster);
    assert_starts_over(&mut device, &mut db, &[table]);
    assert_options_hold(&mut device, &mut db);
    (cluster, db)
}

#[test]
fn a_dump_without_one_tracked_table_restores_the_others() {
    let (_cluster, mut db) = restored_without("notes");
    assert_eq!(db.one("SELECT * FROM mark_peer_read('alice', 'bob', 3)"), "t|bob|3");
    assert_healthy(&mut db);
}

#[test]
fn a_dump_without_the_messages_of_a_clamped_watermark_says_what_is_missing() {
    let (_cluster, mut db) = restored_without("messages");
    db.refuses("SELECT mark_peer_read('alice', 'bob', 3)", "55000");
    assert_eq!(db.rows("SELECT table_name FROM sync_check()"), ["contacts"]);
}
