//! Base backups, and streaming standbys that can be held back, cut off and promoted.

use syncfeed_tests::{Cluster, Session};

/// A base backup, not yet started.
pub fn base_backup(source: &Cluster) -> Cluster {
    let copy = Cluster::empty(source.install.clone());
    let options = ["--checkpoint=fast", "--no-sync", "--no-manifest", "--pgdata"];
    Cluster::run(source.command("pg_basebackup").args(options).arg(copy.data()));
    copy
}

/// Creates `standby.signal` or `recovery.signal`.
pub fn signal(cluster: &Cluster, file: &str) {
    Cluster::run(cluster.command("/usr/bin/touch").arg(cluster.data().join(file)));
}

pub fn connection_string(cluster: &Cluster) -> String {
    format!("host={} user=postgres dbname=postgres", cluster.path().display())
}

/// Starts a stopped cluster as a standby of another.
pub fn follow(standby: &Cluster, upstream: &Cluster) -> Session {
    signal(standby, "standby.signal");
    let source = format!("primary_conninfo = '{}'", connection_string(upstream));
    standby.boot(&[&source, "wal_retrieve_retry_interval = 50ms"]);
    standby.connect()
}

pub fn standby_of(primary: &Cluster) -> (Cluster, Session) {
    let standby = base_backup(primary);
    let mut replica = follow(&standby, primary);
    catch_up(&mut replica, &mut primary.connect());
    (standby, replica)
}

/// Waits until the standby has replayed what the primary has flushed. It writes no WAL itself.
#[track_caller]
pub fn catch_up(replica: &mut Session, primary: &mut Session) {
    let flushed = primary.one("SELECT pg_current_wal_flush_lsn()");
    replica.wait_for(&format!("SELECT pg_last_wal_replay_lsn() >= '{flushed}'"));
}

pub fn pause(replica: &mut Session) {
    replica.run("SELECT pg_wal_replay_pause()");
    replica.wait_for("SELECT pg_get_wal_replay_pause_state() = 'paused'");
}

pub fn resume(replica: &mut Session, primary: &mut Session) {
    replica.run("SELECT pg_wal_replay_resume()");
    catch_up(replica, primary);
}

/// Lets the standby catch up, then stops it from receiving any more.
pub fn cut_off(replica: &mut Session, primary: &mut Session) {
    catch_up(replica, primary);
    replica.wait_for("SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')");
    replica.run("ALTER SYSTEM SET primary_conninfo = ''");
    replica.run("SELECT pg_reload_conf()");
    replica.wait_for("SELECT NOT EXISTS (SELECT FROM pg_stat_wal_receiver)");
}

pub fn promote(replica: &mut Session) {
    assert_eq!(replica.one("SELECT pg_promote()"), "t");
}

pub fn timeline(primary: &mut Session) -> u32 {
    let file = primary.one("SELECT pg_walfile_name(pg_current_wal_lsn())");
    u32::from_str_radix(&file[..8], 16).unwrap()
}

pub fn wal_position(primary: &mut Session) -> String {
    primary.one("SELECT pg_current_wal_insert_lsn()")
}

/// Writes WAL until past a position, so that a cursor from there no longer gives itself away by being ahead.
pub fn write_wal_past(primary: &mut Session, position: &str) {
    while primary.one(&format!("SELECT pg_current_wal_flush_lsn() > '{position}'")) == "f" {
        primary.run("SELECT pg_logical_emit_message(true, 'filler', ''); SELECT pg_switch_wal()");
    }
}
