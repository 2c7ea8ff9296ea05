//! A datum together with its type, so that it is never read as another.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum};

use super::{Column, Oid, call, missing};
use crate::error;

/// In microseconds, like all times here, which count from 2000-01-01 UTC.
pub const DAY: i64 = 86_400_000_000;

/// The types that get special handling. A domain has the kind of its base type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int2,
    Int4,
    Int8,
    Numeric,
    Text,
    Uuid,
    Date,
    Timestamp,
    Timestamptz,
    Json,
    Jsonb,
    Array,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub oid: Oid,
    /// The type under any domains.
    pub base: Oid,
    pub kind: Kind,
    pub(super) length: i16,
    pub(super) by_value: bool,
}

impl Type {
    #[inline]
    pub fn of(oid: Oid) -> Self {
        let (kind, length) = match oid {
            pg_sys::BOOLOID => (Kind::Bool, 1),
            pg_sys::INT2OID => (Kind::Int2, 2),
            pg_sys::INT4OID => (Kind::Int4, 4),
            pg_sys::INT8OID => (Kind::Int8, 8),
            pg_sys::NUMERICOID => (Kind::Numeric, -1),
            pg_sys::TEXTOID | pg_sys::VARCHAROID | pg_sys::BPCHAROID => (Kind::Text, -1),
            pg_sys::UUIDOID => (Kind::Uuid, 16),
            pg_sys::DATEOID => (Kind::Date, 4),
            pg_sys::TIMESTAMPOID => (Kind::Timestamp, 8),
            pg_sys::TIMESTAMPTZOID => (Kind::Timestamptz, 8),
            pg_sys::JSONOID => (Kind::Json, -1),
            pg_sys::JSONBOID => (Kind::Jsonb, -1),
            pg_sys::OIDOID => (Kind::Other, 4),
            _ => return Self::looked_up(oid),
        };
        const _: () = assert!(size_of::<Datum>() == 8, "bigint must be passed by value");
        Self { oid, base: oid, kind, length, by_value: (1..=8).contains(&length) }
    }

    fn looked_up(oid: Oid) -> Self {
        // SAFETY: catalog look-ups, which raise on an unknown type.
        unsafe {
            let base = pg_sys::getBaseType(oid);
            if base != oid {
                return Self { oid, ..Self::of(base) };
            }
            let (mut length, mut by_value) = (0, false);
            pg_sys::get_typlenbyval(oid, &mut length, &mut by_value);
            let kind = if pg_sys::get_element_type(oid) == Oid::INVALID {
                Kind::Other
            } else {
                Kind::Array
            };
            Self { oid, base, kind, length, by_value }
        }
    }

    pub fn without_domain(self) -> Self {
        Self { oid: self.base, ..self }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Int2 | Kind::Int4 | Kind::Int8)
    }

    pub fn element(self) -> Option<Self> {
        // SAFETY: a catalog look-up.
        (self.kind == Kind::Array).then(|| Self::of(unsafe { pg_sys::get_element_type(self.base) }))
    }

    pub(super) fn cached(self, flags: u32) -> *mut pg_sys::TypeCacheEntry {
        // SAFETY: a catalog look-up. Entries live as long as the backend.
        unsafe { pg_sys::lookup_type_cache(self.base, flags as i32) }
    }
}

/// Borrowed from a row or a call, or else made in the current memory context and valid until that
/// is reset: the end of the call, or of the enclosing `Scratch::run`.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) datum: Datum,
    pub ty: Type,
    memory: PhantomData<&'a ()>,
}

impl<'a> Value<'a> {
    /// # Safety
    /// `datum` is of this type, and lives for `'a`.
    #[inline]
    pub(super) unsafe fn new(datum: Datum, ty: Type) -> Self {
        Self { datum, ty, memory: PhantomData }
    }

