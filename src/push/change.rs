//! Reads one change's JSON into typed values.

use std::borrow::Cow;

use pg::{Column, Memory, Value, catch};
use serde_json::value::RawValue;

use super::destination::Destination;
use crate::error;
use crate::json::{self, Object, values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Upsert,
    Delete,
}

pub struct Change<'a> {
    pub destination: usize,
    pub op: Op,
    pub key: Vec<Value<'a>>,
    /// By place in the table's columns, ascending. Without the key, the owner and what the server sets.
    pub fields: Vec<(usize, Option<Value<'a>>)>,
}

fn parsed<'j, T>(
    json: Option<&'j RawValue>,
    wanted: &str,
    parse: fn(&'j RawValue) -> Option<T>,
) -> T {
    let json = json.unwrap_or_else(|| error::malformed_push("it is missing"));
    parse(json).unwrap_or_else(|| error::malformed_push(&format!("it must be {wanted}")))
}

/// A change as it was sent, and its place in the push.
pub struct Sent<'j, 'a> {
    memory: Memory<'a>,
    index: usize,
    members: Object<'j>,
}

impl<'j, 'a> Sent<'j, 'a> {
    pub fn new(memory: Memory<'a>, index: usize, json: &'j RawValue) -> Self {
        let members = catch(|| parsed(Some(json), "an object", json::object));
        let members = members.unwrap_or_else(|failure| error::in_change(failure, index, None));
        Self { memory, index, members }
    }

    /// Runs `work`, and names this change and field in any error.
    pub fn at<T>(&self, field: &str, work: impl FnOnce() -> T) -> T {
        catch(work).unwrap_or_else(|failure| error::in_change(failure, self.index, Some(field)))
    }

    fn member(&self, name: &'static str) -> Option<&'j RawValue> {
        self.members.get(name).copied().filter(|json| json.get() != "null")
    }

    pub fn text(&self, name: &'static str) -> Cow<'j, str> {
        self.at(name, || parsed(self.member(name), "a string", json::string))
    }

    fn object(&self, name: &'static str) -> Object<'j> {
        self.at(name, || parsed(self.member(name), "an object", json::object))
    }

    /// `destination` is the place of `to` among the push's.
    pub fn typed(&self, destination: usize, to: &Destination) -> Change<'a> {
        let (op, key) = (self.op(), self.object("key"));
        let data = self.member("data").map(|_| self.object("data")).unwrap_or_default();
        let mut change = Change { destination, op, key: self.key(to, &key), fields: Vec::new() };
        for (name, json) in data {
            self.at(&name, || self.add_field(&mut change, to, &name, json));
        }
        change.fields.sort_unstable_by_key(|&(place, _)| place);
        change
    }

    fn op(&self) -> Op {
        let name = self.text("op");
        self.at("op", || match &*name {
            "upsert" => Op::Upsert,
            "delete" => Op::Delete,
            _ => error::malformed_push(&format!(
                "\"{}\" is not an op that can be pushed",
                error::clip(&name)
            )),
        })
    }

    fn value(&self, to: &Destination, column: &Column, json: &RawValue) -> Option<Value<'a>> {
        let value = values::from_json(self.memory, json, column);
        if column == to.owner_column() && !to.owner.is(value) {
            error::row_of_another_user();
        }
        value
    }

    fn key(&self, to: &Destination, object: &Object) -> Vec<Value<'a>> {
        let columns = &to.table.layout.key;
        let is_stray = |name: &&Cow<str>| columns.iter().all(|column| column.name != **name);
        if let Some(stray) = object.keys().find(is_stray) {
            self.at(stray, || error::malformed_push("it is not part of the key"));
        }
        let part = |column: &Column| {
            let json = object.get(&*column.name);
            let value = json.and_then(|json| self.value(to, column, json));
            value.unwrap_or_else(|| error::malformed_push("it is missing from the key"))
        };
        columns.iter().map(|column| self.at(&column.name, || part(column))).collect()
    }

    /// The key and the owner are only checked, and what the server sets is ignored.
    fn add_field(&self, change: &mut Change<'a>, to: &Destination, name: &str, json: &RawValue) {
        let (layout, table) = (&to.table.layout, to.table.name());
        let known = to.columns.get(name).copied();
        let (place, is_published) = known.unwrap_or_else(|| error::unknown_column(table));
        let column = &layout.all[place];
        let value = || self.value(to, column, json);
        if let Some(part) = layout.key.iter().position(|part| part == column) {
            if !change.key[part].equals(value(), column.collation) {
                let cure = "to change a key, delete the row and upsert a new one";
                error::malformed_push(&format!("it differs from the key; {cure}"));
            }
        } else if column == to.owner_column() {
            value();
        } else if !is_published {
            error::unpublished_column(table);
        } else if !column.is_generated() && layout.stamp.as_ref() != Some(column) {
            change.fields.push((place, value()));
        }
    }
}
