//! Tables: opening and locking them, and what their definitions say.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid, ScanDirection::ForwardScanDirection, table_scan_getnextslot};

use crate::raw::{attributes, nodes, owned, unwinding};
use crate::{Column, Row, Snapshot};
use crate::{error, heap, missing, names, session};

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Lock {
    /// One is held already.
    Held = pg_sys::NoLock as i32,
    Read = pg_sys::AccessShareLock as i32,
    Write = pg_sys::RowExclusiveLock as i32,
    /// It keeps writers out.
    Share = pg_sys::ShareLock as i32,
    Exclusive = pg_sys::AccessExclusiveLock as i32,
}

/// Locks a relation until the transaction ends. It may have been dropped by then.
pub fn lock(relation: Oid, mode: Lock) {
    // SAFETY: any oid can be locked.
    unsafe { pg_sys::LockRelationOid(relation, mode as i32) }
}

/// How many locks all connections together are sure to have room for.
pub fn lock_capacity() -> usize {
    // SAFETY: plain variables.
    unsafe {
        let transactions = pg_sys::MaxConnections + missing::max_prepared_xacts;
        pg_sys::max_locks_per_xact as usize * transactions as usize
    }
}

/// Those that this transaction has a lock on. It costs as much as a look at pg_locks.
pub fn locked_relations() -> Vec<Oid> {
    // SAFETY: the result is a copy, which has that many locks.
    let (locks, process) = unsafe {
        let data = &*pg_sys::GetLockStatusData();
        (std::slice::from_raw_parts(data.locks, data.nelements as usize), pg_sys::MyProcPid)
    };
    let on_relation = pg_sys::LockTagType::LOCKTAG_RELATION as u8;
    let own = locks.iter().filter(|it| it.pid == process && it.locktag.locktag_type == on_relation);
    heap::collect(own.map(|lock| lock.locktag.locktag_field2.into()))
}

pub struct TriggerDefinition {
    pub name: String,
    pub fires_always: bool,
    pub fires_normally: bool,
    /// Whether it runs before a row is written, and so can change it.
    pub changes_rows: bool,
    pub fires_on_update: bool,
}

impl TriggerDefinition {
    fn new(trigger: &pg_sys::Trigger) -> Self {
        let has = |bits: u32| trigger.tgtype as u32 & bits != 0;
        let fires_always = trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS;
        Self {
            // SAFETY: every trigger has a name.
            name: unsafe { owned(trigger.tgname) },
            fires_always,
            fires_normally: fires_always
                || trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ON_ORIGIN,
            fires_on_update: has(pg_sys::TRIGGER_TYPE_UPDATE),
            changes_rows: has(pg_sys::TRIGGER_TYPE_ROW)
                && has(pg_sys::TRIGGER_TYPE_BEFORE)
                && has(pg_sys::TRIGGER_TYPE_INSERT | pg_sys::TRIGGER_TYPE_UPDATE),
        }
    }
}

/// An open relation. Its lock stays until the transaction ends.
pub struct Relation(pub(crate) pg_sys::Relation);

impl Drop for Relation {
    fn drop(&mut self) {
        if !unwinding() {
            // SAFETY: opened by us, and closed once.
            unsafe { pg_sys::RelationClose(self.0) }
        }
    }
}

impl Relation {
    /// Raises if it has been dropped.
    pub fn open(oid: Oid, mode: Lock) -> Self {
        // SAFETY: it raises rather than return NULL.
        Self(unsafe { pg_sys::relation_open(oid, mode as i32) })
    }

    pub fn try_open(oid: Oid, mode: Lock) -> Option<Self> {
        // SAFETY: any oid can be tried.
        let relation = unsafe { pg_sys::try_relation_open(oid, mode as i32) };
        (!relation.is_null()).then(|| Self(relation))
    }

    pub(crate) fn data(&self) -> &pg_sys::RelationData {
        // SAFETY: valid while open.
        unsafe { &*self.0 }
    }

    pub(crate) fn class(&self) -> &pg_sys::FormData_pg_class {
        // SAFETY: every open relation has its pg_class row.
        unsafe { &*self.data().rd_rel }
    }

    pub fn oid(&self) -> Oid {
        self.data().rd_id
    }

    pub fn name(&self) -> String {
        pg_sys::name_data_to_str(&self.class().relname).to_owned()
    }

    /// Quoted, and with its schema.
    pub fn qualified_name(&self) -> String {
        let schema = names::of_schema(self.schema());
        format!("{}.{}", names::quoted(&schema), names::quoted(&self.name()))
    }

    /// What FROM or UPDATE takes, so that it covers partitions and no inheritance children.
    pub fn name_in_queries(&self) -> String {
        let only = if self.is_partitioned() { "" } else { "ONLY " };
        format!("{only}{}", self.qualified_name())
    }

    pub fn schema(&self) -> Oid {
        self.class().relnamespace
    }

    pub fn owner(&self) -> Oid {
        self.class().relowner
    }

