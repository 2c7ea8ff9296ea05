//! What the system catalogs say of a relation, without opening it.

use std::collections::BTreeMap;

use pgrx::itemptr::item_pointer_get_both;
use pgrx::pg_sys::{self, FormData_pg_class as Class, Oid, get_namespace_oid, get_relname_relid};

use crate::raw::{c_string, oids};
use crate::{Lock, Relation, Snapshot, Type, heap, missing};

/// A catalog, an index on it, and the oid columns to search by.
pub(crate) struct Lookup(pub Oid, pub Option<u32>, pub &'static [i16]);

/// Where a row is stored, which changes with each update.
pub(crate) type RowVersion = (u32, u16);

const CLASS_BY_OID: Lookup =
    Lookup(pg_sys::RelationRelationId, Some(pg_sys::ClassOidIndexId), &[1]);
const ALL_CLASSES: Lookup = Lookup(pg_sys::RelationRelationId, None, &[]);
const INDEX_BY_OID: Lookup = Lookup(pg_sys::IndexRelationId, Some(pg_sys::IndexRelidIndexId), &[1]);
// pgrx binds neither pg_inherits nor pg_constraint.
const CONSTRAINTS_BY_TABLE: Lookup =
    Lookup(Oid::from_u32(2606), Some(2665), &[4 + CONSTRAINT_FLAGS as i16]);
const INHERITS_BY_PARENT: Lookup = Lookup(Oid::from_u32(2611), Some(2187), &[2]);

#[repr(C)]
#[derive(Clone, Copy)]
struct Inherits {
    child: Oid,
    parent: Oid,
    sequence: i32,
    detaching: bool,
}

/// Postgres 18 added `conenforced`.
const CONSTRAINT_FLAGS: usize = if cfg!(feature = "pg18") { 5 } else { 4 };

#[repr(C)]
struct Constraint {
    oid: Oid,
    name: pg_sys::NameData,
    schema: Oid,
    flags: [u8; CONSTRAINT_FLAGS],
    table: Oid,
    domain: Oid,
    index: Oid,
    parent: Oid,
    referenced: Oid,
}

/// The rows with these values, as a snapshot sees them.
///
/// # Safety
/// `Form` has the first columns of the catalog.
pub(crate) unsafe fn rows<Form>(
    by: Lookup,
    values: &[Oid],
    at: &Snapshot,
) -> Vec<(Form, RowVersion)> {
    let Lookup(catalog, index, columns) = by;
    let catalog = Relation::open(catalog, Lock::Read);
    let (mut keys, mut found) = (vec![pg_sys::ScanKeyData::default(); columns.len()], Vec::new());
    let equal = pg_sys::BTEqualStrategyNumber as u16;
    // SAFETY: the caller's promise. No more is copied than a tuple has.
    unsafe {
        for ((key, &column), &value) in keys.iter_mut().zip(columns).zip(values) {
            pg_sys::ScanKeyInit(key, column, equal, pg_sys::F_OIDEQ.into(), value.into());
        }
        let (oid, count, keys) = (index.unwrap_or(0).into(), keys.len() as i32, keys.as_mut_ptr());
        let scan = pg_sys::systable_beginscan(catalog.0, oid, index.is_some(), at.0, count, keys);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            let mut form = std::mem::MaybeUninit::<Form>::zeroed();
            let stored = tuple.t_len as usize - usize::from((*tuple.t_data).t_hoff);
            let bytes = pg_sys::heap_tuple_get_struct::<u8>(tuple);
            bytes.copy_to_nonoverlapping(form.as_mut_ptr().cast(), stored.min(size_of::<Form>()));
            heap::push(&mut found, (form.assume_init(), item_pointer_get_both(tuple.t_self)));
        }
        pg_sys::systable_endscan(scan);
    }
    found
}

fn class_at(relation: Oid, snapshot: &Snapshot) -> Option<Class> {
    // SAFETY: the struct of pg_class.
    Some(unsafe { rows(CLASS_BY_OID, &[relation], snapshot) }.pop()?.0)
}

pub struct Child {
    pub oid: Oid,
    /// DETACH CONCURRENTLY has begun, so queries on the parent no longer see it.
    pub is_detaching: bool,
}

/// A table's direct partitions or inheritance children.
pub fn children(parent: Oid, snapshot: &Snapshot) -> Vec<Child> {
    // SAFETY: the struct has the columns of pg_inherits.
    let rows = unsafe { rows::<Inherits>(INHERITS_BY_PARENT, &[parent], snapshot) };
    rows.iter().map(|(row, _)| Child { oid: row.child, is_detaching: row.detaching }).collect()
}

/// A relation's file as the snapshot sees it; `None` if it did not exist yet.
pub fn file_at(relation: Oid, snapshot: &Snapshot) -> Option<Oid> {
    Some(class_at(relation, snapshot)?.relfilenode)
}

/// What a query finds under a table's name. `None` for a relation that has no rows of its own.
fn storage_of(class: &Class) -> Option<impl PartialEq> {
    let has_rows =
        [pg_sys::RELKIND_RELATION, pg_sys::RELKIND_MATVIEW].contains(&(class.relkind as u8));
    has_rows.then_some((class.relnamespace, class.relname.data, class.relfilenode))
}

fn was_replaced(now: &Class, before: Option<&Class>) -> bool {
    storage_of(now).is_some_and(|it| Some(it) != before.and_then(storage_of))
}

