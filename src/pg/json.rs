//! Values as JSON: byte for byte what `to_json` gives under UTC and default settings.
//!
//! Common types are written straight from their datums. All the rest go to `to_json` itself.

use pgrx::pg_sys;

use super::literal::{self, DefaultFormats};
use super::{Kind, Oid, Type, Value, session};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BigNumbers {
    AsNumbers,
    AsText,
}

#[inline]
pub fn write(out: &mut Vec<u8>, value: Option<Value>, numbers: BigNumbers) {
    let Some(value) = value else { return out.extend(b"null") };
    match value.ty.kind {
        Kind::Bool => out.extend(if value.as_bool() { b"true".as_slice() } else { b"false" }),
        Kind::Int8 if numbers == BigNumbers::AsText => {
            write_string(out, itoa::Buffer::new().format(value.as_int()).as_bytes())
        }
        Kind::Int2 | Kind::Int4 | Kind::Int8 => {
            out.extend(itoa::Buffer::new().format(value.as_int()).as_bytes())
        }
        Kind::Numeric => write_numeric(out, value, numbers),
        Kind::Text => write_string(out, value.as_bytes()),
        Kind::Uuid => {
            let mut quoted = [b'"'; uuid::fmt::Hyphenated::LENGTH + 2];
            uuid::Uuid::from_slice(value.as_bytes())
                .unwrap_or_default()
                .hyphenated()
                .encode_lower(&mut quoted[1..]);
            out.extend(quoted);
        }
        Kind::Date | Kind::Timestamp | Kind::Timestamptz => write_time(out, value),
        Kind::Json => out.extend(value.as_bytes()),
        Kind::Array => {
            let (dimensions, elements) = value.as_array();
            write_array(out, dimensions, &elements, numbers);
        }
        Kind::Jsonb | Kind::Other => write_by_postgres(out, value),
    }
}

#[inline]
pub fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    // No early exit, so that the compiler checks many bytes at a time.
    if text
        .iter()
        .fold(false, |found, &byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
    {
        // Writing a string to a Vec cannot fail.
        let _ = serde_json::to_writer(out, &String::from_utf8_lossy(text));
    } else {
        out.reserve(text.len() + 2);
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    }
}

fn write_numeric(out: &mut Vec<u8>, value: Value, numbers: BigNumbers) {
    let text = literal::print(value);
    // NaN and the infinities end in a letter, and are no JSON numbers.
    if numbers == BigNumbers::AsNumbers && text.ends_with(|last: char| last.is_ascii_digit()) {
        out.extend(text.as_bytes());
    } else {
        write_string(out, text.as_bytes());
    }
}

fn write_array(
    out: &mut Vec<u8>,
    dimensions: &[i32],
    elements: &[Option<Value>],
    numbers: BigNumbers,
) {
    out.push(b'[');
    if let Some((&length, inner)) = dimensions.split_first().filter(|_| !elements.is_empty()) {
        for (position, part) in elements.chunks(elements.len() / length as usize).enumerate() {
            session::check_interrupts();
            if position > 0 {
                out.push(b',');
            }
            if inner.is_empty() {
                write(out, part[0], numbers)
            } else {
                write_array(out, inner, part, numbers)
            }
        }
    }
    out.push(b']');
}

const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;
/// The years 1 to 9999, in days since 2000-01-01. Others have a longer form, or an era.
const USUAL_DAYS: std::ops::Range<i64> = -730_119..2_921_940;

fn put_digits(digits: &mut [u8], mut number: u32) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

fn write_time(out: &mut Vec<u8>, value: Value) {
    let (days, microseconds) = match (value.ty.kind, value.as_int()) {
        (Kind::Date, days) => (days, 0),
        (_, moment) => {
            (moment.div_euclid(MICROSECONDS_PER_DAY), moment.rem_euclid(MICROSECONDS_PER_DAY))
        }
    };
    if !USUAL_DAYS.contains(&days) {
        return write_by_postgres(out, value);
    }
    // Unguarded, because it is arithmetic that cannot raise.
    unsafe extern "C" {
        fn j2date(julian_day: i32, year: *mut i32, month: *mut i32, day: *mut i32);
    }
    let (mut year, mut month, mut day) = (0, 0, 0);
    // SAFETY: it fills the three numbers.
    unsafe {
        j2date(days as i32 + pg_sys::POSTGRES_EPOCH_JDATE as i32, &mut year, &mut month, &mut day)
    };

    let mut text = *b"\"0000-00-00T00:00:00.000000";
    put_digits(&mut text[1..5], year as u32);
    put_digits(&mut text[6..8], month as u32);
    put_digits(&mut text[9..11], day as u32);
    let (seconds, fraction) =
        ((microseconds / 1_000_000) as u32, (microseconds % 1_000_000) as u32);
    put_digits(&mut text[12..14], seconds / 3600);
    put_digits(&mut text[15..17], seconds / 60 % 60);
    put_digits(&mut text[18..20], seconds % 60);
    put_digits(&mut text[21..27], fraction);
    let length = match (value.ty.kind, fraction) {
        (Kind::Date, _) => 11,
        (_, 0) => 20,
        _ => text.len() - text.iter().rev().take_while(|&&digit| digit == b'0').count(),
    };
    out.extend_from_slice(&text[..length]);
    out.extend_from_slice(if value.ty.kind == Kind::Timestamptz { b"+00:00\"" } else { b"\"" });
}

fn write_by_postgres(out: &mut Vec<u8>, value: Value) {
    let _formats = DefaultFormats::for_type(value.ty);
    // SAFETY: to_json learns its argument's type from the call expression, which is built to match.
    unsafe {
        let mut function = pg_sys::FmgrInfo::default();
        pg_sys::fmgr_info(pg_sys::F_TO_JSON.into(), &mut function);
        let argument = pg_sys::makeConst(
            value.ty.base,
            -1,
            Oid::INVALID,
            value.ty.length.into(),
            value.datum,
            true,
            value.ty.by_value,
        );
        let arguments = pg_sys::lappend(std::ptr::null_mut(), argument.cast());
        let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
        function.fn_expr = pg_sys::makeFuncExpr(
            function.fn_oid,
            pg_sys::JSONOID,
            arguments,
            Oid::INVALID,
            Oid::INVALID,
            form,
        )
        .cast();
        let json = pg_sys::FunctionCall1Coll(&mut function, Oid::INVALID, value.datum);
        out.extend(Value::new(json, Type::of(pg_sys::JSONOID)).as_bytes());
    }
}
