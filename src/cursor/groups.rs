//! The groups that a client has, and what a round owes it for each.
//!
//! Nothing is written when a user joins or leaves a group. So the cursor remembers the groups that
//! the client had, and each call compares them with those that the user has now. Comparing afresh on
//! each page would be wrong: a group that is gained in mid-round has missed the tables that are
//! finished, and one that is lost and regained has missed pages. So a round's groups are fixed when it
//! starts, and can only shrink. docs/design.md has all the rules.

use serde::{Deserialize, Serialize};

/// What a cursor knows a group by: its number, or a hash of its uuid or text.
pub type GroupId = u64;

/// A `groups` function, by its oid.
pub type FunctionId = u32;

/// What a function returns now, ascending and with no repeats.
pub type Present<'a> = (FunctionId, &'a [GroupId]);

/// What a round does with one of the user's present groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// The client has its rows as of the round's `from`, and gets what has changed.
    Continuing,
    /// The client gets all of its rows.
    New,
    /// It was gained after the round started, and is left to the next.
    Waiting,
}

impl Standing {
    /// Whether the client may hold a row of the group that has since been deleted. With several
    /// owner columns it can have a new group's row by way of another group, and if that one is lost
    /// in mid-round, its tombstones are never read.
    pub fn needs_tombstones(self, owner_columns: usize) -> bool {
        self == Self::Continuing || self == Self::New && owner_columns > 1
    }

    /// Whether `retain` lists the group. One that was lost and regained may have had deletes
    /// meanwhile, so the client drops it, and gets it whole.
    pub fn is_retained(self) -> bool {
        self == Self::Continuing
    }
}

/// A client's groups of one function. The order of the fields is the stored format.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    function: FunctionId,
    #[serde(with = "crate::encoding::ascending")]
    continuing: Vec<GroupId>,
    /// Empty at rest.
    #[serde(with = "crate::encoding::ascending")]
    new: Vec<GroupId>,
    /// The client may hold rows of other groups, so this round sends `retain` in each table.
    retains: bool,
    /// A group left this round, so the next one must.
    has_shrunk: bool,
}

impl Membership {
    pub fn function(&self) -> FunctionId {
        self.function
    }

    pub fn continuing(&self) -> &[GroupId] {
        &self.continuing
    }

    pub fn new_groups(&self) -> &[GroupId] {
        &self.new
    }

    pub fn retains(&self) -> bool {
        self.retains
    }

    pub fn has_shrunk(&self) -> bool {
        self.has_shrunk
    }

    /// The standing of each of these groups, which ascend.
    pub fn standings<'s>(&'s self, groups: &'s [GroupId]) -> impl Iterator<Item = Standing> + 's {
        let (mut is_continuing, mut is_new) = (finder(&self.continuing), finder(&self.new));
        groups.iter().map(move |&group| match group {
            _ if is_continuing(group) => Standing::Continuing,
            _ if is_new(group) => Standing::New,
            _ => Standing::Waiting,
        })
    }

    /// Drops the groups that the user no longer has. Returns whether there were any.
    fn keep_only(&mut self, present: &[GroupId]) -> bool {
        let count = self.continuing.len() + self.new.len();
        for groups in [&mut self.continuing, &mut self.new] {
            let mut is_present = finder(present);
            groups.retain(|&group| is_present(group));
        }
        self.continuing.len() + self.new.len() < count
    }

    fn start_round(&mut self, present: &[GroupId]) {
        let has_lost = self.keep_only(present);
        self.retains = std::mem::take(&mut self.has_shrunk) || has_lost;
        let mut is_continuing = finder(&self.continuing);
        self.new = present.iter().copied().filter(|&group| !is_continuing(group)).collect();
    }

    fn finish_round(&mut self) {
        if !self.new.is_empty() {
            self.continuing.append(&mut self.new);
            self.continuing.sort();
            self.continuing.dedup();
        }
        self.retains = false;
    }
}

/// Says whether an ascending list has a group. It must be asked in ascending order.
fn finder(mut list: &[GroupId]) -> impl FnMut(GroupId) -> bool {
    move |group| {
        while let [first, rest @ ..] = list
            && *first < group
        {
            list = rest;
        }
        list.first() == Some(&group)
    }
}

/// A client's groups of each function that its tables name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Memberships(Vec<Membership>);

impl Memberships {
    pub fn all(&self) -> &[Membership] {
        &self.0
    }

    pub fn of(&self, function: FunctionId) -> Option<&Membership> {
        self.0.iter().find(|membership| membership.function == function)
    }

    /// Fixes the groups of a new round. Returns whether they are others than the client had.
    pub fn start_round<'a>(
        &mut self,
        present: impl IntoIterator<Item = Present<'a>> + Clone,
    ) -> bool {
        self.update(present, Membership::start_round);
        self.0.iter().any(|membership| membership.retains || !membership.new.is_empty())
    }

    /// For a round that an earlier page left unfinished. A group that has been lost leaves it for good.
    pub fn resume_round<'a>(&mut self, present: impl IntoIterator<Item = Present<'a>> + Clone) {
        self.update(present, |membership, groups| {
            membership.has_shrunk |= membership.keep_only(groups);
        });
    }

    pub fn finish_round(&mut self) {
        self.0.iter_mut().for_each(Membership::finish_round);
    }

    /// A function that is not present is forgotten, as the cursor forgets the tables that name it. If an
    /// unknown one comes at the same time, it may have been made in its place, and so lost its groups.
    fn update<'a>(
        &mut self,
        present: impl IntoIterator<Item = Present<'a>> + Clone,
        change: impl Fn(&mut Membership, &[GroupId]),
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        let is_gone = |had: &Membership| present.clone().into_iter().all(|it| it.0 != had.function);
        let has_shrunk = earlier.iter().any(is_gone);
        for (function, groups) in present {
            let place = earlier.iter().position(|membership| membership.function == function);
            let blank = || Membership { function, has_shrunk, ..Membership::default() };
            let mut membership = place.map_or_else(blank, |place| earlier.swap_remove(place));
            change(&mut membership, groups);
            self.0.push(membership);
        }
    }
}

/// One of a user's owners in a table. A round takes them in this order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OwnerId {
    /// The column's place among the table's owner columns.
    pub column: u8,
    /// 0 for the user herself.
    pub group: GroupId,
}

/// What a position needs in a shared table, beside what format 1 has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// The owner whose tombstones or rows the page ended in.
    pub owner: OwnerId,
    /// A checksum of the owners that are being sent whole because their tombstones were pruned. A
    /// list could double the cursor, and the next page can find them again.
    pub refetched: Option<[u8; 4]>,
}
