//! Writing some of a batch's changes, and knowing whom to blame if that fails.

use pg::{Buffer, Failure, Memory, Scratch, Spool, SqlState, Value, catch, session, spi};

use super::access::{self, Access, Claim};
use super::answer::{Allowance, Answer};
use super::batch::Batch;
use super::change::Change;
use super::standing::Standing;
use super::write::{self, Writer, Written};
use crate::error;

/// What was going on. Changes are known by their indexes.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Writing(usize),
    /// Triggers and foreign keys, at the end of a step. A step of one change has its index here.
    Ending(Option<usize>),
    /// With the first change whose claim is unfounded.
    Claims(usize),
    /// An error here is the whole push's.
    Bookkeeping,
}

pub struct Setback {
    pub failure: Box<Failure>,
    pub stage: Stage,
    /// Each change whose claim is unfounded, with the place of its owner column.
    unfounded: Vec<(usize, usize)>,
}

impl Setback {
    pub fn culprit(&self) -> Option<usize> {
        match self.stage {
            Stage::Writing(index) | Stage::Claims(index) => Some(index),
            Stage::Ending(index) => index,
            Stage::Bookkeeping => None,
        }
    }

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
            || is_refusal && batch.destination_of(&batch.changes[index]).has_conditional_rows()
    }

    /// All changes that it is known to be about, each with its failure.
    pub fn blamed(self, batch: &Batch) -> Vec<(usize, Failure)> {
        let refusal = |&(index, place): &(usize, usize)| {
            let to = batch.destination_of(&batch.changes[index]);
            Some((index, catch(|| access::refuse_owner(to, place)).err()?))
        };
        match self.stage {
            Stage::Claims(_) => self.unfounded.iter().filter_map(refusal).collect(),
            _ => Vec::from_iter(self.culprit().zip(Some(*self.failure))),
        }
    }

    pub fn raise(self, batch: &Batch) -> ! {
        match self.culprit() {
            Some(index) => batch.fail(index, *self.failure),
            None => self.failure.raise(),
        }
    }
}

/// The answers to changes, with their indexes, and the rows of those answers.
pub struct Results<'a> {
    pub answers: Vec<(usize, Answer)>,
    pub rows: Spool<'a>,
    allowance: Allowance,
}

pub struct Attempt<'p, 'a> {
    pub batch: &'a Batch<'a>,
    before: &'p Standing<'a>,
    scratch: Scratch<'a>,
    pub stage: Stage,
    /// With the index of each one's change. After a failure of `check_claims`, those that are unfounded.
    claims: Vec<(usize, Claim<'a>)>,
    is_rehearsal: bool,
    results: Results<'a>,
}

impl<'p, 'a> Attempt<'p, 'a> {
    /// It must be made outside the subtransaction that it runs in.
    pub fn in_earnest(batch: &'a Batch<'a>, before: &'p Standing<'a>) -> Self {
        let (scratch, rows) = (Scratch::new(batch.memory), Spool::new(batch.memory));
        let results = Results { answers: Vec::new(), rows, allowance: Allowance::default() };
        let (stage, claims) = (Stage::Bookkeeping, Vec::new());
        Self { batch, before, scratch, stage, claims, is_rehearsal: false, results }
    }

    /// One that keeps no answers.
    pub fn rehearsal(batch: &'a Batch<'a>, before: &'p Standing<'a>) -> Self {
        Self { is_rehearsal: true, ..Self::in_earnest(batch, before) }
    }

    pub fn into_results(self) -> Results<'a> {
        self.results
    }

    /// For an error that has just come out of this attempt. Raises one that is no change's fault.
    pub fn setback(&mut self, failure: Failure) -> Setback {
        let claims = self.claims.iter().filter(|_| matches!(self.stage, Stage::Claims(_)));
        let unfounded = claims.map(|&(index, (place, _))| (index, place)).collect();
        let setback = Setback { failure: Box::new(failure), stage: self.stage, unfounded };
        // What is raised here may be caught once more, further out.
        let stage = std::mem::replace(&mut self.stage, Stage::Bookkeeping);
        if stage == Stage::Bookkeeping || error::is_no_fault_of_a_change(&setback.failure) {
            setback.raise(self.batch);
        }
        setback
    }

