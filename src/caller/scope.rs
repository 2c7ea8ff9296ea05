//! Which of a table's rows reach a user.

use std::rc::Rc;

use pg::Value;
use syncfeed_cursor::GroupId;

use super::{Groups, Owner, User, UserGroups};
use crate::history::EVERYONE;
use crate::model::{Partitions, Table};

/// The values of one owner column that reach the user. They are counted from 0.
pub enum Owners<'a> {
    /// A table for everyone counts as having one owner, which has no value.
    Everyone,
    /// `None` if the column cannot hold her id.
    User(Option<Owner<'a>>),
    Groups(Rc<Groups<'a>>),
}

impl<'a> Owners<'a> {
    pub fn values(&self) -> &[Value<'a>] {
        match self {
            Self::Everyone | Self::User(None) => &[],
            Self::User(Some(user)) => std::slice::from_ref(&user.value),
            Self::Groups(groups) => &groups.values,
        }
    }

    pub fn value(&self, index: usize) -> Option<Value<'a>> {
        self.values().get(index).copied()
    }

    pub fn group_id(&self, index: usize) -> GroupId {
        if let Self::Groups(groups) = self { groups.ids[index] } else { 0 }
    }

    /// Whether a value of the column is one of these owners that `counts`.
    pub fn include(&self, value: Value, counts: impl Fn(usize) -> bool) -> bool {
        match self {
            Self::Everyone => true,
            Self::User(user) => user.is_some_and(|user| user.is(Some(value))) && counts(0),
            Self::Groups(groups) => groups.places_of(value).any(counts),
        }
    }
}

/// A user's owners in each owner column of a table.
pub struct Scope<'a> {
    table: Rc<Table>,
    pub columns: Vec<Owners<'a>>,
}

impl<'a> Scope<'a> {
    /// `groups` has those of each function that the table names.
    pub fn new(table: &Rc<Table>, user: &User<'a>, groups: &UserGroups<'a>) -> Self {
        let owners = table.layout.audience.columns().zip(&table.functions);
        let owners = owners.map(|(column, function)| match function {
            Some(function) => Owners::Groups(groups.in_column(user, function, column)),
            None => Owners::User(user.as_owner(column)),
        });
        let everyone = table.layout.audience.is_everyone().then_some(Owners::Everyone);
        Self { table: Rc::clone(table), columns: owners.chain(everyone).collect() }
    }

    /// The user, if the first owner column holds her id.
    pub fn own(&self) -> Option<Owner<'a>> {
        if let Owners::User(user) = self.columns[0] { user } else { None }
    }

    /// Locks, for each owner column, the partitions that can hold rows of her owners there.
    pub fn partitions(&self) -> Vec<Partitions> {
        let mut columns = self.table.layout.audience.columns();
        let of_owners = |owners: &Owners| self.table.partitions_of(columns.next(), owners.values());
        self.columns.iter().map(of_owners).collect()
    }

    /// What the tombstones and the prune marks of an owner are filed under.
    pub fn owner_hash(&self, column: usize, index: usize) -> i64 {
        let of_value = match &self.columns[column] {
            Owners::Everyone => return EVERYONE,
            Owners::User(user) => user.map_or(0, |user| user.hash),
            Owners::Groups(groups) => groups.hashes()[index],
        };
        self.table.layout.owner_hash(column, of_value)
    }
}
