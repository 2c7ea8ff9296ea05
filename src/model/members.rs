//! A table's members: the table itself, and its partitions at every level.
//!
//! A call must not pay for partitions that it has no use for. So one is locked, and described, only once
//! some values have led to it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use pg::{Bounds, Cache, Column, Lock, Memory, Oid, Relation, Scratch, Snapshot, Value, Watch};
use pg::{catalog, heap, session};

use crate::error::Fault;

/// A member that is partitioned.
pub struct Branch {
    pub oid: Oid,
    pub bounds: Bounds,
    /// Those of its partitions that are half detached. No selection has them.
    pub detaching: Vec<Oid>,
}

/// What is known of a member that holds rows, unless it is unusable, and what is wrong with it.
pub type Description<L> = (Option<L>, Vec<Fault>);

enum Member<L> {
    Branch(Rc<Branch>),
    Leaf(Option<Rc<L>>, Vec<Fault>),
}

impl<L> Member<L> {
    fn new(relation: &Relation, describe: impl Fn(&Relation) -> Description<L>) -> Self {
        let Some(bounds) = Bounds::of(relation) else {
            let (leaf, faults) = describe(relation);
            return Self::Leaf(leaf.map(Rc::new), faults);
        };
        let children = catalog::children(relation.oid(), &Snapshot::latest()).into_iter();
        let detaching = children.filter(|it| it.is_detaching).map(|it| it.oid).collect();
        Self::Branch(Rc::new(Branch { oid: relation.oid(), bounds, detaching }))
    }
}

/// Rows that are known by their values in some of the table's columns.
#[derive(Clone, Copy)]
pub struct Sought<'s, 'v> {
    pub columns: &'s [Column],
    /// Row after row.
    pub values: &'s [Value<'v>],
}

/// The places of some sought rows, ascending. `None` for all of them.
type Places = Option<Rc<Vec<usize>>>;

/// How some sought rows fall among the partitions of one branch.
struct Division {
    shares: Vec<(Oid, Places)>,
    /// Whether each row has exactly one.
    is_exact: bool,
}

impl<'s, 'v> Sought<'s, 'v> {
    pub const ANY_ROW: Self = Self { columns: &[], values: &[] };

    /// Rows with any of these values in one column.
    pub fn with(column: &'s Column, values: &'s [Value<'v>]) -> Self {
        Self { columns: std::slice::from_ref(column), values }
    }

    fn count(self) -> usize {
        self.values.len().checked_div(self.columns.len()).unwrap_or(1)
    }

    fn divide(self, among: &Places, branch: &Branch, scratch: &mut Scratch) -> Division {
        let deciding = branch.bounds.deciding_places(self.columns);
        if deciding.is_empty() {
            let shares = branch.bounds.partitions().iter().map(|&it| (it, among.clone()));
            return Division { shares: heap::collect(shares), is_exact: false };
        }
        let mut by_partition = BTreeMap::<u32, Vec<usize>>::new();
        let mut is_exact = deciding.len() == branch.bounds.width();
        let mut place_row = |row: usize| {
            session::check_interrupts();
            let values = deciding.iter().map(|place| self.values[row * self.columns.len() + place]);
            let partitions = scratch.run(|memory| branch.bounds.partitions_with(memory, values));
            is_exact &= partitions.len() == 1;
            partitions
                .iter()
                .for_each(|it| heap::push(by_partition.entry(it.to_u32()).or_default(), row));
        };
        match among {
            Some(rows) => rows.iter().copied().for_each(place_row),
            None => (0..self.count()).for_each(&mut place_row),
        }
        let shares = by_partition.into_iter().map(|(oid, rows)| (oid.into(), Some(Rc::new(rows))));
        Division { shares: heap::collect(shares), is_exact }
    }
}

/// `L` is what is kept of each member that holds rows.
pub struct Members<L> {
    table: Oid,
    root: Member<L>,
    /// `None` for one that has been dropped.
    partitions: Cache<Option<Member<L>>>,
}

impl<L> Drop for Members<L> {
    fn drop(&mut self) {
        self.partitions.clear();
    }
}

impl<L> Members<L> {
    /// It holds for as long as the table itself has not changed.
    pub fn new(table: &Relation, describe: impl Fn(&Relation) -> Description<L>) -> Self {
        Self { table: table.oid(), root: Member::new(table, describe), partitions: Cache::empty() }
    }

    /// `None` unless the table is partitioned.
    pub fn bounds(&self) -> Option<&Bounds> {
        if let Member::Branch(branch) = &self.root { Some(&branch.bounds) } else { None }
    }