/// Whether a table's name leads to another file than in the snapshot, which may see none of its rows.
pub fn was_replaced_since(relation: Oid, snapshot: &Snapshot) -> bool {
    let now = class_at(relation, &Snapshot::latest());
    now.is_some_and(|now| was_replaced(&now, class_at(relation, snapshot).as_ref()))
}

/// The same for all tables but temporary ones. It reads the whole of pg_class twice.
pub fn any_replaced_since(snapshot: &Snapshot) -> Option<Oid> {
    // SAFETY: the struct of pg_class.
    let classes = |at| unsafe { rows::<Class>(ALL_CLASSES, &[], at) }.into_iter().map(|it| it.0);
    let before = BTreeMap::from_iter(classes(snapshot).map(|it| (it.oid.to_u32(), it)));
    let latest = Snapshot::latest();
    let mut lasting =
        classes(&latest).filter(|it| it.relpersistence as u8 != pg_sys::RELPERSISTENCE_TEMP);
    lasting.find(|now| was_replaced(now, before.get(&now.oid.to_u32()))).map(|it| it.oid)
}

/// 0 if there is no such column. It takes no lock.
pub fn column_number(relation: Oid, name: &str) -> i16 {
    let name = c_string(name);
    // SAFETY: a catalog look-up.
    unsafe { pg_sys::get_attnum(relation, name.as_ptr()) }
}

/// A column's type and collation. It takes no lock.
pub fn column_type(relation: Oid, name: &str) -> Option<(Type, Oid)> {
    let number = Some(column_number(relation, name)).filter(|&number| number > 0)?;
    let (mut ty, mut typmod, mut collation) = (Oid::INVALID, 0, Oid::INVALID);
    // SAFETY: a catalog look-up, of a column that has just been found.
    unsafe {
        pg_sys::get_atttypetypmodcoll(relation, number, &mut ty, &mut typmod, &mut collation)
    };
    Some((Type::find(ty)?, collation))
}

/// The tables that its foreign keys point to. It takes no lock.
pub fn referenced_tables(relation: Oid) -> Vec<Oid> {
    let (by_table, now) = (CONSTRAINTS_BY_TABLE, Snapshot::latest());
    // SAFETY: the struct has the first columns of pg_constraint.
    let rows = unsafe { rows::<Constraint>(by_table, &[relation], &now) };
    rows.iter().map(|(row, _)| row.referenced).filter(|&table| table != Oid::INVALID).collect()
}

/// For a table that this transaction has dropped, and that the snapshot still sees: whether it is
/// known to have had no page of its own. Its file stays until the commit.
pub fn was_blank(dropped: Oid, snapshot: &Snapshot) -> bool {
    let Some(class) = class_at(dropped, snapshot) else { return false };
    if class.relkind as u8 == pg_sys::RELKIND_PARTITIONED_TABLE {
        return true;
    }
    // Another access method may keep its rows elsewhere.
    if class.relam != pg_sys::HEAP_TABLE_AM_OID {
        return false;
    }
    let (main, no_backend) = (pg_sys::ForkNumber::MAIN_FORKNUM, -1);
    // SAFETY: the storage manager takes any name of a file, and closes it by the transaction's end.
    unsafe {
        let is_in_default = class.reltablespace == Oid::INVALID;
        let space = if is_in_default { pg_sys::MyDatabaseTableSpace } else { class.reltablespace };
        let (database, file) = (pg_sys::MyDatabaseId, class.relfilenode);
        #[cfg(feature = "pg15")]
        let name = pg_sys::RelFileNode { spcNode: space, dbNode: database, relNode: file };
        #[cfg(not(feature = "pg15"))]
        let name = pg_sys::RelFileLocator { spcOid: space, dbOid: database, relNumber: file };
        let storage = pg_sys::smgropen(name, no_backend);
        pg_sys::smgrexists(storage, main) && pg_sys::smgrnblocks(storage, main) == 0
    }
}

pub fn row_type_at(relation: Oid, snapshot: &Snapshot) -> Option<Oid> {
    Some(class_at(relation, snapshot)?.reltype).filter(|&ty| ty != Oid::INVALID)
}

/// The schema and the name of an ordinary or partitioned table.
pub fn table_name_at(relation: Oid, snapshot: &Snapshot) -> Option<(Oid, String)> {
    let class = class_at(relation, snapshot)?;
    let kinds = [pg_sys::RELKIND_RELATION, pg_sys::RELKIND_PARTITIONED_TABLE];
    let name = pg_sys::name_data_to_str(&class.relname).to_owned();
    kinds.contains(&(class.relkind as u8)).then_some((class.relnamespace, name))
}

/// Whether the snapshot sees that the index has been built.
pub fn is_valid_at(index: Oid, snapshot: &Snapshot) -> bool {
    // SAFETY: the struct of pg_index.
    let rows = unsafe { rows::<pg_sys::FormData_pg_index>(INDEX_BY_OID, &[index], snapshot) };
    rows.iter().any(|(row, _)| row.indisvalid)
}

pub fn owner_of(relation: Oid) -> Option<Oid> {
    Some(class_at(relation, &Snapshot::latest())?.relowner)
}

/// The table of this name, if the schema and the table exist. No rights are needed.
pub fn find_table(schema: &str, name: &str) -> Option<Oid> {
    let (schema, name) = (c_string(schema), c_string(name));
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
