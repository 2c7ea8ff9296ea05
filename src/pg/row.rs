//! The values of one row.

use std::slice;

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, TupleDesc, heap_form_tuple};

use crate::error;
use crate::raw::attributes;
use crate::value::{Value, datum_of};
use crate::{Column, Type};

/// A value for a column; `None` is NULL.
pub type Field<'a> = (&'a Column, Option<Value<'a>>);

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub(crate) description: TupleDesc,
    pub(crate) datums: &'a [Datum],
    pub(crate) nulls: &'a [bool],
}

impl<'a> Row<'a> {
    /// # Safety
    /// The slot holds a row, and keeps it for `'a`.
    #[inline]
    pub(crate) unsafe fn in_slot(slot: *mut pg_sys::TupleTableSlot) -> Self {
        // SAFETY: the caller's promise. Once deformed, the slot has `count` values.
        unsafe {
            let description = (*slot).tts_tupleDescriptor;
            let count = (*description).natts;
            if i32::from((*slot).tts_nvalid) < count {
                pg_sys::slot_getsomeattrs_int(slot, count);
            }
            let datums = slice::from_raw_parts((*slot).tts_values, count as usize);
            let nulls = slice::from_raw_parts((*slot).tts_isnull, count as usize);
            Self { description, datums, nulls }
        }
    }

    #[inline]
    pub fn get(&self, column: &Column) -> Option<Value<'a>> {
        self.typed(column.position(), column.ty)
    }

    /// The value at a position, counted from 0.
    #[inline]
    pub fn typed(&self, position: usize, ty: Type) -> Option<Value<'a>> {
        self.expect_type(position, ty);
        // SAFETY: the type has just been checked.
        (!self.nulls[position]).then(|| unsafe { Value::new(self.datums[position], ty) })
    }

    pub fn at(&self, position: usize) -> Option<Value<'a>> {
        self.typed(position, Type::of(self.type_at(position)))
    }

    /// A tuple in the current memory context, with these values in place of the row's own.
    pub(crate) fn edited(&self, edits: &[Field]) -> HeapTuple {
        let (mut datums, mut nulls) = (self.datums.to_vec(), self.nulls.to_vec());
        for &(column, value) in edits {
            let position = column.position();
            self.expect_type(position, column.ty);
            if let Some(value) = value {
                value.expect(value.ty.base == column.ty.base, "that of a column of another type");
            }
            (datums[position], nulls[position]) = (datum_of(value), value.is_none());
        }
        // SAFETY: the values are the row's own, or checked against its columns.
        unsafe { heap_form_tuple(self.description, datums.as_mut_ptr(), nulls.as_mut_ptr()) }
    }

    /// A stale idea of a column's type is an error, not a crash.
    #[inline]
    fn expect_type(&self, position: usize, ty: Type) {
        if self.type_at(position) != ty.oid {
            error::internal("a column has another type than the one remembered for it");
        }
    }

    #[inline]
    fn type_at(&self, position: usize) -> Oid {
        // SAFETY: the description lives as long as the row.
        let attribute = unsafe { attributes(self.description) }.get(position);
        attribute.unwrap_or_else(|| error::internal("a row lacks a column that was read")).atttypid
    }
}

/// The datums and nulls of a row, once the values are known to fit `what`.
///
/// # Safety
/// `description` is NULL or valid.
pub unsafe fn unzip<const N: usize>(
    what: &str,
    description: TupleDesc,
    values: [Option<Value>; N],
) -> ([Datum; N], [bool; N]) {
    // SAFETY: the caller's promise.
    let declared = if description.is_null() { &[] } else { unsafe { attributes(description) } };
    let fits = |place: usize| values[place].is_none_or(|v| v.ty.oid == declared[place].atttypid);
    if description.is_null() || declared.len() != N || !(0..N).all(fits) {
        error::other_declaration(what);
    }
    (values.map(datum_of), values.map(|value| value.is_none()))
}
