//! Requests that must not go on: those whose client has left, and those that take too long.

use std::time::Duration;

use serde_json::json;

use crate::harness::{BLOCKED, Server, turning_to};

#[test]
fn a_push_whose_client_hangs_up_is_cancelled_and_stalls_no_one() {
    let mut server = Server::start_with(|config| {
        config.pool_size = 1;
        config.statement_timeout = Some(Duration::ZERO);
    });
    let mut holder = server.cluster.connect();
    holder.run("BEGIN; SELECT FROM books WHERE id = 'emma' FOR UPDATE");
    for _ in 0..3 {
        let waiting = server.user("alice").start_posting("/api/sync", turning_to(121));
        server.db.wait_for(&format!("SELECT count(*) = 1 FROM {BLOCKED}"));
        drop(waiting);
        server.user("bob").get("/api/sync").ok();
        assert_eq!(server.db.one(&format!("SELECT count(*) FROM {BLOCKED}")), "0");
    }
    holder.run("COMMIT");
    assert_eq!(server.db.one("SELECT page FROM books WHERE id = 'emma' FOR UPDATE"), "120");
}

#[test]
fn a_cancel_that_does_not_take_is_sent_again() {
    let mut server = Server::start_with(|config| config.statement_timeout = Some(Duration::ZERO));
    server.db.run(
        "CREATE FUNCTION stubborn() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN
             BEGIN PERFORM pg_advisory_xact_lock(1); EXCEPTION WHEN query_canceled THEN END;
             PERFORM pg_advisory_xact_lock(1);
         END $$;
         CREATE TRIGGER stubborn AFTER UPDATE ON books EXECUTE FUNCTION stubborn();
         SELECT pg_advisory_lock(1)",
    );
    let waiting = server.user("alice").start_posting("/api/sync", turning_to(121));
    server.db.wait_for(&format!("SELECT count(*) = 1 FROM {BLOCKED}"));
    drop(waiting);
    server.db.wait_for("SELECT count(*) = 0 FROM pg_locks WHERE relation = 'books'::regclass");
}

#[test]
fn a_statement_that_takes_too_long_is_503() {
    let mut server =
        Server::start_with(|config| config.statement_timeout = Some(Duration::from_millis(500)));
    server.db.run("BEGIN; SELECT FROM books FOR UPDATE");
    server.user("alice").post("/api/sync", turning_to(121)).fails(503, "57014");
}

#[test]
fn the_timeout_is_the_option_or_else_the_roles_or_else_30_seconds() {
    for (option, of_role, expected) in [
        (None, "0", "30s"),
        (None, "5min", "5min"),
        (Some(7), "5min", "7s"),
        (Some(0), "5min", "0"),
    ] {
        let mut server =
            Server::start_with(|config| config.statement_timeout = option.map(Duration::from_secs));
        server.db.run(&format!(
            "ALTER ROLE syncfeed_app SET statement_timeout = '{of_role}';
             ALTER TABLE books ALTER title SET DEFAULT current_setting('statement_timeout')"
        ));
        let push = json!({"changes": [{"table": "books", "op": "insert", "key": {"id": "new"}, "data": {}}]});
        let answer = server.user("alice").post("/api/sync", push).ok();
        assert_eq!(answer["results"][0]["data"]["title"], expected);
    }
}

#[test]
fn a_shutdown_that_runs_out_of_patience_cancels_what_is_running() {
    let mut server = Server::start_with(|config| {
        config.statement_timeout = Some(Duration::ZERO);
        config.shutdown_grace = Duration::ZERO;
    });
    let mut holder = server.cluster.connect();
    holder.run("BEGIN; SELECT FROM books FOR UPDATE");
    let _waiting = server.user("alice").start_posting("/api/sync", turning_to(121));
    server.db.wait_for(&format!("SELECT count(*) = 1 FROM {BLOCKED}"));
    let (_cluster, mut db) = server.stop();
    assert_eq!(db.one(&format!("SELECT count(*) FROM {BLOCKED}")), "0");
}

#[test]
fn a_commit_that_waits_for_a_standby_is_not_cancelled() {
    let mut server = Server::start_with(|config| config.shutdown_grace = Duration::ZERO);
    server.db.run("ALTER ROLE syncfeed_app SET synchronous_commit = on");
    server.db.run("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    server.cluster.pg_ctl(&["restart"]);
    server.db = server.cluster.connect();
    let waiting = server.user("alice").start_posting("/api/sync", turning_to(121));
    let commits = "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    server.db.wait_for(commits);
    drop(waiting);
    // This waits for whatever the server does about it.
    let (_cluster, mut db) = server.stop();
    assert_eq!([db.one(commits), db.one("SELECT page FROM books WHERE id = 'emma'")], ["t", "120"]);
}
