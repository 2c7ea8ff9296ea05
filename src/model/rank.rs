//! An order of tables that every push agrees on, and in which each follows those that it refers to. It is
//! read from the catalogs, so that a push locks no table for it.

use pg::{Cache, Oid, Watch, catalog};

use super::{Entry, Registry};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    /// How many tables it refers to, directly or not. That is more than for any of those, but in a cycle.
    reach: usize,
    /// Greater than that of each of its parents, whose rows must be there for a child to get its owner.
    pub generation: usize,
    oid: u32,
}

thread_local! {
    static RANKS: Cache<Rank> = const { Cache::empty() };
}

impl Rank {
    pub fn of(table: &Entry) -> Self {
        *RANKS.with(|ranks| ranks.get(table.oid, |watch| Self::find(table, watch)))
    }

    fn find(table: &Entry, watch: &mut Watch) -> Self {
        let registry = Registry::current();
        watch.include(&registry.watch);
        let (mut reached, mut pending) = (rustc_hash::FxHashSet::<Oid>::default(), vec![table.oid]);
        while let Some(next) = pending.pop() {
            if reached.insert(next) {
                watch.add(next);
                let parents =
                    registry.entry(next).into_iter().flat_map(|it| registry.parents_of(it));
                pending.extend(
                    parents.map(|parent| parent.oid).chain(catalog::referenced_tables(next)),
                );
            }
        }
        let generation = registry.ancestry(table).len();
        Self { reach: reached.len(), generation, oid: table.oid.to_u32() }
    }
}
