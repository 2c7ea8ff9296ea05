//! Finding a parent's owner. It is read below the executor, so a writer needs no right on the parent.

use pg::compose::Domain;
use pg::{Column, Memory, RowLock, Scan, Snapshot, Value, literal, names, session};

use super::end::End;
use super::tie::Tie;
use crate::error;

/// What keeps a parent from moving unnoticed, once it has been read.
#[derive(Clone, Copy, PartialEq)]
pub enum Guard {
    /// FOR KEY SHARE, as a foreign key takes. A move waits for it, and then sees the new child.
    ShareKey,
    /// The same, but a parent that is locked counts as having no owner. One that has none is not locked.
    ShareKeyIfFree,
    /// The caller has locked the parent, or a child that any move will come to.
    NoLock,
}

/// `None` if there is no such parent, and `Some(None)` if its owner is NULL.
pub type Found<'m> = Option<Option<Value<'m>>>;

/// The parent's row changed while it was being locked.
struct Replaced;

impl Tie {
    /// The owner that a parent has now, as the child's column `to` holds it. A transaction's own snapshot
    /// could show an owner that the parent has since lost.
    pub fn find_owner<'m>(
        &self,
        memory: Memory<'m>,
        key: Value,
        to: &Column,
        guard: Guard,
    ) -> Found<'m> {
        let parent = self.parent.open_for(Some(key));
        loop {
            if let Ok(found) = self.search(memory, &parent, &Snapshot::present(), key, guard) {
                return found.map(|owner| Some(self.recast(owner?, to)));
            }
            session::check_interrupts();
        }
    }

    /// The same under a snapshot, with NULL for no parent.
    pub(super) fn owner_at<'m>(
        &self,
        memory: Memory<'m>,
        parent: &End,
        at: &Snapshot,
        key: Option<Value>,
        to: &Column,
    ) -> Option<Value<'m>> {
        let found = self.search(memory, parent, at, key?, Guard::NoLock).unwrap_or_default();
        found.flatten().map(|owner| self.recast(owner, to))
    }

    fn search<'m>(
        &self,
        memory: Memory<'m>,
        parent: &End,
        at: &Snapshot,
        key: Value,
        guard: Guard,
    ) -> Result<Found<'m>, Replaced> {
        let Some(key) = key.recast(parent.key().ty) else { return Ok(None) };
        for leaf in parent.leaves_with(key) {
            let refuse =
                || self.unindexed_key(leaf.key).raise(&names::of_relation(self.child.table));
            let mut scan = Scan::open(memory, leaf.unique_index().unwrap_or_else(refuse), at);
            scan.seek_equal([key].into_iter());
            if scan.next_row().is_none() {
                continue;
            }
            let owner = scan.row().get(leaf.owner).map(|owner| owner.copied(memory));
            let lock = match guard {
                Guard::ShareKey => scan.share_key(true),
                Guard::ShareKeyIfFree if owner.is_some() => scan.share_key(false),
                _ => RowLock::Taken,
            };
            return match lock {
                RowLock::Taken => Ok(Some(owner)),
                RowLock::Busy => Ok(Some(None)),
                RowLock::Replaced => Err(Replaced),
            };
        }
        Ok(None)
    }

    fn recast<'m>(&self, owner: Value<'m>, to: &Column) -> Value<'m> {
        let refuse = || error::owner_does_not_fit(&names::of_relation(self.child.table), &to.name);
        owner.recast(to.ty).unwrap_or_else(refuse)
    }
}

/// An owner that is about to be put straight into a row. Postgres then checks neither its length nor
/// its domain.
pub fn admitted<'m>(
    memory: Memory<'m>,
    owner: Option<Value<'m>>,
    to: &Column,
) -> Option<Value<'m>> {
    let (base, typmod) = (to.ty.without_domain(), to.ty.base_typmod(to.typmod));
    let bounded = |owner| {
        if typmod < 0 {
            owner
        } else {
            literal::parse(memory, &literal::print(owner), base, typmod)
        }
    };
    Domain::new(memory, to.ty).admit(owner.map(bounded))
}
