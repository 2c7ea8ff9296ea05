//! A failure of an attempt, and whose it is.

use pg::{Failure, SqlState};

use super::batch::Batch;
use super::claims::Claim;
use crate::error;

/// What was going on. Changes are known by their indexes.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Writing(usize),
    /// Triggers and foreign keys, at the end of a step. A step of one change has its index here.
    Ending(Option<usize>),
    Claims,
    /// An error here is the whole push's.
    Bookkeeping,
}

pub struct Setback<'a> {
    pub failure: Box<Failure>,
    pub stage: Stage,
    /// Those that proved unfounded, or else those of the change that failed. Their refusals take the place
    /// of the failure, which could tell of rows in a group that is not the user's.
    pub claims: Vec<Claim<'a>>,
}

impl Stage {
    pub fn culprit(self) -> Option<usize> {
        match self {
            Self::Writing(index) => Some(index),
            Self::Ending(index) => index,
            Self::Claims | Self::Bookkeeping => None,
        }
    }
}

impl Setback<'_> {
    pub fn is_clash(&self) -> bool {
        let clashes = [SqlState::ERRCODE_UNIQUE_VIOLATION, SqlState::ERRCODE_EXCLUSION_VIOLATION];
        clashes.into_iter().any(|state| self.failure.is(state))
    }

    /// Whether another change could cure it: by freeing a unique value, by bringing a row that a key or a
    /// trigger asks for, or by making the user a member.
    pub fn may_depend_on_others(&self, batch: &Batch) -> bool {
        let Stage::Writing(index) = self.stage else { return true };
        let is_refusal = self.failure.is(SqlState::ERRCODE_INSUFFICIENT_PRIVILEGE);
        self.is_clash()
            || !self.claims.is_empty()
            || is_refusal && batch.destination_of(&batch.changes[index]).has_conditional_rows()
    }

    /// The changes that it is known to be about, each with its failure. `Err` if there is none.
    pub fn blamed(self, batch: &Batch) -> Result<Vec<(usize, Failure)>, Failure> {
        let refusal = |claim: &Claim| Some((claim.change, claim.refusal(batch)?));
        let refusals = Vec::from_iter(self.claims.iter().filter_map(refusal));
        match self.stage.culprit() {
            _ if !refusals.is_empty() => Ok(refusals),
            Some(index) => Ok(vec![(index, *self.failure)]),
            None => Err(*self.failure),
        }
    }

    /// Fails the push.
    pub fn raise(self, batch: &Batch) -> ! {
        match self.blamed(batch).map(|mut blamed| blamed.swap_remove(0)) {
            Ok((index, failure)) => {
                error::about_change(failure, batch.changes[index].position).raise()
            }
            Err(failure) => failure.raise(),
        }
    }
}
