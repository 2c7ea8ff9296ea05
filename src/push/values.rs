//! JSON back into column values. Numbers stay text until their type reads them, so none is rounded.

use std::borrow::Cow;
use std::collections::BTreeMap;

use pg::compose::{self, Array};
use pg::{Column, Kind, Memory, Type, Value, literal, names, session};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error;

/// Postgres's own limit.
const MOST_DIMENSIONS: usize = 6;

pub fn from_json<'m>(memory: Memory<'m>, json: &RawValue, column: &Column) -> Option<Value<'m>> {
    let reader = Reader::of(memory, column);
    // The feed gives SQL's NULL and JSON's null alike. A NOT NULL column can only have meant the latter.
    let is_never_null = is_json(column.ty) && column.not_null;
    if is_never_null { Some(reader.parse(json.get())) } else { reader.read(json) }
}

fn is_json(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Json | Kind::Jsonb)
}

/// Makes values of one type.
#[derive(Clone, Copy)]
struct Reader<'m> {
    memory: Memory<'m>,
    ty: Type,
    typmod: i32,
}

impl<'m> Reader<'m> {
    fn of(memory: Memory<'m>, column: &Column) -> Self {
        Self { memory, ty: column.ty, typmod: column.typmod }
    }

    fn read(self, json: &RawValue) -> Option<Value<'m>> {
        let raw = json.get();
        Some(match raw.as_bytes().first() {
            Some(b'n') => return None,
            _ if is_json(self.ty) => self.parse(raw),
            Some(b'"') if !raw.contains('\\') => self.parse(&raw[1..raw.len() - 1]),
            Some(b'"') => self.parse(&self.decoded::<String>(json)),
            Some(b'[') => self.array(json),
            Some(b'{') => self.object(json),
            _ => self.parse(raw),
        })
    }

    fn parse(self, text: &str) -> Value<'m> {
        literal::parse(self.memory, text, self.ty, self.typmod)
    }

    fn decoded<'j, T: Deserialize<'j>>(self, json: &'j RawValue) -> T {
        serde_json::from_str(json.get()).unwrap_or_else(|_| self.refuse("this JSON"))
    }

    fn refuse(self, found: &str) -> ! {
        error::wrong_json_type(found, &names::of_type(self.ty, -1))
    }

    /// It takes one dimension after the other, for as long as the items are arrays.
    fn array(self, json: &RawValue) -> Value<'m> {
        let ty = self.ty.element().unwrap_or_else(|| self.refuse("an array"));
        let element = Self { ty, typmod: self.ty.base_typmod(self.typmod), ..self };
        let can_nest = !is_json(ty) && ty.kind() != Kind::Array && !self.ty.is_vector();
        let is_dimension = |item: &&RawValue| can_nest && item.get().starts_with('[');
        let mut items: Vec<&RawValue> = self.decoded(json);
        let mut lengths = vec![items.len() as i32];
        while items.iter().any(is_dimension) {
            let rows: Vec<Vec<&RawValue>> = items.iter().map(|row| self.decoded(row)).collect();
            if lengths.len() == MOST_DIMENSIONS {
                self.refuse("an array nested this deeply");
            } else if rows.iter().any(|row| row.len() != rows[0].len()) {
                self.refuse("an array with rows of different lengths");
            }
            lengths.push(rows[0].len() as i32);
            items = rows.concat();
        }
        let items = items.into_iter().inspect(|_| session::check_interrupts());
        let elements: Vec<_> = items.map(|item| element.read(item)).collect();
        if self.ty.is_vector() {
            let texts: Vec<Cow<str>> = elements.into_iter().flatten().map(literal::print).collect();
            return self.parse(&texts.join(" "));
        }
        Array { lengths, elements }.into_value(self.memory, self.ty)
    }

    fn object(self, json: &RawValue) -> Value<'m> {
        let Some(columns) = Column::fields_of(self.ty) else { return self.hstore(json) };
        let given: BTreeMap<String, &RawValue> = self.decoded(json);
        let is_known = |name: &String| columns.iter().any(|column| column.name == *name);
        if let Some(name) = given.keys().find(|name| !is_known(name)) {
            self.refuse(&format!("an object with the field \"{name}\""));
        }
        let read = |field: &Column| Self::of(self.memory, field).read(given.get(&field.name)?);
        let fields: Vec<_> = columns.iter().map(|column| (column, read(column))).collect();
        compose::composite(self.memory, self.ty, &fields)
    }

    /// hstore casts to JSON, and has no cast back.
    fn hstore(self, json: &RawValue) -> Value<'m> {
        if names::of_type(self.ty.without_domain(), -1).rsplit('.').next() != Some("hstore") {
            self.refuse("an object");
        }
        let quoted = |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""));
        let pair = |(key, value): (String, Option<String>)| {
            format!("{}=>{}", quoted(&key), value.as_deref().map_or("NULL".into(), quoted))
        };
        let pairs = Vec::from_iter(self.decoded::<BTreeMap<_, _>>(json).into_iter().map(pair));
        self.parse(&pairs.join(","))
    }
}
