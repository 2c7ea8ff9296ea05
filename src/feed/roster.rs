//! The owners whose rows a round sends from one table: the user, and the round's groups.

use pg::{Row, Value, heap, session};
use syncfeed_cursor::{GroupId, Membership, Memberships, OwnerId, Standing, checksum};

use super::source::Source;
use crate::caller::Owners;
use crate::history::Stream;
use crate::model::Layout;

/// One of the owners in a table's scope.
#[derive(Clone, Copy)]
pub struct Owner {
    pub column: usize,
    index: usize,
    pub standing: Standing,
}

pub struct Roster<'r> {
    source: &'r Source<'r>,
    /// By column, and then by group.
    owners: Vec<Owner>,
    /// Whether the client may hold rows of a group that is not here.
    pub has_lost_groups: bool,
    /// Whether a group has left the round.
    pub has_shrunk: bool,
}

impl<'r> Roster<'r> {
    pub fn new(source: &'r Source, memberships: &Memberships) -> Self {
        let mut roster = Self {
            source,
            owners: Vec::with_capacity(source.scope.columns.len()),
            has_lost_groups: false,
            has_shrunk: false,
        };
        for (column, owners) in source.scope.columns.iter().enumerate() {
            match owners {
                Owners::Everyone | Owners::User(Some(_)) => {
                    roster.owners.push(Owner { column, index: 0, standing: Standing::Continuing });
                }
                Owners::Groups(groups) if let Some(had) = memberships.of(groups.function_id()) => {
                    roster.add_groups(column, had, &groups.ids);
                }
                Owners::User(None) | Owners::Groups(_) => {}
            }
        }
        roster
    }

    fn add_groups(&mut self, column: usize, membership: &Membership, present: &[GroupId]) {
        session::check_interrupts();
        self.has_lost_groups |= membership.retains();
        self.has_shrunk |= membership.has_shrunk();
        let all = membership.standings(present).enumerate();
        let in_round = all.filter(|&(_, standing)| standing != Standing::Waiting);
        heap::reserve(&mut self.owners, present.len());
        self.owners.extend(in_round.map(|(index, standing)| Owner { column, index, standing }));
    }

    pub fn all(&self) -> &[Owner] {
        &self.owners
    }

    /// Those of one owner column.
    pub fn in_column(&self, column: usize) -> &[Owner] {
        let first_of = |column| self.owners.partition_point(|owner| owner.column < column);
        &self.owners[first_of(column)..first_of(column + 1)]
    }

    /// Those of one owner column that have these places in the table's scope.
    pub fn among(&self, column: usize, indexes: &[usize]) -> Vec<Owner> {
        heap::collect(
            indexes.iter().filter_map(|&index| Some(self.owners[self.place_of(column, index)?])),
        )
    }

    /// The part of a list of its owners that does not come before `first`.
    pub fn starting_at<'o>(&self, first: OwnerId, owners: &'o [Owner]) -> &'o [Owner] {
        &owners[owners.partition_point(|&owner| self.id_of(owner) < first)..]
    }

    pub fn id_of(&self, owner: Owner) -> OwnerId {
        let group = self.source.scope.columns[owner.column].group_id(owner.index);
        OwnerId { column: owner.column as u8, group }
    }

    /// `None` in a table for everyone.
    pub fn value_of(&self, owner: Owner) -> Option<Value<'r>> {
        self.source.scope.columns[owner.column].value(owner.index)
    }

    pub fn stream_of(&self, owner: Owner) -> Stream {
        let owner_hash = self.source.scope.owner_hash(owner.column, owner.index);
        Stream { table: self.source.table.oid(), owner_hash }
    }

    pub fn needs_tombstones(&self, owner: Owner) -> bool {
        owner.standing.needs_tombstones(self.source.scope.columns.len())
    }

    /// Whether a value of its column is this owner.
    pub fn is(&self, owner: Owner, value: Value) -> bool {
        self.source.scope.columns[owner.column].include(value, |index| index == owner.index)
    }

    fn place_of(&self, column: usize, index: usize) -> Option<usize> {
        self.owners.binary_search_by_key(&(column, index), |it| (it.column, it.index)).ok()
    }

    /// Whether one of the row's first so many owner columns has an owner of the roster.
    pub fn reaches(&self, layout: &Layout, row: &Row, columns: usize) -> bool {
        let is_listed = |place: usize, value| {
            self.source.scope.columns[place].include(value, |it| self.place_of(place, it).is_some())
        };
        let mut columns = layout.audience.columns().take(columns).enumerate();
        columns.any(|(place, column)| row.get(column).is_some_and(|value| is_listed(place, value)))
    }

    /// Treats these owners as new, so that the client drops their rows and gets them again. Returns a
    /// checksum of them, which also changes when a group leaves the round.
    pub fn refetch(&mut self, owners: &[Owner]) -> Option<[u8; 4]> {
        if owners.is_empty() {
            return None;
        }
        let mut sum = checksum(&self.owners.len().to_le_bytes());
        for &owner in owners {
            let OwnerId { column, group } = self.id_of(owner);
            sum = checksum(&[&sum[..], &[column], &group.to_le_bytes()].concat());
            let place = self.place_of(owner.column, owner.index)?;
            self.owners[place].standing = Standing::New;
        }
        Some(sum)
    }
}
