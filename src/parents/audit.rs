//! Going over all children. Under any one snapshot each has its parent's owner, so finding those that
//! have not takes no lock.

use pg::backfill::{self, Batch, Correction, Stretch};
use pg::{Lock, Memory, Oid, Relation, Row, Scratch, Snapshot, Value, heap, literal, spi};
use rustc_hash::FxHashSet;

use super::end::{End, EndLeaf};
use super::lookup::checked;
use super::tie::{Tie, are_same};
use crate::error;

/// A child whose owner is not its parent's.
pub struct Stray<'r> {
    pub key: Option<Value<'r>>,
    pub has_owner: bool,
}

impl Tie {
    fn correction<'m>(
        &self,
        memory: Memory<'m>,
        (parent, at): (&End, &Snapshot),
        leaf: &EndLeaf,
        row: &Row,
    ) -> Correction<'m> {
        let owner = self.owner_at(memory, parent, at, row.get(leaf.key), leaf.owner);
        (!are_same(leaf.owner, owner, row.get(leaf.owner))).then_some(owner)
    }

    /// The first answer that `visit` gives for a stray, in the partitions that are `among` those to read.
    pub fn find_stray<T>(
        &self,
        among: impl Fn(Oid) -> bool,
        mut visit: impl FnMut(Stray) -> Option<T>,
    ) -> Option<T> {
        let (parent, child, snapshot) =
            (self.parent.open(), self.child.open(), Snapshot::present());
        Memory::briefly(|memory| {
            let mut scratch = Scratch::new(memory);
            child.leaves().filter(|leaf| among(leaf.oid)).find_map(|leaf| {
                let mut judge = |memory: Memory, row: Row| {
                    self.correction(memory, (&parent, &snapshot), &leaf, &row)?;
                    visit(Stray {
                        key: row.get(leaf.key),
                        has_owner: row.get(leaf.owner).is_some(),
                    })
                };
                Relation::open(leaf.oid, Lock::Held)
                    .find_at(&snapshot, |row| scratch.run(|memory| judge(memory, row)))
            })
        })
    }

    /// The text of each key that a stray holds.
    pub fn keys_of_strays(&self, among: impl Fn(Oid) -> bool) -> FxHashSet<Option<String>> {
        let mut keys = FxHashSet::default();
        self.find_stray(among, |stray| {
            heap::insert(&mut keys, stray.key.map(literal::to_string));
            None::<()>
        });
        keys
    }

    /// For after rows came or went with no row trigger.
    pub fn mend_all(&self, among: impl Fn(Oid) -> bool) {
        Memory::briefly(|memory| {
            let mut scratch = Scratch::new(memory);
            for key in self.keys_of_strays(among) {
                scratch
                    .run(|memory| spi::with_triggers_at_end(|| self.mend(memory, key.as_deref())));
            }
        });
    }

    /// Corrects a stretch of children in place, so that no trigger fires. A move that the batch's snapshot
    /// does not see has locked its children, or has yet to come to them.
    pub fn fill(&self, partition: &Relation, stretch: &Stretch) -> Batch {
        let (parent, child) = (self.parent.open(), self.child.open());
        let leaf = child.leaves().find(|leaf| leaf.oid == partition.oid());
        let leaf = leaf.unwrap_or_else(|| error::not_tracked(&partition.name()));
        backfill::fill(partition, leaf.owner, stretch, |memory, at, row| {
            Some(checked(memory, self.correction(memory, (&parent, at), &leaf, row)?, leaf.owner))
        })
    }
}
