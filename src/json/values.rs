//! JSON back into column values. Numbers stay text until their type reads them, so none is rounded.

use std::cell::OnceCell;
use std::iter::zip;

use pg::compose::{self, Array, Domain};
use pg::json::BigNumbers;
use pg::{
    Buffer, Column, Kind, Memory, Mode, Type, Value, heap, literal, names, session, spi, time,
};
use serde_json::value::RawValue;

use super::numbers::whole_number;
use super::times::{self, Dates};
use super::{parts as json, storable};
use crate::error;

/// Postgres's own limit.
const MOST_DIMENSIONS: usize = 6;

/// A value to store in a column.
pub fn from_json<'m>(
    memory: Memory<'m>,
    json: &RawValue,
    column: &Column,
    dates: Dates,
) -> Option<Value<'m>> {
    let reader = Reader::new(memory, column.ty, column.typmod, dates);
    let value = match json.get() {
        // The feed gives SQL's NULL and JSON's null alike. A NOT NULL column can only mean the latter.
        "null" if is_json(column.ty) && column.not_null => {
            reader.domain.admit(Some(reader.parse("null")))
        }
        _ => reader.read(json),
    };
    // The literal of an array or a composite can hide JSON inside a string.
    if column.ty.holds_json() {
        let mut stored = Buffer::default();
        pg::json::write(&mut stored, value, BigNumbers::AsNumbers);
        storable::require(&stored.as_str());
    }
    value
}

/// A value to compare a column with. It is neither rounded nor refused for the column's own limits.
pub fn comparable<'m>(
    memory: Memory<'m>,
    json: &RawValue,
    column: &Column,
    dates: Dates,
) -> Option<Value<'m>> {
    Reader::new(memory, column.ty.without_domain(), -1, dates).read(json)
}

pub fn is_json(ty: Type) -> bool {
    matches!(ty.kind(), Kind::Json | Kind::Jsonb)
}

/// Makes values of one type. It keeps the readers of the type's parts, which are costly to set up.
struct Reader<'m> {
    memory: Memory<'m>,
    ty: Type,
    typmod: i32,
    dates: Dates,
    domain: Domain<'m>,
    element: OnceCell<Box<Self>>,
    fields: OnceCell<Option<Vec<(Self, Column)>>>,
}

impl<'m> Reader<'m> {
    fn new(memory: Memory<'m>, ty: Type, typmod: i32, dates: Dates) -> Self {
        let (domain, (element, fields)) = (Domain::new(memory, ty), Default::default());
        Self { memory, ty, typmod: ty.base_typmod(typmod), dates, domain, element, fields }
    }