    #[inline]
    fn scalar(datum: impl Into<Datum>, type_oid: Oid) -> Self {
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

    pub fn text(text: &str) -> Self {
        Self::varlena(text.as_bytes(), pg_sys::TEXTOID)
    }

    pub fn json(text: &[u8]) -> Self {
        Self::varlena(text, pg_sys::JSONOID)
    }

    fn varlena(bytes: &[u8], type_oid: Oid) -> Self {
        // SAFETY: it copies `bytes`.
        Self::scalar(
            unsafe {
                pg_sys::cstring_to_text_with_len(
                    bytes.as_ptr().cast(),
                    call::checked_length(bytes.len()),
                )
            },
            type_oid,
        )
    }

    /// A moment as a date or timestamp type has it, in the connection's time zone.
    pub fn time_as(microseconds: i64, ty: Type) -> Option<Self> {
        let moment = Self::timestamptz(microseconds);
        match ty.kind {
            Kind::Timestamptz => Some(moment),
            Kind::Timestamp => Some(moment.converted(pg_sys::F_TIMESTAMP_TIMESTAMPTZ, ty.base)),
            Kind::Date => Some(moment.converted(pg_sys::F_DATE_TIMESTAMPTZ, ty.base)),
            _ => None,
        }
    }

    /// The moment that a date or timestamp stands for, in the connection's time zone.
    pub fn as_time(self) -> Option<i64> {
        let moment = match self.ty.kind {
            Kind::Timestamptz => self,
            Kind::Timestamp => {
                self.converted(pg_sys::F_TIMESTAMPTZ_TIMESTAMP, pg_sys::TIMESTAMPTZOID)
            }
            Kind::Date => self.converted(pg_sys::F_TIMESTAMPTZ_DATE, pg_sys::TIMESTAMPTZOID),
            _ => return None,
        };
        Some(moment.as_int())
    }

    /// The same as `time_as` in UTC, rounded down to the column's precision.
    pub fn utc_time_for(microseconds: i64, column: &Column) -> Option<Self> {
        let unit =
            u32::try_from(column.typmod).map_or(1, |digits| 1_000_000 / 10_i64.pow(digits.min(6)));
        let number = match column.ty.kind {
            Kind::Timestamp | Kind::Timestamptz => microseconds - microseconds.rem_euclid(unit),
            Kind::Date => microseconds.div_euclid(DAY),
            _ => return None,
        };
        Some(Self::scalar(number, column.ty.base))
    }

    /// The same as `as_time` in UTC.
    #[inline]
    pub fn as_utc_time(self) -> Option<i64> {
        match self.ty.kind {
            Kind::Timestamp | Kind::Timestamptz => Some(self.as_int()),
            Kind::Date => Some(self.as_int().saturating_mul(DAY)),
            _ => None,
        }
    }

    fn converted(self, cast: u32, to: Oid) -> Self {
        // SAFETY: both callers pick the cast by this value's kind.
        Self::scalar(
            unsafe { pg_sys::OidFunctionCall1Coll(cast.into(), Oid::INVALID, self.datum) },
            to,
        )
    }

    #[inline]
    pub fn as_int(self) -> i64 {
        let bits = self.datum.value();
        match self.ty.length {
            2 => i64::from(bits as i16),
            4 => i64::from(bits as i32),
            _ => bits as i64,
        }
    }

    pub fn as_bool(self) -> bool {
        self.datum.value() as u8 != 0
    }

    pub fn as_oid(self) -> Oid {
        (self.datum.value() as u32).into()
    }

    /// The contents of a value that is passed by reference, detoasted.
    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        // SAFETY: the type says how long the datum is.
        unsafe {
            match self.ty.length {
                -1 => {
                    let mut varlena = self.datum.cast_mut_ptr::<pg_sys::varlena>();
                    if pgrx::varatt_is_1b_e(varlena)
                        || !(pgrx::varatt_is_1b(varlena) || pgrx::varatt_is_4b_u(varlena))
                    {
                        varlena = pg_sys::pg_detoast_datum_packed(varlena);
                    }
                    pgrx::varlena_to_byte_slice(varlena)
                }
                length if length > 0 && !self.ty.by_value => {
                    std::slice::from_raw_parts(self.datum.cast_mut_ptr(), length as usize)
                }
                _ => error::mismatched_install(),
            }
        }
    }

