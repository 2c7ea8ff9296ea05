//! The rows of the history, as they are appended and read.

use std::borrow::Cow;

use pg::{Buffer, Lock, Memory, Oid, Relation, Row, Value, heap, time};
use syncfeed_cursor::Version;

use super::count_write;

// Positions in the table, whose columns `append` lists.
const SEQUENCE: usize = 2;
const WRITTEN_AT: usize = 3;
const CAUSE: usize = 6;
const OWNER: usize = 7;
const KEY: usize = 8;

/// What records are filed under. Owners that compare equal have one hash, and others may share it.
#[derive(Clone, Copy)]
pub struct Stream {
    pub table: Oid,
    pub owner_hash: i64,
}

/// The owner hash of what concerns every user of a table.
pub const EVERYONE: i64 = 0;

/// Why devices must download a table again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The same rows look different.
    Form,
    /// Rows may have come, gone or changed with no stamp.
    Rows,
    /// Everything up to this version may have been removed from the history.
    Pruned,
}

const CAUSE_NAMES: [&str; 3] = ["form", "rows", "pruned"];

fn append(history: Oid, to: Stream, cause: Option<Cause>, owner: Option<&str>, key: Option<&str>) {
    let (write, history) = (count_write(), Relation::open(history, Lock::Write));
    Memory::briefly(|memory| {
        let text = |text| Value::text(memory, text);
        let columns = [
            Some(Value::int8(to.owner_hash)),
            Some(Value::int8(write.version)),
            Some(Value::int8(write.count)),
            Some(Value::timestamptz(time::now())),
            Some(Value::oid(to.table)),
            Some(Value::bool(cause.is_some())),
            cause.map(|cause| text(CAUSE_NAMES[cause as usize])),
            owner.map(text),
            key.map(text),
        ];
        history.append("table syncfeed.history", columns);
    });
}

/// The key is kept as each column's text, and becomes JSON with the reader's rights.
pub fn add_tombstone(history: Oid, stream: Stream, owner: Option<&str>, key: &[Cow<str>]) {
    let mut json = Buffer::with_capacity(64);
    // Writing strings to a buffer cannot fail.
    let _ = serde_json::to_writer(&mut json, key);
    append(history, stream, None, owner, Some(&json.as_str()));
}

pub(super) fn add_reset(history: Oid, stream: Stream, cause: Cause) {
    append(history, stream, Some(cause), None, None);
}

pub struct Tombstone<'r> {
    pub version: Version,
    pub sequence: i64,
    row: Row<'r>,
}

impl<'r> Tombstone<'r> {
    pub(super) fn read(version: Version, row: Row<'r>) -> Self {
        Self { version, sequence: row.at(SEQUENCE).map_or(0, Value::as_int), row }
    }

    pub fn owner(&self) -> Option<Cow<'r, str>> {
        self.row.at(OWNER).map(Value::as_str)
    }

    pub fn key(&self) -> Option<Vec<String>> {
        self.row.at(KEY)?.with_bytes(|key| {
            // serde unescapes into a buffer that grows by doubling, and then copies that.
            heap::require_room(key.len() * 3);
            serde_json::from_slice(key).ok()
        })
    }
}

/// A reset, or a prune mark.
pub struct Reset {
    pub version: Version,
    pub sequence: i64,
    pub written_at: i64,
    pub cause: Cause,
}

impl Reset {
    pub(super) fn read(version: Version, row: Row) -> Self {
        let name = row.at(CAUSE).map(Value::as_str).unwrap_or_default();
        let is_named = |cause: &Cause| CAUSE_NAMES[*cause as usize] == name;
        Self {
            version,
            sequence: row.at(SEQUENCE).map_or(0, Value::as_int),
            written_at: row.at(WRITTEN_AT).and_then(time::utc_moment).unwrap_or_default(),
            cause: [Cause::Form, Cause::Pruned].into_iter().find(is_named).unwrap_or(Cause::Rows),
        }
    }
}
