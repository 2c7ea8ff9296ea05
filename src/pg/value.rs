//! A datum together with its type, so that it is never read as another.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

use crate::missing::{datum_image_eq, datumCopy, datumGetSize};
use crate::raw::checked_length;
use crate::{Kind, Memory, Type};
use crate::{error, heap, names};

/// It borrows from a row, a call or a [`Memory`]. One that is passed by value is `'static`.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(crate) datum: Datum,
    pub(crate) ty: Type,
    memory: PhantomData<&'a ()>,
}

impl Value<'static> {
    /// `type_oid` is passed by value.
    pub(crate) fn scalar(datum: impl Into<Datum>, type_oid: Oid) -> Self {
        Self { datum: datum.into(), ty: Type::of(type_oid), memory: PhantomData }
    }

    pub fn bool(value: bool) -> Self {
        Self::scalar(value, pg_sys::BOOLOID)
    }

    pub fn int4(value: i32) -> Self {
        Self::scalar(value, pg_sys::INT4OID)
    }

    pub fn int8(value: i64) -> Self {
        Self::scalar(value, pg_sys::INT8OID)
    }

    pub fn oid(value: Oid) -> Self {
        Self::scalar(value.to_u32(), pg_sys::OIDOID)
    }

    pub fn timestamptz(microseconds: i64) -> Self {
        Self::scalar(microseconds, pg_sys::TIMESTAMPTZOID)
    }

    /// `None` unless the type is an integer type that can hold it.
    pub fn integer(value: i64, ty: Type) -> Option<Self> {
        let fits = match ty.kind {
            Kind::Int2 => i16::try_from(value).is_ok(),
            Kind::Int4 => i32::try_from(value).is_ok(),
            kind => kind == Kind::Int8,
        };
        fits.then(|| Self::scalar(value, ty.base))
    }
}

impl<'a> Value<'a> {
    /// # Safety
    /// `datum` is of this type, and lives for `'a`.
    pub(crate) unsafe fn new(datum: Datum, ty: Type) -> Self {
        Self { datum, ty, memory: PhantomData }
    }

    pub fn text(memory: Memory<'a>, text: &str) -> Self {
        Self::varlena(memory, text.as_bytes(), pg_sys::TEXTOID)
    }

    pub fn json(memory: Memory<'a>, text: &[u8]) -> Self {
        Self::varlena(memory, text, pg_sys::JSONOID)
    }

