//! Values to and from their text, the same whatever the connection's settings.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ffi::{CStr, c_int};

use pgrx::pg_sys;

use super::{Kind, Oid, Type, Value, c_string, catalog, missing, owned, unwinding};

/// The variables behind the settings that shape a type's text. Swapping them costs nanoseconds,
/// where setting them properly costs more than a row.
struct Formats {
    timezone: *mut pg_sys::pg_tz,
    date_style: c_int,
    date_order: c_int,
    interval_style: c_int,
    float_digits: c_int,
    bytea_output: c_int,
    array_nulls: bool,
    quote_all: bool,
}

impl Formats {
    fn swap(&mut self) {
        // SAFETY: plain variables of this single-threaded backend.
        unsafe {
            std::ptr::swap(&raw mut pg_sys::session_timezone, &mut self.timezone);
            std::ptr::swap(&raw mut pg_sys::DateStyle, &mut self.date_style);
            std::ptr::swap(&raw mut pg_sys::DateOrder, &mut self.date_order);
            std::ptr::swap(&raw mut pg_sys::IntervalStyle, &mut self.interval_style);
            std::ptr::swap(&raw mut pg_sys::extra_float_digits, &mut self.float_digits);
            std::ptr::swap(&raw mut missing::bytea_output, &mut self.bytea_output);
            std::ptr::swap(&raw mut pg_sys::Array_nulls, &mut self.array_nulls);
            std::ptr::swap(&raw mut pg_sys::quote_all_identifiers, &mut self.quote_all);
        }
    }
}

/// UTC and Postgres's default formats, until dropped.
pub(super) struct DefaultFormats {
    saved: Formats,
    setting_level: Option<c_int>,
}

thread_local! {
    // SAFETY: GMT needs no zone file, and zones are never freed.
    static UTC: LazyCell<*mut pg_sys::pg_tz> = LazyCell::new(|| unsafe { pg_sys::pg_tzset(c"GMT".as_ptr()) });
}

impl DefaultFormats {
    pub(super) fn for_type(ty: Type) -> Self {
        let setting_level = follows_locale_or_path(ty).then(|| {
            // SAFETY: the level is closed on drop, or by the abort.
            let level = unsafe { pg_sys::NewGUCNestLevel() };
            set_for_level(c"lc_monetary", c"C");
            set_for_level(c"search_path", c"pg_catalog, public, pg_temp");
            level
        });
        let mut saved = Formats {
            timezone: UTC.with(|utc| **utc),
            date_style: pg_sys::USE_ISO_DATES as c_int,
            date_order: pg_sys::DATEORDER_MDY as c_int,
            interval_style: pg_sys::INTSTYLE_POSTGRES as c_int,
            float_digits: 1,
            bytea_output: missing::BYTEA_OUTPUT_HEX,
            array_nulls: true,
            quote_all: false,
        };
        saved.swap();
        Self { saved, setting_level }
    }
}

impl Drop for DefaultFormats {
    fn drop(&mut self) {
        self.saved.swap();
        if let Some(level) = self.setting_level.filter(|_| !unwinding()) {
            // SAFETY: the level that `for_type` opened.
            unsafe { pg_sys::AtEOXact_GUC(true, level) };
        }
    }
}

pub(super) fn set_for_level(name: &CStr, value: &CStr) {
    use pg_sys::{GucAction::GUC_ACTION_SAVE, GucContext::PGC_USERSET, GucSource::PGC_S_SESSION};
    // SAFETY: it copies both strings, and raises on a bad value.
    unsafe {
        pg_sys::set_config_option(
            name.as_ptr(),
            value.as_ptr(),
            PGC_USERSET,
            PGC_S_SESSION,
            GUC_ACTION_SAVE,
            true,
            0,
            false,
        )
    };
}

fn follows_locale_or_path(ty: Type) -> bool {
    use pg_sys::*;
    const SUCH: [Oid; 10] = [
        MONEYOID,
        REGCLASSOID,
        REGTYPEOID,
        REGPROCOID,
        REGPROCEDUREOID,
        REGOPEROID,
        REGOPERATOROID,
        REGCONFIGOID,
        REGDICTIONARYOID,
        REGCOLLATIONOID,
    ];
    match ty.kind {
        Kind::Array => ty.element().is_some_and(follows_locale_or_path),
        Kind::Other if ty.base.to_u32() < FirstNormalObjectId => SUCH.contains(&ty.base),
        Kind::Other => catalog::component_types(ty).into_iter().any(follows_locale_or_path),
        _ => false,
    }
}

/// What the type's output function gives.
pub fn print(value: Value<'_>) -> Cow<'_, str> {
    match value.ty.kind {
        Kind::Text => value.as_str(),
        Kind::Int2 | Kind::Int4 | Kind::Int8 => value.as_int().to_string().into(),
        Kind::Uuid => {
            uuid::Uuid::from_slice(value.as_bytes()).unwrap_or_default().to_string().into()
        }
        _ => {
            let _formats = DefaultFormats::for_type(value.ty);
            let (mut function, mut is_varlena) = (Oid::INVALID, false);
            // SAFETY: the function is the one of the value's type.
            unsafe {
                pg_sys::getTypeOutputInfo(value.ty.base, &mut function, &mut is_varlena);
                owned(pg_sys::OidOutputFunctionCall(function, value.datum))
                    .unwrap_or_default()
                    .into()
            }
        }
    }
}

/// What the type's input function gives. It raises on text that the type or its domain rejects.
pub fn parse<'a>(text: &str, ty: Type, typmod: i32) -> Value<'a> {
    if let Some(value) = parse_plain(text, ty) {
        return value;
    }
    let text = c_string(text);
    let _formats = DefaultFormats::for_type(ty);
    let (mut function, mut parameter) = (Oid::INVALID, Oid::INVALID);
    // SAFETY: the function is the one of this type, and copies what it needs.
    unsafe {
        pg_sys::getTypeInputInfo(ty.oid, &mut function, &mut parameter);
        Value::new(
            pg_sys::OidInputFunctionCall(function, text.as_ptr().cast_mut(), parameter, typmod),
            ty,
        )
    }
}

/// The usual spellings of the usual user ids and keys, without the catalog.
fn parse_plain<'a>(text: &str, ty: Type) -> Option<Value<'a>> {
    match ty.oid {
        pg_sys::TEXTOID if !text.contains('\0') => Some(Value::text(text)),
        pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => {
            Value::integer(text.parse().ok()?, ty)
        }
        pg_sys::UUIDOID if text.len() == uuid::fmt::Hyphenated::LENGTH => {
            let id = uuid::Uuid::try_parse(text).ok()?;
            // SAFETY: a uuid datum points to its 16 bytes, which are copied at once.
            Some(unsafe { Value::new(id.as_bytes().as_ptr().into(), ty) }.copied())
        }
        _ => None,
    }
}
