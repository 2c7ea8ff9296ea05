//! Look-ups in the system catalogs, and names as SQL needs them.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum};

use super::{
    Column, Lock, Oid, Relation, Snapshot, Type, Value, access, c_string, owned, relation,
};
use crate::error;

pub fn quoted(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

pub fn schema_name(schema: Oid) -> String {
    // SAFETY: a catalog look-up.
    unsafe { owned(pg_sys::get_namespace_name(schema)) }.unwrap_or_default()
}

/// For messages: its name, or its oid if it is gone.
pub fn relation_name(relation: Oid) -> String {
    // SAFETY: a catalog look-up.
    unsafe { owned(pg_sys::get_rel_name(relation)) }
        .unwrap_or_else(|| relation.to_u32().to_string())
}

fn qualified_type_name(ty: Type, typmod: i32) -> String {
    let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
    let _formats = super::literal::DefaultFormats::for_type(ty);
    // SAFETY: a catalog look-up.
    unsafe { owned(pg_sys::format_type_extended(ty.oid, typmod, flags as u16)) }.unwrap_or_default()
}

/// For people and clients, whatever the search_path: with its schema, unless that is pg_catalog or public.
pub fn type_name(ty: Type, typmod: i32) -> String {
    let name = qualified_type_name(ty, typmod);
    name.strip_prefix("pg_catalog.").or(name.strip_prefix("public.")).unwrap_or(&name).to_owned()
}

pub fn cast(sql: &str, ty: Type) -> String {
    format!("CAST({sql} AS {})", qualified_type_name(ty, -1))
}

/// The fields of a composite type.
pub fn fields(ty: Type) -> Option<Vec<Column>> {
    // SAFETY: the description is a copy, and is asked for only of a row type.
    unsafe {
        pg_sys::type_is_rowtype(ty.base)
            .then(|| relation::columns_of(pg_sys::lookup_rowtype_tupdesc_copy(ty.base, -1)))
    }
}

/// The types that a composite, a range or a multirange is made of.
pub(super) fn component_types(ty: Type) -> Vec<Type> {
    // SAFETY: catalog look-ups, each for its kind of type.
    unsafe {
        match pg_sys::get_typtype(ty.base) as u8 {
            pg_sys::TYPTYPE_COMPOSITE => {
                fields(ty).into_iter().flatten().map(|field| field.ty).collect()
            }
            pg_sys::TYPTYPE_RANGE => vec![Type::of(pg_sys::get_range_subtype(ty.base))],
            pg_sys::TYPTYPE_MULTIRANGE => vec![Type::of(pg_sys::get_multirange_range(ty.base))],
            _ => Vec::new(),
        }
    }
}

/// What separates this type's elements in an array's text.
pub fn array_delimiter(ty: Type) -> char {
    let (mut length, mut by_value, mut align, mut delimiter) = (0, false, 0, 0);
    let (mut parameter, mut function) = (Oid::INVALID, Oid::INVALID);
    let input = pg_sys::IOFuncSelector::IOFunc_input;
    // SAFETY: a catalog look-up.
    unsafe {
        pg_sys::get_type_io_data(
            ty.oid,
            input,
            &mut length,
            &mut by_value,
            &mut align,
            &mut delimiter,
            &mut parameter,
            &mut function,
        )
    };
    char::from(delimiter as u8)
}

/// SQL that compares a column of this type with a value of its base type. It names the type's own
/// operator and casts to its exact argument types, so that no look-alike is a better match.
pub fn equality(column: &str, ty: Type, value: &str) -> String {
    // SAFETY: catalog look-ups. The clause is built in a string of our own.
    unsafe {
        let operator = (*ty.cached(pg_sys::TYPECACHE_EQ_OPR)).eq_opr;
        if operator == Oid::INVALID {
            error::unordered_type(&type_name(ty, -1));
        }
        let (clause, column, value) = (pg_sys::makeStringInfo(), c_string(column), c_string(value));
        pg_sys::generate_operator_clause(
            clause,
            column.as_ptr(),
            ty.oid,
            operator,
            value.as_ptr(),
            ty.base,
        );
        owned((*clause).data).unwrap_or_default()
    }
}

/// The rows of a catalog whose oid column has this value, as a snapshot sees them.
///
/// # Safety
/// `Form` is the catalog's row struct, and `index` is its index that leads with `column`.
unsafe fn rows<Form, T>(
    catalog: Oid,
    index: u32,
    column: u32,
    value: Oid,
    snapshot: &Snapshot,
    read: impl Fn(&Form) -> T,
) -> Vec<T> {
    let catalog = Relation::open(catalog, Lock::Read);
    let (mut key, mut found) = (pg_sys::ScanKeyData::default(), Vec::new());
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::ScanKeyInit(
            &mut key,
            column as i16,
            pg_sys::BTEqualStrategyNumber as u16,
            pg_sys::F_OIDEQ.into(),
            value.into(),
        );
        let scan =
            pg_sys::systable_beginscan(catalog.0, index.into(), true, snapshot.0, 1, &mut key);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            found.push(read(&*pg_sys::heap_tuple_get_struct::<Form>(tuple)));
        }
        pg_sys::systable_endscan(scan);
    }
    found
}

