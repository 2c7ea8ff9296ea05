//! All that decides how a table's rows reach devices, as `syncfeed.shape` reads it from the catalogs.

use std::collections::BTreeMap;

use pg::{Mode, Oid, Snapshot, Value, heap};
use serde::Deserialize;

use super::retyping::Declared;
use crate::error;
use crate::model::{Name, Registry};

#[derive(Deserialize, PartialEq)]
pub struct Shape {
    pub name: Name,
    pub columns: Vec<ColumnShape>,
    /// The table and its partitions at every level.
    pub members: Vec<Member>,
    /// The columns of each valid unique index that has only NOT NULL columns.
    pub keys: Vec<Vec<i16>>,
}

#[derive(Deserialize, PartialEq)]
pub struct ColumnShape {
    pub number: i16,
    pub name: String,
    #[serde(rename = "type")]
    pub ty: u32,
    pub typmod: i32,
    pub collation: u32,
    /// Of a generated column.
    pub expression: Option<String>,
    /// The enum labels, composite fields and casts to json inside its type, by their ids.
    pub parts: BTreeMap<String, String>,
}

#[derive(Deserialize, PartialEq)]
pub struct Member {
    pub oid: u32,
    pub file: u32,
    pub is_permanent: bool,
    /// The firing mode of each of our triggers that it should have; `-` for a missing one.
    pub triggers: String,
}

impl Shape {
    /// `None` if the snapshot sees no such table.
    pub fn read(registry: &Registry, table: Oid, snapshot: &Snapshot) -> Option<Self> {
        let sql = "SELECT syncfeed.shape($1)";
        let read = || registry.execute(Mode::ActiveSnapshot, sql, &[Value::oid(table)]);
        let json = snapshot.while_active(read)?;
        heap::require_room(json.len() * 8);
        let shape = serde_json::from_str(&json);
        Some(shape.unwrap_or_else(|_| error::other_declaration("function syncfeed.shape")))
    }

    pub fn column(&self, number: i16) -> Option<&ColumnShape> {
        self.columns.iter().find(|column| column.number == number)
    }

    pub fn named(&self, name: &str) -> Option<&ColumnShape> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn member(&self, oid: u32) -> Option<&Member> {
        self.members.get(self.members.binary_search_by_key(&oid, |member| member.oid).ok()?)
    }

    pub fn members_not_in(&self, other: &Self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| other.member(member.oid).is_none())
    }

    pub fn is_unique(&self, key: &[String]) -> bool {
        let in_key =
            |&number: &i16| self.column(number).is_some_and(|column| key.contains(&column.name));
        self.keys.iter().any(|numbers| numbers.iter().all(in_key))
    }
}

impl ColumnShape {
    /// A new enum label changes no value, so only the parts that it had before count.
    pub fn parts_changed_to(&self, after: &Self) -> bool {
        self.parts.iter().any(|(id, part)| after.parts.get(id) != Some(part))
    }

    pub fn declared(&self) -> Option<Declared> {
        Declared::new(self.ty, self.typmod)
    }
}

impl Member {
    pub fn is_stamped(&self) -> bool {
        self.triggers.chars().all(|mode| mode == 'A' || mode == 'O')
    }
}
