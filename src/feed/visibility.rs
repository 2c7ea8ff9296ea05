//! Policies for a scan that runs below the executor: a scout walks ahead over the same rows, and
//! asks the executor about a batch of them at a time.

use std::collections::VecDeque;

use super::spans::SpanWalk;
use crate::error;
use crate::pg::policy::{self, Address};
use crate::pg::session::Scratch;
use crate::pg::{Lock, Scan, Snapshot};
use crate::tracking::{Leaf, Table};

const FIRST_BATCH: usize = 16;
const LARGEST_BATCH: usize = 512;

pub struct Scout<'w, 'a> {
    table: &'a Table,
    leaf: &'a Leaf,
    snapshot: &'a Snapshot,
    scan: Scan<'a>,
    walk: SpanWalk<'w, 'a>,
    batch: usize,
    verdicts: VecDeque<(Address, bool)>,
    scratch: Scratch,
}

impl<'w, 'a> Scout<'w, 'a> {
    pub fn new(
        table: &'a Table,
        leaf: &'a Leaf,
        snapshot: &'a Snapshot,
        walk: SpanWalk<'w, 'a>,
    ) -> Self {
        let scan = Scan::open(&leaf.sync_index, snapshot, Lock::Held);
        Self {
            table,
            leaf,
            snapshot,
            scan,
            walk,
            batch: FIRST_BATCH,
            verdicts: VecDeque::new(),
            scratch: Scratch::default(),
        }
    }

    /// Whether the caller may see the walk's next row, which is at this address.
    pub fn passes(&mut self, address: Address) -> bool {
        if self.verdicts.is_empty() {
            let next = || self.walk.next(&mut self.scan).map(|_| self.scan.address());
            let addresses: Vec<Address> = std::iter::from_fn(next).take(self.batch).collect();
            let plan = self.table.plans.get(b"policy", || policy::prepare(&self.table.sql_name));
            let passing = self
                .scratch
                .run(|| policy::passing(&plan, self.snapshot, self.leaf.oid, &addresses));
            self.verdicts.extend(addresses.into_iter().zip(passing));
            self.batch = LARGEST_BATCH.min(self.batch * 4);
        }
        match self.verdicts.pop_front() {
            Some((scouted, passes)) if scouted == address => passes,
            _ => error::mismatched_install(),
        }
    }
}
