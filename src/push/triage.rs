//! Finds out which changes of a push fail, and an order in which the rest do not. All of it is undone.
//!
//! The plain way is a subtransaction for each change. But a child may come before its parent, and some
//! changes hold only together, such as two rows that refer to each other. And more than 64 subtransactions
//! that are kept slow every snapshot in the cluster. So a change is rehearsed in a subtransaction that is
//! rolled back, and if it passes, is written again with none. One that others could cure waits for them.

use pg::{Scratch, deferred, session};

use super::answer::Answer;
use super::attempt::{Attempt, Setback, Stage};
use super::order::{Order, Steps};

/// Writes that may be spent on changes that have failed once: this many, and two for each change.
const EFFORT: usize = 20_000;

#[derive(Default)]
pub struct Verdicts {
    pub steps: Steps,
    pub rejected: Vec<(usize, Answer)>,
    /// What ended the triage early: any failure in an atomic push, and else one of a change that had passed.
    pub first_failure: Option<Setback>,
    /// For each change, whether it failed the last time that it was tried.
    pub failed: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Untried,
    /// It failed after this many steps, and with `is_late` only when its triggers fired.
    Waiting {
        steps: usize,
        is_late: bool,
    },
    Written,
    Rejected,
}

pub struct Triage<'p, 'a> {
    attempt: Attempt<'p, 'a>,
    order: &'p Order,
    /// As the order has it, less the changes that are barred.
    previous: Vec<Option<usize>>,
    states: Vec<State>,
    effort_left: usize,
    /// A rollback does not free the memory of the triggers that it interrupts.
    scratch: Scratch<'a>,
    verdicts: Verdicts,
}

/// `Err` ends the triage.
type Progress<T = ()> = Result<T, Setback>;

impl<'p, 'a> Triage<'p, 'a> {
    pub fn new(
        attempt: Attempt<'p, 'a>,
        order: &'p Order,
        barred: impl Iterator<Item = usize>,
    ) -> Self {
        let mut states = vec![State::Untried; order.by_key.len()];
        barred.for_each(|index| states[index] = State::Rejected);
        let mut previous = order.previous.clone();
        for index in 0..states.len() {
            if let Some(barred) = previous[index].filter(|&it| states[it] == State::Rejected) {
                previous[index] = previous[barred];
            }
        }
        let effort_left = EFFORT + 2 * states.len();
        let scratch = Scratch::new(attempt.batch.memory);
        Self {
            attempt,
            order,
            previous,
            states,
            effort_left,
            scratch,
            verdicts: Verdicts::default(),
        }
    }

    pub fn run(mut self, checks_deferred: bool) -> Verdicts {
        let outcome = session::rehearse(|| {
            if checks_deferred {
                deferred::check_from_now_on();
            }
            self.attempt.lock(&self.order.by_key);
            self.sort_out()
        });
        let outcome = outcome.unwrap_or_else(|failure| Err(self.attempt.setback(failure)));
        let failed = self.states.iter().map(|it| matches!(it, State::Waiting { .. })).collect();
        Verdicts { first_failure: outcome.err(), failed, ..self.verdicts }
    }

    fn sort_out(&mut self) -> Progress {
        self.sweep(0..self.states.len())?;
        while self.effort_left > 0 {
            // Backwards, for a chain that was sent with each child before its parent.
            let moved_on = self.sweep((0..self.states.len()).rev())?
                | self.sweep(0..self.states.len())?
                || self.untangle()?;
            if !moved_on {
                break;
            }
        }
        for index in 0..self.states.len() {
            if !self.is_decided(index) {
                self.try_step(&[index]).or_else(|setback| self.reject(index, setback))?;
            }
        }
        Ok(())
    }

    fn is_decided(&self, index: usize) -> bool {
        matches!(self.states[index], State::Written | State::Rejected)
    }

    /// Changes to one row keep their order.
    fn is_next_for_its_row(&self, index: usize) -> bool {
        self.previous[index].is_none_or(|previous| self.is_decided(previous))
    }

    /// Tries each change that has not failed since the last step. True if that has decided any.
    fn sweep(&mut self, indexes: impl Iterator<Item = usize>) -> Progress<bool> {
        let mut decided_any = false;
        self.spend(self.states.len() / 1000);
        for index in indexes {
            let is_due = match self.states[index] {
                State::Untried => true,
                State::Waiting { steps, .. } => steps < self.verdicts.steps.len() && self.spend(1),
                State::Written | State::Rejected => false,
            };
            if !is_due || !self.is_next_for_its_row(index) {
                continue;
            }
            match self.try_step(&[index]) {
                Ok(()) => {}
                Err(setback) if setback.may_depend_on_others(self.attempt.batch) => {
                    let is_late = !matches!(setback.stage, Stage::Writing(_));
                    self.states[index] =
                        State::Waiting { steps: self.verdicts.steps.len(), is_late };
                }
                Err(setback) => self.reject(index, setback)?,
            }
            decided_any |= self.is_decided(index);
        }
        Ok(decided_any)
    }

    /// Tries the changes that fail late all at once, and else rejects those that fail even with the others'
    /// rows in place. True if that has decided any.
    fn untangle(&mut self) -> Progress<bool> {
        let is_late =
            |index: &usize| matches!(self.states[*index], State::Waiting { is_late: true, .. });
        let mut tangle = Vec::from_iter((0..self.states.len()).filter(is_late));
        let count = tangle.len();
        if count == 0 || !self.spend(count) {
            return Ok(false);
        } else if self.try_step(&tangle).is_ok() {
            return Ok(true);
        } else if count * count > self.effort_left {
            return Ok(false);
        }
        for index in tangle.clone() {
            let others = Vec::from_iter(tangle.iter().copied().filter(|&other| other != index));
            self.spend(tangle.len());
            if let Err(setback) = self.rehearse(&others, &[index])
                && let Some(culprit) = setback.culprit().filter(|it| tangle.contains(it))
            {
                tangle.retain(|&other| other != culprit);
                self.reject(culprit, setback)?;
                if culprit != index {
                    break;
                }
            }
        }
        Ok(tangle.len() < count)
    }

    /// False, and nothing is left, if there was not that much.
    fn spend(&mut self, writes: usize) -> bool {
        let had_enough = writes <= self.effort_left;
        self.effort_left = self.effort_left.saturating_sub(writes);
        had_enough
    }

    /// Whether a step passes, in the presence of rows whose own triggers do not fire.
    fn rehearse(&mut self, unchecked: &[usize], step: &[usize]) -> Result<(), Setback> {
        let attempt = &mut self.attempt;
        let run = || {
            attempt.write(unchecked);
            attempt.forget_claims();
            attempt.step(step);
            attempt.check_claims();
        };
        let outcome = self.scratch.run(|_| session::rehearse(run));
        outcome.map_err(|failure| attempt.setback(failure))
    }

    fn try_step(&mut self, step: &[usize]) -> Result<(), Setback> {
        self.rehearse(&[], step)?;
        self.attempt.step(step);
        step.iter().for_each(|&index| self.states[index] = State::Written);
        self.verdicts.steps.push(step.to_vec());
        Ok(())
    }

    fn reject(&mut self, index: usize, setback: Setback) -> Progress {
        let batch = self.attempt.batch;
        if batch.request.is_atomic {
            return Err(setback);
        }
        let answer = Answer::rejected(*setback.failure, batch.changes[index].position);
        self.verdicts.rejected.push((index, answer));
        self.states[index] = State::Rejected;
        Ok(())
    }
}
