//! The psycopg and node-postgres demos.

use syncfeed_tests::Cluster;

use crate::{SCHEMA, manual};

fn assert_demo_works(program: &str) {
    let cluster = Cluster::start();
    let mut db = cluster.connect();
    db.run(SCHEMA);
    manual::assert_prints_what_is_shown(&cluster, program);
    assert_eq!(
        db.rows("SELECT id, user_id, price FROM books ORDER BY id"),
        ["2|alice|12.00", "3|bob|5.25", "9007199254740993|alice|9.90"]
    );
    assert_eq!(
        db.rows("SELECT user_id, last_read_row_id FROM contacts ORDER BY 1"),
        ["alice|7", "bob|0"]
    );
}

#[test]
fn with_psycopg_one_device_follows_another() {
    assert_demo_works("python");
}

#[test]
fn with_node_postgres_one_device_follows_another() {
    assert_demo_works("node");
}
