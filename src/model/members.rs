//! A table's members: the table itself, and its partitions at every level.

use std::rc::Rc;

use pg::{Lock, Oid, Relation, Snapshot, Watch, catalog};

/// Locks, watches and visits each. Returns the partitions that are half detached, which it leaves out.
pub fn visit(table: Oid, watch: &mut Watch, mut visit: impl FnMut(Relation)) -> Vec<Oid> {
    let (mut pending, mut detaching) = (vec![table], Vec::new());
    while let Some(oid) = pending.pop() {
        pg::lock(oid, Lock::Read);
        watch.add(oid);
        let Some(member) = Relation::try_open(oid, Lock::Held) else { continue };
        if member.is_partitioned() {
            for child in catalog::children(oid, &Snapshot::latest()) {
                if child.is_detaching { &mut detaching } else { &mut pending }.push(child.oid);
            }
        }
        visit(member);
    }
    detaching
}

/// A cached description of a table, as it is once the table and all members that it lists are locked.
pub fn locked<T>(
    table: Oid,
    cached: impl Fn() -> Option<Rc<T>>,
    members_of: fn(&T) -> &[Oid],
) -> Option<Rc<T>> {
    pg::lock(table, Lock::Read);
    Watch::changes();
    loop {
        let description = cached()?;
        let members = members_of(&description);
        if members.len() <= 1 {
            return Some(description);
        }
        members.iter().for_each(|&member| pg::lock(member, Lock::Read));
        // Waiting for a partition's lock can bring news of a change.
        if Rc::ptr_eq(&description, &cached()?) {
            return Some(description);
        }
    }
}
