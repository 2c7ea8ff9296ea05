//! What a type is, and how its values are stored. Only the catalog can say, so the fields are private.

use pgrx::pg_sys::CoercionPathType::{COERCION_PATH_FUNC, COERCION_PATH_RELABELTYPE};
use pgrx::pg_sys::{self, Datum, Oid};

use crate::raw::attributes;

const _: () = assert!(size_of::<Datum>() == 8, "bigint must be passed by value");

/// The types that get special handling. A domain has the kind of its base type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int2,
    Int4,
    Int8,
    Float,
    Numeric,
    Text,
    Uuid,
    Date,
    Timestamp,
    Timestamptz,
    Json,
    Jsonb,
    Enum,
    Array,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Type {
    pub(crate) oid: Oid,
    /// The type under any domains.
    pub(crate) base: Oid,
    pub(crate) kind: Kind,
    pub(crate) length: i16,
    pub(crate) by_value: bool,
}

impl Type {
    pub const BOOL: Self = Self::built_in(pg_sys::BOOLOID, Kind::Bool, 1);
    pub const INT8: Self = Self::built_in(pg_sys::INT8OID, Kind::Int8, 8);
    pub const TEXT: Self = Self::built_in(pg_sys::TEXTOID, Kind::Text, -1);
    pub const JSON: Self = Self::built_in(pg_sys::JSONOID, Kind::Json, -1);
    pub const JSONB: Self = Self::built_in(pg_sys::JSONBOID, Kind::Jsonb, -1);
    pub const NUMERIC: Self = Self::built_in(pg_sys::NUMERICOID, Kind::Numeric, -1);
    pub const TIMESTAMPTZ: Self = Self::built_in(pg_sys::TIMESTAMPTZOID, Kind::Timestamptz, 8);

    const fn built_in(oid: Oid, kind: Kind, length: i16) -> Self {
        Self { oid, base: oid, kind, length, by_value: matches!(length, 1..=8) }
    }

    #[inline]
    pub fn of(oid: Oid) -> Self {
        let (kind, length) = match oid {
            pg_sys::BOOLOID => (Kind::Bool, 1),
            pg_sys::INT2OID => (Kind::Int2, 2),
            pg_sys::INT4OID => (Kind::Int4, 4),
            pg_sys::INT8OID => (Kind::Int8, 8),
            pg_sys::FLOAT4OID => (Kind::Float, 4),
            pg_sys::FLOAT8OID => (Kind::Float, 8),
            pg_sys::NUMERICOID => (Kind::Numeric, -1),
            pg_sys::TEXTOID | pg_sys::VARCHAROID | pg_sys::BPCHAROID => (Kind::Text, -1),
            pg_sys::UUIDOID => (Kind::Uuid, 16),
            pg_sys::DATEOID => (Kind::Date, 4),
            pg_sys::TIMESTAMPOID => (Kind::Timestamp, 8),
            pg_sys::TIMESTAMPTZOID => (Kind::Timestamptz, 8),
            pg_sys::JSONOID => (Kind::Json, -1),
            pg_sys::JSONBOID => (Kind::Jsonb, -1),
            pg_sys::OIDOID | pg_sys::REGCLASSOID => (Kind::Other, 4),
            _ => return Self::looked_up(oid),
        };
        Self::built_in(oid, kind, length)
    }