    fn varlena(memory: Memory<'a>, bytes: &[u8], type_oid: Oid) -> Self {
        let length = checked_length(bytes.len());
        // SAFETY: it copies `bytes` into `memory`, and both types are stored as text is.
        memory.enter(|| unsafe {
            let copy = pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), length);
            Self::new(copy.into(), Type::of(type_oid))
        })
    }

    /// A copy that outlives the row that this came from.
    pub fn copied<'m>(self, memory: Memory<'m>) -> Value<'m> {
        let Self { datum, ty, .. } = self;
        if ty.by_value {
            return Value { datum, ty, memory: PhantomData };
        }
        // SAFETY: the type describes the datum.
        memory.enter(|| unsafe { Value::new(datumCopy(datum, ty.by_value, ty.length.into()), ty) })
    }

    /// The bytes that it takes as it is, which may be compressed or a pointer into a TOAST table.
    pub fn size(self) -> usize {
        // SAFETY: the type describes the datum.
        unsafe { datumGetSize(self.datum, self.ty.by_value, self.ty.length.into()) }
    }

    /// The same bytes as a text or a varchar. `None` unless both types are one of these.
    pub fn relabelled(self, ty: Type) -> Option<Self> {
        let is_plain = |ty: Type| matches!(ty.base, pg_sys::TEXTOID | pg_sys::VARCHAROID);
        (is_plain(self.ty) && is_plain(ty)).then_some(Self { ty: ty.without_domain(), ..self })
    }

    /// The same value in a type that is its own, or like it. `None` if that cannot hold it.
    pub fn recast(self, ty: Type) -> Option<Self> {
        match self.ty.is_integer() {
            _ if self.ty.base == ty.base => Some(self),
            true => Value::integer(self.as_int(), ty),
            false => self.relabelled(ty),
        }
    }

    /// An expression in the current memory context. It points to the value, and does not copy it.
    pub(crate) fn as_constant(self) -> *mut pg_sys::Const {
        let (Type { base, length, by_value, .. }, collation) =
            (self.ty, pg_sys::DEFAULT_COLLATION_OID);
        // SAFETY: it only fills a new node.
        unsafe {
            pg_sys::makeConst(base, -1, collation, length.into(), self.datum, false, by_value)
        }
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    #[inline]
    pub(crate) fn expect(self, is_right: bool, wanted: &str) {
        if !is_right {
            misused(self.ty, wanted);
        }
    }

    pub fn as_int(self) -> i64 {
        self.expect(self.ty.is_integer(), "an integer");
        self.as_number()
    }

    /// The number behind an integer, a date or a timestamp, or the bits of a float.
    #[inline]
    pub(crate) fn as_number(self) -> i64 {
        let bits = self.datum.value();
        match self.ty.length {
            2 => i64::from(bits as i16),
            4 => i64::from(bits as i32),
            _ => bits as i64,
        }
    }

    pub fn as_bool(self) -> bool {
        self.expect(self.ty.kind == Kind::Bool, "a boolean");
        self.datum.value() as u8 != 0
    }

    pub fn as_oid(self) -> Oid {
        self.expect(matches!(self.ty.base, pg_sys::OIDOID | pg_sys::REGCLASSOID), "an oid");
        (self.datum.value() as u32).into()
    }

    pub fn as_uuid(self) -> uuid::Uuid {
        self.expect(self.ty.kind == Kind::Uuid, "a uuid");
        // SAFETY: a uuid datum points to its 16 bytes.
        uuid::Uuid::from_bytes(unsafe { *self.datum.cast_mut_ptr() })
    }

    /// What follows the header of a value of variable length, unless it is toasted.
    #[inline]
    fn bytes_in_place(self) -> Option<&'a [u8]> {
        self.expect(self.ty.length == -1, "one of variable length");
        let varlena = self.datum.cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: it is a varlena.
        unsafe {
            let is_short = pgrx::varatt_is_1b(varlena) && !pgrx::varatt_is_1b_e(varlena);
            let is_plain = is_short || pgrx::varatt_is_4b_u(varlena);
            is_plain.then(|| pgrx::varlena_to_byte_slice(varlena))
        }
    }

    /// Lends those bytes, once it is no longer toasted.
    #[inline]
    pub(crate) fn with_stored_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        // SAFETY: `bytes_in_place` has checked the type. The copy is in the current context, which
        // `read` cannot free.
        read(self.bytes_in_place().unwrap_or_else(|| unsafe {
            pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(self.datum.cast_mut_ptr()))
        }))
    }

    fn expect_string(self) {
        let is_string = matches!(self.ty.kind, Kind::Text | Kind::Json);
        self.expect(is_string || self.ty.base == pg_sys::BYTEAOID, "a string");
    }

    /// Lends the bytes of a text, a json or a bytea.
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        self.expect_string();
        self.with_stored_bytes(read)
    }

    pub fn as_str(self) -> Cow<'a, str> {
        self.expect_string();
        match self.bytes_in_place() {
            Some(bytes) => heap::text(bytes),
            None => self.with_bytes(|bytes| heap::owned(heap::text(bytes)).into()),
        }
    }

    /// The length of a text, as the database's encoding counts it.
    pub fn characters(self) -> i32 {
        // SAFETY: it reads no more than it is given.
        self.with_bytes(|text| unsafe {
            pg_sys::pg_mbstrlen_with_len(text.as_ptr().cast(), text.len() as i32)
        })
    }

    /// Whether both are NULL or hold the same bytes.
    pub fn same_image(left: Option<Value>, right: Option<Value>) -> bool {
        let (Some(left), Some(right)) = (left, right) else {
            return left.is_none() && right.is_none();
        };
        let Type { base, kind, length, by_value, .. } = left.ty;
        right.expect(right.ty.base == base, "one of another type, in a comparison");
        match kind {
            _ if left.datum == right.datum => true,
            Kind::Uuid => left.as_uuid() == right.as_uuid(),
            // SAFETY: both are of this type.
            _ => unsafe { datum_image_eq(left.datum, right.datum, by_value, length.into()) },
        }
    }

    /// Orders two values as their type's default btree does.
    pub fn compare(self, other: Value, collation: Oid) -> Ordering {
        other.expect(other.ty.base == self.ty.base, "one of another type, in a comparison");
        let entry = self.ty.cached(pg_sys::TYPECACHE_CMP_PROC_FINFO);
        // SAFETY: both are of the type that the function was looked up for.
        unsafe {
            let function = &raw mut (*entry).cmp_proc_finfo;
            if (*function).fn_oid == Oid::INVALID {
                error::unordered_type(&names::of_type(self.ty, -1));
            }
            let order = pg_sys::FunctionCall2Coll(function, collation, self.datum, other.datum);
            (order.value() as i32).cmp(&0)
        }
    }

    /// Nothing equals NULL.
    pub fn equals(self, other: Option<Value>, collation: Oid) -> bool {
        other.is_some_and(|other| self.compare(other, collation).is_eq())
    }

    /// Equal for values that compare equal; 0 if the type cannot be hashed.
    pub fn hash(self, collation: Oid) -> i64 {
        let entry = self.ty.cached(pg_sys::TYPECACHE_HASH_EXTENDED_PROC_FINFO);
        // SAFETY: the value is of the type that the function was looked up for.
        unsafe {
            let function = &raw mut (*entry).hash_extended_proc_finfo;
            if (*function).fn_oid == Oid::INVALID {
                return 0;
            }
            pg_sys::FunctionCall2Coll(function, collation, self.datum, Datum::null()).value() as i64
        }
    }
}

#[cold]
fn misused(ty: Type, used_as: &str) -> ! {
    let name = names::of_type(ty, -1);
    error::internal(&format!("a value of type {name} was used as {used_as}"))
}

/// NULL as a datum, whose bits are never read.
pub fn datum_of(value: Option<Value>) -> Datum {
    value.map_or(Datum::null(), |value| value.datum)
}
