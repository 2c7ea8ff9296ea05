//! Reading a table through a btree, with no executor. It checks no rights: that is the caller's job.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum};

use super::{
    Column, Generated, Index, Lock, Relation, Row, Snapshot, Test, Value, session, unwinding,
};
use crate::error;

/// A test on the index column at this position, counted from 0.
pub type Bound<'a> = (usize, Test, Value<'a>);

/// Where a row version is stored in its table.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Address(pg_sys::ItemPointerData);

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        let parts = |Self(address): &Self| {
            (address.ip_blkid.bi_hi, address.ip_blkid.bi_lo, address.ip_posid)
        };
        parts(self) == parts(other)
    }
}

pub struct Scan<'a> {
    definition: &'a Index,
    snapshot: &'a Snapshot,
    table: Relation,
    index: Relation,
    scan: pg_sys::IndexScanDesc,
    slot: *mut pg_sys::TupleTableSlot,
    keys: Vec<pg_sys::ScanKeyData>,
    on_entry: bool,
}

impl<'a> Scan<'a> {
    /// `table_lock` is `Held` when the caller has locked the table.
    pub fn open(definition: &'a Index, snapshot: &'a Snapshot, table_lock: Lock) -> Self {
        if !definition.scannable {
            error::mismatched_install();
        }
        let table = Relation::open(definition.table, table_lock);
        let index = Relation::open(definition.oid, Lock::Read);
        Self {
            definition,
            snapshot,
            table,
            index,
            scan: null_mut(),
            slot: null_mut(),
            keys: Vec::new(),
            on_entry: false,
        }
    }

    /// Starts over, at the first entry within the bounds. They come in the order of their columns.
    pub fn seek(&mut self, bounds: impl IntoIterator<Item = Bound<'a>>) {
        let key = |(position, test, value): Bound| {
            let column = self
                .definition
                .columns
                .get(position)
                .filter(|column| column.base_type == value.ty.base);
            let column = column.unwrap_or_else(|| error::mismatched_install());
            let function = column.functions[test as usize - Test::AtMost as usize];
            let mut key = pg_sys::ScanKeyData::default();
            // SAFETY: the value has the column's type, and outlives the scan.
            unsafe {
                pg_sys::ScanKeyEntryInitialize(
                    &mut key,
                    0,
                    position as i16 + 1,
                    test as u16,
                    0.into(),
                    column.collation,
                    function,
                    value.datum,
                )
            };
            key
        };
        self.keys.clear();
        self.keys.extend(bounds.into_iter().map(key));
        let count = self.keys.len() as i32;
        // SAFETY: a scan takes a fixed number of keys, so another number gets a new one.
        unsafe {
            if !self.scan.is_null() && (*self.scan).numberOfKeys != count {
                pg_sys::index_endscan(std::mem::replace(&mut self.scan, null_mut()));
            }
            if self.scan.is_null() {
                #[cfg(not(feature = "pg18"))]
                let scan =
                    pg_sys::index_beginscan(self.table.0, self.index.0, self.snapshot.0, count, 0);
                #[cfg(feature = "pg18")]
                let scan = pg_sys::index_beginscan(
                    self.table.0,
                    self.index.0,
                    self.snapshot.0,
                    null_mut(),
                    count,
                    0,
                );
                (*scan).xs_want_itup = true;
                self.scan = scan;
            }
            pg_sys::index_rescan(self.scan, self.keys.as_mut_ptr(), count, null_mut(), 0);
        }
        self.on_entry = false;
    }

    /// Moves to the next index entry, whose row the snapshot may or may not see.
    #[inline]
    pub fn advance(&mut self) -> bool {
        session::check_interrupts();
        // SAFETY: the scan has begun.
        self.on_entry = !self.scan.is_null()
            && unsafe {
                !pg_sys::index_getnext_tid(self.scan, pg_sys::ScanDirection::ForwardScanDirection)
                    .is_null()
            };
        self.on_entry
    }

