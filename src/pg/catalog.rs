//! What the system catalogs say of a relation, without opening it.

use std::ffi::CStr;

use pgrx::pg_sys::{self, FormData_pg_class as Class, Oid, get_namespace_oid, get_relname_relid};

use crate::raw::oids;
use crate::{Lock, Relation, Snapshot, missing};

/// A catalog, an index on it, and the oid column that the index leads with.
struct Lookup(Oid, u32, u32);

const CLASS_BY_OID: Lookup = Lookup(pg_sys::RelationRelationId, pg_sys::ClassOidIndexId, 1);
// pgrx does not bind pg_inherits.
const INHERITS_BY_PARENT: Lookup = Lookup(Oid::from_u32(2611), 2187, 2);

#[repr(C)]
struct Inherits {
    child: Oid,
    parent: Oid,
    sequence: i32,
    detaching: bool,
}

/// The rows with this value, as a snapshot sees them.
///
/// # Safety
/// `Form` is the catalog's row struct.
unsafe fn rows<Form, T>(by: Lookup, value: Oid, at: &Snapshot, read: fn(&Form) -> T) -> Vec<T> {
    let Lookup(catalog, index, column) = by;
    let catalog = Relation::open(catalog, Lock::Read);
    let (mut key, mut found) = (pg_sys::ScanKeyData::default(), Vec::new());
    let equal = pg_sys::BTEqualStrategyNumber as u16;
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::ScanKeyInit(&mut key, column as i16, equal, pg_sys::F_OIDEQ.into(), value.into());
        let scan = pg_sys::systable_beginscan(catalog.0, index.into(), true, at.0, 1, &mut key);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            found.push(read(&*pg_sys::heap_tuple_get_struct::<Form>(tuple)));
        }
        pg_sys::systable_endscan(scan);
    }
    found
}

/// A table's direct partitions or inheritance children, less any that is being detached.
pub fn children(parent: Oid, snapshot: &Snapshot) -> Vec<Oid> {
    let child = |row: &Inherits| (!row.detaching).then_some(row.child);
    // SAFETY: the struct has the columns of pg_inherits.
    unsafe { rows(INHERITS_BY_PARENT, parent, snapshot, child) }.into_iter().flatten().collect()
}

/// A relation's file as the snapshot sees it; `None` if it did not exist yet.
pub fn file_at(relation: Oid, snapshot: &Snapshot) -> Option<Oid> {
    // SAFETY: the struct of pg_class.
    unsafe { rows(CLASS_BY_OID, relation, snapshot, |row: &Class| row.relfilenode) }.pop()
}

pub fn owner_of(relation: Oid) -> Option<Oid> {
    // SAFETY: the struct of pg_class.
    unsafe { rows(CLASS_BY_OID, relation, &Snapshot::latest(), |row: &Class| row.relowner) }.pop()
}

/// The table of this name, if the schema and the table exist. No rights are needed.
pub fn find_table(schema: &CStr, name: &CStr) -> Option<Oid> {
    // SAFETY: catalog look-ups.
    let oid = unsafe { get_relname_relid(name.as_ptr(), get_namespace_oid(schema.as_ptr(), true)) };
    (oid != Oid::INVALID).then_some(oid)
}

/// The tables that a relation is a partition of, innermost first.
pub fn ancestors(relation: Oid) -> Vec<Oid> {
    // SAFETY: catalog look-ups, which take a dropped relation for no partition. The list holds oids.
    unsafe {
        let is_partition = pg_sys::get_rel_relispartition(relation);
        if is_partition { oids(missing::get_partition_ancestors(relation)) } else { Vec::new() }
    }
}
