//! Whether a change may have its row, and put it where it does. A stored row is judged by the user's groups
//! before the push. A new row may also be in a group that the push gives her, and so makes a claim.

use pg::{Field, Memory, Value, session};

use super::claims::{Claims, refuse_owner};
use super::destination::Destination;
use super::row::StoredRow;
use super::standing::{Standing, is_by_her};
use crate::error;
use crate::model::Registry;
use crate::parents::{Guard, Tie};

#[derive(Clone, Copy)]
pub struct Access<'m, 's> {
    pub memory: Memory<'m>,
    pub to: &'m Destination<'m>,
    pub before: &'m Standing<'s>,
    pub claims: &'m Claims<'s>,
    /// The index of the change.
    pub change: usize,
    /// A rehearsal has locked its rows beforehand.
    pub is_rehearsal: bool,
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

    /// For a row that she may not touch. It says more only of one that she can read.
    pub fn refuse(self, row: &StoredRow) -> ! {
        let is_readable =
            !self.to.under_policies && self.before.is_reached_by(self.to, row) && !row.is_deleted();
        if is_readable && !is_by_her(self.to, row) {
            error::row_of_another_author();
        }
        error::row_of_another_user()
    }

    /// Raises, or makes a claim, unless she may write to this owner. True if it makes one.
    fn judge(self, place: usize, owner: Option<Value>) -> bool {
        match owner {
            Some(owner) if self.before.may_write_to(self.to, place, owner) => return false,
            Some(group) if self.to.table.functions[place].is_some() => {
                self.claims.note(self.change, place, group);
            }
            _ => refuse_owner(self.to, place),
        }
        true
    }

    /// Judges the groups and the parents that a write names. It comes before the statement, whose errors
    /// could tell of the rows there. True if it makes a claim.
    pub fn judge_fields(self, fields: &[Field]) -> bool {
        let (entry, mut has_claimed) = (&self.to.table.entry, false);
        let value_of = |name: &str| fields.iter().find(|(column, _)| column.name == name)?.1;
        for (place, owner) in self.to.table.layout.audience.owners().iter().enumerate() {
            let (column, has_groups) = (&owner.column, owner.groups.is_some());
            let named = match entry.config.link_of(&column.name) {
                Some(link) if has_groups || place == 0 => value_of(&link.reference).map(|key| {
                    let tie = Tie::required(&Registry::current(), entry, link);
                    tie.find_owner(self.memory, key, column, Guard::NoLock).flatten()
                }),
                None if has_groups => value_of(&column.name).map(Some),
                _ => None,
            };
            has_claimed |= named.is_some_and(|owner| self.judge(place, owner));
        }
        has_claimed
    }

    /// Judges where a row has come to be. A trigger of the application's may still hand it to another user,
    /// or share it with any group.
    pub fn judge_row(self, row: &StoredRow, earlier: Option<&StoredRow>) {
        let table = &self.to.table;
        for (place, owner) in table.layout.audience.owners().iter().enumerate() {
            let (column, has_groups, value) =
                (&owner.column, owner.groups.is_some(), row.get(&owner.column));
            let is_new = || {
                value.is_some() && !Value::same_image(earlier.and_then(|it| it.get(column)), value)
            };
            let is_judged = match place {
                0 => {
                    has_groups
                        || column.is_generated()
                        || table.entry.config.link_of(&column.name).is_some()
                }
                _ => has_groups && column.is_generated() && is_new(),
            };
            if is_judged {
                self.judge(place, value);
            }
        }
    }
}
