//! Tables: opening and locking them, and what their definitions say.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys;

use super::{
    Index, Oid, Row, Snapshot, Type, Value, catalog, cells, json, missing, owned, row, session,
    unwinding,
};
use crate::error;

#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Lock {
    /// One is held already.
    Held = pg_sys::NoLock as i32,
    Read = pg_sys::AccessShareLock as i32,
    Write = pg_sys::RowExclusiveLock as i32,
    Exclusive = pg_sys::AccessExclusiveLock as i32,
}

/// Locks a relation until the transaction ends. It may have been dropped by then.
pub fn lock(relation: Oid, mode: Lock) {
    // SAFETY: any oid can be locked.
    unsafe { pg_sys::LockRelationOid(relation, mode as i32) }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    No,
    Stored,
    Virtual,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    /// `"name":`, ready for a JSON object.
    pub label: Vec<u8>,
    pub number: i16,
    pub ty: Type,
    pub typmod: i32,
    pub collation: Oid,
    pub not_null: bool,
    pub generated: Generated,
    pub always_identity: bool,
}

impl Column {
    #[inline]
    pub(super) fn position(&self) -> usize {
        self.number as usize - 1
    }

    pub fn quoted(&self) -> String {
        catalog::quoted(&self.name)
    }
}

/// # Safety
/// `description` is valid.
pub(super) unsafe fn columns_of(description: pg_sys::TupleDesc) -> Vec<Column> {
    // SAFETY: the caller's promise.
    let attributes = (0..).map_while(|position| unsafe { row::attribute(description, position) });
    let column = |attribute: &pg_sys::FormData_pg_attribute| {
        let name = pg_sys::name_data_to_str(&attribute.attname).to_owned();
        let mut label = Vec::new();
        json::write_string(&mut label, name.as_bytes());
        label.push(b':');
        Column {
            name,
            label,
            number: attribute.attnum,
            ty: Type::of(attribute.atttypid),
            typmod: attribute.atttypmod,
            collation: attribute.attcollation,
            not_null: attribute.attnotnull,
            generated: match attribute.attgenerated as u8 {
                0 => Generated::No,
                b'v' => Generated::Virtual,
                _ => Generated::Stored,
            },
            always_identity: attribute.attidentity as u8 == pg_sys::ATTRIBUTE_IDENTITY_ALWAYS,
        }
    };
    attributes.filter(|attribute| !attribute.attisdropped).map(column).collect()
}

pub struct TriggerDefinition {
    pub name: String,
    pub fires_always: bool,
    pub fires_normally: bool,
    /// Whether it runs before a row is written, and so can change it.
    pub changes_rows: bool,
}