    fn read(&self, json: &RawValue) -> Option<Value<'m>> {
        session::check_interrupts();
        let raw = json.get();
        self.domain.admit(match raw.as_bytes().first() {
            Some(b'n') => None,
            _ if self.ty.kind() == Kind::Jsonb => {
                storable::require_modest_numbers(raw);
                Some(self.parse(raw))
            }
            _ if self.ty.kind() == Kind::Json => Some(self.parse(raw)),
            Some(b'"') => Some(
                self.scalar(&json::string(json).unwrap_or_else(|| error::half_surrogate_pair())),
            ),
            Some(b'[') if self.ty.is_vector() => Some(self.vector(json)),
            Some(b'[') if self.ty.kind() == Kind::Array => Some(self.array(json)),
            Some(b'[') => Some(self.cast_back(json, "an array")),
            Some(b'{') => Some(self.object(json)),
            _ => Some(self.scalar(raw)),
        })
    }

    fn scalar(&self, text: &str) -> Value<'m> {
        if self.ty.is_integer() {
            let is_plain = !text.contains(['.', 'e', 'E']);
            let whole = (!is_plain).then(|| whole_number(text)).flatten();
            return self.parse(whole.map(|whole| whole.to_string()).as_deref().unwrap_or(text));
        } else if self.ty.kind() == Kind::Numeric {
            storable::require_modest(text);
        }
        self.dates.check(text, self.ty);
        match times::example(self.ty) {
            Some(example) => {
                pg::catch(|| self.time(text)).unwrap_or_else(|it| error::in_time(it, example))
            }
            None => self.parse(text),
        }
    }

    fn time(&self, text: &str) -> Value<'m> {
        if self.dates == Dates::Iso && self.ty.kind() == Kind::Timestamp {
            return time::in_utc(literal::parse(self.memory, text, Type::TIMESTAMPTZ, self.typmod));
        }
        self.parse(text)
    }

    fn parse(&self, text: &str) -> Value<'m> {
        literal::parse(self.memory, text, self.ty.without_domain(), self.typmod)
    }

    fn decoded<T>(&self, parts: Option<T>) -> T {
        parts.unwrap_or_else(|| self.refuse("this JSON"))
    }

    fn refuse(&self, found: &str) -> ! {
        error::wrong_json_type(found, &names::of_type(self.ty, -1))
    }

    /// It takes one dimension after the other, for as long as the items are arrays.
    fn array(&self, json: &RawValue) -> Value<'m> {
        pg::check_stack();
        let element = self.element.get_or_init(|| {
            let ty = self.ty.element().unwrap_or_else(|| self.refuse("an array"));
            Box::new(Self::new(self.memory, ty, self.typmod, self.dates))
        });
        let can_nest = !is_json(element.ty) && element.ty.kind() != Kind::Array;
        let mut items = self.decoded(json::items(json.get()));
        let mut lengths = vec![items.len() as i32];
        while can_nest && items.iter().any(|item| item.get().starts_with('[')) {
            let uneven = || self.refuse("an array of uneven shape");
            let row = |item| json::items(RawValue::get(item)).unwrap_or_else(uneven);
            let rows = heap::collect(items.into_iter().map(row));
            if lengths.len() == MOST_DIMENSIONS {
                self.refuse("an array nested this deeply");
            } else if rows.iter().any(|row| row.len() != rows[0].len()) {
                uneven();
            }
            lengths.push(rows[0].len() as i32);
            items = heap::collect(rows.into_iter().flatten());
        }
        let elements = heap::collect(items.into_iter().map(|item| element.read(item)));
        Array { lengths, elements }.into_value(self.memory, self.ty)
    }

    fn vector(&self, json: &RawValue) -> Value<'m> {
        let (items, mut text) = (self.decoded(json::items(json.get())), Buffer::default());
        for item in items.into_iter().map(RawValue::get).filter(|item| *item != "null") {
            text.extend(if text.is_empty() { "" } else { " " });
            text.extend(item.trim_matches('"'));
        }
        self.parse(&text.as_str())
    }

    fn object(&self, json: &RawValue) -> Value<'m> {
        pg::check_stack();
        let reader =
            |field: Column| (Self::new(self.memory, field.ty, field.typmod, self.dates), field);
        let readers = || Some(Column::fields_of(self.ty)?.into_iter().map(reader).collect());
        let Some(fields) = self.fields.get_or_init(readers) else {
            return self.cast_back(json, "an object");
        };
        let mut given = self.decoded(json::object(json.get()));
        let mut take = |field: &Column| given.remove(&*field.name).unwrap_or(RawValue::NULL);
        let items = Vec::from_iter(fields.iter().map(|(_, field)| take(field)));
        if let Some(unknown) = given.keys().next() {
            self.refuse(&format!("an object with the field \"{}\"", error::clip(unknown)));
        }
        let values = zip(fields, items).map(|((reader, field), item)| (field, reader.read(item)));
        compose::composite(self.memory, self.ty, &Vec::from_iter(values))
    }

    /// For a type whose own cast to `json` gives an object or an array.
    fn cast_back(&self, json: &RawValue, found: &str) -> Value<'m> {
        let ty = self.ty.without_domain();
        if !matches!(ty.kind(), Kind::Enum | Kind::Other) || !ty.has_cast_function(Type::JSON) {
            self.refuse(found)
        } else if names::of_base_type(ty) == "hstore" {
            self.hstore(json)
        } else if Type::JSON.has_cast_function(ty) {
            let sql = format!("SELECT {}", names::cast("$1", ty));
            let argument = Value::json(self.memory, json.get().as_bytes());
            self.parse(&self.decoded(spi::execute(Mode::Statement, &sql, &[argument])))
        } else {
            // PostGIS reads GeoJSON as one of its literals.
            self.parse(json.get())
        }
    }

    /// hstore has no cast back.
    fn hstore(&self, json: &RawValue) -> Value<'m> {
        let mut text = Buffer::default();
        for (key, value) in self.decoded(json::object(json.get())) {
            text.extend(if text.is_empty() { "" } else { "," });
            write_quoted(&mut text, &key);
            text.extend("=>");
            match value.get() {
                "null" => text.extend("NULL"),
                _ => write_quoted(&mut text, &self.decoded(json::string(value))),
            }
        }
        self.parse(&text.as_str())
    }
}

fn write_quoted(out: &mut Buffer, text: &str) {
    out.push(b'"');
    for byte in text.bytes() {
        if matches!(byte, b'"' | b'\\') {
            out.push(b'\\');
        }
        out.push(byte);
    }
    out.push(b'"');
}