    /// A bigint column of the entry, read without visiting the table.
    #[inline]
    pub fn entry_int8(&self, position: usize) -> i64 {
        if !self.on_entry
            || self
                .definition
                .columns
                .get(position)
                .is_none_or(|column| column.base_type != pg_sys::INT8OID)
        {
            error::mismatched_install();
        }
        // SAFETY: the scan is on an entry and was asked for index tuples; the column is a bigint.
        unsafe {
            let (tuple, description) = ((*self.scan).xs_itup, (*self.scan).xs_itupdesc);
            if u32::from((*tuple).t_info) & pg_sys::INDEX_NULL_MASK == 0 {
                return pg_sys::nocache_index_getattr(tuple, position as i32 + 1, description)
                    .value() as i64;
            }
            const MOST: usize = pg_sys::INDEX_MAX_KEYS as usize;
            let (mut datums, mut nulls) = ([Datum::null(); MOST], [false; MOST]);
            pg_sys::index_deform_tuple(tuple, description, datums.as_mut_ptr(), nulls.as_mut_ptr());
            datums[position].value() as i64
        }
    }

    /// Whether the snapshot sees the entry's row. If so, `row` gives it.
    #[inline]
    pub fn fetch(&mut self) -> bool {
        // SAFETY: the scan is on an entry, and the slot is of the table's kind.
        std::mem::take(&mut self.on_entry)
            && unsafe {
                if self.slot.is_null() {
                    self.slot = pg_sys::table_slot_create(self.table.0, null_mut());
                }
                pg_sys::index_fetch_heap(self.scan, self.slot)
            }
    }

    /// Moves to the next row that the snapshot sees.
    pub fn next_row(&mut self) -> Option<Row<'_>> {
        while self.advance() {
            if self.fetch() {
                return Some(self.row());
            }
        }
        None
    }

    #[inline]
    fn filled_slot(&self) -> *mut pg_sys::TupleTableSlot {
        // SAFETY: the slot is NULL or ours.
        if unsafe { self.slot.as_ref() }
            .is_none_or(|slot| u32::from(slot.tts_flags) & pg_sys::TTS_FLAG_EMPTY != 0)
        {
            error::mismatched_install();
        }
        self.slot
    }

    /// The row that was last fetched.
    #[inline]
    pub fn row(&self) -> Row<'_> {
        // SAFETY: the slot keeps its row until the scan moves, which needs `&mut self`.
        unsafe { Row::in_slot(self.filled_slot()) }
    }

    pub fn address(&self) -> Address {
        // SAFETY: the slot is ours.
        Address(unsafe { (*self.filled_slot()).tts_tid })
    }

    /// A column of the row that was last fetched. A virtual column is not stored, so it is computed.
    #[inline]
    pub fn column<'s>(&'s self, row: &Row<'s>, column: &Column) -> Option<Value<'s>> {
        if column.generated != Generated::Virtual {
            return row.get(column);
        }
        // SAFETY: the expression is over this table's row, and gives the column's type. What it
        // allocates is in the current memory context.
        unsafe {
            let expression = pg_sys::build_column_default(self.table.0, column.number.into());
            let state =
                pg_sys::ExecInitExpr(pg_sys::expression_planner(expression.cast()), null_mut());
            let context = pg_sys::CreateStandaloneExprContext();
            (*context).ecxt_scantuple = self.filled_slot();
            let mut is_null = false;
            let datum = pg_sys::ExecEvalExpr(state, context, &mut is_null);
            (!is_null).then(|| Value::new(datum, column.ty))
        }
    }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        if unwinding() {
            return;
        }
        // SAFETY: each is NULL or ours, and released once.
        unsafe {
            if !self.slot.is_null() {
                pg_sys::ExecDropSingleTupleTableSlot(self.slot);
            }
            if !self.scan.is_null() {
                pg_sys::index_endscan(self.scan);
            }
        }
    }
}
