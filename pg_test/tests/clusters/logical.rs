//! A logical-replication subscriber tracks its own copy, with its own versions, tombstones and options.

use syncfeed_tests::{Cluster, Device, Session};

use crate::support::books::{
    self, add, assert_carries_on, assert_is_reset, assert_mirrored, synced,
};
use crate::support::replication::connection_string;
use crate::support::{advance_next_id_to, number};

/// The publisher's ids start here, far ahead of the subscriber's.
const PUBLISHER_ID: u64 = 5000;

struct Pair {
    publisher: Session,
    subscriber: Session,
    clusters: [Cluster; 2],
}

impl Pair {
    /// Two clusters that have the table `books`, which the subscriber tracks.
    fn start() -> Self {
        let settings = [
            "wal_level = logical",
            "wal_retrieve_retry_interval = 50ms",
            "max_sync_workers_per_subscription = 3",
        ];
        let clusters = [(); 2].map(|()| Cluster::start_with(&settings));
        let [mut publisher, mut subscriber] = clusters.each_ref().map(Cluster::connect);
        advance_next_id_to(&mut publisher, PUBLISHER_ID);
        for db in [&mut publisher, &mut subscriber] {
            db.run(books::CREATE);
            db.run("CREATE TABLE markers (id serial PRIMARY KEY)");
        }
        subscriber.run(books::TRACK);
        Self { publisher, subscriber, clusters }
    }

