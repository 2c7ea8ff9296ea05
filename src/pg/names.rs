//! Names of things, as messages and SQL need them.

use pgrx::pg_sys::{self, Oid};

use crate::formats::DefaultFormats;
use crate::raw::{c_string, owned};
use crate::{Type, error};

pub fn quoted(identifier: &str) -> String {
    // SAFETY: it returns its argument or a new string, and either is copied at once.
    unsafe { owned(pg_sys::quote_identifier(c_string(identifier).as_ptr())) }
}

pub fn of_schema(schema: Oid) -> String {
    // SAFETY: a catalog look-up.
    unsafe { owned(pg_sys::get_namespace_name(schema)) }
}

/// For messages: its name, or its oid if it is gone.
pub fn of_relation(relation: Oid) -> String {
    // SAFETY: a catalog look-up.
    let name = unsafe { owned(pg_sys::get_rel_name(relation)) };
    if name.is_empty() { relation.to_u32().to_string() } else { name }
}

fn qualified_type(ty: Type, typmod: i32) -> String {
    let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
    let _formats = DefaultFormats::for_type(ty);
    // SAFETY: a catalog look-up.
    unsafe { owned(pg_sys::format_type_extended(ty.oid, typmod, flags as u16)) }
}

/// For people and clients, whatever the search_path: with its schema, unless that is pg_catalog or public.
pub fn of_type(ty: Type, typmod: i32) -> String {
    let name = qualified_type(ty, typmod);
    name.strip_prefix("pg_catalog.").or(name.strip_prefix("public.")).unwrap_or(&name).to_owned()
}

/// The name of the type under any domains, as pg_type has it: `int8`.
pub fn of_base_type(ty: Type) -> String {
    let (cache, column) = (pg_sys::SysCacheIdentifier::TYPEOID as _, pg_sys::Anum_pg_type_typname);
    // SAFETY: a catalog look-up. A name is a C string, and is copied before its row is released.
    unsafe {
        let row = pg_sys::SearchSysCache1(cache, ty.base.into());
        if row.is_null() {
            return String::new();
        }
        let name =
            owned(pg_sys::SysCacheGetAttr(cache, row, column as _, &mut false).cast_mut_ptr());
        pg_sys::ReleaseSysCache(row);
        name
    }
}

pub fn cast(sql: &str, ty: Type) -> String {
    format!("CAST({sql} AS {})", qualified_type(ty, -1))
}

/// SQL that compares a column of this type with a value of its base type. It names the type's own
/// operator and casts to its exact argument types, so that no look-alike is a better match.
pub fn equality(column: &str, ty: Type, value: &str) -> String {
    let (column, value) = (c_string(column), c_string(value));
    // SAFETY: catalog look-ups. The clause is built in a string of our own.
    unsafe {
        let operator = (*ty.cached(pg_sys::TYPECACHE_EQ_OPR)).eq_opr;
        if operator == Oid::INVALID {
            error::unordered_type(&of_type(ty, -1));
        }
        let (clause, left, right) = (pg_sys::makeStringInfo(), column.as_ptr(), value.as_ptr());
        pg_sys::generate_operator_clause(clause, left, ty.oid, operator, right, ty.base);
        owned((*clause).data)
    }
}
