//! Values as JSON: byte for byte what `to_json` gives under UTC and default settings.
//!
//! Common types are written straight from their datums. All the rest go to `to_json` itself.

use pgrx::pg_sys::{self, Oid};

use crate::compose::Array;
use crate::formats::DefaultFormats;
use crate::time::DAY;
use crate::{Buffer, Column, Kind, Memory, Type, Value};
use crate::{check_stack, function, heap, literal, session};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BigNumbers {
    AsNumbers,
    AsText,
}

/// Whether `BigNumbers` makes a difference to values of this type.
pub fn has_big_numbers(ty: Type) -> bool {
    let innermost = std::iter::successors(Some(ty), |ty| ty.element()).last();
    innermost.is_some_and(|ty| matches!(ty.kind, Kind::Int8 | Kind::Numeric))
}

/// An object with a member for each column. `value_of` also gets the column's place among them.
#[inline]
pub fn write_object<'a>(
    out: &mut Buffer,
    columns: &[Column],
    numbers: BigNumbers,
    value_of: impl Fn(usize, &Column) -> Option<Value<'a>>,
) {
    out.push(b'{');
    for (place, column) in columns.iter().enumerate() {
        if place > 0 {
            out.push(b',');
        }
        out.extend(&column.label);
        write(out, value_of(place, column), numbers);
    }
    out.push(b'}');
}

pub fn write(out: &mut Buffer, value: Option<Value>, numbers: BigNumbers) {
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
        Kind::Text => value.with_bytes(|text| write_string(out, text)),
        Kind::Uuid => {
            let mut quoted = [b'"'; uuid::fmt::Hyphenated::LENGTH + 2];
            value.as_uuid().hyphenated().encode_lower(&mut quoted[1..]);
            out.extend(quoted);
        }
        Kind::Date | Kind::Timestamp | Kind::Timestamptz => write_time(out, value),
        Kind::Json => value.with_bytes(|json| out.extend(json)),
        Kind::Array => Memory::briefly(|memory| {
            check_stack();
            let array = Array::of(memory, value);
            write_array(out, &array.lengths, &array.elements, numbers);
        }),
        Kind::Jsonb | Kind::Other => write_by_postgres(out, value),
    }
}

pub fn write_string(out: &mut Buffer, text: &[u8]) {
    let needs_escape = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    // No early exit, so that the compiler checks many bytes at a time.
    if text.iter().fold(false, |found, &byte| found | needs_escape(byte)) {
        // Writing a string to a buffer cannot fail.
        let _ = serde_json::to_writer(out, &heap::text(text));
    } else {
        out.push(b'"');
        out.extend(text);
        out.push(b'"');
    }
}

fn write_numeric(out: &mut Buffer, value: Value, numbers: BigNumbers) {
    let text = literal::print(value);
    // NaN and the infinities end in a letter, and are no JSON numbers.
    if numbers == BigNumbers::AsNumbers && text.ends_with(|last: char| last.is_ascii_digit()) {
        out.extend(text.as_bytes());
    } else {
        write_string(out, text.as_bytes());
    }
}

fn write_array(out: &mut Buffer, lengths: &[i32], items: &[Option<Value>], numbers: BigNumbers) {
    out.push(b'[');
    if let Some((&length, inner)) = lengths.split_first().filter(|_| !items.is_empty()) {
        for (place, part) in items.chunks(items.len() / length as usize).enumerate() {
            session::check_interrupts();
            if place > 0 {
                out.push(b',');
            }
            match inner {
                [] => write(out, part[0], numbers),
                _ => write_array(out, inner, part, numbers),
            }
        }
    }
    out.push(b']');
}

/// The years 1 to 9999, in days since 2000-01-01. Others have a longer form, or an era.
const USUAL_DAYS: std::ops::Range<i64> = -730_119..2_921_940;

fn put_digits(digits: &mut [u8], mut number: u32) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

fn write_time(out: &mut Buffer, value: Value) {
    let (days, microseconds) = match (value.ty.kind, value.as_number()) {
        (Kind::Date, days) => (days, 0),
        (_, moment) => (moment.div_euclid(DAY), moment.rem_euclid(DAY)),
    };
    if !USUAL_DAYS.contains(&days) {
        return write_by_postgres(out, value);
    }
    // Unguarded, because it is arithmetic that cannot raise.
    unsafe extern "C" {
        fn j2date(julian_day: i32, year: *mut i32, month: *mut i32, day: *mut i32);
    }
    let (mut year, mut month, mut day) = (0, 0, 0);
    let julian_day = days as i32 + pg_sys::POSTGRES_EPOCH_JDATE as i32;
    // SAFETY: it fills the three numbers.
    unsafe { j2date(julian_day, &mut year, &mut month, &mut day) };

    let mut text = *b"\"0000-00-00T00:00:00.000000";
    put_digits(&mut text[1..5], year as u32);
    put_digits(&mut text[6..8], month as u32);
    put_digits(&mut text[9..11], day as u32);
    let seconds = (microseconds / 1_000_000) as u32;
    let fraction = (microseconds % 1_000_000) as u32;
    put_digits(&mut text[12..14], seconds / 3600);
    put_digits(&mut text[15..17], seconds / 60 % 60);
    put_digits(&mut text[18..20], seconds % 60);
    put_digits(&mut text[21..27], fraction);
    let length = match (value.ty.kind, fraction) {
        (Kind::Date, _) => 11,
        (_, 0) => 20,
        _ => text.len() - text.iter().rev().take_while(|&&digit| digit == b'0').count(),
    };
    out.extend(&text[..length]);
    out.extend(if value.ty.kind == Kind::Timestamptz { &b"+00:00\""[..] } else { b"\"" });
}

fn write_by_postgres(out: &mut Buffer, value: Value) {
    let _formats = DefaultFormats::for_type(value.ty);
    // SAFETY: to_json learns its argument's type from the call expression, which is built to match.
    unsafe {
        let mut function = pg_sys::FmgrInfo::default();
        pg_sys::fmgr_info(pg_sys::F_TO_JSON.into(), &mut function);
        let call = function::call_expression(function.fn_oid, pg_sys::JSONOID, Some(value));
        function.fn_expr = call.cast();
        let json = pg_sys::FunctionCall1Coll(&mut function, Oid::INVALID, value.datum);
        Value::new(json, Type::of(pg_sys::JSONOID)).with_bytes(|json| out.extend(json));
    }
}
