//! The order in which a batch is written.
//!
//! Rows are written, or else first locked, in the order of table and key, so that two pushes do not
//! deadlock. Foreign keys are checked at the end, so that this order cannot break them.

use std::cmp::Ordering;

use super::change::{Batch, Change, Destination, Op};
use super::write::{self, Answer};
use crate::error;
use crate::pg::session::{self, Scratch};
use crate::pg::{Failure, SqlState, catch, spi};

/// One change may free a unique value that a later one takes, and then only the client's order works.
/// If it does so through a cascade or a trigger, those must also fire change by change.
pub fn apply_in_an_order_that_works(batch: &Batch) -> Vec<Answer> {
    let mut key_order: Vec<usize> = (0..batch.changes.len()).collect();
    key_order.sort_by(|&left, &right| by_row(batch, left, right));
    let by_key = in_steps(batch, &key_order);
    if batch.changes.len() < 2
        || (batch.destinations.len() < 2 && !batch.has_other_unique_indexes())
    {
        return apply(batch, &key_order, &by_key);
    }
    let attempt =
        |steps: &[Vec<usize>]| session::in_subtransaction(|| apply(batch, &key_order, steps));
    let require_clash = |failure: Failure| {
        let clashes = [SqlState::ERRCODE_UNIQUE_VIOLATION, SqlState::ERRCODE_EXCLUSION_VIOLATION];
        if clashes.into_iter().any(|state| failure.is(state)) { failure } else { failure.raise() }
    };
    attempt(&by_key)
        .map_err(require_clash)
        .or_else(|_| {
            let mut as_sent = by_key.clone();
            as_sent.iter_mut().for_each(|step| step.sort_unstable());
            attempt(&as_sent).map_err(require_clash)
        })
        .or_else(|clash| {
            let one_by_one: Vec<_> = (0..batch.changes.len()).map(|index| vec![index]).collect();
            // A broken foreign key would be this order's doing, and hide the real fault.
            attempt(&one_by_one).map_err(|failure| {
                if failure.is(SqlState::ERRCODE_FOREIGN_KEY_VIOLATION) { clash } else { failure }
            })
        })
        .unwrap_or_else(|failure| failure.raise())
}

fn by_row(batch: &Batch, left: usize, right: usize) -> Ordering {
    let [left, right] = [left, right].map(|index| &batch.changes[index]);
    let [destination, other] = [left, right].map(|change| &batch.destinations[change.destination]);
    let columns = destination.table.layout.key.iter().zip(left.key.iter().zip(&right.key));
    let mut orders = columns.map(|(column, (left, right))| left.compare(*right, column.collation));
    destination
        .rank
        .cmp(&other.rank)
        .then_with(|| orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal))
}

/// The changes' indexes in writing order, in steps. A step ends where a deleted row comes back, so
/// that the delete's cascades are over before anything is written under the new row.
fn in_steps(batch: &Batch, key_order: &[usize]) -> Vec<Vec<usize>> {
    let changes = &batch.changes;
    let mut undoes = vec![None; changes.len()];
    for pair in key_order.windows(2) {
        let (first, second) = (&changes[pair[0]], &changes[pair[1]]);
        if first.op == Op::Delete
            && second.op == Op::Upsert
            && by_row(batch, pair[0], pair[1]).is_eq()
        {
            undoes[pair[1]] = Some(pair[0]);
        }
    }
    let mut starts = vec![0];
    for (index, delete) in undoes.into_iter().enumerate() {
        if delete.is_some_and(|delete| Some(&delete) >= starts.last()) {
            starts.push(index);
        }
    }
    let mut steps = vec![Vec::new(); starts.len()];
    key_order
        .iter()
        .for_each(|&index| steps[starts.partition_point(|&start| start <= index) - 1].push(index));
    steps
}

fn apply(batch: &Batch, key_order: &[usize], steps: &[Vec<usize>]) -> Vec<Answer> {
    let mut answers: Vec<Answer> = batch.changes.iter().map(|_| Answer::default()).collect();
    let mut scratch = Scratch::default();
    if !steps.iter().flatten().eq(key_order) {
        key_order.iter().for_each(|&index| scratch.run(|| at_change(batch, index, write::lock)));
    }
    for step in steps {
        spi::with_triggers_at_end(|| {
            for &index in step {
                answers[index] = scratch.run(|| at_change(batch, index, write::write));
            }
        });
    }
    answers
}

fn at_change<T>(batch: &Batch, index: usize, work: fn(&Destination, &Change) -> T) -> T {
    session::check_interrupts();
    let change = &batch.changes[index];
    let destination = &batch.destinations[change.destination];
    catch(|| work(destination, change)).unwrap_or_else(|mut failure| {
        // Postgres puts the row, or the clashing values, in the detail.
        if failure.is_in_class_of(SqlState::ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
            && destination.has_unpublished_columns()
        {
            failure.detail = None;
        }
        error::in_change(failure, index, None)
    })
}
