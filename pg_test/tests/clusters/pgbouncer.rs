//! Behind a transaction pooler, each call may meet another backend, and each backend other clients.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;
use syncfeed_tests::process::KillOnDrop;
use syncfeed_tests::{Cluster, Device, Session, wait_until};

use crate::support::books::{self, add, assert_carries_on, assert_mirrored, synced};

struct Pooler {
    _process: KillOnDrop,
    address: String,
}

impl Pooler {
    /// A pool whose backends are all open, and take turns.
    fn start(cluster: &Cluster, backends: usize) -> Self {
        let folder = cluster.path().display();
        let settings = format!(
            "[databases]
postgres = host={folder} user=postgres
[pgbouncer]
listen_addr =
listen_port = 6432
unix_socket_dir = {folder}
logfile = {folder}/pgbouncer.log
auth_type = any
pool_mode = transaction
default_pool_size = {backends}
server_round_robin = 1
"
        );
        let file = cluster.path().join("pgbouncer.ini");
        fs::write(&file, settings).unwrap();
        let program = std::env::var("SYNCFEED_PGBOUNCER").unwrap_or("/usr/sbin/pgbouncer".into());
        let process = cluster.command(&program).arg("--quiet").arg(file).spawn();
        let process = process.expect("the Debian package pgbouncer should be installed");
        let pooler = Self {
            _process: KillOnDrop(process),
            address: format!("host={folder} port=6432 user=postgres dbname=postgres"),
        };
        let socket = cluster.path().join(".s.PGSQL.6432");
        wait_until("PgBouncer listens", || {
            std::os::unix::net::UnixStream::connect(&socket).is_ok()
        });

        let mut clients: Vec<Session> = (0..backends).map(|_| pooler.connect()).collect();
        for statement in ["BEGIN", "COMMIT"] {
            clients.iter_mut().for_each(|client| client.run(statement));
        }
        pooler
    }

    fn connect(&self) -> Session {
        Session::open(&self.address)
    }
}

#[test]
fn a_round_goes_on_through_a_different_backend_for_each_page() {
    let (cluster, mut direct) = books::cluster(&[]);
    let pooler = Pooler::start(&cluster, 3);
    let [mut reader, mut slow] = [pooler.connect(), pooler.connect()];
    assert_eq!((0..3).map(|_| reader.pid()).collect::<BTreeSet<_>>().len(), 3);
    slow.run("BEGIN; DELETE FROM books WHERE id = 1");
    add(&mut direct, 6..=10);
    let mut device = Device { page_size: 1, ..Device::new("alice") };
    assert_eq!(device.sync(&mut reader).len(), 11);
    assert_mirrored(&device, &mut direct);
    slow.run("COMMIT");
    assert_eq!(device.sync_ops(&mut reader), ["delete books 1"]);
}

#[test]
fn tracking_watermarks_and_pushes_work_through_the_pool_and_leave_no_lock() {
    let cluster = Cluster::start();
    let pooler = Pooler::start(&cluster, 3);
    let mut db = pooler.connect();
    db.run(
        "CREATE TABLE contacts (user_id text, peer text, name text, PRIMARY KEY (user_id, peer))",
    );
    db.run("INSERT INTO contacts VALUES ('alice', 'bob')");
    db.run("CALL sync_track('contacts', owner => 'user_id')");
    db.run("CALL sync_track_reads('contacts', peer => 'peer')");
    db.run("CALL sync_track_time('contacts')");
    db.run("CALL sync_prune()");
    let mut device = Device::new("alice");
    device.sync(&mut db);
    // Four calls a turn on three backends: each call meets each backend.
    for turn in 1..=3 {
        assert_eq!(
            db.one(&format!("SELECT * FROM mark_peer_read('alice', 'bob', {turn})")),
            format!("t|bob|{turn}")
        );
        let key = json!({"user_id": "alice", "peer": "bob"});
        let changes = json!([{"table": "contacts", "op": "upsert", "key": key, "data": {"name": turn.to_string()}}]);
        assert_eq!(
            db.one(&format!("SELECT outcome FROM sync_push('alice', '{changes}')")),
            "applied"
        );
        assert_eq!(device.sync_ops(&mut db), ["upsert contacts bob alice"]);
        device.assert_mirrors(&mut db, "contacts", "SELECT * FROM contacts");
    }
    assert_eq!(db.one("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
    assert_eq!(db.rows("SELECT * FROM sync_check()"), [""; 0]);
}

#[test]
fn one_client_leaves_nothing_on_a_backend_for_the_next() {
    let (cluster, mut direct) = books::cluster(&[]);
    direct.run(
        "CREATE FUNCTION current_user_id() RETURNS text LANGUAGE sql STABLE RETURN current_setting('app.user_id');
         CALL sync_set_identity('current_user_id');
         CREATE ROLE reader;
         GRANT SELECT ON books TO reader;
         ALTER TABLE books ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own_rows ON books USING (user_id = current_user_id())",
    );
    let pooler = Pooler::start(&cluster, 1);
    let [mut first, mut second] = [pooler.connect(), pooler.connect()];
    assert_eq!(first.pid(), second.pid());

    first.run("BEGIN; SET LOCAL ROLE reader; SET LOCAL app.user_id = 'alice'");
    let mut device = synced(&mut first);
    first.run("COMMIT");
    second.run("BEGIN; SET LOCAL ROLE reader; SET LOCAL app.user_id = 'bob'");
    assert_eq!(Device::new("bob").sync_ops(&mut second), ["reset books", "upsert books 0"]);
    second.refuses("SELECT sync_pull('alice')", "42501");
    second.run("ROLLBACK");

    first.run(
        "BEGIN; SET LOCAL syncfeed.record_deletes = off; DELETE FROM books WHERE id = 1; COMMIT",
    );
    second.run("DELETE FROM books WHERE id = 2");
    assert_eq!(device.sync_ops(&mut second), ["delete books 2"]);

    first.run("BEGIN");
    add(&mut first, 6..=6);
    let saw_own_write = synced(&mut first);
    add(&mut first, 7..=7);
    first.run("COMMIT");
    second.run("BEGIN");
    add(&mut second, 8..=8);
    assert_carries_on(&saw_own_write, &mut second);
}
