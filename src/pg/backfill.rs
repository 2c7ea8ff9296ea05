//! Fills a column's NULLs in place, below the executor: no trigger fires, and no row lock is awaited.

use std::ops::Range;
use std::ptr::null_mut;

use pgrx::itemptr::{item_pointer_get_both, item_pointer_set_all};
use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection, TupleTableSlot, table_tuple_lock};

use crate::modify::Modification;
use crate::{Column, Memory, Relation, Row, Scratch, Snapshot, Value};
use crate::{session, time};

/// A writer that wants a row of the batch waits for its commit, so a batch is also bounded in time.
const LONGEST_BATCH_MICROSECONDS: i64 = 50_000;

/// So many eighths of the rows of each of these blocks, but no more than `most_rows`.
pub struct Stretch {
    pub blocks: Range<u32>,
    pub eighths: i64,
    pub most_rows: i64,
}

pub struct Batch {
    pub filled: i64,
    /// The first and last block with a row that somebody else had locked.
    pub skipped: Option<(u32, u32)>,
    /// The block to go on with.
    pub next_block: u32,
}

/// `value_for` gets each row, and the snapshot that it was found under. It may leave the NULL.
pub fn fill(
    table: &Relation,
    column: &Column,
    stretch: &Stretch,
    value_for: impl for<'m> Fn(Memory<'m>, &Snapshot, &Row) -> Option<Value<'m>>,
) -> Batch {
    let mut batch = Batch { filled: 0, skipped: None, next_block: stretch.blocks.end };
    if stretch.blocks.is_empty() || !table.stores_rows() {
        return batch;
    }
    let (snapshot, deadline) = (Snapshot::latest(), time::now() + LONGEST_BATCH_MICROSECONDS);
    let mut last_block = stretch.blocks.start;
    // SAFETY: the table stores rows, the snapshot is active, and each row is used before the next.
    let sweep = |memory: Memory| unsafe {
        let (mut updater, mut scratch) =
            (Updater::open(table, &snapshot, &stretch.blocks), Scratch::new(memory));
        while let Some((block, line)) = updater.advance() {
            let is_new_block = std::mem::replace(&mut last_block, block) != block;
            if batch.filled >= stretch.most_rows.max(1) || is_new_block && time::now() > deadline {
                batch.next_block = block;
                break;
            }
            let is_due = (i64::from(line) - 1) % 8 < stretch.eighths;
            let row = is_due.then(|| Row::in_slot(updater.scanned));
            let Some(row) = row.filter(|row| row.get(column).is_none()) else { continue };
            let filled = scratch.run(|brief| {
                let value = value_for(brief, &snapshot, &row)?;
                Some(memory.enter(|| row.edited(&[(column, Some(value))])))
            });
            match filled.map(|tuple| updater.try_replace(tuple)) {
                Some(true) => batch.filled += 1,
                Some(false) => {
                    batch.skipped = Some((batch.skipped.map_or(block, |(first, _)| first), block))
                }
                None => {}
            }
        }
        updater.close();
    };
    snapshot.while_active(|| Memory::briefly(sweep));
    batch
}

/// What `close` does not get to release, the abort does.
struct Updater {
    table: pg_sys::Relation,
    writing: Modification,
    scan: pg_sys::TableScanDesc,
    scanned: *mut TupleTableSlot,
    locked: *mut TupleTableSlot,
}

impl Updater {
    /// # Safety
    /// The table stores rows, and `blocks` is not empty. The table and the snapshot outlive this.
    unsafe fn open(table: &Relation, snapshot: &Snapshot, blocks: &Range<u32>) -> Self {
        let [mut first, mut last] = [pg_sys::ItemPointerData::default(); 2];
        item_pointer_set_all(&mut first, blocks.start, 1);
        item_pointer_set_all(&mut last, blocks.end - 1, u16::MAX);
        // SAFETY: the caller's promise.
        unsafe {
            let writing = Modification::open(table);
            (*writing.state).es_snapshot = snapshot.0;
            let scan = pg_sys::table_beginscan_tidrange(table.0, snapshot.0, &mut first, &mut last);
            let [scanned, locked] =
                [(); 2].map(|()| pg_sys::table_slot_create(table.0, null_mut()));
            Self { table: table.0, writing, scan, scanned, locked }
        }
    }

    /// Puts the next row in `scanned`, and gives its block and line.
    fn advance(&mut self) -> Option<(u32, u16)> {
        session::check_interrupts();
        // SAFETY: the scan and its slot are open.
        unsafe {
            pg_sys::table_scan_getnextslot_tidrange(self.scan, ForwardScanDirection, self.scanned)
                .then(|| item_pointer_get_both((*self.scanned).tts_tid))
        }
    }

    /// False if somebody else has the row locked.
    ///
    /// # Safety
    /// `advance` has found a row, and the tuple is one of the table's.
    unsafe fn try_replace(&mut self, new_tuple: pg_sys::HeapTuple) -> bool {
        let Self { table, writing: Modification { state, .. }, scanned, locked, .. } = *self;
        let mode = pg_sys::LockTupleMode::LockTupleNoKeyExclusive;
        let (skip, why) = (pg_sys::LockWaitPolicy::LockWaitSkip, &mut Default::default());
        // SAFETY: the caller's promise.
        unsafe {
            let mut row = (*scanned).tts_tid;
            let (at, command) = ((*state).es_snapshot, (*state).es_output_cid);
            let lock = table_tuple_lock(table, &mut row, at, locked, command, mode, skip, 0, why);
            if lock != pg_sys::TM_Result::TM_Ok {
                return false;
            }
            self.writing.update(row, new_tuple);
        }
        true
    }

    fn close(self) {
        // SAFETY: each is ours, and released once.
        unsafe {
            pg_sys::table_endscan(self.scan);
            for slot in [self.scanned, self.locked] {
                pg_sys::ExecDropSingleTupleTableSlot(slot);
            }
        }
        self.writing.close();
    }
}
