//! JSON back into column values. Numbers stay text until their type reads them, so none is rounded.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error;
use crate::pg::{Column, Kind, Type, Value, catalog, literal, session};

/// Postgres's own limit.
const MOST_DIMENSIONS: usize = 6;

pub fn from_json<'a>(json: &RawValue, column: &Column) -> Option<Value<'a>> {
    // The feed gives SQL's NULL and JSON's null alike. A NOT NULL column can only have meant the latter.
    let text = if is_json(column.ty) && column.not_null {
        Some(json.get().into())
    } else {
        text_of(json, column.ty)
    };
    text.map(|text| literal::parse(&text, column.ty, column.typmod))
}

fn is_json(ty: Type) -> bool {
    matches!(ty.kind, Kind::Json | Kind::Jsonb)
}

fn parsed<'j, T: Deserialize<'j>>(json: &'j RawValue, ty: Type) -> T {
    serde_json::from_str(json.get()).unwrap_or_else(|_| mismatch("this JSON", ty))
}

fn mismatch(found: &str, ty: Type) -> ! {
    error::wrong_json_type(found, &catalog::type_name(ty, -1))
}

/// What the type's input function takes.
fn text_of(json: &RawValue, ty: Type) -> Option<Cow<'_, str>> {
    let raw = json.get();
    Some(match raw.as_bytes().first() {
        Some(b'n') => return None,
        _ if is_json(ty) => raw.into(),
        Some(b'"') if !raw.contains('\\') => raw[1..raw.len() - 1].into(),
        Some(b'"') => parsed::<String>(json, ty).into(),
        Some(b'[') => array_text(json, ty, 1).into(),
        Some(b'{') => object_text(json, ty).into(),
        _ => raw.into(),
    })
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn array_text(json: &RawValue, ty: Type, depth: usize) -> String {
    let element = ty.element().unwrap_or_else(|| mismatch("an array", ty));
    if depth > MOST_DIMENSIONS {
        mismatch("an array nested this deeply", ty);
    }
    let items = parsed::<Vec<&RawValue>>(json, ty).into_iter();
    if matches!(ty.base, pgrx::pg_sys::INT2VECTOROID | pgrx::pg_sys::OIDVECTOROID) {
        return items.filter_map(|item| text_of(item, element)).collect::<Vec<_>>().join(" ");
    }
    let texts = items.map(|item| {
        session::check_interrupts();
        if item.get().starts_with('[') && !is_json(element) && element.kind != Kind::Array {
            array_text(item, ty, depth + 1)
        } else {
            text_of(item, element).map_or("NULL".to_owned(), |text| quoted(&text))
        }
    });
    format!(
        "{{{}}}",
        texts.collect::<Vec<_>>().join(&catalog::array_delimiter(element).to_string())
    )
}

fn object_text(json: &RawValue, ty: Type) -> String {
    let Some(fields) = catalog::fields(ty) else {
        // hstore casts to JSON, and has no cast back.
        if catalog::type_name(ty.without_domain(), -1).rsplit('.').next() != Some("hstore") {
            mismatch("an object", ty);
        }
        let pairs = parsed::<BTreeMap<String, Option<String>>>(json, ty).into_iter();
        return pairs
            .map(|(key, value)| {
                format!("{}=>{}", quoted(&key), value.as_deref().map_or("NULL".to_owned(), quoted))
            })
            .collect::<Vec<_>>()
            .join(",");
    };
    let mut given: BTreeMap<String, &RawValue> = parsed(json, ty);
    let texts = fields.iter().map(|field| {
        given
            .remove(&field.name)
            .and_then(|item| text_of(item, field.ty))
            .map(|text| quoted(&text))
            .unwrap_or_default()
    });
    let text = format!("({})", texts.collect::<Vec<_>>().join(","));
    if let Some(unknown) = given.keys().next() {
        mismatch(&format!("an object with the field \"{unknown}\""), ty);
    }
    text
}