    pub fn lock(&mut self, changes: &[usize]) {
        for &index in changes {
            self.at_change(index, |access, change| _ = write::lock(access, change));
        }
    }

    fn at_change<T>(&mut self, index: usize, work: impl FnOnce(Access, &Change) -> T) -> T {
        self.stage = Stage::Writing(index);
        session::check_interrupts();
        let (change, before) = (&self.batch.changes[index], self.before);
        let to = self.batch.destination_of(change);
        self.scratch.run(|memory| work(Access { memory, to, before }, change))
    }

    /// Writes the changes, and then fires their AFTER triggers.
    pub fn step(&mut self, changes: &[usize]) {
        spi::with_triggers_at_end(|| {
            self.write(changes);
            self.stage = Stage::Ending(if let [only] = changes { Some(*only) } else { None });
        });
    }

    /// The caller collects the AFTER triggers.
    pub fn write(&mut self, changes: &[usize]) {
        let (batch, mut json) = (self.batch, Buffer::default());
        for &index in changes {
            let (mut answer, claims) = self.at_change(index, |access, change| {
                let written = Writer::new(access, change, batch.request.dates()).write();
                (
                    answer_to(access, change, &written, &mut json),
                    kept(batch.memory, &written.claims),
                )
            });
            self.claims.extend(claims.into_iter().map(|claim| (index, claim)));
            if self.is_rehearsal {
                continue;
            }
            self.stage = Stage::Bookkeeping;
            let Results { answers, rows, allowance } = &mut self.results;
            if batch.request.wants_rows && !json.is_empty() {
                allowance.spend(json.len());
                answer.row = Some(rows.add(&json));
            }
            answers.push((index, answer));
        }
    }

    pub fn forget_claims(&mut self) {
        self.claims.clear();
    }

    /// Raises unless the user has each group that a row was put in since the claims were last forgotten.
    pub fn check_claims(&mut self) {
        if self.claims.is_empty() {
            return;
        }
        let Self { batch, claims, scratch, stage, .. } = self;
        let destination = |index: usize| batch.destination_of(&batch.changes[index]);
        *stage = Stage::Bookkeeping;
        scratch.run(|memory| {
            let user = batch.user.within(memory);
            let after = Standing::now(&user, &batch.destinations);
            claims
                .retain(|&(it, (place, group))| !after.may_write_to(destination(it), place, group));
        });
        if let Some(&(index, (place, _))) = claims.first() {
            *stage = Stage::Claims(index);
            access::refuse_owner(destination(index), place);
        }
    }
}

fn kept<'a>(memory: Memory<'a>, claims: &[Claim]) -> Vec<Claim<'a>> {
    claims.iter().map(|&(place, group)| (place, group.copied(memory))).collect()
}

/// It leaves the row in `json`, or nothing. That is written even if nobody wants it, so that a value which
/// cannot become JSON stops its writer and not its readers.
fn answer_to(access: Access, change: &Change, written: &Written, json: &mut Buffer) -> Answer {
    let (to, mut answer) =
        (access.to, Answer { outcome: written.outcome.clone(), ..Answer::default() });
    json.clear();
    let Some(row) = &written.row else { return answer };
    let key = row.key();
    let is_as_pushed =
        |(place, part): (usize, &Value)| Value::same_image(change.key.part(place), Some(*part));
    if !key.iter().enumerate().all(is_as_pushed) {
        answer.key = Some(pg::heap::owned(to.table.layout.key_json(&key).as_str()));
    }
    // Where groups can change, the reply has the last word.
    let may_be_hers = to.has_conditional_rows() || access.before.is_reached_by(to, row);
    if may_be_hers && !written.is_removed && !row.is_deleted() {
        row.write_json(json);
    }
    answer
}