    /// It changes when the relation is rewritten or truncated.
    pub fn file(&self) -> Oid {
        self.class().relfilenode
    }

    pub fn has_row_security(&self) -> bool {
        self.class().relrowsecurity
    }

    pub fn is_partitioned(&self) -> bool {
        self.class().relkind as u8 == pg_sys::RELKIND_PARTITIONED_TABLE
    }

    /// Whether it is an ordinary table, with rows of its own.
    pub fn stores_rows(&self) -> bool {
        self.class().relkind as u8 == pg_sys::RELKIND_RELATION
    }

    pub fn is_permanent_table(&self) -> bool {
        (self.stores_rows() || self.is_partitioned())
            && self.class().relpersistence as u8 == pg_sys::RELPERSISTENCE_PERMANENT
    }

    pub fn block_count(&self) -> u32 {
        let main = pg_sys::ForkNumber::MAIN_FORKNUM;
        // SAFETY: only a table with storage is asked.
        let count = || unsafe { pg_sys::RelationGetNumberOfBlocksInFork(self.0, main) };
        if self.stores_rows() { count() } else { 0 }
    }

    pub fn columns(&self) -> Vec<Column> {
        // SAFETY: valid while open.
        unsafe { Column::all_in(self.data().rd_att) }
    }

    pub fn column(&self, name: &str) -> Option<Column> {
        self.columns().into_iter().find(|column| column.name == name)
    }

    /// The expression of one of its generated columns, which gives that column's type.
    pub(crate) fn generation_of(&self, column: &Column) -> *mut pg_sys::Node {
        // SAFETY: valid while open, and the expression is asked for only of a generated column.
        unsafe {
            match attributes(self.data().rd_att).get(column.position()) {
                Some(found) if found.attgenerated != 0 && found.atttypid == column.ty.oid => {
                    pg_sys::build_column_default(self.0, column.number.into())
                }
                _ => error::internal("a column that was remembered as generated is not"),
            }
        }
    }

    /// The numbers of the stored columns that decide a column's value: itself, unless it is generated.
    pub fn inputs_of(&self, column: &Column) -> Vec<i16> {
        if !column.is_generated() {
            return vec![column.number];
        }
        // SAFETY: the expression is over this relation alone, and the list holds its variables.
        let variables = unsafe { nodes(pg_sys::pull_var_clause(self.generation_of(column), 0)) };
        variables.map(|variable: &pg_sys::Var| variable.varattno).collect()
    }

    /// In firing order.
    pub fn triggers(&self) -> Vec<TriggerDefinition> {
        // SAFETY: the description holds `numtriggers` triggers.
        let triggers = unsafe {
            let Some(description) = self.data().trigdesc.as_ref() else { return Vec::new() };
            std::slice::from_raw_parts(description.triggers, description.numtriggers as usize)
        };
        triggers.iter().map(TriggerDefinition::new).collect()
    }

    /// The first answer that `visit` gives for a committed row, or one of this transaction's.
    pub fn find_in_rows<T>(&self, visit: impl FnMut(Row) -> Option<T>) -> Option<T> {
        self.find_at(&Snapshot::latest(), visit)
    }

    /// The same for the rows that a snapshot sees.
    pub fn find_at<T>(
        &self,
        snapshot: &Snapshot,
        visit: impl FnMut(Row) -> Option<T>,
    ) -> Option<T> {
        // SAFETY: it is registered while it is borrowed.
        unsafe { self.find_under(snapshot.0, visit) }
    }

    /// What `read` makes of each row that is there now. With no snapshot, the scan takes no part in
    /// the conflicts of serializable transactions.
    pub fn read_present_rows<T>(&self, read: impl Fn(Row) -> T) -> Vec<T> {
        let mut all = Vec::new();
        let keep = |row: Row| {
            heap::push(&mut all, read(row));
            None::<()>
        };
        // SAFETY: a static snapshot.
        unsafe { self.find_under(&raw mut pg_sys::SnapshotSelfData, keep) };
        all
    }

    /// # Safety
    /// The snapshot lasts for the call.
    unsafe fn find_under<T>(
        &self,
        at: pg_sys::Snapshot,
        mut visit: impl FnMut(Row) -> Option<T>,
    ) -> Option<T> {
        if !self.stores_rows() {
            return None;
        }
        let mut found = None;
        // SAFETY: an ordinary table scan, which an error leaves to the abort.
        unsafe {
            let slot = pg_sys::table_slot_create(self.0, null_mut());
            let scan = pg_sys::table_beginscan(self.0, at, 0, null_mut());
            while found.is_none() && table_scan_getnextslot(scan, ForwardScanDirection, slot) {
                session::check_interrupts();
                found = visit(Row::in_slot(slot));
            }
            pg_sys::table_endscan(scan);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
        found
    }

    /// Makes every backend, this one included, drop what it has cached about the relation.
    pub fn invalidate(&self) {
        // SAFETY: valid while open.
        unsafe { pg_sys::CacheInvalidateRelcache(self.0) }
    }
}
