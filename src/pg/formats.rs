//! Holding the settings that shape a type's text at their defaults.

use std::cell::LazyCell;
use std::ffi::c_int;

use pgrx::pg_sys;

use crate::setting::Override;
use crate::{Kind, Type, check_stack, missing};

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
pub struct DefaultFormats {
    saved: Formats,
    _settings: Option<Override>,
}

thread_local! {
    // SAFETY: GMT needs no zone file, and zones are never freed.
    static UTC: LazyCell<*mut pg_sys::pg_tz> = LazyCell::new(|| unsafe { pg_sys::pg_tzset(c"GMT".as_ptr()) });
}

impl DefaultFormats {
    pub fn for_type(ty: Type) -> Self {
        let defaults = [(c"lc_monetary", c"C"), (c"search_path", c"pg_catalog, public, pg_temp")];
        let _settings = follows_locale_or_path(ty).then(|| Override::new(&defaults));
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
        Self { saved, _settings }
    }
}

impl Drop for DefaultFormats {
    fn drop(&mut self) {
        self.saved.swap();
    }
}

fn follows_locale_or_path(ty: Type) -> bool {
    use pg_sys::*;
    match (ty.kind, ty.base) {
        (_, MONEYOID | REGCLASSOID | REGTYPEOID | REGPROCOID | REGCONFIGOID | REGOPEROID) => true,
        (_, REGOPERATOROID | REGPROCEDUREOID | REGDICTIONARYOID | REGCOLLATIONOID) => true,
        (Kind::Other, base) if base.to_u32() < FirstNormalObjectId => false,
        (Kind::Array | Kind::Other, _) => {
            check_stack();
            ty.components().into_iter().any(follows_locale_or_path)
        }
        _ => false,
    }
}
