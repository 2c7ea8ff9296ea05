//! Reading the history through its index: (table, owner hash, is reset, version, sequence).

use std::rc::Rc;

use pg::{Bound, Cache, Index, Lock, Memory, Oid, Scan, Snapshot, Test, Value, Watch, heap};
use syncfeed_cursor::{Version, Versions};

use super::{Reset, Stream, Tombstone};
use crate::error;
use crate::model::{PrivateTable, SpanWalk, Step};

/// The positions of the index's columns in the table.
const INDEXED: [usize; 5] = [4, 0, 5, 1, 2];

/// Walking one block of the index costs about as much as this many probes.
const PROBES_PER_BLOCK: usize = 4;
/// For fewer streams, it does not pay even to ask for the size of the index.
const FEWEST_FOR_A_WALK: usize = 8;

thread_local! {
    static INDEX: Cache<Index> = const { Cache::empty() };
}

/// Locks the history, and gives its index.
pub fn index(history: Oid) -> Rc<Index> {
    pg::lock(history, Lock::Read);
    let find = |watch: &mut Watch| {
        watch.add(history);
        let table = PrivateTable::HISTORY.open(Lock::Held);
        let columns = table.columns();
        let indexed = INDEXED.map(|position| &columns[position]);
        // An operator may have added others.
        let mut indexes = Index::all_on(&table).into_iter();
        indexes
            .find(|index| index.leads_with(&indexed))
            .unwrap_or_else(|| error::no_history_index())
    };
    INDEX.with(|cache| cache.get(history, find))
}

const TOMBSTONES: (Test, bool) = (Test::Equal, false);
const RESETS: (Test, bool) = (Test::Equal, true);
const BOTH: (Test, bool) = (Test::AtLeast, false);

/// The bounds that pick some of a stream's records. The version comes next.
fn prefix<'a>(stream: Stream, (test, is_reset): (Test, bool)) -> [Bound<'a>; 3] {
    let (table, owner) = (Value::oid(stream.table), Value::int8(stream.owner_hash));
    [(0, Test::Equal, table), (1, Test::Equal, owner), (2, test, Value::bool(is_reset))]
}

/// A version, and a sequence number among its transaction's writes.
pub type Write = (Version, i64);

pub struct Reader<'a> {
    scan: Scan<'a>,
}

impl<'a> Reader<'a> {
    pub fn open(memory: Memory<'a>, index: &'a Index, snapshot: &'a Snapshot) -> Self {
        Self { scan: Scan::open(memory, index, snapshot).showing_dead() }
    }

    /// Whether the index has any record of the stream from a version on, visible or not. Tombstones
    /// and resets lie next to each other, so one descent answers for both.
    pub fn may_have_since(&mut self, stream: Stream, lowest: Version) -> bool {
        let from_lowest = (3, Test::AtLeast, Value::int8(lowest));
        self.scan.seek(prefix(stream, BOTH).into_iter().chain([from_lowest]));
        self.scan.advance()
    }

    /// The owner hashes of a table that have any record from a version on, visible or not, in
    /// ascending order. `None` if probing so many streams one by one would be quicker than this one walk.
    pub fn streams_since(
        &mut self,
        table: Oid,
        lowest: Version,
        streams: usize,
    ) -> Option<Vec<i64>> {
        if streams < FEWEST_FOR_A_WALK
            || self.scan.block_count() as usize * PROBES_PER_BLOCK > streams
        {
            return None;
        }
        self.scan
            .seek([(0, Test::Equal, Value::oid(table)), (3, Test::AtLeast, Value::int8(lowest))]);
        let mut hashes = Vec::new();
        while self.scan.advance() {
            heap::push(&mut hashes, self.scan.entry_int8(1));
        }
        Some(hashes)
    }

    pub fn visit_resets(&mut self, stream: Stream, lowest: Version, mut visit: impl FnMut(Reset)) {
        let (prefix, versions) = (prefix(stream, RESETS), Versions::starting_at(lowest));
        let mut walk = SpanWalk::new(&prefix, &versions, None);
        while let Some(step) = walk.next(&mut self.scan) {
            if let Step::Row(version) = step {
                visit(Reset::read(version, self.scan.row()));
            }
        }
    }

    /// Offers `take` the tombstones of these versions, from `start` on, and `None` for each dead entry
    /// among them. Returns the first refused.
    pub fn take_tombstones(
        &mut self,
        stream: Stream,
        versions: &Versions,
        start: Option<Write>,
        mut take: impl FnMut(Option<&Tombstone>) -> bool,
    ) -> Option<Write> {
        let prefix = prefix(stream, TOMBSTONES);
        let start = start.map(|(version, sequence)| (version, vec![Value::int8(sequence)]));
        let mut walk = SpanWalk::new(&prefix, versions, start.as_ref());
        while let Some(step) = walk.next(&mut self.scan) {
            let (version, tombstone) = match step {
                Step::Row(version) => (version, Some(Tombstone::read(version, self.scan.row()))),
                Step::Dead(version) => (version, None),
            };
            if !take(tombstone.as_ref()) {
                return Some((version, self.scan.entry_int8(prefix.len() + 1)));
            }
        }
        None
    }
}
