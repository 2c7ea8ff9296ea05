//! The exact text of payloads, which a listener may match without parsing it.

use std::time::Duration;

use postgres::fallible_iterator::FallibleIterator;
use syncfeed_tests::*;

#[test]
fn a_payload_keeps_its_spacing_and_loses_only_what_does_not_fit() {
    let (_cluster, mut db) = database(&[
        "CREATE TABLE threads (id int PRIMARY KEY, user_id text, peer text, UNIQUE (user_id, peer));
         INSERT INTO threads VALUES (1, 'a\"b', 'c'), (2, 'd', NULL), (3, repeat('x', 9000), 'e');
         CALL sync_track('threads', 'user_id', notify => true); CALL sync_track_reads('threads', 'peer')",
        "LISTEN sync_changed; LISTEN read_watermark_changed",
    ]);
    for (id, advanced, changed) in [
        (1, r#""user": "a\"b", "peer": "c", "#, r#""a\"b""#),
        (2, r#""user": "d", "peer": null, "#, r#""d""#),
        (3, "", "null"),
    ] {
        db.run(&format!("UPDATE threads SET last_read_row_id = 7 WHERE id = {id}"));
        let mut notifications = db.client.notifications();
        let arriving = notifications.timeout_iter(Duration::from_secs(60)).take(2);
        let payloads: Vec<String> =
            arriving.map(|it| Ok(it.payload().to_owned())).collect().unwrap();
        assert_eq!(payloads[0], format!(r#"{{"table": "threads", {advanced}"rowId": 7}}"#));
        assert_eq!(payloads[1], format!(r#"{{"feed": "default", "user": {changed}}}"#));
    }
}
