use serde_json::json;
use syncfeed_tests::*;

fn contacts(options: &str) -> (Cluster, Session) {
    database(&[
        "CREATE TABLE contacts (user_id text, url text, note text, PRIMARY KEY (user_id, url));
         INSERT INTO contacts VALUES ('alice', 'bob'), ('alice', 'carol'), ('bob', 'alice')",
        "CALL sync_track('contacts', 'user_id')",
        &format!("CALL sync_track_reads('contacts', 'url' {options})"),
        "LISTEN read_watermark_changed",
    ])
}

#[test]
fn an_advance_notifies_once_and_reaches_other_devices() {
    let (_cluster, mut db) = contacts("");
    let mut tablet = Device::new("alice");
    tablet.sync(&mut db);
    assert_eq!(db.one("SELECT * FROM mark_peer_read('alice', 'bob', 7)"), "t|bob|7");
    assert_eq!(
        db.notifications(),
        [json!({"table": "contacts", "user": "alice", "peer": "bob", "rowId": 7})]
    );
    assert_eq!(tablet.sync(&mut db)[0].data["last_read_row_id"], 7);
}

#[test]
fn at_or_below_the_watermark_nothing_is_written_or_sent() {
    let (_cluster, mut db) = contacts("");
    db.run("SELECT mark_peer_read('alice', 'bob', 7)");
    db.notifications();
    for row_id in [7, 3, 0] {
        assert_eq!(db.one(&format!("SELECT *, pg_current_xact_id_if_assigned() FROM mark_peer_read('alice', 'bob', {row_id})")), "f|bob|7|");
    }
    assert!(db.notifications().is_empty());
}

#[test]
fn of_two_racing_calls_the_lower_loses_in_either_order() {
    let (cluster, mut db) = contacts("");
    for (first, second, expected) in [(20, 10, "f|bob|20"), (30, 40, "t|bob|40")] {
        let mut waiting = cluster.connect();
        let pid = waiting.pid();
        db.run(&format!("BEGIN; SELECT mark_peer_read('alice', 'bob', {first})"));
        let racer = std::thread::spawn(move || {
            waiting.one(&format!("SELECT * FROM mark_peer_read('alice', 'bob', {second})"))
        });
        cluster.connect().wait_until_blocked(pid);
        db.run("COMMIT");
        assert_eq!(racer.join().unwrap(), expected);
    }
    assert_eq!(
        db.notifications()
            .iter()
            .map(|payload| payload["rowId"].as_i64().unwrap())
            .collect::<Vec<_>>(),
        [20, 30, 40]
    );
}

#[test]
fn the_floor_holds_on_every_other_write_path() {
    let (_cluster, mut db) = contacts("");
    db.run("UPDATE contacts SET last_read_row_id = 9 WHERE url = 'bob'");
    assert_eq!(db.notifications().len(), 1);
    for write in [
        "UPDATE contacts SET last_read_row_id = 1, note = 'kept' WHERE url = 'bob'",
        "UPDATE contacts SET last_read_row_id = NULL WHERE url = 'bob'",
        "INSERT INTO contacts VALUES ('alice', 'bob') ON CONFLICT (user_id, url) DO UPDATE SET last_read_row_id = excluded.last_read_row_id",
        "MERGE INTO contacts USING (SELECT) one ON url = 'bob' WHEN MATCHED THEN UPDATE SET last_read_row_id = 2",
        "SET LOCAL session_replication_role = replica; UPDATE contacts SET last_read_row_id = 0",
    ] {
        db.run(write);
        assert_eq!(
            db.one("SELECT last_read_row_id, note FROM contacts WHERE url = 'bob'"),
            "9|kept",
            "{write}"
        );
    }
    assert!(db.notifications().is_empty());
    db.run("CALL sync_untrack_reads('contacts')");
    assert_eq!(
        db.one(
            "UPDATE contacts SET last_read_row_id = 1 WHERE url = 'bob' RETURNING last_read_row_id"
        ),
        "1"
    );
}

#[test]
fn a_payload_too_long_for_notify_drops_the_peer() {
    let (_cluster, mut db) = contacts("");
    db.run("INSERT INTO contacts VALUES ('alice', repeat('x', 9000)); SELECT mark_peer_read('alice', repeat('x', 9000), 1)");
    assert_eq!(db.notifications(), [json!({"table": "contacts", "user": "alice", "rowId": 1})]);
}

#[test]
fn notify_can_be_turned_off() {
    let (_cluster, mut db) = contacts(", notify => false");
    db.run("SELECT mark_peer_read('alice', 'bob', 1)");
    assert!(db.notifications().is_empty());
}

#[test]
fn an_applications_error_keeps_its_own_sqlstate_and_fields() {
    let (_cluster, mut db) = contacts("");
    db.run(
        "CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no' USING ERRCODE = 'PT402', CONSTRAINT = 'paid'; END $$;
         CREATE TRIGGER veto BEFORE UPDATE ON contacts FOR EACH ROW EXECUTE FUNCTION veto()",
    );
    let error = db.error("SELECT mark_peer_read('alice', 'bob', 1)");
    assert_eq!(
        (error.code().code(), error.message(), error.constraint()),
        ("PT402", "no", Some("paid"))
    );
}
