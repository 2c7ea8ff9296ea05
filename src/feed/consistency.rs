//! Whether a snapshot's rows are all in the files that a call is about to read.

use pg::{Index, Lock, Oid, Snapshot, catalog};
use rustc_hash::FxHashSet;

use crate::caller::Moment;
use crate::error;
use crate::model::{Leaf, Partitions, Table};

/// If not, the call starts over, which cannot help a transaction that keeps its snapshot.
///
/// The partitions were locked after the snapshot was taken, so one can have been rewritten in between.
pub fn matches_snapshot(table: &Table, partitions: &Partitions, moment: &Moment) -> bool {
    let (snapshot, is_in_doubt) = (&moment.snapshot, moment.may_be_outdated());
    let mut attached = FxHashSet::default();
    // ATTACH PARTITION does not wait for readers, and its commit shows before its invalidation arrives.
    for it in partitions.branches.iter().filter(|it| is_in_doubt || !it.is_exact) {
        let known = FxHashSet::from_iter(it.branch.bounds.partitions());
        let children = catalog::children(it.branch.oid, snapshot).into_iter();
        for child in children.filter(|child| !child.is_detaching) {
            if !known.contains(&child.oid) {
                // The lock waits for the attaching transaction's last step, and takes in its invalidation.
                pg::lock(child.oid, Lock::Read);
                return start_over(table);
            }
            attached.insert(child.oid);
        }
    }
    if is_in_doubt {
        let stood_alone =
            |it: Oid| !attached.contains(&it) && catalog::file_at(it, snapshot).is_some();
        if partitions.members().skip(1).any(stood_alone)
            || partitions.all_leaves().any(|it| has_moved(it, snapshot))
        {
            return start_over(table);
        }
    }
    true
}

fn start_over(table: &Table) -> bool {
    if Snapshot::is_fixed() {
        error::rewritten_since_snapshot(table.name());
    }
    false
}

/// Whether the rows that the snapshot sees are in another file, or may be missing from an index.
fn has_moved(leaf: &Leaf, snapshot: &Snapshot) -> bool {
    let Some(file) = catalog::file_at(leaf.oid, snapshot) else { return false };
    let is_new = |index: &Index| catalog::file_at(index.oid(), snapshot) != Some(index.file);
    let is_too_new = |index: &Index| {
        // A build on the primary keeps no row for the snapshots of a standby.
        if snapshot.is_from_standby() {
            return is_new(index) || !catalog::is_valid_at(index.oid(), snapshot);
        }
        index.unsafe_for_old_snapshots && is_new(index)
    };
    let mut indexes = leaf.by_version.iter().chain([&leaf.by_key]);
    file != leaf.file || indexes.any(|keyed| is_too_new(&keyed.index))
}
