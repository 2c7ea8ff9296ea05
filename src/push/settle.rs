//! Getting a batch written: whole if that works, and else in the order that triage finds, and without
//! the changes that it rejects.

use pg::{Spool, catch, deferred, session};

use super::answer::Answer;
use super::attempt::{Attempt, Results, Setback, Stage};
use super::batch::Batch;
use super::destination::Destination;
use super::order::{Order, Steps};
use super::standing::Standing;
use super::triage::{Triage, Verdicts};
use crate::error;

/// Triage is undone before the real write, and other transactions can get in between.
const MOST_ROUNDS: usize = 5;

/// Fills in the answer of each change, and gives the rows of those answers.
pub fn write_all<'a>(batch: &'a Batch<'a>, answers: &mut [Answer]) -> Spool<'a> {
    let before = Standing::now(batch.user, &batch.destinations);
    // A deferred check that the caller's own writes fail is not held against the push.
    let checks_deferred =
        !batch.request.is_atomic && session::rehearse(deferred::check_from_now_on).is_ok();
    let push = Push { batch, before: &before, order: Order::of(batch), checks_deferred };
    let results = match push.try_whole() {
        Ok(results) => results,
        Err(setback) if batch.request.is_atomic => push.all_or_nothing(setback),
        Err(_) => push.all_that_can_be(),
    };
    for (index, answer) in results.answers {
        answers[batch.changes[index].position] = answer;
    }
    results.rows
}

struct Push<'p, 'a> {
    batch: &'a Batch<'a>,
    before: &'p Standing<'a>,
    order: Order,
    /// Left to the commit, a deferred constraint would fail a push that is not atomic as a whole.
    checks_deferred: bool,
}

impl<'p, 'a> Push<'p, 'a> {
    /// One change may free a unique value that a later one takes, and then only the client's order works.
    fn try_whole(&self) -> Result<Results<'a>, Setback> {
        let batch = self.batch;
        let can_clash = batch.destinations.iter().any(Destination::has_other_unique_indexes);
        match self.try_steps(&self.order.steps_by_key(batch)) {
            Err(setback) if setback.is_clash() && can_clash && batch.changes.len() > 1 => {
                self.try_steps(&self.order.steps_as_sent(batch))
            }
            outcome => outcome,
        }
    }

    /// Triage finds an order that works, or else the change that a foreign key's failure is due to.
    fn all_or_nothing(&self, setback: Setback) -> Results<'a> {
        let is_final = matches!(setback.stage, Stage::Claims(_))
            || self.batch.changes.len() < 2
            || !setback.may_depend_on_others(self.batch);
        if is_final {
            setback.raise(self.batch);
        }
        let Verdicts { steps, first_failure, failed, .. } = self.triage(&[]);
        match first_failure {
            // What failed for want of this change is not the fault.
            Some(_) if setback.culprit().is_some_and(|it| failed[it]) => setback.raise(self.batch),
            Some(setback) => setback.raise(self.batch),
            None => self.try_steps(&steps).unwrap_or_else(|setback| setback.raise(self.batch)),
        }
    }

    fn all_that_can_be(&self) -> Results<'a> {
        let mut barred: Vec<(usize, Answer)> = Vec::new();
        for _ in 0..MOST_ROUNDS {
            let Verdicts { steps, rejected, first_failure, .. } = self.triage(&barred);
            let setback = match first_failure.map_or_else(|| self.try_steps(&steps), Err) {
                Ok(mut results) => {
                    results.answers.extend(barred.into_iter().chain(rejected));
                    return results;
                }
                Err(setback) => setback,
            };
            for (index, failure) in setback.blamed(self.batch) {
                barred.push((index, Answer::rejected(failure, self.batch.changes[index].position)));
            }
        }
        error::push_unsettled()
    }

    fn triage(&self, barred: &[(usize, Answer)]) -> Verdicts {
        let attempt = Attempt::rehearsal(self.batch, self.before);
        Triage::new(attempt, &self.order, barred.iter().map(|(index, _)| *index))
            .run(self.checks_deferred)
    }

    fn try_steps(&self, steps: &Steps) -> Result<Results<'a>, Setback> {
        let mut attempt = Attempt::in_earnest(self.batch, self.before);
        let run = || {
            if !steps.iter().flatten().eq(&self.order.by_key) {
                attempt.lock(&self.order.by_key);
            }
            steps.iter().for_each(|step| attempt.step(step));
            attempt.check_claims();
            if self.checks_deferred {
                attempt.stage = Stage::Ending(None);
                session::rehearse(deferred::check_from_now_on).unwrap_or_else(|it| it.raise());
            }
        };
        // The failure of an atomic push of one change is final, so that needs no subtransaction.
        let is_only_try = self.batch.request.is_atomic && self.batch.changes.len() < 2;
        match if is_only_try { catch(run) } else { session::in_subtransaction(run) } {
            Ok(()) => Ok(attempt.into_results()),
            Err(failure) if is_only_try => attempt.setback(failure).raise(self.batch),
            Err(failure) => Err(attempt.setback(failure)),
        }
    }
}
