//! The members of one change, before its table is known.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::error::{self, clip, in_field};
use crate::json;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Upsert,
    Insert,
    Update,
    Delete,
}

pub struct Sent<'r> {
    pub table: Cow<'r, str>,
    pub op: Op,
    /// Each of these is an object.
    pub key: Option<&'r RawValue>,
    pub data: Option<&'r RawValue>,
    pub expect: Option<&'r RawValue>,
    /// Whether the array form has passed over a member.
    pub has_others: bool,
}

pub const MEMBERS: [&str; 5] = ["table", "op", "key", "data", "expect"];

impl<'r> Sent<'r> {
    pub fn read(change: &'r RawValue, is_strict: bool) -> Self {
        let (mut found, mut has_others) = ([None; MEMBERS.len()], false);
        let keep = |name: Cow<str>, value| match MEMBERS.iter().position(|known| *known == name) {
            Some(place) if found[place].replace(value).is_none() || !is_strict => {}
            Some(_) => in_field(&name, || error::malformed_change("it comes twice")),
            None if is_strict => refuse_member(&name),
            None => has_others = true,
        };
        json::each_member(change.get(), keep)
            .unwrap_or_else(|| error::malformed_change("it must be an object"));
        let [table, op, key, data, expect] =
            found.map(|value| value.filter(|value: &&RawValue| value.get() != "null"));

        let (table, op) = (string("table", table), Op::named(&string("op", op)));
        if op != Op::Insert && key.is_none() {
            in_field("key", || error::malformed_change("it is missing"));
        } else if op == Op::Insert && expect.is_some() {
            in_field("expect", || {
                error::malformed_change("an insert has no row to compare it with")
            });
        }
        let [key, data, expect] = [("key", key), ("data", data), ("expect", expect)].map(object);
        Self { table, op, key, data, expect, has_others }
    }
}

pub fn refuse_member(name: &str) -> ! {
    error::malformed_change(&format!("it has an unknown member \"{}\"", clip(name)))
}

fn string<'r>(name: &str, value: Option<&'r RawValue>) -> Cow<'r, str> {
    let problem = if value.is_some() { "it must be a string" } else { "it is missing" };
    value
        .and_then(json::string)
        .unwrap_or_else(|| in_field(name, || error::malformed_change(problem)))
}

fn object<'r>((name, value): (&str, Option<&'r RawValue>)) -> Option<&'r RawValue> {
    if value.is_some_and(|value| !value.get().starts_with('{')) {
        in_field(name, || error::malformed_change("it must be an object"));
    }
    value
}

/// Visits the fields of a key, a `data` or an `expect`. An error names the one that it is about.
pub fn each_field<'r>(object: Option<&'r RawValue>, mut visit: impl FnMut(&str, &'r RawValue)) {
    let Some(object) = object else { return };
    json::each_member(object.get(), |name, value| in_field(&name, || visit(&name, value)))
        .unwrap_or_else(|| error::half_surrogate_pair());
}

impl Op {
    fn named(name: &str) -> Self {
        match name {
            "upsert" => Self::Upsert,
            "insert" => Self::Insert,
            "update" => Self::Update,
            "delete" => Self::Delete,
            _ => {
                let problem = format!("\"{}\" is not an op that can be pushed", clip(name));
                in_field("op", || error::malformed_change(&problem))
            }
        }
    }
}
