//! A change's `data` or `expect`, and how it compares with a stored row.
//!
//! The feed's JSON loses things: JSON's null looks like SQL's, and a type's cast may round, or have no way
//! back. So a field is first compared as JSON, and one that says what the feed said is never parsed.

use pg::{Buffer, Column, Field, Memory, Value, session};
use serde_json::value::RawValue;

use super::change::Key;
use super::destination::{Destination, Use};
use super::row::StoredRow;
use super::sent::each_field;
use crate::error::{self, in_field};
use crate::json::{self, Dates, values};

#[derive(Clone, Copy)]
pub struct Given<'m> {
    pub column: &'m Column,
    pub usage: Use,
    json: &'m RawValue,
}

pub struct Fields<'m> {
    memory: Memory<'m>,
    to: &'m Destination<'m>,
    dates: Dates,
    /// In the order of the table's columns.
    pub all: Vec<Given<'m>>,
}

impl<'m> Fields<'m> {
    pub fn read(
        memory: Memory<'m>,
        to: &'m Destination,
        object: Option<&'m RawValue>,
        dates: Dates,
    ) -> Self {
        let (columns, table) = (&to.table.layout.all, to.table.name());
        let mut by_place = vec![None; columns.len()];
        each_field(object, |name, json| match to.place_of(name) {
            Some(place) if to.uses[place] == Use::Unpublished => error::unpublished_column(table),
            Some(place) => by_place[place] = Some(json),
            None => error::unknown_column(table),
        });
        let given = |(place, json): (usize, Option<&'m RawValue>)| {
            Some(Given { column: &columns[place], usage: to.uses[place], json: json? })
        };
        let mut all = Vec::with_capacity(columns.len());
        all.extend(by_place.into_iter().enumerate().filter_map(given));
        Self { memory, to, dates, all }
    }

    /// Raises if it has another key than this one, or another owner than the user.
    pub fn require_identity(&self, key: &Key) {
        for &given @ Given { column, usage, .. } in &self.all {
            in_field(&column.name, || match usage {
                Use::User => self.to.require_user_in(column, self.parse(given)),
                Use::Key(part) if let Some(part) = key.part(part) => {
                    let value = self.parse(given);
                    self.to.require_user_in(column, value);
                    if !part.equals(value, column.collation) {
                        let cure = "to change a key, delete the row and upsert a new one";
                        error::malformed_change(&format!("it differs from the key; {cure}"));
                    }
                }
                _ => {}
            });
        }
    }

    pub fn require_published(&self) {
        if let Some(given) = self.all.iter().find(|given| !self.to.is_published(given.column)) {
            in_field(&given.column.name, || error::unpublished_column(self.to.table.name()));
        }
    }

    pub fn with_use(&self, wanted: &[Use]) -> impl Iterator<Item = Given<'m>> {
        self.all.iter().copied().filter(|given| wanted.contains(&given.usage))
    }

    /// The field for a column that devices may set in any row.
    pub fn settable(&self, column: &Column) -> Option<Given<'m>> {
        self.with_use(&[Use::Settable]).find(|given| given.column == column)
    }

    pub fn parse(&self, Given { column, json, .. }: Given) -> Option<Value<'m>> {
        in_field(&column.name, || values::from_json(self.memory, json, column, self.dates))
    }

    /// The values to store: those of the settable fields that the row does not have.
    pub fn edits(&self, row: &StoredRow) -> Vec<Field<'m>> {
        let mut json = Buffer::with_capacity(256);
        let edit = |given: Given<'m>| {
            let stored = row.get(given.column);
            json.clear();
            pg::json::write(&mut json, stored, self.to.table.layout.numbers);
            let text = given.json.get();
            if *json == *text.as_bytes() || json::are_equal(&json.as_str(), text) {
                return None;
            }
            let value = self.parse(given);
            (!Value::same_image(stored, value)).then_some((given.column, value))
        };
        self.with_use(&[Use::Settable]).filter_map(edit).collect()
    }

    /// Whether the row has this value, however it is spelled. Raises if the column's type has no such value.
    pub fn matches(&self, Given { column, json, .. }: Given, row: &StoredRow) -> bool {
        let stored = self.feed_json(row.get(column));
        let respelled = || {
            let read = || values::comparable(self.memory, json, column, self.dates);
            self.feed_json(in_field(&column.name, read))
        };
        json::are_equal(&stored.as_str(), json.get())
            || json::are_equal(&stored.as_str(), &respelled().as_str())
    }

    /// Whether a field that was not written differs from the row. One that cannot be read does.
    pub fn has_lost_any(&self, unwritten: &[Use], row: &StoredRow) -> bool {
        let all_match = || self.with_use(unwritten).all(|given| self.matches(given, row));
        self.with_use(unwritten).next().is_some() && !session::attempt(all_match).unwrap_or(false)
    }

    fn feed_json(&self, value: Option<Value>) -> Buffer {
        let mut json = Buffer::default();
        pg::json::write(&mut json, value, self.to.table.layout.numbers);
        json
    }
}