    fn subscribe(&mut self, tables: &str) {
        self.publisher.run(&format!("CREATE PUBLICATION changes FOR {tables}"));
        let source = connection_string(&self.clusters[0]);
        self.subscriber.run(&format!(
            "CREATE SUBSCRIPTION changes CONNECTION '{source}' PUBLICATION changes
             WITH (disable_on_error, synchronous_commit = on)"
        ));
        // A table's first copy is handed over only when the stream moves.
        syncfeed_tests::wait_until("every table is copied", || {
            self.publisher.run("INSERT INTO markers DEFAULT VALUES");
            self.subscriber_says("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
        });
        self.catch_up();
    }

    fn catch_up(&mut self) {
        let marker = self.publisher.one("INSERT INTO markers DEFAULT VALUES RETURNING id");
        let arrived = format!("SELECT EXISTS (SELECT FROM markers WHERE id = {marker})");
        syncfeed_tests::wait_until("the subscriber has caught up", || {
            self.subscriber_says(&arrived)
        });
    }

    fn subscriber_says(&mut self, condition: &str) -> bool {
        assert_eq!(
            self.subscriber.one("SELECT subenabled FROM pg_subscription"),
            "t",
            "replication failed"
        );
        self.subscriber.one(condition) == "t"
    }

    /// Runs a statement on the publisher, and returns what a device of the subscriber then receives.
    fn publish(&mut self, statement: &str, device: &mut Device) -> Vec<String> {
        self.publisher.run(statement);
        self.catch_up();
        device.sync_ops(&mut self.subscriber)
    }

    fn assert_every_kind_of_write_arrives(&mut self, device: &mut Device) {
        let writes: [(&str, &[&str]); 6] = [
            ("INSERT INTO books VALUES (6, 'alice', 'new')", &["upsert books 6"]),
            ("UPDATE books SET title = 'edited' WHERE id = 1", &["upsert books 1"]),
            ("DELETE FROM books WHERE id = 2", &["delete books 2"]),
            ("UPDATE books SET id = 7 WHERE id = 3", &["delete books 3", "upsert books 7"]),
            ("UPDATE books SET user_id = 'bob' WHERE id = 4", &["delete books 4"]),
            ("TRUNCATE books", &["reset books"]),
        ];
        for (statement, expected) in writes {
            assert_eq!(self.publish(statement, device), expected, "{statement}");
            assert_mirrored(device, &mut self.publisher);
        }
    }
}

#[test]
fn a_subscriber_tracks_a_table_that_its_publisher_does_not() {
    let mut pair = Pair::start();
    add(&mut pair.publisher, 1..=5);
    let mut device = synced(&mut pair.subscriber);
    pair.subscribe("TABLE books, markers");
    assert_eq!(device.sync(&mut pair.subscriber).len(), 5);
    pair.assert_every_kind_of_write_arrives(&mut device);
}

#[test]
fn a_subscriber_replaces_the_versions_of_a_publisher_that_also_tracks() {
    let mut pair = Pair::start();
    pair.publisher.run(books::TRACK);
    add(&mut pair.publisher, 1..=5);
    let mut device = synced(&mut pair.subscriber);
    pair.subscribe("TABLE books, markers");
    assert_eq!(device.sync(&mut pair.subscriber).len(), 5);
    assert!(number(&mut pair.subscriber, "SELECT max(sync_version) FROM books") < PUBLISHER_ID);
    assert_is_reset(&synced(&mut pair.publisher), &mut pair.subscriber);
    pair.assert_every_kind_of_write_arrives(&mut device);
}

#[test]
fn a_publication_of_all_tables_leaves_each_side_its_own_tracking() {
    let mut pair = Pair::start();
    let shelves = "CREATE TABLE shelves (id int PRIMARY KEY, user_id text, sync_version bigint NOT NULL DEFAULT 0)";
    pair.subscriber.run(shelves);
    pair.publisher.run(shelves);
    pair.publisher.run(books::TRACK);
    add(&mut pair.publisher, 1..=9);
    pair.publisher.run("DELETE FROM books WHERE id > 5");
    let mut device = synced(&mut pair.subscriber);
    let runs = pair.subscriber.rows("TABLE syncfeed.runs");
    pair.subscribe("ALL TABLES");
    assert_eq!(pair.subscriber.rows("TABLE syncfeed.runs"), runs);
    assert_eq!(
        device.sync_ops(&mut pair.subscriber),
        (1..=5).map(|id| format!("upsert books {id}")).collect::<Vec<_>>()
    );

    let behind_on_subscriber = device.clone();
    add(&mut pair.publisher, 10..=10);
    let behind_on_publisher = synced(&mut pair.publisher);
    assert_eq!(pair.publish("DELETE FROM books WHERE id = 10", &mut device), ["delete books 10"]);
    pair.publisher
        .wait_for("SELECT pg_snapshot_xmin(s) = pg_snapshot_xmax(s) FROM pg_current_snapshot() s");
    assert_eq!(pair.publish("CALL sync_prune('0')", &mut device), [""; 0]);
    assert_is_reset(&behind_on_publisher, &mut pair.publisher);
    for statement in [
        "SELECT sync_resync('books', 'alice')",
        "SELECT sync_resync('books')",
        "SELECT sync_resync()",
        "CALL sync_prune('0')",
        "CALL sync_track('shelves', owner => 'user_id')",
        "INSERT INTO shelves VALUES (1, 'alice')",
        "CALL sync_untrack('shelves')",
        "CALL sync_track('books', owner => 'user_id', exclude => '{title}')",
        books::TRACK,
    ] {
        assert_eq!(pair.publish(statement, &mut device), [""; 0], "{statement}");
    }
    assert_carries_on(&behind_on_subscriber, &mut pair.subscriber);
    pair.assert_every_kind_of_write_arrives(&mut device);
    assert_eq!(pair.subscriber.rows("SELECT * FROM sync_check()"), [""; 0]);
}

#[test]
fn a_subscriber_that_would_match_rows_by_all_their_columns_is_told_so() {
    let mut pair = Pair::start();
    for db in [&mut pair.publisher, &mut pair.subscriber] {
        for table in ["early", "late"] {
            db.run(&format!("CREATE TABLE {table} (id int NOT NULL UNIQUE, user_id text, body text); ALTER TABLE {table} REPLICA IDENTITY FULL"));
        }
    }
    let track = |table| format!("CALL sync_track('{table}', 'user_id', key => '{{id}}')");
    pair.subscriber.run(&track("early"));
    pair.subscriber.notices();
    pair.subscribe("TABLE markers, early, late");
    let warned = |notice: &String| notice.starts_with("WARNING: table \"early\" is tracked");
    assert!(pair.subscriber.notices().iter().any(warned));
    assert_eq!(pair.subscriber.one("SELECT table_name, severity FROM sync_check()"), "early|error");
    pair.subscriber.refuses(&track("late"), "55000");

    // The cure that the hint gives.
    for table in ["early", "late"] {
        pair.subscriber
            .run(&format!("ALTER TABLE {table} REPLICA IDENTITY USING INDEX {table}_id_key"));
        pair.subscriber.run(&track(table));
        pair.publisher
            .run(&format!("INSERT INTO {table} VALUES (1, 'alice', 'old'), (2, 'alice', 'old')"));
        pair.publisher.run(&format!(
            "UPDATE {table} SET body = 'new' WHERE id = 1; DELETE FROM {table} WHERE id = 2"
        ));
        pair.catch_up();
        assert_eq!(pair.subscriber.one(&format!("SELECT id, body FROM {table}")), "1|new");
    }
    assert!(pair.subscriber.rows("SELECT * FROM sync_check()").is_empty());
}

#[test]
fn a_subscriber_keeps_its_own_children_with_their_parents() {
    let mut pair = Pair::start();
    for db in [&mut pair.publisher, &mut pair.subscriber] {
        db.run("CREATE TABLE quotes (id int PRIMARY KEY, book_id int REFERENCES books ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED)");
    }
    pair.subscriber.run("CALL sync_track('quotes', 'user_id', parent => 'book_id')");
    pair.subscribe("TABLE books, quotes, markers");
    let mut alice = synced(&mut pair.subscriber);
    for (statement, expected) in [
        (
            "INSERT INTO quotes VALUES (1, 7), (2, 7); INSERT INTO books (id, user_id) VALUES (7, 'alice')",
            ["upsert books 7", "upsert quotes 1", "upsert quotes 2"],
        ),
        (
            "UPDATE books SET user_id = 'bob'",
            ["delete books 7", "delete quotes 1", "delete quotes 2"],
        ),
        (
            "UPDATE books SET user_id = 'alice'",
            ["upsert books 7", "upsert quotes 1", "upsert quotes 2"],
        ),
        ("DELETE FROM books", ["delete books 7", "delete quotes 1", "delete quotes 2"]),
    ] {
        assert_eq!(pair.publish(statement, &mut alice), expected, "{statement}");
    }
}
