//! A call's snapshot, and whether it can be trusted for the tables that the user's code has read.
//!
//! `groups` functions and policies read tables that the call had not locked when it took its snapshot. One
//! that was rewritten in between looks empty: a list of bans would ban nobody, and a policy would hide rows
//! that are then skipped for good.

use pg::{Oid, Snapshot, Watch, catalog, names};

use crate::error;

pub struct Moment {
    pub snapshot: Snapshot,
    invalidations: u64,
    rollbacks: u64,
}

impl Moment {
    pub fn now() -> Self {
        let (invalidations, rollbacks) = (Watch::invalidations(), Watch::rollbacks());
        Self { snapshot: Snapshot::take(), invalidations, rollbacks }
    }

    /// Whether a table that is now locked can have changed since the snapshot.
    pub fn may_be_outdated(&self) -> bool {
        Snapshot::is_fixed() || Watch::invalidations() != self.invalidations
    }

    /// A table that may have been read, and whose rows the snapshot may not see. Raises if a new snapshot
    /// cannot help.
    pub fn rewritten_table(&self) -> Option<Oid> {
        if !self.may_be_outdated() {
            return None;
        }
        let mut locked = pg::locked_relations().into_iter();
        let among_locked = locked.find(|&it| catalog::was_replaced_since(it, &self.snapshot));
        // Code that has caught an error no longer holds the locks that would tell what it read.
        let has_lost_locks = Watch::rollbacks() != self.rollbacks;
        let among_all = || has_lost_locks.then(|| catalog::any_replaced_since(&self.snapshot))?;
        let table = among_locked.or_else(among_all)?;
        if Snapshot::is_fixed() {
            error::rewritten_since_snapshot(&names::of_relation(table));
        }
        Some(table)
    }
}
