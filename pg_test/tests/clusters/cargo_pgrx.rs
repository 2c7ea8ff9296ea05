//! What cargo-pgrx installed in `SYNCFEED_PGRX_BINDIR`, against what the scripts install.

use syncfeed_tests::{Cluster, Install};

use crate::support::application;
use crate::support::catalog::{assert_same_schema, schema};

fn start() -> Cluster {
    Cluster::start_on(Install::named_by("SYNCFEED_PGRX_BINDIR"), &[])
}

#[test]
#[ignore = "needs cargo-pgrx, which scripts/test-pgrx provides"]
fn it_installs_the_same_objects_and_update_scripts() {
    let clusters = [start(), Cluster::start()];
    // The test of the frozen releases adds versions of its own.
    let [found, wanted] = clusters.each_ref().map(|cluster| {
        cluster.connect().rows(
            "SELECT * FROM pg_extension_update_paths('pg_syncfeed') WHERE source || target !~ 'frozen' ORDER BY 1, 2",
        )
    });
    assert_eq!(found, wanted);
    let [found, wanted] = clusters.each_ref().map(schema);
    assert_same_schema(&found, &wanted, "src/install.rs must give the files of sql/ in order");
}

#[test]
#[ignore = "needs cargo-pgrx, which scripts/test-pgrx provides"]
fn its_library_has_every_feature() {
    let cluster = start();
    let mut device = application::create(&cluster);
    application::assert_features_work(&mut device, &mut cluster.connect());
}