    /// Locks the members that can hold the sought rows. The caller has locked the table.
    pub fn select(
        &self,
        sought: Sought,
        describe: impl Fn(&Relation) -> Description<L>,
    ) -> Selection<L> {
        let mut selection = Selection::empty(self.table);
        Memory::briefly(|memory| {
            let scratch = &mut Scratch::new(memory);
            let mut pending = selection.add(self.table, &self.root, sought, None, scratch);
            while let Some((oid, rows)) = pending.pop() {
                session::check_interrupts();
                pg::lock(oid, Lock::Read);
                let read = |watch: &mut Watch| {
                    watch.add(oid);
                    Some(Member::new(&Relation::try_open(oid, Lock::Held)?, &describe))
                };
                if let Some(member) = &*self.partitions.get(oid, read) {
                    pending.append(&mut selection.add(oid, member, sought, rows, scratch));
                }
            }
        });
        selection.branches.sort_unstable_by_key(|it| it.branch.oid.to_u32());
        selection.leaves.sort_unstable_by_key(|it| it.oid.to_u32());
        selection
    }
}

pub struct SelectedBranch {
    pub branch: Rc<Branch>,
    /// Whether each sought row has its one partition here. No other can then be attached for it, but in
    /// place of a default one, whose lock is held.
    pub is_exact: bool,
}

pub struct SelectedLeaf<L> {
    pub oid: Oid,
    pub leaf: Rc<L>,
    /// Which of the sought rows it can hold.
    pub rows: Places,
}

/// Some of a table's members, locked. Each list is by oid.
pub struct Selection<L> {
    table: Oid,
    pub branches: Vec<SelectedBranch>,
    pub leaves: Vec<SelectedLeaf<L>>,
    pub faults: Vec<Fault>,
}

impl<L> Selection<L> {
    pub fn empty(table: Oid) -> Self {
        Self { table, branches: Vec::new(), leaves: Vec::new(), faults: Vec::new() }
    }

    /// Returns the partitions that are to follow, last first. DDL locks them by oid, and so must we.
    fn add(
        &mut self,
        oid: Oid,
        member: &Member<L>,
        sought: Sought,
        rows: Places,
        scratch: &mut Scratch,
    ) -> Vec<(Oid, Places)> {
        match member {
            Member::Leaf(leaf, faults) => {
                self.faults.extend_from_slice(faults);
                self.leaves.extend(leaf.clone().map(|leaf| SelectedLeaf { oid, leaf, rows }));
                Vec::new()
            }
            Member::Branch(_) if sought.count() == 0 => Vec::new(),
            Member::Branch(branch) => {
                let Division { mut shares, is_exact } = sought.divide(&rows, branch, scratch);
                self.branches.push(SelectedBranch { branch: Rc::clone(branch), is_exact });
                shares.retain(|(oid, _)| !branch.detaching.contains(oid));
                shares.sort_unstable_by_key(|(oid, _)| Reverse(oid.to_u32()));
                shares
            }
        }
    }

    /// The table comes first.
    pub fn members(&self) -> impl Iterator<Item = Oid> {
        let all =
            self.branches.iter().map(|it| it.branch.oid).chain(self.leaves.iter().map(|it| it.oid));
        [self.table].into_iter().chain(all.filter(|&member| member != self.table))
    }

    pub fn all_leaves(&self) -> impl Iterator<Item = &L> {
        self.leaves.iter().map(|selected| &*selected.leaf)
    }

    /// The most members that a selection has for one value in each of these columns.
    pub fn most_members_for(&self, known: &[Column]) -> usize {
        self.most_members_under(self.table, known)
    }

    fn most_members_under(&self, member: Oid, known: &[Column]) -> usize {
        pg::check_stack();
        let Some(Branch { bounds, .. }) = self.branch(member) else { return 1 };
        let counts = bounds.partitions().iter().map(|&it| self.most_members_under(it, known));
        1 + if bounds.deciding_places(known).is_empty() {
            counts.sum()
        } else {
            counts.max().unwrap_or(0)
        }
    }

    fn branch(&self, oid: Oid) -> Option<&Branch> {
        let place = self.branches.binary_search_by_key(&oid.to_u32(), |it| it.branch.oid.to_u32());
        Some(&self.branches[place.ok()?].branch)
    }

    fn leaf(&self, oid: Oid) -> Option<&L> {
        let place = self.leaves.binary_search_by_key(&oid.to_u32(), |it| it.oid.to_u32());
        Some(&self.leaves[place.ok()?].leaf)
    }

    /// Those of its leaves that can hold the sought rows.
    pub fn leaves_with(&self, sought: Sought) -> Vec<&L> {
        if self.branches.is_empty() {
            return self.all_leaves().collect();
        }
        let (mut pending, mut found) = (vec![(self.table, None)], Vec::new());
        Memory::briefly(|memory| {
            let scratch = &mut Scratch::new(memory);
            while let Some((oid, rows)) = pending.pop() {
                found.extend(self.leaf(oid));
                if let Some(branch) = self.branch(oid) {
                    pending.extend(sought.divide(&rows, branch, scratch).shares);
                }
            }
        });
        found
    }
}