/// An open relation. Its lock stays until the transaction ends.
pub struct Relation(pub(super) pg_sys::Relation);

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

    pub(super) fn data(&self) -> &pg_sys::RelationData {
        // SAFETY: valid while open.
        unsafe { &*self.0 }
    }

    pub(super) fn class(&self) -> &pg_sys::FormData_pg_class {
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
        format!(
            "{}.{}",
            catalog::quoted(&catalog::schema_name(self.schema())),
            catalog::quoted(&self.name())
        )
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

    pub fn columns(&self) -> Vec<Column> {
        // SAFETY: valid while open.
        unsafe { columns_of(self.data().rd_att) }
    }

    /// The numbers of the stored columns that decide a column's value: itself, unless it is generated.
    pub fn inputs_of(&self, column: &Column) -> Vec<i16> {
        if column.generated == Generated::No {
            return vec![column.number];
        }
        // SAFETY: a generated column has an expression over this relation alone.
        unsafe {
            let expression = pg_sys::build_column_default(self.0, column.number.into());
            let variables = cells(pg_sys::pull_var_clause(expression, 0)).iter();
            variables.map(|cell| (*cell.ptr_value.cast::<pg_sys::Var>()).varattno).collect()
        }
    }

    pub fn indexes(&self) -> Vec<Index> {
        // SAFETY: it returns a fresh list of oids.
        let oids = unsafe {
            cells(pg_sys::RelationGetIndexList(self.0)).iter().map(|cell| cell.oid_value)
        };
        oids.filter_map(|oid| Self::try_open(oid, Lock::Read))
            .map(|index| Index::describe(&index, self))
            .collect()
    }

    /// In firing order.
    pub fn triggers(&self) -> Vec<TriggerDefinition> {
        use pg_sys::{
            TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_INSERT, TRIGGER_TYPE_ROW, TRIGGER_TYPE_UPDATE,
        };
        // SAFETY: the description holds `numtriggers` triggers, each with a name.
        unsafe {
            let Some(description) = self.data().trigdesc.as_ref() else { return Vec::new() };
            let define = |trigger: &pg_sys::Trigger| {
                let has = |bits: u32| trigger.tgtype as u32 & bits != 0;
                TriggerDefinition {
                    name: owned(trigger.tgname).unwrap_or_default(),
                    fires_always: trigger.tgenabled as u8 == pg_sys::TRIGGER_FIRES_ALWAYS,
                    fires_normally: matches!(
                        trigger.tgenabled as u8,
                        pg_sys::TRIGGER_FIRES_ALWAYS | pg_sys::TRIGGER_FIRES_ON_ORIGIN
                    ),
                    changes_rows: has(TRIGGER_TYPE_ROW)
                        && has(TRIGGER_TYPE_BEFORE)
                        && has(TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE),
                }
            };
            std::slice::from_raw_parts(description.triggers, description.numtriggers as usize)
                .iter()
                .map(define)
                .collect()
        }
    }

    /// The tables that its foreign keys point to.
    pub fn referenced_tables(&self) -> Vec<Oid> {
        // SAFETY: the list belongs to the relcache, and is read before any catalog access.
        unsafe {
            let keys = cells(pg_sys::RelationGetFKeyList(self.0)).iter();
            keys.map(|cell| (*cell.ptr_value.cast::<pg_sys::ForeignKeyCacheInfo>()).confrelid)
                .collect()
        }
    }

    /// Calls `visit` on the rows that the snapshot sees, until it returns false.
    pub fn for_each_row(&self, snapshot: &Snapshot, mut visit: impl FnMut(Row) -> bool) {
        if !self.stores_rows() {
            return;
        }
        // SAFETY: an ordinary table scan, which an error leaves to the abort.
        unsafe {
            let slot = pg_sys::table_slot_create(self.0, null_mut());
            let scan = pg_sys::table_beginscan(self.0, snapshot.0, 0, null_mut());
            while pg_sys::table_scan_getnextslot(
                scan,
                pg_sys::ScanDirection::ForwardScanDirection,
                slot,
            ) && visit(Row::in_slot(slot))
            {
                session::check_interrupts();
            }
            pg_sys::table_endscan(scan);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }

    /// Appends a row with no executor, no triggers and no check of rights. Only for our own tables,
    /// whose indexes have no expressions.
    pub fn append<const N: usize>(&self, values: [Option<Value>; N]) {
        // SAFETY: `unzip` checks the values against the row type, and the table is a heap.
        unsafe {
            if self.class().relam != pg_sys::HEAP_TABLE_AM_OID {
                error::mismatched_install();
            }
            let (mut datums, mut nulls) = super::call::unzip(self.data().rd_att, values);
            let tuple = pg_sys::heap_form_tuple(
                self.data().rd_att,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            pg_sys::CatalogTupleInsert(self.0, tuple);
            pg_sys::heap_freetuple(tuple);
        }
    }

    /// Makes every backend, this one included, drop what it has cached about the relation.
    pub fn invalidate(&self) {
        // SAFETY: valid while open.
        unsafe { pg_sys::CacheInvalidateRelcache(self.0) }
    }

    /// The table of this name, if the schema and the table exist. No rights are needed.
    pub fn find(schema: &CStr, name: &CStr) -> Option<Oid> {
        // SAFETY: catalog look-ups.
        let oid = unsafe {
            pg_sys::get_relname_relid(
                name.as_ptr(),
                pg_sys::get_namespace_oid(schema.as_ptr(), true),
            )
        };
        (oid != Oid::INVALID).then_some(oid)
    }

    /// The relation itself, then the tables that it is a partition of, innermost first.
    pub fn lineage(oid: Oid) -> Vec<Oid> {
        // SAFETY: catalog look-ups, which take a dropped relation for no partition.
        let ancestors = unsafe {
            if pg_sys::get_rel_relispartition(oid) {
                cells(missing::get_partition_ancestors(oid))
            } else {
                &[]
            }
        };
        // SAFETY: a list of oids.
        [oid].into_iter().chain(ancestors.iter().map(|cell| unsafe { cell.oid_value })).collect()
    }
}