    /// `None` if there is no such type.
    pub fn find(oid: Oid) -> Option<Self> {
        // SAFETY: a catalog look-up.
        unsafe { pg_sys::get_typisdefined(oid) }.then(|| Self::of(oid))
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
            let kind = match pg_sys::get_element_type(oid) {
                Oid::INVALID if pg_sys::type_is_enum(oid) => Kind::Enum,
                Oid::INVALID => Kind::Other,
                _ => Kind::Array,
            };
            Self { oid, base, kind, length, by_value }
        }
    }

    pub fn kind(self) -> Kind {
        self.kind
    }

    pub fn without_domain(self) -> Self {
        Self { oid: self.base, ..self }
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Int2 | Kind::Int4 | Kind::Int8)
    }

    /// Whether it is text, or one of its kin: varchar, citext and so on.
    pub fn is_string(self) -> bool {
        self.category() == pg_sys::TYPCATEGORY_STRING
    }

    /// Whether it is a date or a time, or has one inside.
    pub fn holds_times(self) -> bool {
        crate::check_stack();
        self.category() == pg_sys::TYPCATEGORY_DATETIME
            || self.components().into_iter().any(Self::holds_times)
    }

    /// Whether it is `json`, or has that inside.
    pub fn holds_json(self) -> bool {
        crate::check_stack();
        let has_parts = matches!(self.kind, Kind::Array | Kind::Other);
        self.kind == Kind::Json || has_parts && self.components().into_iter().any(Self::holds_json)
    }

    /// What its values are made of under all arrays, ranges and multiranges. That may be itself.
    pub fn innermost(self) -> Self {
        crate::check_stack();
        // SAFETY: a catalog look-up.
        let is_composite = || unsafe { pg_sys::type_is_rowtype(self.base) };
        let may_be_list = matches!(self.kind, Kind::Array | Kind::Other) && !is_composite();
        let part = may_be_list.then(|| self.components().pop()).flatten();
        part.map_or(self, Self::innermost)
    }

    /// Whether it is `time` or `timetz`.
    pub fn is_time_of_day(self) -> bool {
        matches!(self.base, pg_sys::TIMEOID | pg_sys::TIMETZOID)
    }

    pub fn has_time_zone(self) -> bool {
        matches!(self.base, pg_sys::TIMESTAMPTZOID | pg_sys::TIMETZOID)
    }

    /// Whether it is a float8 or a numeric.
    pub fn is_precise_fraction(self) -> bool {
        matches!(self.base, pg_sys::FLOAT8OID | pg_sys::NUMERICOID)
    }

    fn category(self) -> u8 {
        let (mut category, mut is_preferred) = (0, false);
        // SAFETY: a catalog look-up.
        unsafe { pg_sys::get_type_category_preferred(self.base, &mut category, &mut is_preferred) };
        category as u8
    }

    /// Whether reading a text as this type, or casting it to this domain, would leave off its end.
    pub fn would_cut(self, text: &str) -> bool {
        let bound = || usize::try_from(self.base_typmod(-1) - pg_sys::VARHDRSZ as i32);
        match self.base {
            pg_sys::NAMEOID => text.len() >= pg_sys::NAMEDATALEN as usize,
            pg_sys::VARCHAROID => bound().is_ok_and(|bound| text.chars().count() > bound),
            pg_sys::BPCHAROID => {
                bound().is_ok_and(|bound| self.unpadded(text).chars().count() > bound)
            }
            _ => false,
        }
    }

    /// The text of one of its values, less the blanks that `char(n)` adds.
    pub fn unpadded(self, text: &str) -> &str {
        if self.base == pg_sys::BPCHAROID { text.trim_end_matches(' ') } else { text }
    }

    /// What its values are compared with, where no column says otherwise.
    pub fn collation(self) -> Oid {
        // SAFETY: a catalog look-up.
        unsafe { pg_sys::get_typcollation(self.oid) }
    }

    pub fn is_enum(self) -> bool {
        self.kind == Kind::Enum
    }

    /// Whether casts to and from `text` keep the bytes, as those of varchar and citext do.
    pub fn is_stored_as_text(self) -> bool {
        let keeps_bytes = |from: Self, to| from.cast_path(to) == COERCION_PATH_RELABELTYPE;
        keeps_bytes(self, Self::TEXT) && keeps_bytes(Self::TEXT, self)
    }

    /// Whether a cast runs a function, rather than keep the bytes or the text.
    pub fn has_cast_function(self, to: Self) -> bool {
        self.cast_path(to) == COERCION_PATH_FUNC
    }

    fn cast_path(self, to: Self) -> pg_sys::CoercionPathType::Type {
        let (explicit, mut function) = (pg_sys::CoercionContext::COERCION_EXPLICIT, Oid::INVALID);
        // SAFETY: a catalog look-up.
        unsafe { pg_sys::find_coercion_pathway(to.base, self.base, explicit, &mut function) }
    }

    /// `int2vector` and `oidvector` have elements, but a form of their own.
    pub fn is_vector(self) -> bool {
        matches!(self.base, pg_sys::INT2VECTOROID | pg_sys::OIDVECTOROID)
    }

    pub fn element(self) -> Option<Self> {
        // SAFETY: a catalog look-up.
        (self.kind == Kind::Array).then(|| Self::of(unsafe { pg_sys::get_element_type(self.base) }))
    }

    /// The modifier of the base type: the one that a domain declares, or else a column's own.
    pub fn base_typmod(self, mut typmod: i32) -> i32 {
        if self.oid != self.base {
            // SAFETY: a catalog look-up.
            unsafe { pg_sys::getBaseTypeAndTypmod(self.oid, &mut typmod) };
        }
        typmod
    }

    /// The types that an array, a composite, a range or a multirange is made of.
    pub(crate) fn components(self) -> Vec<Self> {
        // SAFETY: catalog look-ups, each for its kind of type. The fields are read before the next.
        unsafe {
            match pg_sys::get_typtype(self.base) as u8 {
                pg_sys::TYPTYPE_COMPOSITE => {
                    let fields = attributes((*self.cached(pg_sys::TYPECACHE_TUPDESC)).tupDesc);
                    let live = fields.iter().filter(|field| !field.attisdropped);
                    let oids: Vec<Oid> = live.map(|field| field.atttypid).collect();
                    oids.into_iter().map(Self::of).collect()
                }
                pg_sys::TYPTYPE_RANGE => vec![Self::of(pg_sys::get_range_subtype(self.base))],
                pg_sys::TYPTYPE_MULTIRANGE => {
                    vec![Self::of(pg_sys::get_multirange_range(self.base))]
                }
                _ => self.element().into_iter().collect(),
            }
        }
    }

    pub(crate) fn cached(self, flags: u32) -> *mut pg_sys::TypeCacheEntry {
        // SAFETY: a catalog look-up. Entries live as long as the backend.
        unsafe { pg_sys::lookup_type_cache(self.base, flags as i32) }
    }
}
