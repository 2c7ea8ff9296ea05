//! The order in which a batch is written.
//!
//! Rows are written, or else first locked, in the order of table and key, so that two pushes do not
//! deadlock. Foreign keys are checked at the end, so that this order cannot break them.

use std::cmp::Ordering;

use pg::{Failure, Scratch, SqlState, catch, session, spi};

use super::answer::Answer;
use super::batch::Batch;
use super::change::Op;
use super::destination::Destination;
use super::write::Writer;
use crate::error;

/// One change may free a unique value that a later one takes, and then only the client's order works.
/// If it does so through a cascade or a trigger, those must also fire change by change.
pub fn apply_in_an_order_that_works(batch: &Batch) -> Vec<Answer> {
    let mut key_order: Vec<usize> = (0..batch.changes.len()).collect();
    key_order.sort_by(|&left, &right| by_row(batch, left, right));
    let by_key = in_steps(batch, &key_order);
    let can_clash = batch.destinations.len() > 1
        || batch.destinations.iter().any(Destination::has_other_unique_indexes);
    if batch.changes.len() < 2 || !can_clash {
        return apply(batch, &key_order, &by_key);
    }
    let attempt = |steps: &[_]| session::in_subtransaction(|| apply(batch, &key_order, steps));
    match attempt(&by_key) {
        Ok(answers) => return answers,
        Err(failure) => drop(require_clash(failure)),
    }
    let mut as_sent = by_key.clone();
    let parents_first =
        |&index: &usize| (batch.destinations[batch.changes[index].destination].generation, index);
    as_sent.iter_mut().for_each(|step| step.sort_unstable_by_key(parents_first));
    let clash = match attempt(&as_sent) {
        Ok(answers) => return answers,
        Err(failure) => require_clash(failure),
    };
    let one_by_one: Vec<_> = (0..batch.changes.len()).map(|index| vec![index]).collect();
    match attempt(&one_by_one) {
        Ok(answers) => answers,
        // A broken foreign key would be this order's doing, and hide the real fault.
        Err(failure) if failure.is(SqlState::ERRCODE_FOREIGN_KEY_VIOLATION) => clash.raise(),
        Err(failure) => failure.raise(),
    }
}

/// Raises any failure that another order cannot cure.
fn require_clash(failure: Failure) -> Failure {
    let clashes = [SqlState::ERRCODE_UNIQUE_VIOLATION, SqlState::ERRCODE_EXCLUSION_VIOLATION];
    if clashes.into_iter().any(|state| failure.is(state)) { failure } else { failure.raise() }
}

fn by_row(batch: &Batch, left: usize, right: usize) -> Ordering {
    let [left, right] = [left, right].map(|index| &batch.changes[index]);
    let [destination, other] = [left, right].map(|change| &batch.destinations[change.destination]);
    let columns = destination.table.layout.key.iter().zip(left.key.iter().zip(&right.key));
    let mut orders = columns.map(|(column, (left, right))| left.compare(*right, column.collation));
    let by_key = || orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
    (destination.generation, destination.rank)
        .cmp(&(other.generation, other.rank))
        .then_with(by_key)
}

/// The changes' indexes in writing order, in steps. A step ends where a deleted row comes back, so
/// that the delete's cascades are over before anything is written under the new row.
fn in_steps(batch: &Batch, key_order: &[usize]) -> Vec<Vec<usize>> {
    let changes = &batch.changes;
    let mut undoes = vec![None; changes.len()];
    for (&first, &second) in key_order.iter().zip(key_order.iter().skip(1)) {
        let comes_back = changes[first].op == Op::Delete && changes[second].op == Op::Upsert;
        if comes_back && by_row(batch, first, second).is_eq() {
            undoes[second] = Some(first);
        }
    }
    let mut starts = vec![0];
    for (index, delete) in undoes.into_iter().enumerate() {
        if delete.is_some_and(|delete| Some(&delete) >= starts.last()) {
            starts.push(index);
        }
    }
    let mut steps = vec![Vec::new(); starts.len()];
    for &index in key_order {
        steps[starts.partition_point(|&start| start <= index) - 1].push(index);
    }
    steps
}

fn apply(batch: &Batch, key_order: &[usize], steps: &[Vec<usize>]) -> Vec<Answer> {
    let mut answers: Vec<Answer> = batch.changes.iter().map(|_| Answer::default()).collect();
    let mut scratch = Scratch::new(batch.memory);
    if !steps.iter().flatten().eq(key_order) {
        key_order.iter().for_each(|&index| at_change(&mut scratch, batch, index, |it| it.lock()));
    }
    for step in steps {
        spi::with_triggers_at_end(|| {
            for &index in step {
                answers[index] = at_change(&mut scratch, batch, index, |it| it.write());
            }
        });
    }
    answers
}

fn at_change<T>(scratch: &mut Scratch, batch: &Batch, index: usize, work: fn(Writer) -> T) -> T {
    session::check_interrupts();
    let change = &batch.changes[index];
    let destination = &batch.destinations[change.destination];
    let outcome = catch(|| scratch.run(|memory| work(Writer::new(memory, destination, change))));
    outcome.unwrap_or_else(|failure| error::in_change(failure, index, None))
}
