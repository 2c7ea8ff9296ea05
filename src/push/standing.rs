//! Which rows are the user's, at one moment: before a push, or after it.

use pg::{Column, Snapshot, Value};

use super::destination::Destination;
use super::row::StoredRow;
use crate::caller::{Moment, User, UserGroups};
use crate::model::GroupsFunction;

pub struct Standing<'s> {
    user: &'s User<'s>,
    groups: UserGroups<'s>,
    pub snapshot: Snapshot,
}

impl<'s> Standing<'s> {
    /// Runs each `groups` function of these tables once.
    pub fn now(user: &'s User<'s>, destinations: &[Destination]) -> Self {
        loop {
            let (moment, functions) =
                (Moment::now(), destinations.iter().flat_map(|to| to.functions()));
            if let Some(groups) = UserGroups::ask(user, functions, &[], &moment) {
                return Self { user, groups, snapshot: moment.snapshot };
            }
        }
    }

    fn gives(&self, function: &GroupsFunction, column: &Column, group: Value) -> bool {
        self.groups.in_column(self.user, function, column).places_of(group).next().is_some()
    }

    /// Whether a value of the owner column at this place is the user, or one of her groups.
    fn includes(&self, to: &Destination, place: usize, owner: Value) -> bool {
        let column = &to.table.layout.audience.owners()[place].column;
        match &to.table.functions[place] {
            Some(function) => self.gives(function, column, owner),
            None => self.user.as_owner(column).is_some_and(|her| her.is(Some(owner))),
        }
    }

    /// The same, less the groups that she may only read.
    pub fn may_write_to(&self, to: &Destination, place: usize, owner: Value) -> bool {
        let audience = &to.table.layout.audience;
        let mut limit = to.table.push_function.iter().flatten();
        let is_writable = |function| self.gives(function, &audience.owners()[place].column, owner);
        self.includes(to, place, owner)
            && (audience.first_with_groups() != Some(place) || limit.all(|it| is_writable(it)))
    }

    /// Whether any of its owner columns leads to her. It may count as deleted all the same.
    pub fn is_reached_by(&self, to: &Destination, row: &StoredRow) -> bool {
        let mut owners = to.table.layout.audience.columns().map(|it| row.get(it)).enumerate();
        owners.any(|(place, owner)| owner.is_some_and(|owner| self.includes(to, place, owner)))
    }

    /// A row of a group is not known to be her own unless it has an author.
    pub fn may_touch(&self, to: &Destination, row: &StoredRow) -> bool {
        let first = to.table.layout.audience.columns().next().and_then(|column| row.get(column));
        let is_her_own = || to.user_columns().next().is_some();
        first.is_some_and(|owner| self.may_write_to(to, 0, owner))
            && is_by_her(to, row)
            && (is_her_own() || !row.is_filtered_out())
    }
}

/// True in a table that has no author.
pub fn is_by_her(to: &Destination, row: &StoredRow) -> bool {
    let is_hers = |column| to.author.is_some_and(|her| her.is(row.get(column)));
    to.table.layout.author.as_ref().is_none_or(is_hers)
}
