//! Finds out which changes of a push fail, and an order in which the rest do not. All of it is undone.
//!
//! The plain way is a subtransaction for each change. But a child may come before its parent, and some
//! changes hold only together, such as two rows that refer to each other. And more than 64 subtransactions
//! that are kept slow every snapshot in the cluster. So a change is rehearsed in a subtransaction that is
//! rolled back, and if it passes, is written again with none. One that others could cure waits for them.

use pg::{Scratch, SqlState, deferred, session};
use rustc_hash::FxHashSet;

use super::answer::Answer;
use super::attempt::Attempt;
use super::claims::Claim;
use super::order::{Order, Steps};
use super::setback::{Setback, Stage};

/// Writes that may be spent on changes that have failed once: this many, and two for each change.
const EFFORT: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
pub enum DeferredChecks {
    AtCommit,
    /// Each runs once, in the step that calls for it.
    Immediate,
    /// All run again, for a trigger on one row that a later change to another makes fail.
    AfterEachStep,
}

#[derive(Default)]
pub struct Verdicts<'a> {
    pub steps: Steps,
    pub rejected: Vec<(usize, Answer)>,
    /// What ended the triage early: any failure in an atomic push, and else one of a change that had passed.
    pub first_failure: Option<Setback<'a>>,
    /// For each change, whether it failed the last time that it was tried.
    pub failed: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    /// It failed after this many steps.
    Waiting {
        steps: usize,
        on: Obstacle,
    },
    Decided,
}

#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    /// It could not be written at all.
    Write,
    ForeignKey,
    OtherTrigger,
}

pub struct Triage<'p, 'a> {
    attempt: Attempt<'p, 'a>,
    order: &'p Order,
    deferred: DeferredChecks,
    states: Vec<State>,
    effort_left: usize,
    /// A rollback does not free the memory of the triggers that it interrupts.
    scratch: Scratch<'a>,
    /// Those of the rejected changes.
    claims: Vec<Claim<'a>>,
    verdicts: Verdicts<'a>,
}

/// `Err` ends the triage.
type Progress<'a, T = ()> = Result<T, Setback<'a>>;

impl<'p, 'a> Triage<'p, 'a> {
    pub fn new(attempt: Attempt<'p, 'a>, order: &'p Order, deferred: DeferredChecks) -> Self {
        let mut states = vec![State::Decided; attempt.batch.changes.len()];
        order.by_key.iter().for_each(|&index| states[index] = State::Untried);
        let (effort_left, scratch) =
            (EFFORT + 2 * states.len(), Scratch::new(attempt.batch.memory));
        let (claims, verdicts) = Default::default();
        Self { attempt, order, deferred, states, effort_left, scratch, claims, verdicts }
    }

