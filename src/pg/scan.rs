//! Reading a table through a btree, with no executor. It checks no rights: that is the caller's job.

use std::ptr::null_mut;

use pgrx::pg_sys::{
    self, Datum, Oid, ScanDirection::ForwardScanDirection, ScanKeyData, index_deform_tuple,
};

use crate::modify::Modification;
use crate::raw::{owned, unwinding};
use crate::{
    Column, Field, Generated, Index, Lock, Memory, Relation, Row, RowLock, Snapshot, Strength,
    Test, Type, Value,
};
use crate::{error, function, literal, session};

/// A test on the index column at this position, counted from 0.
pub type Bound<'a> = (usize, Test, Value<'a>);

pub struct Scan<'a> {
    /// The index allocates as it goes, so every step runs in here.
    memory: Memory<'a>,
    definition: &'a Index,
    snapshot: &'a Snapshot,
    table: Relation,
    index: Relation,
    scan: pg_sys::IndexScanDesc,
    slot: *mut pg_sys::TupleTableSlot,
    keys: Vec<ScanKeyData>,
    shows_dead: bool,
    on_entry: bool,
    /// A fetch that finds nothing leaves the slot pointing at a row that the snapshot does not see.
    has_row: bool,
}

impl<'a> Scan<'a> {
    /// The caller has locked the table.
    pub fn open(memory: Memory<'a>, definition: &'a Index, snapshot: &'a Snapshot) -> Self {
        if !definition.scannable {
            error::internal("an index that is no plain btree was scanned");
        }
        let table = Relation::open(definition.table, Lock::Held);
        let index = Relation::open(definition.oid, Lock::Read);
        let (scan, slot, keys, shows_dead, on_entry, has_row) = Default::default();
        Self {
            memory,
            definition,
            snapshot,
            table,
            index,
            scan,
            slot,
            keys,
            shows_dead,
            on_entry,
            has_row,
        }
    }

    /// Also stops at the entries that the index has marked as dead. It would otherwise pass over any number
    /// of them in one step, where no caller could count them.
    pub fn showing_dead(mut self) -> Self {
        self.shows_dead = true;
        self
    }

    /// The size of the index.
    pub fn block_count(&self) -> u32 {
        // SAFETY: a btree has storage.
        unsafe {
            pg_sys::RelationGetNumberOfBlocksInFork(self.index.0, pg_sys::ForkNumber::MAIN_FORKNUM)
        }
    }

    /// Starts over, at the first entry within the bounds. They come in the order of their columns.
    pub fn seek(&mut self, bounds: impl IntoIterator<Item = Bound<'a>>) {
        (self.on_entry, self.has_row) = (false, false);
        self.memory.enter(|| {
            set_keys(&mut self.keys, self.definition, bounds);
            let count = self.keys.len() as i32;
            // SAFETY: a scan takes a fixed number of keys, so another number gets a new one.
            unsafe {
                if self.scan.as_ref().is_some_and(|scan| scan.numberOfKeys != count) {
                    pg_sys::index_endscan(std::mem::replace(&mut self.scan, null_mut()));
                }
                if self.scan.is_null() {
                    let (table, index, at) = (self.table.0, self.index.0, self.snapshot.0);
                    #[cfg(not(feature = "pg18"))]
                    let scan = pg_sys::index_beginscan(table, index, at, count, 0);
                    #[cfg(feature = "pg18")]
                    let scan = pg_sys::index_beginscan(table, index, at, null_mut(), count, 0);
                    (*scan).xs_want_itup = true;
                    (*scan).ignore_killed_tuples &= !self.shows_dead;
                    self.scan = scan;
                }
                pg_sys::index_rescan(self.scan, self.keys.as_mut_ptr(), count, null_mut(), 0);
            }
        });
    }

    /// Starts over, at the entries whose leading columns have these values.
    pub fn seek_equal(&mut self, values: impl Iterator<Item = Value<'a>>) {
        self.seek(values.enumerate().map(|(position, value)| (position, Test::Equal, value)));
    }

