//! Going over all children. Under any one snapshot each has its parent's owner, so finding a stray, which
//! has not, takes no lock.

use pg::backfill::{self, Batch, Stretch};
use pg::{Lock, Memory, Oid, Relation, Row, Scratch, Snapshot, Value, heap, literal, spi};
use rustc_hash::FxHashSet;

use super::lookup::admitted;
use super::tie::{Tie, are_same};
use crate::error;

/// The children to look at.
#[derive(Clone, Copy)]
pub enum Among<'p> {
    All,
    /// Those whose copy is not NULL, and those whose copy is.
    Owned,
    Unowned,
    Partitions(&'p [Oid]),
}

impl Tie {
    /// The first answer that `visit` gives for the key that a stray holds.
    fn find_stray<T>(
        &self,
        among: Among,
        mut visit: impl FnMut(Option<Value>) -> Option<T>,
    ) -> Option<T> {
        let (parent, child, snapshot) =
            (self.parent.open(), self.child.open(), Snapshot::present());
        let is_left_out =
            |leaf: Oid| matches!(among, Among::Partitions(some) if !some.contains(&leaf));
        Memory::briefly(|memory| {
            let mut scratch = Scratch::new(memory);
            child.leaves().filter(|leaf| !is_left_out(leaf.oid)).find_map(|leaf| {
                let mut judge = |memory: Memory, row: Row| {
                    let (key, held) = (row.get(leaf.key), row.get(leaf.owner));
                    let is_excused =
                        matches!((among, held), (Among::Owned, None) | (Among::Unowned, Some(_)));
                    let owner = || self.owner_at(memory, &parent, &snapshot, key, leaf.owner);
                    if is_excused || are_same(leaf.owner, owner(), held) {
                        None
                    } else {
                        visit(key)
                    }
                };
                Relation::open(leaf.oid, Lock::Held)
                    .find_at(&snapshot, |row| scratch.run(|memory| judge(memory, row)))
            })
        })
    }

    pub fn has_stray(&self, among: Among) -> bool {
        self.find_stray(among, |_| Some(())).is_some()
    }

    pub fn count_strays(&self) -> u64 {
        let mut count = 0;
        self.find_stray(Among::All, |_| {
            count += 1;
            None::<()>
        });
        count
    }

    /// The text of each key that a stray holds.
    pub fn keys_of_strays(&self, among: Among) -> FxHashSet<Option<String>> {
        let mut keys = FxHashSet::default();
        self.find_stray(among, |key| {
            heap::insert(&mut keys, key.map(literal::to_string));
            None::<()>
        });
        keys
    }

    /// For after rows came or went with no row trigger.
    pub fn mend_all(&self, among: Among) {
        Memory::briefly(|memory| {
            let mut scratch = Scratch::new(memory);
            for key in self.keys_of_strays(among) {
                scratch
                    .run(|memory| spi::with_triggers_at_end(|| self.mend(memory, key.as_deref())));
            }
        });
    }

    /// Gives a stretch of children their owners in place, so that no trigger fires. A move that the batch's
    /// snapshot does not see has locked its children, or has yet to come to them.
    pub fn fill(&self, partition: &Relation, stretch: &Stretch) -> Batch {
        let (parent, child) = (self.parent.open(), self.child.open());
        let leaf = child.leaves().find(|leaf| leaf.oid == partition.oid());
        let leaf = leaf.unwrap_or_else(|| error::not_tracked(&partition.name()));
        backfill::fill(partition, leaf.owner, stretch, |memory, at, row| {
            let owner = self.owner_at(memory, &parent, at, row.get(leaf.key), leaf.owner)?;
            admitted(memory, Some(owner), leaf.owner)
        })
    }
}
