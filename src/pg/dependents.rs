//! Which tables a change to a type can show in.

use pgrx::pg_sys::{self, Oid};
use rustc_hash::FxHashSet;

use crate::catalog::{self, Lookup};
use crate::{Snapshot, session};

// pgrx binds neither pg_depend nor pg_cast.
const DEPEND_BY_REFERENCE: Lookup = Lookup(Oid::from_u32(2608), Some(2674), &[4, 5]);
const CAST_BY_TARGET: Lookup = Lookup(Oid::from_u32(2605), None, &[3]);
const FUNCTION_BY_OID: Lookup =
    Lookup(pg_sys::ProcedureRelationId, Some(pg_sys::ProcedureOidIndexId), &[1]);

/// The first columns of pg_depend.
#[repr(C)]
#[derive(Clone, Copy)]
struct Dependent {
    catalog: Oid,
    object: Oid,
    column: i32,
}

/// The first columns of pg_cast.
#[repr(C)]
#[derive(Clone, Copy)]
struct Cast {
    oid: Oid,
    source: Oid,
    target: Oid,
    function: Oid,
}

/// The relations with a column that holds one of these types, however deep inside.
pub fn relations_holding(mut types: Vec<Oid>, at: &Snapshot) -> FxHashSet<Oid> {
    let (mut visited, mut relations) = (FxHashSet::default(), FxHashSet::default());
    while let Some(ty) = types.pop() {
        session::check_interrupts();
        if !visited.insert(ty) {
            continue;
        }
        let referenced = [pg_sys::TypeRelationId, ty];
        // SAFETY: the struct has the catalog's columns.
        for (user, _) in unsafe { catalog::rows::<Dependent>(DEPEND_BY_REFERENCE, &referenced, at) }
        {
            if user.catalog == pg_sys::TypeRelationId {
                types.push(user.object);
            } else if user.catalog == pg_sys::RelationRelationId && user.column > 0 {
                relations.insert(user.object);
                types.extend(catalog::row_type_at(user.object, at));
            }
        }
    }
    relations
}

/// The types whose cast to `json` was created, dropped or given another function between two snapshots.
pub fn recast_to_json(before: &Snapshot, after: &Snapshot) -> Vec<Oid> {
    let [before, after] = [before, after].map(casts_to_json);
    before.symmetric_difference(&after).map(|&(source, _)| source).collect()
}

/// Each one's source type, and the version of its function's row.
fn casts_to_json(at: &Snapshot) -> FxHashSet<(Oid, Option<catalog::RowVersion>)> {
    // SAFETY: the structs have the catalogs' columns.
    unsafe {
        let version =
            |function| Some(catalog::rows::<Oid>(FUNCTION_BY_OID, &[function], at).pop()?.1);
        let casts = catalog::rows::<Cast>(CAST_BY_TARGET, &[pg_sys::JSONOID], at).into_iter();
        casts.map(|(cast, _)| (cast.source, version(cast.function))).collect()
    }
}