    /// Moves to the next index entry, whose row the snapshot may or may not see.
    pub fn advance(&mut self) -> bool {
        session::check_interrupts();
        // SAFETY: it is called only once the scan has begun.
        let next = || unsafe { pg_sys::index_getnext_tid(self.scan, ForwardScanDirection) };
        self.on_entry = !self.scan.is_null() && !self.memory.enter(next).is_null();
        self.on_entry
    }

    /// A bigint column of the entry, read without visiting the table.
    #[inline]
    pub fn entry_int8(&self, position: usize) -> i64 {
        match self.entry_datum(position) {
            (Some(datum), pg_sys::INT8OID) => datum.value() as i64,
            _ => error::internal("a bigint was read from an index entry that has none"),
        }
    }

    /// The same for any column.
    pub fn entry_value(&self, position: usize) -> Option<Value<'a>> {
        let (datum, base_type) = self.entry_datum(position);
        let (datum, ty) = (datum?, Type::of(base_type));
        // SAFETY: the datum is of the column's type, but for a name, which a btree stores as a C string.
        unsafe {
            Some(match base_type {
                pg_sys::NAMEOID => {
                    literal::parse(self.memory, &owned(datum.cast_mut_ptr()), ty, -1)
                }
                _ => Value::new(datum, ty).copied(self.memory),
            })
        }
    }

    /// With the type of the table's column.
    #[inline]
    fn entry_datum(&self, position: usize) -> (Option<Datum>, Oid) {
        let column = self.definition.columns.get(position).filter(|_| self.on_entry);
        let column =
            column.unwrap_or_else(|| error::internal("a scan is on no entry with that column"));
        // SAFETY: the scan is on an entry that has the column, and was asked for index tuples.
        let datum = unsafe {
            let (tuple, row_type) = ((*self.scan).xs_itup, (*self.scan).xs_itupdesc);
            if u32::from((*tuple).t_info) & pg_sys::INDEX_NULL_MASK == 0 {
                Some(pg_sys::nocache_index_getattr(tuple, position as i32 + 1, row_type))
            } else {
                const MOST: usize = pg_sys::INDEX_MAX_KEYS as usize;
                let (mut datums, mut nulls) = ([Datum::null(); MOST], [false; MOST]);
                index_deform_tuple(tuple, row_type, datums.as_mut_ptr(), nulls.as_mut_ptr());
                (!nulls[position]).then_some(datums[position])
            }
        };
        (datum, column.base_type)
    }

    /// Whether the snapshot sees the entry's row. If so, `row` gives it.
    pub fn fetch(&mut self) -> bool {
        self.has_row = false;
        if !self.on_entry {
            return false;
        }
        // SAFETY: the scan is on an entry, and the slot is of the table's kind.
        self.has_row = self.memory.enter(|| unsafe {
            if self.slot.is_null() {
                self.slot = pg_sys::table_slot_create(self.table.0, null_mut());
            }
            pg_sys::index_fetch_heap(self.scan, self.slot)
        });
        self.has_row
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
    pub(crate) fn filled_slot(&self) -> *mut pg_sys::TupleTableSlot {
        if !self.has_row {
            error::internal("a row was read from a scan that has fetched none");
        }
        self.slot
    }

    /// The row that was last fetched.
    #[inline]
    pub fn row(&self) -> Row<'_> {
        // SAFETY: the slot keeps its row until the next fetch, which needs `&mut self`.
        unsafe { Row::in_slot(self.filled_slot()) }
    }

    /// Takes FOR KEY SHARE on the row that was last fetched, which stays fetched only if it is taken.
    pub fn share_key(&mut self, waits: bool) -> RowLock {
        let (slot, mode) = (self.filled_slot(), pg_sys::LockTupleMode::LockTupleKeyShare);
        // SAFETY: the slot is the table's, and holds the same row afterwards.
        let outcome = self.memory.enter(|| unsafe {
            let is_latest = || {
                pg_sys::table_tuple_satisfies_snapshot(self.table.0, slot, Snapshot::present().0)
            };
            match self.table.lock_row((*slot).tts_tid, mode, waits, slot) {
                // It is also granted on an old version, if no later one has another key.
                RowLock::Taken if !is_latest() => RowLock::Replaced,
                outcome => outcome,
            }
        });
        self.has_row = outcome == RowLock::Taken;
        outcome
    }

    /// Waits for a lock on the row that was last fetched. False if the row was replaced first.
    pub fn lock(&mut self, strength: Strength) -> bool {
        let slot = self.filled_slot();
        // As in a statement, the table comes before its rows.
        crate::lock(self.table.oid(), Lock::Write);
        // SAFETY: the slot is the table's, and holds the same row if the lock is taken.
        let lock = || unsafe { self.table.lock_row((*slot).tts_tid, strength as _, true, slot) };
        self.has_row = self.memory.enter(lock) == RowLock::Taken;
        self.has_row
    }

    /// Updates the row that was last fetched, with no statement and no trigger. The caller has locked it.
    pub fn update(self, edits: &[Field]) {
        // SAFETY: the tuple is made from one of the table's. Postgres raises if the row is not locked, and
        // has changed.
        self.memory.enter(|| unsafe {
            let mut writing = Modification::open(&self.table);
            (*writing.state).es_snapshot = self.snapshot.0;
            writing.update((*self.filled_slot()).tts_tid, self.row().edited(edits));
            writing.close();
        });
    }

    /// A column of the row that was last fetched. A virtual one is not stored, so it is computed.
    pub fn value<'m>(&'m self, memory: Memory<'m>, column: &Column) -> Option<Value<'m>> {
        if column.generated != Generated::Virtual {
            return self.row().get(column);
        }
        // SAFETY: the expression is over this table's row, and gives the column's type.
        unsafe {
            let expression = pg_sys::expression_planner(self.table.generation_of(column).cast());
            function::evaluate(memory, expression, column.ty, self.filled_slot())
        }
    }
}

