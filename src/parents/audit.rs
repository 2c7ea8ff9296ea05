//! Going over all children. Under any one snapshot each has its parent's owner, so finding a stray, which
//! has not, takes no lock.

use pg::backfill::{self, Batch, Stretch};
use pg::{Column, Lock, Memory, Oid, Relation, Row, Scratch, Snapshot, Value, heap, literal, spi};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lookup::admitted;
use super::tie::{Tie, are_same};
use crate::error;

/// The children to look at.
#[derive(Clone, Copy)]
pub enum Among<'p> {
    All,
    /// Those whose copy is not NULL.
    Owned,
    Partitions(&'p [Oid]),
}

type KeyAndOwner<'m> = (Value<'m>, Option<Value<'m>>);

/// The owners of parents that have been looked up under one snapshot. Siblings then cost no index descent.
struct KnownOwners<'m> {
    memory: Memory<'m>,
    by_hash: FxHashMap<i64, KeyAndOwner<'m>>,
    bytes: usize,
}

impl<'m> KnownOwners<'m> {
    /// Some 200,000 parents with short keys. Further ones are looked up for each child.
    const MOST_BYTES: usize = 16 << 20;

    fn new(memory: Memory<'m>) -> Self {
        Self { memory, by_hash: FxHashMap::default(), bytes: 0 }
    }

    fn owner_for<'b>(
        &mut self,
        key: Value,
        column: &Column,
        look_up: impl FnOnce() -> Option<Value<'b>>,
    ) -> Option<Value<'b>>
    where
        'm: 'b,
    {
        let hash = key.hash(column.collation);
        match self.by_hash.get(&hash) {
            Some(&(known, owner)) if Value::same_image(Some(known), Some(key)) => owner,
            None if self.bytes < Self::MOST_BYTES => {
                let owner = look_up().map(|owner| owner.copied(self.memory));
                heap::put(&mut self.by_hash, hash, (key.copied(self.memory), owner));
                self.bytes += size_of::<KeyAndOwner>() + key.size() + owner.map_or(0, Value::size);
                owner
            }
            _ => look_up(),
        }
    }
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
        Scratch::once(|memory| {
            let (mut scratch, mut known) = (Scratch::new(memory), KnownOwners::new(memory));
            child.leaves().filter(|leaf| !is_left_out(leaf.oid)).find_map(|leaf| {
                let mut judge = |brief: Memory, row: Row| {
                    let (key, held) = (row.get(leaf.key), row.get(leaf.owner));
                    if matches!(among, Among::Owned) && held.is_none() {
                        return None;
                    }
                    let look_up = || self.owner_at(brief, &parent, &snapshot, key, leaf.owner);
                    let owner = key.and_then(|key| known.owner_for(key, leaf.key, look_up));
                    if are_same(leaf.owner, owner, held) { None } else { visit(key) }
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
    /// snapshot does not see has locked its children, or has yet to come to them. The exception is an
    /// orphan that it could not see, so all children are compared afterwards.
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
