//! Whether Postgres's lock table has room for the reads of a feed.

use pg::{Lock, Relation};

use crate::error::Fault;
use crate::model::{OwnerColumn, Sought, Table};

/// A feed is in danger once fewer of its reads than this could run at one time.
const FEWEST_READS: usize = 10;

/// The most relations that one read of the table keeps locked.
pub fn count_for(table: &Table) -> usize {
    let all = table.partitions(Sought::ANY_ROW);
    if Relation::open(table.oid(), Lock::Held).has_row_security() {
        // The query that judges rows is planned for all of them.
        return all.members().count()
            + all.all_leaves().map(|leaf| leaf.indexes.len()).sum::<usize>();
    }
    match table.layout.audience.owners() {
        [OwnerColumn { column, groups: None }] => {
            all.most_members_for(std::slice::from_ref(column))
        }
        _ => all.members().count(),
    }
}

pub fn shortage(feed: &str, locks: usize) -> Option<Fault> {
    let capacity = pg::lock_capacity();
    (locks * FEWEST_READS > capacity).then(|| {
        Fault::new(
            format!("one read of feed \"{feed}\" can lock {locks} relations, and all connections together have room for {capacity}"),
            "Raise max_locks_per_transaction, or split the feed. A table that is partitioned by its owner needs few, unless it has groups, a second owner or row-level security.",
        )
    })
}
