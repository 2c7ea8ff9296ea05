//! `CREATE DATABASE ... TEMPLATE` copies even what a dump leaves out.

use syncfeed_tests::{Cluster, Session};

use crate::support::application::{self, assert_copy_works};

#[test]
fn a_copied_database_resets_the_cursors_of_its_template_and_keeps_every_feature() {
    let cluster = Cluster::start();
    let device = application::create(&cluster);
    for strategy in ["wal_log", "file_copy"] {
        cluster
            .connect()
            .run(&format!("CREATE DATABASE {strategy} TEMPLATE postgres STRATEGY {strategy}"));
        assert_copy_works(&device, &mut Session::open(&cluster.url(strategy)));
    }
    assert_eq!(device.clone().sync(&mut cluster.connect()), []);
}
