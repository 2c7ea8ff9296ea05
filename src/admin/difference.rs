//! What one DDL command did to a tracked table, worked out from its shapes. It changes nothing.

use super::shape::{ColumnShape, Member, Shape};
use crate::history::resets::Event;
use crate::model::ColumnRole::{Key, Owner, SoftDelete, Version};
use crate::model::{Entry, Roles};

pub struct Difference<'a> {
    /// As it was before the command.
    pub entry: &'a Entry,
    pub before: Shape,
    pub after: Shape,
    /// The columns in the command's ALTER COLUMN TYPE clauses.
    pub retyped: &'a [String],
}

impl Difference<'_> {
    /// A column's name after the command; `None` if it was dropped.
    pub fn new_name<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        match self.before.columns.iter().find(|column| column.name == name) {
            Some(old) => self.after.column(old.number).map(|new| new.name.as_str()),
            None => Some(name),
        }
    }

    /// ALTER COLUMN TYPE ... USING can change every value and leave the type as it was.
    pub fn was_rewritten(&self, column: &str) -> bool {
        let has_moved = |old: &Member| Some(self.after.member(old.oid)?.file != old.file);
        self.retyped.iter().any(|name| name == column)
            && self.before.members.iter().any(|old| has_moved(old) == Some(true))
    }

    /// What happened to the columns that devices can tell of. `roles` go by their new names.
    pub fn column_events(&self, roles: &Roles) -> Vec<Event<'_>> {
        let Self { entry, before, after, .. } = self;
        let change = |old| self.change_of(old, roles).map(|what| (&old.name, what));
        let added = after.columns.iter().filter(|new| before.column(new.number).is_none());
        let filled = added.filter(|new| new.has_default && roles.publishes(&new.name));
        let filled = filled.map(|new| (&new.name, "added with a default"));
        let places_rows = |name| entry.roles.has(name, &[Key, Owner, SoftDelete]);
        let moves_rows = |name| places_rows(name) && self.was_rewritten(name);
        let all = before.columns.iter().filter_map(change).chain(filled);
        all.map(|(name, what)| Event::Column { name, what, moves_rows: moves_rows(name) }).collect()
    }

    fn change_of(&self, old: &ColumnShape, new_roles: &Roles) -> Option<&'static str> {
        let (roles, name) = (&self.entry.roles, &old.name);
        let Some(new) = self.after.column(old.number) else {
            return roles.publishes(name).then_some("dropped");
        };
        if new.name != *name && (roles.publishes(name) || new_roles.publishes(&new.name)) {
            return Some("renamed");
        }
        let matters = roles.publishes(name) || roles.has(name, &[Owner, SoftDelete, Version]);
        (matters && (old.is_retyped_to(new) || self.was_rewritten(name))).then_some("retyped")
    }

    /// Whether the text that tombstones keep of the key or the owner has lost its meaning.
    pub fn retypes_identity(&self) -> bool {
        let Self { entry, before, after, .. } = self;
        let identity =
            before.columns.iter().filter(|old| entry.roles.has(&old.name, &[Key, Owner]));
        let mut pairs = identity.filter_map(|old| Some((old, after.column(old.number)?)));
        pairs.any(|(old, new)| !old.text_survives_in(new))
    }
}
