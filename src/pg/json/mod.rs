//! Values as JSON: byte for byte what `to_json` gives under UTC and default settings.
//!
//! Common types are written straight from their datums. All the rest go to `to_json` itself.

mod jsonb;
mod numbers;
mod strings;
mod times;

use pgrx::pg_sys::{self, Oid};

pub use self::numbers::{BigNumbers, has_big_numbers};
pub use self::strings::write_string;
use crate::compose::ArrayParts;
use crate::formats::DefaultFormats;
use crate::{Buffer, Column, Kind, Memory, Type, Value};
use crate::{check_stack, function, session};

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

#[inline(always)]
pub fn write(out: &mut Buffer, value: Option<Value>, numbers: BigNumbers) {
    let Some(value) = value else { return out.extend(b"null") };
    match value.ty.kind {
        Kind::Bool if value.as_bool() => out.extend(b"true"),
        Kind::Bool => out.extend(b"false"),
        Kind::Int2 | Kind::Int4 => numbers::write_integer(out, value, BigNumbers::AsNumbers),
        Kind::Int8 => numbers::write_integer(out, value, numbers),
        Kind::Float => numbers::write_float(out, value),
        Kind::Numeric => value.with_stored_bytes(|it| numbers::write_numeric(out, it, numbers)),
        Kind::Text => value.with_stored_bytes(|text| write_string(out, text)),
        Kind::Uuid => strings::write_uuid(out, value),
        Kind::Date | Kind::Timestamp | Kind::Timestamptz if times::is_usual(value) => {
            times::write(out, value)
        }
        Kind::Json => value.with_stored_bytes(|json| out.extend(json)),
        Kind::Jsonb => value.with_stored_bytes(|stored| jsonb::write(out, stored)),
        Kind::Enum if !has_cast_to_json(value.ty) => strings::write_label(out, value),
        Kind::Array => write_array(out, value, numbers),
        _ => write_by_postgres(out, value),
    }
}

/// It runs for each value, so it makes one look-up where `Type::has_cast_function` makes several.
fn has_cast_to_json(ty: Type) -> bool {
    let (cache, none) = (pg_sys::SysCacheIdentifier::CASTSOURCETARGET as _, pg_sys::Datum::null());
    // SAFETY: a catalog look-up, with the two keys that this cache takes.
    unsafe {
        pg_sys::SearchSysCacheExists(cache, ty.base.into(), pg_sys::JSONOID.into(), none, none)
    }
}

fn write_array(out: &mut Buffer, value: Value, numbers: BigNumbers) {
    check_stack();
    Memory::briefly(|memory| {
        let array = ArrayParts::of(memory, value);
        match array.count() {
            0 => out.extend(b"[]"),
            _ => write_dimensions(out, &array, array.lengths, 0, numbers),
        }
    });
}

/// Writes the part of an array that has these innermost dimensions. `place` counts such parts from 0.
fn write_dimensions(
    out: &mut Buffer,
    array: &ArrayParts,
    lengths: &[i32],
    place: usize,
    numbers: BigNumbers,
) {
    let Some((&length, inner)) = lengths.split_first() else {
        return write(out, array.element(place), numbers);
    };
    out.push(b'[');
    for index in 0..length as usize {
        session::check_interrupts();
        if index > 0 {
            out.push(b',');
        }
        write_dimensions(out, array, inner, place * length as usize + index, numbers);
    }
    out.push(b']');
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
