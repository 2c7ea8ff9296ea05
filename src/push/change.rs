//! One change to a known table. Only its key is read ahead, since that decides the order of writing. A
//! field is read once the stored row is known, and only if it differs from that.

use pg::{Column, Memory, Value};
use serde_json::value::RawValue;

use super::destination::{Destination, Use};
use super::sent::{self, Op, Sent, each_field};
use crate::error::{self, in_field};
use crate::json::{self, Dates, values};
use crate::model::Write;

pub enum Key<'a> {
    Whole(Vec<Value<'a>>),
    /// That of an insert, which leaves some parts to their defaults.
    Partial(Vec<Option<Value<'a>>>),
}

pub struct Change<'a> {
    /// In the push, counted from 0.
    pub position: usize,
    /// Among the batch's.
    pub destination: usize,
    pub op: Op,
    pub key: Key<'a>,
    pub data: Option<&'a RawValue>,
    pub expect: Option<&'a RawValue>,
}

impl<'a> Key<'a> {
    pub fn read(memory: Memory<'a>, to: &Destination<'a>, sent: &Sent, dates: Dates) -> Self {
        let mut parts = parts_in(to, sent.key, memory, dates);
        if sent.op == Op::Insert && parts.iter().any(Option::is_none) {
            each_field(sent.data, |name, json| {
                if let Some((column, Use::Key(part))) = to.column(name) {
                    parts[part] =
                        parts[part].or_else(|| part_from(to, column, json, memory, dates));
                }
            });
        }
        for (column, part) in to.table.layout.key.iter().zip(&mut parts) {
            match sent.op {
                _ if part.is_some() => {}
                Op::Insert => *part = to.user_in(column).filter(|_| !column.is_generated()),
                _ => {
                    in_field(&column.name, || error::malformed_change("it is missing from the key"))
                }
            }
        }
        parts.iter().copied().collect::<Option<_>>().map_or(Self::Partial(parts), Self::Whole)
    }

    pub fn whole(&self) -> Option<&[Value<'a>]> {
        if let Self::Whole(parts) = self { Some(parts) } else { None }
    }

    pub fn part(&self, place: usize) -> Option<Value<'a>> {
        match self {
            Self::Whole(parts) => Some(parts[place]),
            Self::Partial(parts) => parts[place],
        }
    }
}

/// The parts of a key that this object has.
pub fn parts_in<'m>(
    to: &Destination,
    object: Option<&RawValue>,
    memory: Memory<'m>,
    dates: Dates,
) -> Vec<Option<Value<'m>>> {
    let mut given = vec![None; to.table.layout.key.len()];
    each_field(object, |name, json| match to.column(name) {
        Some((_, Use::Key(part))) => given[part] = Some(json),
        _ => error::malformed_change("it is not part of the key"),
    });
    let read = |(column, json): (&Column, Option<&RawValue>)| {
        in_field(&column.name, || part_from(to, column, json?, memory, dates))
    };
    to.table.layout.key.iter().zip(given).map(read).collect()
}

fn part_from<'m>(
    to: &Destination,
    column: &Column,
    json: &RawValue,
    memory: Memory<'m>,
    dates: Dates,
) -> Option<Value<'m>> {
    if json.get() == "null" && !values::is_json(column.ty) {
        return None;
    }
    let value = values::from_json(memory, json, column, dates);
    to.require_user_in(column, value);
    value
}

/// What `sync_allow_push` must allow, where the op alone says that.
pub fn write_of(op: Op) -> Option<Write> {
    match op {
        Op::Upsert => None,
        Op::Insert => Some(Write::Insert),
        Op::Update => Some(Write::Update),
        Op::Delete => Some(Write::Delete),
    }
}

/// The array form lets a client keep members of its own in a change. This raises on one that was
/// meant for us, since to pass over it would drop an edit or a condition.
pub fn refuse_misnamed_members(to: &Destination, sent: &Sent, change: &RawValue) {
    let is_settable = |name: &str| to.column(name).is_some_and(|(_, it)| it == Use::Settable);
    let has_field_of_a_delete = |object: &RawValue| {
        let mut found = false;
        json::each_member(object.get(), |name, _| found |= to.is_read_by_a_delete(&name));
        found
    };
    json::each_member(change.get(), |name, value| {
        let is_object = value.get().starts_with('{');
        let is_misnamed = match sent.op {
            _ if sent::MEMBERS.contains(&&*name) => false,
            _ if sent.data.is_none() && name.trim().eq_ignore_ascii_case("data") => true,
            _ if is_object && name.trim().to_ascii_lowercase().starts_with("expect") => true,
            // No client of release 0.1.0 sends these two.
            Op::Insert | Op::Update if is_object => true,
            _ if sent.data.is_some() => false,
            Op::Delete => has_field_of_a_delete(value),
            _ => is_object || is_settable(&name),
        };
        if is_misnamed {
            sent::refuse_member(&name);
        }
    });
}
