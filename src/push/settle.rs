//! Getting a batch written: whole if that works, and else without the changes that triage rejects, or in
//! the order that it finds.

use pg::{Spool, catch, deferred, session};

use super::answer::Answer;
use super::attempt::{Attempt, Results};
use super::batch::Batch;
use super::destination::Destination;
use super::order::{Order, Steps};
use super::sent::Op;
use super::setback::{Setback, Stage};
use super::standing::Standing;
use super::triage::{DeferredChecks, Triage, Verdicts};
use crate::error;

/// Triage is undone before the real write, and other transactions can get in between.
const MOST_ROUNDS: usize = 6;
/// To repeat the deferred checks after each change takes time in the square of their number.
const MOST_FOR_REPEATED_CHECKS: usize = 500;

/// Fills in the answer of each change, and gives the rows of those answers.
pub fn write_all<'a>(batch: &'a Batch<'a>, answers: &mut [Answer]) -> Spool<'a> {
    let before = Standing::now(batch.user, &batch.destinations);
    let push = Push { batch, before: &before, deferred: DeferredChecks::AtCommit };
    let results = if batch.request.is_atomic {
        push.round(&[]).unwrap_or_else(|setback| setback.raise(batch))
    } else {
        push.all_that_can_be()
    };
    for (index, answer) in results.answers {
        answers[batch.changes[index].position] = answer;
    }
    results.rows
}

struct Push<'p, 'a> {
    batch: &'a Batch<'a>,
    before: &'p Standing<'a>,
    deferred: DeferredChecks,
}

/// Where steps come from.
#[derive(Clone, Copy, PartialEq)]
enum Plan {
    Whole,
    OfTriage,
}

type Outcome<'a> = Result<Results<'a>, Setback<'a>>;

impl<'a> Push<'_, 'a> {
    fn all_that_can_be(mut self) -> Results<'a> {
        // Left to the commit, a deferred constraint would fail the push as a whole. But one that the
        // caller's own writes fail is not held against it.
        if session::rehearse(deferred::check_from_now_on).is_ok() {
            self.deferred = DeferredChecks::Immediate;
        }
        let (batch, mut barred) = (self.batch, Vec::new());
        let reject = |(index, failure)| batch.rejection(index, failure);
        for _ in 0..MOST_ROUNDS {
            let can_look_closer = self.deferred == DeferredChecks::Immediate
                && batch.changes.len() <= MOST_FOR_REPEATED_CHECKS;
            match self.round(&barred).map_err(|setback| setback.blamed(batch)) {
                Ok(mut results) => {
                    results.answers.extend(barred);
                    return results;
                }
                Err(Ok(blamed)) => barred.extend(blamed.into_iter().map(reject)),
                Err(Err(_)) if can_look_closer => self.deferred = DeferredChecks::AfterEachStep,
                Err(Err(failure)) => failure.raise(),
            }
        }
        error::push_unsettled()
    }

    fn round(&self, barred: &[(usize, Answer)]) -> Outcome<'a> {
        let (batch, barred) = (self.batch, barred.iter().map(|(index, _)| *index));
        let order = Order::without(batch, barred.clone());
        let setback = match self.try_whole(&order) {
            Err(setback) if self.needs_triage(&setback) => setback,
            outcome => return outcome,
        };
        let triage = Triage::new(Attempt::rehearsal(batch, self.before), &order, self.deferred);
        let Verdicts { steps, rejected, first_failure, failed } = triage.run();
        if let Some(found) = first_failure {
            // What failed for want of the first culprit is not the fault.
            let stands =
                setback.claims.is_empty() && setback.stage.culprit().is_some_and(|it| failed[it]);
            return Err(if stands && batch.request.is_atomic { setback } else { found });
        }
        // The rest should come to what they would have in a push of their own.
        let rest = Order::without(batch, barred.chain(rejected.iter().map(|(index, _)| *index)));
        let whole = (!rejected.is_empty()).then(|| self.try_whole(&rest).ok()).flatten();
        let mut results =
            whole.map_or_else(|| self.try_steps(&rest, &steps, Plan::OfTriage), Ok)?;
        results.answers.extend(rejected);
        Ok(results)
    }

    fn needs_triage(&self, setback: &Setback) -> bool {
        match setback.stage {
            Stage::Claims => self.batch.changes.iter().any(|change| change.op == Op::Delete),
            _ => !self.batch.request.is_atomic || setback.may_depend_on_others(self.batch),
        }
    }

    /// One change may free a unique value that a later one takes, and then only the client's order works.
    fn try_whole(&self, order: &Order) -> Outcome<'a> {
        let can_clash =
            || self.batch.destinations.iter().any(Destination::has_other_unique_indexes);
        match self.try_steps(order, &order.steps_by_key(self.batch), Plan::Whole) {
            Err(setback) if setback.is_clash() && can_clash() && order.by_key.len() > 1 => {
                self.try_steps(order, &order.steps_as_sent(self.batch), Plan::Whole)
            }
            outcome => outcome,
        }
    }

    fn try_steps(&self, order: &Order, steps: &Steps, plan: Plan) -> Outcome<'a> {
        let (batch, mut attempt) = (self.batch, Attempt::in_earnest(self.batch, self.before));
        let run = || {
            if !steps.iter().flatten().eq(&order.by_key) {
                attempt.lock(&order.by_key);
            }
            for step in steps {
                // A delete may take away a group that the push has given her.
                if step.iter().any(|&index| batch.changes[index].op == Op::Delete) {
                    attempt.check_claims();
                }
                attempt.step(step);
                if plan == Plan::Whole && step.len() > 1 {
                    attempt.require_no_missed_rows();
                }
            }
            attempt.require_claims_founded();
            if self.deferred != DeferredChecks::AtCommit {
                attempt.stage = Stage::Ending(None);
                deferred::try_checks();
            }
        };
        // The failure of an atomic push of one change is final, so that needs no subtransaction.
        let is_only_try = batch.request.is_atomic && batch.changes.len() < 2;
        match if is_only_try { catch(run) } else { session::in_subtransaction(run) } {
            Ok(()) => Ok(attempt.into_results()),
            Err(failure) if is_only_try => attempt.setback(failure).raise(batch),
            Err(failure) => Err(attempt.setback(failure)),
        }
    }
}