    pub fn as_str(self) -> Cow<'a, str> {
        std::str::from_utf8(self.as_bytes())
            .map_or_else(|_| String::from_utf8_lossy(self.as_bytes()), Cow::Borrowed)
    }

    /// An array's dimensions and elements.
    pub fn as_array(self) -> (&'a [i32], Vec<Option<Self>>) {
        let ty = self.ty.element().unwrap_or_else(|| error::mismatched_install());
        // SAFETY: the datum is an array of `ty`, whose dimensions follow its header.
        unsafe {
            let array =
                pg_sys::pg_detoast_datum(self.datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let (mut datums, mut nulls, mut count) =
                (std::ptr::null_mut(), std::ptr::null_mut(), 0);
            let align = (*ty.cached(0)).typalign;
            pg_sys::deconstruct_array(
                array,
                (*array).elemtype,
                ty.length.into(),
                ty.by_value,
                align,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            let elements = (0..count as usize)
                .map(|i| (!*nulls.add(i)).then(|| Self::new(*datums.add(i), ty)));
            (
                std::slice::from_raw_parts(array.add(1).cast(), (*array).ndim as usize),
                elements.collect(),
            )
        }
    }

    /// A copy in the current memory context, which outlives the row that this came from.
    pub fn copied<'b>(self) -> Value<'b> {
        // SAFETY: the type describes the datum.
        unsafe {
            Value::new(
                missing::datumCopy(self.datum, self.ty.by_value, self.ty.length.into()),
                self.ty,
            )
        }
    }

    fn expect_type_of(self, other: Value) {
        if self.ty.base != other.ty.base {
            error::mismatched_install();
        }
    }

    /// Whether both are NULL or hold the same bytes.
    #[inline]
    pub fn same_image(left: Option<Value>, right: Option<Value>) -> bool {
        let (Some(left), Some(right)) = (left, right) else {
            return left.is_none() && right.is_none();
        };
        left.expect_type_of(right);
        if left.datum == right.datum {
            true
        } else if left.ty.kind == Kind::Uuid {
            left.as_bytes() == right.as_bytes()
        } else {
            // SAFETY: both are of this type.
            unsafe {
                missing::datum_image_eq(
                    left.datum,
                    right.datum,
                    left.ty.by_value,
                    left.ty.length.into(),
                )
            }
        }
    }

    /// Orders two values as their type's default btree does.
    pub fn compare(self, other: Value, collation: Oid) -> Ordering {
        self.expect_type_of(other);
        // SAFETY: both are of the type that the function was looked up for.
        unsafe {
            let function =
                &raw mut (*self.ty.cached(pg_sys::TYPECACHE_CMP_PROC_FINFO)).cmp_proc_finfo;
            if (*function).fn_oid == Oid::INVALID {
                error::unordered_type(&super::catalog::type_name(self.ty, -1));
            }
            (pg_sys::FunctionCall2Coll(function, collation, self.datum, other.datum).value() as i32)
                .cmp(&0)
        }
    }

    /// Equal for values that compare equal; 0 if the type cannot be hashed.
    pub fn hash(self, collation: Oid) -> i64 {
        // SAFETY: the value is of the type that the function was looked up for.
        unsafe {
            let function = &raw mut (*self.ty.cached(pg_sys::TYPECACHE_HASH_EXTENDED_PROC_FINFO))
                .hash_extended_proc_finfo;
            if (*function).fn_oid == Oid::INVALID {
                return 0;
            }
            pg_sys::FunctionCall2Coll(function, collation, self.datum, Datum::null()).value() as i64
        }
    }
}
