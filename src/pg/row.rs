//! The values of one row.

use pgrx::pg_sys::{self, Datum, TupleDesc};

use super::{Column, Type, Value};
use crate::error;

/// # Safety
/// `description` is valid for `'a`.
#[inline]
pub(super) unsafe fn attribute<'a>(
    description: TupleDesc,
    position: usize,
) -> Option<&'a pg_sys::FormData_pg_attribute> {
    // SAFETY: there are `natts` attributes; since 18 they follow as many compact ones.
    unsafe {
        let count = (*description).natts as usize;
        #[cfg(not(feature = "pg18"))]
        let first = (*description).attrs.as_ptr();
        #[cfg(feature = "pg18")]
        let first = (*description)
            .compact_attrs
            .as_ptr()
            .add(count)
            .cast::<pg_sys::FormData_pg_attribute>();
        (position < count).then(|| &*first.add(position))
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    description: TupleDesc,
    datums: &'a [Datum],
    nulls: &'a [bool],
}

impl<'a> Row<'a> {
    /// # Safety
    /// The slices hold a row of this description, and all live for `'a`.
    pub(super) unsafe fn new(
        description: TupleDesc,
        datums: &'a [Datum],
        nulls: &'a [bool],
    ) -> Self {
        Self { description, datums, nulls }
    }

    /// # Safety
    /// The slot holds a row, and keeps it for `'a`.
    #[inline]
    pub(super) unsafe fn in_slot(slot: *mut pg_sys::TupleTableSlot) -> Self {
        // SAFETY: the caller's promise. Once deformed, the slot has `count` values.
        unsafe {
            let description = (*slot).tts_tupleDescriptor;
            let count = (*description).natts;
            if i32::from((*slot).tts_nvalid) < count {
                pg_sys::slot_getsomeattrs_int(slot, count);
            }
            let datums = std::slice::from_raw_parts((*slot).tts_values, count as usize);
            Self {
                description,
                datums,
                nulls: std::slice::from_raw_parts((*slot).tts_isnull, count as usize),
            }
        }
    }

    #[inline]
    pub fn get(&self, column: &Column) -> Option<Value<'a>> {
        self.typed(column.position(), column.ty)
    }

    /// The value at a position, counted from 0. A stale idea of its type is an error, not a crash.
    #[inline]
    pub fn typed(&self, position: usize, ty: Type) -> Option<Value<'a>> {
        if self.type_at(position) != ty.oid {
            error::mismatched_install();
        }
        // SAFETY: the type has just been checked.
        (!self.nulls[position]).then(|| unsafe { Value::new(self.datums[position], ty) })
    }

    pub fn at(&self, position: usize) -> Option<Value<'a>> {
        self.typed(position, Type::of(self.type_at(position)))
    }

    /// The row's datums and nulls, with these values in place of its own.
    #[inline]
    pub(super) fn with_edits(&self, edits: &[(&Column, Option<Value>)]) -> (Vec<Datum>, Vec<bool>) {
        let (mut datums, mut nulls) = (self.datums.to_vec(), self.nulls.to_vec());
        for (column, value) in edits {
            let position = column.position();
            if self.type_at(position) != column.ty.oid
                || value.is_some_and(|value| value.ty.base != column.ty.base)
            {
                error::mismatched_install();
            }
            (datums[position], nulls[position]) =
                value.map_or((Datum::null(), true), |value| (value.datum, false));
        }
        (datums, nulls)
    }

    #[inline]
    fn type_at(&self, position: usize) -> pg_sys::Oid {
        // SAFETY: the description lives as long as the row.
        unsafe { attribute(self.description, position) }
            .unwrap_or_else(|| error::mismatched_install())
            .atttypid
    }
}
