//! Policies for a scan that runs below the executor: a scout walks ahead over the same rows, and
//! asks the executor about a batch of them at a time.

use std::collections::VecDeque;

use pg::{Address, Index, Lock, Scan, Scratch, policy};

use super::window::Part;
use crate::error;
use crate::model::{Leaf, SpanWalk};

const FIRST_BATCH: usize = 16;
const LARGEST_BATCH: usize = 512;

/// The planner will lock them all, and must not wait for one while a scan of ours holds another.
pub fn lock_indexes(part: Part, leaf: &Leaf) {
    if part.source.under_policies {
        leaf.indexes.iter().for_each(|index| pg::lock(index.oid(), Lock::Read));
    }
}

/// Whether the caller may see one row.
pub fn is_allowed(part: Part, leaf: &Leaf, row: Address) -> bool {
    !part.source.under_policies || passing(part, leaf, &[row]) == [true]
}

fn passing(Part { view, source, .. }: Part, leaf: &Leaf, rows: &[Address]) -> Vec<bool> {
    let plan = source.table.plans.get(b"policy", || policy::prepare(&source.table.sql_name));
    policy::passing(&plan, &view.snapshot, leaf.oid, rows)
}

pub struct Scout<'w, 'a, 'v> {
    part: Part<'a, 'v>,
    leaf: &'a Leaf,
    scan: Scan<'a>,
    walk: SpanWalk<'w, 'a>,
    batch: usize,
    verdicts: VecDeque<(Address, bool)>,
    scratch: Scratch<'a>,
}

impl<'w, 'a, 'v> Scout<'w, 'a, 'v> {
    pub fn new(
        part: Part<'a, 'v>,
        leaf: &'a Leaf,
        index: &'a Index,
        walk: SpanWalk<'w, 'a>,
    ) -> Self {
        let memory = part.view.user.memory;
        let (scan, scratch) =
            (Scan::open(memory, index, &part.view.snapshot), Scratch::new(memory));
        Self { part, leaf, scan, walk, batch: FIRST_BATCH, verdicts: VecDeque::new(), scratch }
    }

    /// Whether the caller may see the walk's next row, which is at this address.
    pub fn passes(&mut self, address: Address) -> bool {
        if self.verdicts.is_empty() {
            self.judge_next_batch();
        }
        match self.verdicts.pop_front() {
            Some((scouted, passes)) if scouted == address => passes,
            _ => error::internal("two scans under one snapshot found different rows"),
        }
    }

    fn judge_next_batch(&mut self) {
        let next = || self.walk.next(&mut self.scan).map(|_| self.scan.address());
        let rows: Vec<Address> = std::iter::from_fn(next).take(self.batch).collect();
        let passes = self.scratch.run(|_| passing(self.part, self.leaf, &rows));
        self.verdicts.extend(rows.into_iter().zip(passes));
        self.batch = LARGEST_BATCH.min(self.batch * 4);
    }
}