    pub fn run(mut self) -> Verdicts<'a> {
        let outcome = session::rehearse(|| {
            if self.deferred == DeferredChecks::Immediate {
                deferred::check_from_now_on();
            }
            // Under an id of their own. A Postgres with assertions can stop if one id locks a row, and
            // updates it after an update that was rolled back.
            let locked = session::in_subtransaction(|| self.attempt.lock(&self.order.by_key));
            locked.unwrap_or_else(|failure| failure.raise());
            let first_failure = self.sort_out().err();
            self.hide_errors_from_other_groups(first_failure)
        });
        let first_failure = outcome.unwrap_or_else(|failure| Some(self.attempt.setback(failure)));
        let failed = self.states.iter().map(|it| matches!(it, State::Waiting { .. })).collect();
        Verdicts { first_failure, failed, ..self.verdicts }
    }

    fn sort_out(&mut self) -> Progress<'a> {
        let all = 0..self.states.len();
        self.sweep(all.clone())?;
        // Each turn looks at every change, so it costs something even if it writes none.
        while self.spend(all.len() / 100) {
            let tangle = self.tangle();
            if !tangle.is_empty() && self.spend(tangle.len()) && self.try_step(&tangle).is_ok() {
                continue;
            }
            let undecided = self.undecided();
            // Backwards too, for a chain that was sent with each child before its parent.
            self.sweep(all.clone().rev())?;
            self.sweep(all.clone())?;
            let tangle = self.tangle();
            if tangle.len() > 1 && [undecided, tangle.len()].contains(&self.undecided()) {
                self.reject_culprits_in(&tangle)?;
            }
            if self.undecided() == undecided {
                break;
            }
        }
        for index in all {
            if self.states[index] != State::Decided {
                self.try_step(&[index]).or_else(|setback| self.reject(index, setback))?;
            }
        }
        Ok(())
    }

    fn undecided(&self) -> usize {
        self.states.iter().filter(|&&state| state != State::Decided).count()
    }

    /// The changes that can be written, and that may fail only for want of each other.
    fn tangle(&self) -> Vec<usize> {
        let batch = self.attempt.batch;
        let waits_on = |index: usize, obstacle| matches!(self.states[index], State::Waiting { on, .. } if on == obstacle);
        let is_late = |&it: &usize| {
            waits_on(it, Obstacle::ForeignKey) || waits_on(it, Obstacle::OtherTrigger)
        };
        let late = Vec::from_iter((0..self.states.len()).filter(is_late));
        let table_of = |&index: &usize| &batch.destination_of(&batch.changes[index]).table;
        let tables = FxHashSet::from_iter(late.iter().map(|index| table_of(index).oid()));
        let is_tied = |index: &usize| {
            waits_on(*index, Obstacle::OtherTrigger)
                || table_of(index).references.iter().any(|it| tables.contains(it))
        };
        if late.iter().any(is_tied) { late } else { Vec::new() }
    }

    /// Tries each change that has not failed since the last step. Those to one row keep their order.
    fn sweep(&mut self, indexes: impl Iterator<Item = usize>) -> Progress<'a> {
        for index in indexes {
            let is_next =
                self.order.previous[index].is_none_or(|it| self.states[it] == State::Decided);
            let is_due = match self.states[index] {
                State::Untried => is_next,
                State::Waiting { steps, .. } => steps < self.verdicts.steps.len() && self.spend(1),
                State::Decided => false,
            };
            match if is_due { self.try_step(&[index]) } else { Ok(()) } {
                Ok(()) => {}
                Err(setback) if setback.may_depend_on_others(self.attempt.batch) => {
                    let on = match setback.stage {
                        Stage::Writing(_) => Obstacle::Write,
                        _ if setback.failure.is(SqlState::ERRCODE_FOREIGN_KEY_VIOLATION) => {
                            Obstacle::ForeignKey
                        }
                        _ => Obstacle::OtherTrigger,
                    };
                    self.states[index] = State::Waiting { steps: self.verdicts.steps.len(), on };
                }
                Err(setback) => self.reject(index, setback)?,
            }
        }
        Ok(())
    }

    /// Rejects those that fail even with all other rows of the tangle in place. It tries each half of the
    /// part beside the other half, whose own triggers do not fire.
    fn reject_culprits_in(&mut self, part: &[usize]) -> Progress<'a> {
        let (left, right) = part.split_at(part.len() / 2);
        for halves in [[left, right], [right, left]] {
            let is_left = |index: &usize| self.states[*index] != State::Decided;
            let [half, others] =
                halves.map(|it| Vec::from_iter(it.iter().copied().filter(is_left)));
            if half.is_empty() || !self.spend(part.len()) {
                continue;
            }
            let outcome = session::rehearse(|| {
                self.attempt.write(&others);
                match (self.rehearse(&half), half.as_slice()) {
                    (Ok(()), _) => Ok(()),
                    (Err(setback), &[culprit]) => self.reject(culprit, setback),
                    (Err(_), _) => self.reject_culprits_in(&half),
                }
            });
            match outcome.map_err(|failure| self.attempt.setback(failure)) {
                Ok(progress) => progress?,
                // Two of the others clash.
                Err(setback) if let Some(culprit) = setback.stage.culprit() => {
                    self.reject(culprit, setback)?
                }
                Err(setback) => return Err(setback),
            }
        }
        Ok(())
    }

    /// False, and nothing is left, if there was not that much.
    fn spend(&mut self, writes: usize) -> bool {
        let had_enough = writes < self.effort_left;
        self.effort_left = self.effort_left.saturating_sub(writes);
        had_enough
    }

    /// Claims are left to the real write, which checks all of them at once.
    fn rehearse(&mut self, step: &[usize]) -> Progress<'a> {
        let Self { attempt, deferred, .. } = self;
        attempt.claims.open.take();
        let run = || {
            attempt.step(step);
            if *deferred == DeferredChecks::AfterEachStep {
                deferred::try_checks();
            }
        };
        let outcome = self.scratch.run(|_| session::rehearse(run));
        outcome.map_err(|failure| attempt.setback(failure))
    }

    fn try_step(&mut self, step: &[usize]) -> Progress<'a> {
        self.rehearse(step)?;
        self.attempt.step(step);
        step.iter().for_each(|&index| self.states[index] = State::Decided);
        self.verdicts.steps.push(step.to_vec());
        Ok(())
    }

    fn reject(&mut self, index: usize, setback: Setback<'a>) -> Progress<'a> {
        let batch = self.attempt.batch;
        if batch.request.is_atomic {
            return Err(setback);
        }
        self.claims.extend(setback.claims);
        self.verdicts.rejected.push(batch.rejection(index, *setback.failure));
        self.states[index] = State::Decided;
        Ok(())
    }

    /// A change keeps its own error only if its group has turned out to be the user's.
    fn hide_errors_from_other_groups(
        &mut self,
        first_failure: Option<Setback<'a>>,
    ) -> Option<Setback<'a>> {
        let Self { attempt, claims, verdicts, .. } = self;
        let mut unfounded = |claims| {
            attempt.claims.open.replace(claims);
            attempt.check_claims();
            attempt.claims.open.take()
        };
        if let Some(setback) = first_failure {
            return Some(Setback { claims: unfounded(setback.claims), ..setback });
        }
        // Of two answers to one change, the later counts.
        for claim in unfounded(std::mem::take(claims)) {
            let refusal = claim.refusal(attempt.batch);
            verdicts.rejected.extend(refusal.map(|it| attempt.batch.rejection(claim.change, it)));
        }
        None
    }
}