/// One seek after another mostly differ only in their values, so a key keeps its function where it can.
fn set_keys<'v>(
    keys: &mut Vec<ScanKeyData>,
    index: &Index,
    bounds: impl IntoIterator<Item = Bound<'v>>,
) {
    let mut count = 0;
    for bound in bounds {
        let key = scan_key(index, bound, keys.get(count));
        match keys.get_mut(count) {
            Some(earlier) => *earlier = key,
            None => keys.push(key),
        }
        count += 1;
    }
    keys.truncate(count);
}

fn scan_key(
    index: &Index,
    (position, test, value): Bound,
    earlier: Option<&ScanKeyData>,
) -> ScanKeyData {
    let column = index.columns.get(position).filter(|column| column.base_type == value.ty.base);
    let column = column.unwrap_or_else(|| error::internal("a bound does not fit its index column"));
    let function = column.functions[test as usize - Test::AtMost as usize];
    let (mut key, number) = (ScanKeyData::default(), position as i16 + 1);
    if let Some(&key) = earlier.filter(|it| (it.sk_attno, it.sk_strategy) == (number, test as u16))
    {
        return ScanKeyData { sk_argument: value.datum, ..key };
    }
    // SAFETY: the value has the column's type, and `seek` makes it outlive the scan.
    unsafe { pg_sys::ScanKeyInit(&mut key, number, test as u16, function, value.datum) };
    ScanKeyData { sk_collation: column.collation, ..key }
}

impl Drop for Scan<'_> {
    fn drop(&mut self) {
        // SAFETY: each is NULL or ours, and released once.
        unsafe {
            if !self.slot.is_null() && !unwinding() {
                pg_sys::ExecDropSingleTupleTableSlot(self.slot);
            }
            if !self.scan.is_null() && !unwinding() {
                pg_sys::index_endscan(self.scan);
            }
        }
        if !unwinding() {
            Index::unlock(self.definition.oid);
        }
    }
}
