//! The tracked tables, and what a mirror of them must hold.

use std::collections::BTreeSet;

use postgres::Error;
use serde_json::Value;
use syncfeed_tests::{Device, Session};

pub const USERS: [&str; 2] = ["ann", "ben"];

/// The tables that everyone writes.
pub const CONTENDED: [&str; 2] = ["plain", "parted"];

/// Few enough keys that writers meet, and enough that a row's mistake is not soon overwritten.
pub const KEYS: u8 = 100;

pub const SCHEMA: &str = "
    CREATE TABLE plain (id int PRIMARY KEY, u text, n int);
    CREATE TABLE parted (id int PRIMARY KEY, u text, n int, gone boolean NOT NULL DEFAULT false) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (50); CREATE TABLE high PARTITION OF parted DEFAULT;
    CREATE TABLE receipts (u text, id int, PRIMARY KEY (u, id));
    CALL sync_track('plain', 'u'); CALL sync_track('parted', 'u', soft_delete => 'gone', skip_unchanged => true);
    CALL sync_track('receipts', 'u')";

const PUBLISHED: [(&str, &str); 3] = [
    ("plain", "SELECT id, u, n FROM plain"),
    ("parted", "SELECT id, u, n, gone FROM parted WHERE NOT gone"),
    ("receipts", "SELECT u, id FROM receipts"),
];

/// Fails the test if the mirror differs from the tables. An error means that it could not compare.
pub fn assert_mirrored(device: &Device, db: &mut Session) -> Result<(), Error> {
    let user = &device.user;
    for (table, query) in PUBLISHED {
        let sql = format!("SELECT to_json(truth)::text FROM ({query}) truth WHERE u = '{user}'");
        let truth: BTreeSet<String> = (db.client.query_typed(&sql, &[])?.iter())
            .map(|row| serde_json::from_str::<Value>(row.get(0)).unwrap().to_string())
            .collect();
        let rows = device.mirror.get(table).into_iter().flat_map(|rows| rows.values());
        let mirror: BTreeSet<String> = rows.map(Value::to_string).collect();
        assert!(
            mirror == truth,
            "{user}'s mirror of {table} wrongly has {:?}, and lacks {:?}",
            mirror.difference(&truth).collect::<Vec<_>>(),
            truth.difference(&mirror).collect::<Vec<_>>()
        );
    }
    Ok(())
}
