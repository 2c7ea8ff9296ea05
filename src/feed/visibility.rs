//! Policies for a scan that runs below the executor: a scout walks ahead over the same rows, and
//! asks the executor about a batch of them at a time.

use std::collections::VecDeque;

use pg::{Address, Oid, Scan, Scratch, Snapshot, policy};

use super::view::View;
use crate::error;
use crate::model::{Leaf, SpanWalk, Table};

const FIRST_BATCH: usize = 16;
const LARGEST_BATCH: usize = 512;

pub struct Scout<'w, 'a> {
    table: &'a Table,
    leaf: Oid,
    snapshot: &'a Snapshot,
    scan: Scan<'a>,
    walk: SpanWalk<'w, 'a>,
    batch: usize,
    verdicts: VecDeque<(Address, bool)>,
    scratch: Scratch<'a>,
}

impl<'w, 'a> Scout<'w, 'a> {
    pub fn new(view: &'a View, table: &'a Table, leaf: &'a Leaf, walk: SpanWalk<'w, 'a>) -> Self {
        let (snapshot, scratch) = (&view.snapshot, Scratch::new(view.user.memory));
        let scan = Scan::open(view.user.memory, &leaf.by_version.index, snapshot);
        let (leaf, verdicts) = (leaf.oid, VecDeque::new());
        Self { table, leaf, snapshot, scan, walk, batch: FIRST_BATCH, verdicts, scratch }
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
        let plan = self.table.plans.get(b"policy", || policy::prepare(&self.table.sql_name));
        let passes = self.scratch.run(|_| policy::passing(&plan, self.snapshot, self.leaf, &rows));
        self.verdicts.extend(rows.into_iter().zip(passes));
        self.batch = LARGEST_BATCH.min(self.batch * 4);
    }
}