/// A table's direct partitions or inheritance children, less any that is being detached.
pub fn children(parent: Oid, snapshot: &Snapshot) -> Vec<Oid> {
    #[repr(C)]
    struct Inherits {
        child: Oid,
        parent: Oid,
        sequence: i32,
        detaching: bool,
    }
    const PG_INHERITS: Oid = Oid::from_u32(2611);
    const BY_PARENT: u32 = 2187;
    let child = |row: &Inherits| (!row.detaching).then_some(row.child);
    // SAFETY: pg_inherits, which pgrx does not bind, and its index on the second column.
    unsafe { rows(PG_INHERITS, BY_PARENT, 2, parent, snapshot, child) }
        .into_iter()
        .flatten()
        .collect()
}

fn class_row<T>(
    relation: Oid,
    snapshot: &Snapshot,
    read: impl Fn(&pg_sys::FormData_pg_class) -> T,
) -> Option<T> {
    // SAFETY: pg_class and its index on oid.
    unsafe {
        rows(
            pg_sys::RelationRelationId,
            pg_sys::ClassOidIndexId,
            pg_sys::Anum_pg_class_oid,
            relation,
            snapshot,
            read,
        )
    }
    .pop()
}

/// A relation's file as the snapshot sees it; `None` if it did not exist yet.
pub fn file_at(relation: Oid, snapshot: &Snapshot) -> Option<Oid> {
    class_row(relation, snapshot, |row| row.relfilenode)
}

pub fn relation_owner(relation: Oid) -> Option<Oid> {
    class_row(relation, &Snapshot::latest(), |row| row.relowner)
}

/// A user's function that takes nothing or one text, and returns one value.
pub struct Function {
    oid: Oid,
    takes_text: bool,
}

impl Function {
    pub fn find(schema: &str, name: &str, takes_text: bool) -> Option<Self> {
        let (schema, name) = (c_string(schema), c_string(name));
        // SAFETY: catalog look-ups, with the keys that this cache takes.
        unsafe {
            let arguments = pg_sys::buildoidvector(&pg_sys::TEXTOID, takes_text.into());
            let schema = pg_sys::get_namespace_oid(schema.as_ptr(), true);
            let (cache, oid_column) =
                (pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP, pg_sys::Anum_pg_proc_oid as i16);
            let oid = pg_sys::GetSysCacheOid(
                cache as _,
                oid_column,
                name.as_ptr().into(),
                arguments.into(),
                schema.into(),
                Datum::null(),
            );
            let plain = oid != Oid::INVALID
                && pg_sys::get_func_prokind(oid) as u8 == pg_sys::PROKIND_FUNCTION
                && !pg_sys::get_func_retset(oid)
                && pg_sys::get_typtype(pg_sys::get_func_rettype(oid)) as u8
                    != pg_sys::TYPTYPE_PSEUDO;
            plain.then_some(Self { oid, takes_text })
        }
    }

    /// Calls it with the caller's rights.
    pub fn call<'a>(&self, text: &str) -> Option<Value<'a>> {
        // SAFETY: an expression with the arguments that `find` matched. Postgres allocates the
        // result in the current memory context.
        unsafe {
            if !access::may_execute(self.oid) {
                error::may_not_execute(&owned(pg_sys::get_func_name(self.oid)).unwrap_or_default());
            }
            let collation = pg_sys::DEFAULT_COLLATION_OID;
            let mut arguments = null_mut();
            if self.takes_text {
                let argument = pg_sys::makeConst(
                    pg_sys::TEXTOID,
                    -1,
                    collation,
                    -1,
                    Value::text(text).datum,
                    false,
                    false,
                );
                arguments = pg_sys::lappend(arguments, argument.cast());
            }
            let ty = Type::of(pg_sys::get_func_rettype(self.oid));
            let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
            let call =
                pg_sys::makeFuncExpr(self.oid, ty.oid, arguments, Oid::INVALID, collation, form);
            let (state, context) = (
                pg_sys::ExecInitExpr(call.cast(), null_mut()),
                pg_sys::CreateStandaloneExprContext(),
            );
            let mut is_null = false;
            let datum = pg_sys::ExecEvalExpr(state, context, &mut is_null);
            let result = (!is_null).then(|| Value::new(datum, ty).copied());
            pg_sys::FreeExprContext(context, true);
            result
        }
    }
}
