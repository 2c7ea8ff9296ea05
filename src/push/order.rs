//! The orders in which a batch can be written.
//!
//! Rows are written, or else first locked, in the order of table and key, so that two pushes do not
//! deadlock. Foreign keys are checked at the end of a step, so that this order cannot break them.

use std::cmp::Ordering;

use rustc_hash::FxHashSet;

use super::batch::Batch;
use super::sent::Op;

/// Indexes of changes. AFTER triggers fire at the end of each step.
pub type Steps = Vec<Vec<usize>>;

/// That of the changes which have not been rejected.
pub struct Order {
    pub by_key: Vec<usize>,
    /// For each change, the one before it that has the same row.
    pub previous: Vec<Option<usize>>,
}

impl Order {
    pub fn without(batch: &Batch, rejected: impl Iterator<Item = usize>) -> Self {
        let rejected = FxHashSet::from_iter(rejected);
        let mut by_key =
            Vec::from_iter((0..batch.changes.len()).filter(|it| !rejected.contains(it)));
        by_key.sort_by(|&left, &right| by_row(batch, left, right));
        let mut previous = vec![None; batch.changes.len()];
        for (&first, &second) in by_key.iter().zip(by_key.iter().skip(1)) {
            previous[second] = by_row(batch, first, second).is_eq().then_some(first);
        }
        Self { by_key, previous }
    }

    /// A step ends where a deleted row comes back, so that the delete's cascades are over before anything
    /// is written under the new row.
    pub fn steps_by_key(&self, batch: &Batch) -> Steps {
        let (mut starts, mut last_delete) = (vec![0], vec![None; batch.changes.len()]);
        for (index, change) in batch.changes.iter().enumerate() {
            let delete = self.previous[index].and_then(|earlier| last_delete[earlier]);
            last_delete[index] = if change.op == Op::Delete { Some(index) } else { delete };
            let comes_back = matches!(change.op, Op::Upsert | Op::Insert);
            if comes_back && delete.is_some_and(|delete| Some(&delete) >= starts.last()) {
                starts.push(index);
            }
        }
        let mut steps = vec![Vec::new(); starts.len()];
        for &index in &self.by_key {
            steps[starts.partition_point(|&start| start <= index) - 1].push(index);
        }
        steps
    }

    /// The same steps, each in the order sent, but with parents first.
    pub fn steps_as_sent(&self, batch: &Batch) -> Steps {
        let generation = |index: usize| batch.destination_of(&batch.changes[index]).rank.generation;
        let mut steps = self.steps_by_key(batch);
        steps.iter_mut().for_each(|step| step.sort_unstable_by_key(|&it| (generation(it), it)));
        steps
    }
}

/// Rows whose keys are yet to be made come last in their table, as they were sent.
fn by_row(batch: &Batch, left: usize, right: usize) -> Ordering {
    let [one, other] = [left, right].map(|index| &batch.changes[index]);
    let to = batch.destination_of(one);
    let by_key = || match (one.key.whole(), other.key.whole()) {
        (Some(one), Some(other)) => {
            let parts = to.table.layout.key.iter().zip(one.iter().zip(other));
            let mut orders = parts.map(|(column, (l, r))| l.compare(*r, column.collation));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        }
        (one, other) => (one.is_none(), left).cmp(&(other.is_none(), right)),
    };
    to.rank.cmp(&batch.destination_of(other).rank).then_with(by_key)
}
