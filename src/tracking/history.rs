//! `syncfeed.history`: tombstones, reset records and prune marks. Writers only ever append to it,
//! and it has no unique index, so no writer waits for another.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use syncfeed_cursor::{OwnWrites, Version};

use crate::error;
use crate::pg::{self, Bound, Cache, Index, Lock, Oid, Relation, Row, Scan, Test, Value, session};

thread_local! {
    static WRITES: Cell<OwnWrites> = const { Cell::new(OwnWrites { version: 0, count: 0 }) };
    static INDEX: Cache<Index> = const { Cache::new() };
}

fn writes_of(version: Version) -> OwnWrites {
    Some(WRITES.get())
        .filter(|writes| writes.version == version)
        .unwrap_or(OwnWrites { version, count: 0 })
}

/// Counts one more tracked write of this transaction.
#[inline]
pub fn count_write() -> OwnWrites {
    let mut writes = writes_of(session::transaction_id());
    writes.count += 1;
    WRITES.set(writes);
    writes
}

pub fn own_writes() -> Option<OwnWrites> {
    session::transaction_id_if_any().map(writes_of)
}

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

impl Cause {
    fn name(self) -> &'static str {
        match self {
            Self::Form => "form",
            Self::Rows => "rows",
            Self::Pruned => "pruned",
        }
    }
}

fn append(history: Oid, table: Oid, owner_hash: i64, [cause, owner, key]: [Option<&str>; 3]) {
    let write = count_write();
    Relation::open(history, Lock::Write).append([
        Some(Value::int8(owner_hash)),
        Some(Value::int8(write.version)),
        Some(Value::int8(write.count)),
        Some(Value::timestamptz(session::now())),
        Some(Value::oid(table)),
        Some(Value::bool(cause.is_some())),
        cause.map(Value::text),
        owner.map(Value::text),
        key.map(Value::text),
    ]);
}

/// The key is kept as each column's text, and becomes JSON with the reader's rights.
pub fn add_tombstone(history: Oid, table: Oid, owner: Option<(&str, i64)>, key: &[Cow<str>]) {
    let key = serde_json::to_string(key).unwrap_or_default();
    append(
        history,
        table,
        owner.map_or(0, |(_, hash)| hash),
        [None, owner.map(|(text, _)| text), Some(&key)],
    );
}

/// An `owner_hash` of 0 resets the table for every user. A collision only resets one more.
pub fn add_reset(history: Oid, table: Oid, owner_hash: i64, cause: Cause) {
    append(history, table, owner_hash, [Some(cause.name()), None, None]);
}

/// Locks the history, and gives its index: (table, owner hash, is reset, version, sequence).
pub fn index(history: Oid) -> Rc<Index> {
    pg::lock(history, Lock::Read);
    INDEX.with(|cache| {
        cache.get(history, |watch| {
            watch.add(history);
            let indexes = Relation::open(history, Lock::Held).indexes();
            indexes
                .into_iter()
                .find(|index| index.scannable)
                .unwrap_or_else(|| error::mismatched_install())
        })
    })
}

/// The bounds that pick one owner's tombstones, or resets, in one table. The version comes next.
pub fn stream<'a>(table: Oid, owner_hash: i64, resets: bool) -> [Bound<'a>; 3] {
    [
        (0, Test::Equal, Value::oid(table)),
        (1, Test::Equal, Value::int8(owner_hash)),
        (2, Test::Equal, Value::bool(resets)),
    ]
}

/// Whether the index has any tombstone or reset of this owner from a version on, visible or not. The
/// two lie next to each other, so one descent answers for both.
pub fn may_have_since(scan: &mut Scan, table: Oid, owner_hash: i64, lowest: Version) -> bool {
    let [table, owner, (kind, _, tombstones)] = stream(table, owner_hash, false);
    scan.seek([
        table,
        owner,
        (kind, Test::AtLeast, tombstones),
        (kind + 1, Test::AtLeast, Value::int8(lowest)),
    ]);
    scan.advance()
}

/// A row of the history.
pub struct Record<'a>(pub Row<'a>);

impl<'a> Record<'a> {
    pub fn sequence(&self) -> i64 {
        self.0.at(2).map_or(0, Value::as_int)
    }

    pub fn time(&self) -> i64 {
        self.0.at(3).map_or(0, Value::as_int)
    }

    pub fn has_cause(&self, cause: Cause) -> bool {
        self.0.at(6).is_some_and(|name| name.as_str() == cause.name())
    }

    pub fn owner(&self) -> Option<Cow<'a, str>> {
        self.0.at(7).map(Value::as_str)
    }

    pub fn key(&self) -> Vec<String> {
        self.0.at(8).and_then(|key| serde_json::from_slice(key.as_bytes()).ok()).unwrap_or_default()
    }
}
