//! Whether a change may have its row, and put it where it does.
//!
//! A stored row is judged by the user's groups before the push. A new row may also be in a group that the
//! push gives her, which is not known until its triggers have fired. Such a row is written on a claim, and
//! the push is undone if that proves unfounded.

use pg::{Column, Field, Memory, Value, session};

use super::destination::Destination;
use super::row::StoredRow;
use super::standing::{Standing, is_by_her};
use crate::error::{self, in_field};
use crate::model::Link;

/// The place of an owner column, and a group in it.
pub type Claim<'m> = (usize, Value<'m>);

#[derive(Clone, Copy)]
pub struct Access<'m, 's> {
    pub memory: Memory<'m>,
    pub to: &'m Destination<'m>,
    pub before: &'m Standing<'s>,
}

impl<'m> Access<'m, '_> {
    pub fn may_touch(self, row: &StoredRow) -> bool {
        self.before.may_touch(self.to, row) || self.was_put_there_by_this_push(row)
    }

    /// The row's claim then stands for this change too.
    fn was_put_there_by_this_push(self, row: &StoredRow) -> bool {
        let (to, layout) = (self.to, &self.to.table.layout);
        let version = row.get(&layout.version).map(Value::as_int);
        let earlier = || StoredRow::find(to, self.memory, &self.before.snapshot, &row.key());
        layout.audience.first_with_groups() == Some(0)
            && version == session::transaction_id_if_any()
            && is_by_her(to, row)
            && earlier().is_none_or(|earlier| self.before.may_touch(to, &earlier))
    }

    /// Whether it is among those that the feed tells her of, as a row or as a delete.
    pub fn is_known(self, row: &StoredRow) -> bool {
        self.before.is_reached_by(self.to, row) || self.may_touch(row)
    }

    pub fn is_new_group(self, column: &Column, group: Option<Value>) -> bool {
        let first = self.to.table.layout.audience.owners().first();
        first.is_some_and(|first| first.groups.is_some() && first.column == *column)
            && group.is_some_and(|group| !self.before.may_write_to(self.to, 0, group))
    }

    /// What must hold after the push, for a row that these fields have been written to.
    pub fn claims(self, row: &StoredRow<'m>, written: &[Field]) -> Vec<Claim<'m>> {
        let (to, config) = (self.to, &self.to.table.entry.config);
        let is_written = |name: &str| written.iter().any(|(column, _)| column.name == name);
        let mut claims = Vec::new();
        for (place, owner) in to.table.layout.audience.owners().iter().enumerate() {
            let (column, link) = (&owner.column, config.link_of(&owner.column.name));
            let has_groups = owner.groups.is_some();
            // A trigger of the application's may hand a row to another user, or show it to any group.
            let is_judged = match place {
                0 => has_groups || column.is_generated() || link.is_some(),
                _ => has_groups && is_written(link.map_or(&column.name, |link| &link.reference)),
            };
            match row.get(column) {
                _ if !is_judged => {}
                Some(owner) if self.before.may_write_to(to, place, owner) => {}
                Some(group) if has_groups => claims.push((place, group)),
                // A missing parent must look like another's.
                None if place > 0 && link.is_none_or(|it| !has_parent(it, written)) => {}
                _ => refuse_owner(to, place),
            }
        }
        claims
    }
}

fn has_parent(link: &Link, written: &[Field]) -> bool {
    written.iter().any(|(column, value)| column.name == link.reference && value.is_some())
}

/// For a row whose owner column at this place holds what is not the user's.
pub fn refuse_owner(to: &Destination, place: usize) -> ! {
    let owner = &to.table.layout.audience.owners()[place];
    match to.table.entry.config.link_of(&owner.column.name) {
        Some(link) => in_field(&link.reference, || error::parent_of_another_user()),
        None if owner.groups.is_some() => in_field(&owner.column.name, || error::group_of_others()),
        None => error::row_of_another_user(),
    }
}
