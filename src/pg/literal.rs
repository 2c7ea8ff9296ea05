//! Values to and from their text, the same whatever the connection's settings.

use std::borrow::Cow;

use pgrx::pg_sys::{self, Oid};

use crate::formats::DefaultFormats;
use crate::raw::{c_string, owned};
use crate::{Kind, Memory, Type, Value, heap};

/// What the type's output function gives.
pub fn print(value: Value<'_>) -> Cow<'_, str> {
    match value.ty.kind {
        Kind::Text => value.as_str(),
        Kind::Int2 | Kind::Int4 | Kind::Int8 => value.as_int().to_string().into(),
        Kind::Uuid => value.as_uuid().to_string().into(),
        _ => {
            let _formats = DefaultFormats::for_type(value.ty);
            let (mut function, mut is_varlena) = (Oid::INVALID, false);
            // SAFETY: the function is the one of the value's type.
            unsafe {
                pg_sys::getTypeOutputInfo(value.ty.base, &mut function, &mut is_varlena);
                owned(pg_sys::OidOutputFunctionCall(function, value.datum)).into()
            }
        }
    }
}

/// The same, as a string that outlives the value.
pub fn to_string(value: Value) -> String {
    heap::owned(print(value))
}

/// What the type's input function gives. It raises on text that the type or its domain rejects.
pub fn parse<'m>(memory: Memory<'m>, text: &str, ty: Type, typmod: i32) -> Value<'m> {
    if let Some(value) = parse_plain(memory, text, ty) {
        return value;
    }
    let text = c_string(text);
    let _formats = DefaultFormats::for_type(ty);
    let (mut function, mut parameter) = (Oid::INVALID, Oid::INVALID);
    // SAFETY: the function is the one of this type, and copies what it needs into `memory`.
    memory.enter(|| unsafe {
        pg_sys::getTypeInputInfo(ty.oid, &mut function, &mut parameter);
        let text = text.as_ptr().cast_mut();
        Value::new(pg_sys::OidInputFunctionCall(function, text, parameter, typmod), ty)
    })
}

/// The usual spellings of the usual user ids and keys, without the catalog.
fn parse_plain<'m>(memory: Memory<'m>, text: &str, ty: Type) -> Option<Value<'m>> {
    match ty.oid {
        pg_sys::TEXTOID if !text.contains('\0') => Some(Value::text(memory, text)),
        oid if oid == ty.base && ty.is_integer() => Value::integer(text.parse().ok()?, ty),
        pg_sys::UUIDOID if text.len() == uuid::fmt::Hyphenated::LENGTH => {
            let id = uuid::Uuid::try_parse(text).ok()?;
            // SAFETY: a uuid datum points to its 16 bytes, which are copied at once.
            Some(unsafe { Value::new(id.as_bytes().as_ptr().into(), ty) }.copied(memory))
        }
        _ => None,
    }
}
