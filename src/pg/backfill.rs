//! Fills a column's NULLs in place, below the executor: no trigger fires, and no row lock is awaited.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, ScanDirection, TM_Result};

use super::session::Scratch;
use super::{Column, Relation, Row, Snapshot, Value, session};

pub struct Batch {
    pub filled: i64,
    /// The first and last block with a row that somebody else had locked.
    pub skipped: Option<(u32, u32)>,
    /// The block to go on with.
    pub next_block: u32,
}

pub fn block_count(table: &Relation) -> u32 {
    // SAFETY: only a table with storage is asked.
    if table.stores_rows() {
        unsafe {
            pg_sys::RelationGetNumberOfBlocksInFork(table.0, pg_sys::ForkNumber::MAIN_FORKNUM)
        }
    } else {
        0
    }
}

/// A writer that wants a row of the batch waits for its commit, so a batch is also bounded in time.
const LONGEST_BATCH_MICROSECONDS: i64 = 50_000;

/// Goes through so many eighths of the rows of each of `blocks`, and stops early after `most_rows`.
pub fn fill(
    table: &Relation,
    column: &Column,
    blocks: std::ops::Range<u32>,
    eighths: i64,
    most_rows: i64,
    value_for: impl Fn(&Row) -> Value<'static>,
) -> Batch {
    let mut batch = Batch { filled: 0, skipped: None, next_block: blocks.end };
    if blocks.is_empty() || !table.stores_rows() {
        return batch;
    }
    let (deadline, mut last_block) = (session::now() + LONGEST_BATCH_MICROSECONDS, blocks.start);
    let (snapshot, mut scratch) = (Snapshot::latest(), Scratch::default());
    // SAFETY: the steps that logical replication takes to update a row, less the triggers. All is
    // released at the end, or by the abort.
    snapshot.while_active(|| unsafe {
        let state = pg_sys::CreateExecutorState();
        (*state).es_snapshot = snapshot.0;
        (*state).es_output_cid = pg_sys::GetCurrentCommandId(true);
        let mut target = pg_sys::ResultRelInfo::default();
        pg_sys::InitResultRelInfo(&mut target, table.0, 0, null_mut(), 0);
        target.ri_TrigDesc = null_mut();
        pg_sys::ExecOpenIndices(&mut target, false);
        let [scanned, locked] = [(); 2].map(|()| pg_sys::table_slot_create(table.0, null_mut()));
        let updated = pg_sys::MakeSingleTupleTableSlot(
            table.data().rd_att,
            &raw const pg_sys::TTSOpsHeapTuple,
        );

        let (mut first, mut last) =
            (pg_sys::ItemPointerData::default(), pg_sys::ItemPointerData::default());
        pgrx::itemptr::item_pointer_set_all(&mut first, blocks.start, 1);
        pgrx::itemptr::item_pointer_set_all(&mut last, blocks.end - 1, u16::MAX);
        let scan = pg_sys::table_beginscan_tidrange(table.0, snapshot.0, &mut first, &mut last);
        while pg_sys::table_scan_getnextslot_tidrange(
            scan,
            ScanDirection::ForwardScanDirection,
            scanned,
        ) {
            session::check_interrupts();
            let mut address = (*scanned).tts_tid;
            let block = pgrx::itemptr::item_pointer_get_block_number(&address);
            let is_new_block = std::mem::replace(&mut last_block, block) != block;
            if batch.filled >= most_rows.max(1) || is_new_block && session::now() > deadline {
                batch.next_block = block;
                break;
            }
            if (i64::from(address.ip_posid) - 1) % 8 >= eighths {
                continue;
            }
            let row = Row::in_slot(scanned);
            if row.get(column).is_some() {
                continue;
            }
            let (mode, skip) = (
                pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
                pg_sys::LockWaitPolicy::LockWaitSkip,
            );
            let mut failure = pg_sys::TM_FailureData::default();
            if pg_sys::table_tuple_lock(
                table.0,
                &mut address,
                snapshot.0,
                locked,
                (*state).es_output_cid,
                mode,
                skip,
                0,
                &mut failure,
            ) != TM_Result::TM_Ok
            {
                batch.skipped = Some((batch.skipped.map_or(block, |(first, _)| first), block));
                continue;
            }
            let tuple = scratch.run(|| {
                let (mut datums, mut nulls) = row.with_edits(&[(column, Some(value_for(&row)))]);
                pg_sys::CurrentMemoryContext = (*state).es_query_cxt;
                pg_sys::heap_form_tuple(
                    table.data().rd_att,
                    datums.as_mut_ptr(),
                    nulls.as_mut_ptr(),
                )
            });
            pg_sys::ExecStoreHeapTuple(tuple, updated, true);
            pg_sys::ExecSimpleRelationUpdate(&mut target, state, null_mut(), scanned, updated);
            if let Some(context) = (*state).es_per_tuple_exprcontext.as_ref() {
                pg_sys::MemoryContextReset(context.ecxt_per_tuple_memory);
            }
            batch.filled += 1;
        }
        pg_sys::table_endscan(scan);
        [scanned, locked, updated]
            .into_iter()
            .for_each(|slot| pg_sys::ExecDropSingleTupleTableSlot(slot));
        pg_sys::ExecCloseIndices(&mut target);
        pg_sys::FreeExecutorState(state);
    });
    batch
}
