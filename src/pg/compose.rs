//! Arrays, composites and domains, to and from their parts.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::slice::from_raw_parts;

use pgrx::pg_sys::{self, ArrayType, Datum, construct_md_array, deconstruct_array, domain_check};

use crate::formats::DefaultFormats;
use crate::value::{Value, datum_of};
use crate::{Field, Kind, Memory, Row, Type, error, heap};

pub struct Array<'a> {
    /// The length of each dimension, outermost first.
    pub lengths: Vec<i32>,
    pub elements: Vec<Option<Value<'a>>>,
}

/// A type, with its length, whether it is passed by value, and its alignment.
fn storage_of(ty: Type) -> (Type, i32, bool, std::ffi::c_char) {
    // SAFETY: the entry lives as long as the backend.
    (ty, ty.length.into(), ty.by_value, unsafe { (*ty.cached(0)).typalign })
}

/// An array that Postgres has taken apart, read where it left the parts.
pub(crate) struct ArrayParts<'a> {
    pub lengths: &'a [i32],
    element_type: Type,
    datums: &'a [Datum],
    nulls: &'a [bool],
}

impl<'a> ArrayParts<'a> {
    pub fn of(memory: Memory<'a>, value: Value<'a>) -> Self {
        value.expect(value.ty.kind == Kind::Array, "an array");
        let (mut datums, mut nulls, mut count) = (null_mut(), null_mut(), 0);
        // SAFETY: the datum is an array, whose dimensions follow its header. Both lists are allocated in
        // `memory`, even if they are empty. The elements point into the array, or into its copy there.
        memory.enter(|| unsafe {
            let array = pg_sys::pg_detoast_datum(value.datum.cast_mut_ptr()).cast::<ArrayType>();
            let (ty, size, by_value, align) = storage_of(Type::of((*array).elemtype));
            let (oid, found) = (ty.oid, &mut count);
            deconstruct_array(array, oid, size, by_value, align, &mut datums, &mut nulls, found);
            Self {
                lengths: from_raw_parts(array.add(1).cast(), (*array).ndim as usize),
                element_type: ty,
                datums: from_raw_parts(datums, count as usize),
                nulls: from_raw_parts(nulls, count as usize),
            }
        })
    }

    pub fn count(&self) -> usize {
        self.datums.len()
    }

    /// The last dimension varies fastest.
    #[inline]
    pub fn element(&self, place: usize) -> Option<Value<'a>> {
        // SAFETY: each datum that is not NULL is of this type.
        (!self.nulls[place]).then(|| unsafe { Value::new(self.datums[place], self.element_type) })
    }
}

impl Array<'_> {
    /// A value of the type under any domain, as is that of `composite`.
    pub fn into_value<'m>(mut self, memory: Memory<'m>, ty: Type) -> Value<'m> {
        let element =
            ty.element().unwrap_or_else(|| error::internal("a scalar was used as an array"));
        let (element, size, by_value, align) = storage_of(element);
        for value in self.elements.iter().flatten() {
            value.expect(value.ty == element, "an element of another type");
        }
        let mut datums = heap::collect(self.elements.iter().copied().map(datum_of));
        let mut nulls = heap::collect(self.elements.iter().map(Option::is_none));
        let mut lower_bounds = vec![1; self.lengths.len()];
        let (depth, lengths) = (self.lengths.len() as i32, self.lengths.as_mut_ptr());

        // SAFETY: the elements are of the array's type, and as many as its dimensions say.
        let array = memory.enter(|| unsafe {
            if ty.is_vector() || pg_sys::ArrayGetNItems(depth, lengths) as usize != datums.len() {
                error::internal("an array's shape does not fit its type or its elements");
            }
            let (datums, nulls, oid) = (datums.as_mut_ptr(), nulls.as_mut_ptr(), element.oid);
            let starts = lower_bounds.as_mut_ptr();
            construct_md_array(datums, nulls, depth, lengths, starts, oid, size, by_value, align)
        });
        // SAFETY: it is of this type, and in `memory`.
        unsafe { Value::new(array.into(), ty.without_domain()) }
    }
}

pub fn composite<'m>(memory: Memory<'m>, ty: Type, fields: &[Field]) -> Value<'m> {
    // SAFETY: the look-up raises on any other type, and `edited` checks the fields.
    memory.enter(|| unsafe {
        let description = pg_sys::lookup_rowtype_tupdesc_copy(ty.base, -1);
        let width = (*description).natts as usize;
        let (datums, nulls) = (&vec![Datum::null(); width], &vec![true; width]);
        let tuple = Row { description, datums, nulls }.edited(fields);
        pg_sys::FreeTupleDesc(description);
        Value::new(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data), ty.without_domain())
    })
}

/// The constraints of a type, if it is a domain, and the state in which Postgres keeps them ready.
pub struct Domain<'m>(Memory<'m>, Type, Cell<*mut c_void>);

impl<'m> Domain<'m> {
    pub fn new(memory: Memory<'m>, ty: Type) -> Self {
        Self(memory, ty, Cell::new(null_mut()))
    }

    /// Makes a value of the base type one of the domain, and raises if that rejects it.
    pub fn admit<'v>(&self, value: Option<Value<'v>>) -> Option<Value<'v>> {
        let &Self(memory, ty, ref state) = self;
        value.inspect(|value| value.expect(value.ty.base == ty.base, "one of another's domain"));
        // SAFETY: the value is NULL or of the base type. The state is NULL or this domain's, in `memory`.
        unsafe {
            if ty.oid != ty.base {
                let _formats = DefaultFormats::for_type(ty);
                domain_check(datum_of(value), value.is_none(), ty.oid, state.as_ptr(), memory.0);
            }
            Some(Value::new(value?.datum, ty))
        }
    }
}
