//! Two-way sync: merge rules, pushes, and unread state.

mod convergence;
mod merge;
mod nested_values;
mod order;
mod push;
mod unread;

use serde_json::{Value, json};
use syncfeed_tests::*;

/// Alice's book 1, at page 10 and "reading" since 09:00. The status has a clock of its own.
fn reading_app(options: &str) -> (Cluster, Session) {
    database(&[
        "CREATE TABLE books (id int PRIMARY KEY, user_id text NOT NULL, title text NOT NULL DEFAULT '', page int, updated_at timestamptz,
                             status text, status_at timestamptz, deleted_at timestamptz);
         INSERT INTO books VALUES (1, 'alice', 'Emma', 10, '2020-01-01 09:00', 'reading', '2020-01-01 09:00'), (2, 'bob', 'His', 1, NULL, NULL, NULL)",
        &format!("CALL sync_track('books', 'user_id' {options})"),
        "CALL sync_merge_rule('books', 'updated_at')",
        "CALL sync_merge_rule('books', 'status_at', '{status}')",
    ])
}

fn shelves() -> (Cluster, Session) {
    database(&[
        "CREATE TABLE shelves (id int PRIMARY KEY, user_id text NOT NULL, name text UNIQUE, parent int REFERENCES shelves, secret text);
         CREATE TABLE items (id int PRIMARY KEY, user_id text NOT NULL, shelf int NOT NULL REFERENCES shelves ON DELETE CASCADE,
                             n numeric CHECK (n >= 0), tags text[], doc jsonb NOT NULL DEFAULT '{}');
         CREATE TABLE genres (id int PRIMARY KEY);
         INSERT INTO shelves VALUES (1, 'alice', 'one'), (2, 'bob', 'two'); INSERT INTO items VALUES (1, 'alice', 1, 1, '{a}');
         CALL sync_track('shelves', 'user_id', exclude => '{secret}'); CALL sync_track('items', 'user_id'); CALL sync_track('genres', everyone => true)",
    ])
}

fn upsert(table: &str, id: i64, data: Value) -> Value {
    json!({"table": table, "op": "upsert", "key": {"id": id}, "data": data})
}

fn delete(table: &str, id: i64, data: Value) -> Value {
    json!({"table": table, "op": "delete", "key": {"id": id}, "data": data})
}

fn push_call(changes: &[Value]) -> String {
    format!("sync_push('alice', $json${}$json$)", json!(changes))
}

#[track_caller]
fn outcomes(db: &mut Session, changes: &[Value]) -> Vec<String> {
    db.rows(&format!("SELECT outcome FROM {}", push_call(changes)))
}

fn at(hour: u32) -> String {
    format!("2020-01-01T{hour:02}:00:00+00:00")
}
