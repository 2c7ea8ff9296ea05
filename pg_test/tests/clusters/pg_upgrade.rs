//! `pg_upgrade` from the installation in `SYNCFEED_OLD_BINDIR` to the one under test.

use syncfeed_tests::{Cluster, Install};

use crate::support::application::{self, assert_copy_works};

/// Both clusters must agree on checksums, whose default changed in 18.
fn initialized(install: Install) -> Cluster {
    let cluster = Cluster::empty(install);
    cluster.install.initdb(&cluster.data(), &["--data-checksums"]);
    cluster
}

/// `pg_upgrade` names the cause of a failure only in log files, which go with the cluster's folder.
fn logged_errors(new: &Cluster) -> String {
    let mut search = new.command("/bin/grep");
    search.args(["-rh", "-A8", "--include=*.log", "ERROR:"]).arg(new.data());
    String::from_utf8_lossy(&search.output().unwrap().stdout).into_owned()
}

#[test]
#[ignore = "needs an older major, which scripts/test-others provides"]
fn an_upgraded_cluster_resets_old_cursors_and_keeps_every_feature() {
    let old = initialized(Install::named_by("SYNCFEED_OLD_BINDIR"));
    old.boot(&[]);
    old.connect().run("CREATE EXTENSION pg_syncfeed");
    let device = application::create(&old);
    // Debian's 15.20 gives every column the option pg_attver, which 18.6 rejects in any database.
    old.connect()
        .run("UPDATE pg_attribute SET attoptions = NULL WHERE attoptions::text ~ 'pg_attver'");
    old.pg_ctl(&["stop", "-m", "fast"]);

    let new = initialized(Install::current());
    println!("upgrading from {} to {}", old.install.major(), new.install.major());
    let mut upgrade = new.command("pg_upgrade");
    upgrade.arg("--old-bindir").arg(&old.install.bindir).arg("--old-datadir").arg(old.data());
    upgrade.arg("--new-bindir").arg(&new.install.bindir).arg("--new-datadir").arg(new.data());
    let output = upgrade.args(["--no-sync", "--new-options", "-c fsync=off"]).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", logged_errors(&new));
    new.boot(&[]);
    assert_copy_works(&device, &mut new.connect());
}
