//! Writing some of a batch's changes, and knowing whom to blame if that fails.

use pg::{Buffer, Failure, Scratch, Snapshot, Spool, Value, session, spi};

use super::access::Access;
use super::answer::{Allowance, Answer};
use super::batch::Batch;
use super::change::Change;
use super::claims::{Claim, Claims};
use super::row::StoredRow;
use super::setback::{Setback, Stage};
use super::standing::Standing;
use super::write::{self, Writer, Written};
use crate::error;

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
    pub claims: Claims<'a>,
    /// The changes that came to nothing, each with whether its row was there.
    idle: Vec<(usize, bool)>,
    is_rehearsal: bool,
    results: Results<'a>,
}

impl<'p, 'a> Attempt<'p, 'a> {
    /// It must be made outside the subtransaction that it runs in.
    pub fn in_earnest(batch: &'a Batch<'a>, before: &'p Standing<'a>) -> Self {
        let (scratch, rows) = (Scratch::new(batch.memory), Spool::new(batch.memory));
        let results = Results { answers: Vec::new(), rows, allowance: Allowance::default() };
        let (stage, claims) = (Stage::Bookkeeping, Claims::new(batch));
        Self {
            batch,
            before,
            scratch,
            stage,
            claims,
            idle: Vec::new(),
            is_rehearsal: false,
            results,
        }
    }

    /// One that keeps no answers.
    pub fn rehearsal(batch: &'a Batch<'a>, before: &'p Standing<'a>) -> Self {
        Self { is_rehearsal: true, ..Self::in_earnest(batch, before) }
    }

    pub fn into_results(self) -> Results<'a> {
        self.results
    }

    /// For an error that has just come out of this attempt. Raises one that is no change's fault.
    pub fn setback(&mut self, failure: Failure) -> Setback<'a> {
        // What is raised here may be caught once more, further out.
        let (batch, stage) = (self.batch, std::mem::replace(&mut self.stage, Stage::Bookkeeping));
        let mut setback = Setback { failure: Box::new(failure), stage, claims: Vec::new() };
        if stage == Stage::Bookkeeping || error::is_no_fault_of_a_change(&setback.failure) {
            setback.raise(batch);
        }
        let is_at_stake = |claim: &Claim| {
            stage == Stage::Claims
                || stage.culprit() == Some(claim.change) && !claim.founds_its_group(batch)
        };
        setback.claims = self.claims.open.take().into_iter().filter(is_at_stake).collect();
        setback
    }

    pub fn lock(&mut self, changes: &[usize]) {
        for &index in changes {
            self.at_change(index, |access, change| _ = write::find(access, change, true));
        }
    }

    fn at_change<T>(&mut self, index: usize, work: impl FnOnce(Access, &Change) -> T) -> T {
        self.stage = Stage::Writing(index);
        session::check_interrupts();
        let (change, before, claims) = (&self.batch.changes[index], self.before, &self.claims);
        let (to, is_rehearsal) = (self.batch.destination_of(change), self.is_rehearsal);
        self.scratch.run(|memory| {
            work(Access { memory, to, before, claims, change: index, is_rehearsal }, change)
        })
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
            let (mut answer, found_row) = self.at_change(index, |access, change| {
                let written = Writer::new(access, change, batch.request).write();
                (answer_to(access, change, &written, &mut json), written.found_row)
            });
            if self.is_rehearsal {
                continue;
            }
            self.idle.extend(found_row.map(|found| (index, found)));
            self.stage = Stage::Bookkeeping;
            let Results { answers, rows, allowance } = &mut self.results;
            if batch.request.wants_rows && !json.is_empty() {
                allowance.spend(json.len());
                answer.row = Some(rows.add(&json));
            }
            answers.push((index, answer));
        }
    }

    /// Raises if the last step's triggers or cascades made or removed a row that one of its changes had
    /// looked for. Written one by one, that change might not have come to nothing.
    pub fn require_no_missed_rows(&mut self) {
        for (index, was_there) in std::mem::take(&mut self.idle) {
            let is_there = self.at_change(index, |Access { to, memory, .. }, change| {
                let find = |key| StoredRow::find(to, memory, &Snapshot::take(), key);
                change.key.whole().and_then(find).is_some()
            });
            self.stage = Stage::Ending(None);
            if is_there != was_there {
                error::row_came_or_went();
            }
        }
    }

    pub fn check_claims(&mut self) {
        self.stage = Stage::Bookkeeping;
        self.claims.check();
    }

    pub fn require_claims_founded(&mut self) {
        self.check_claims();
        if let Some(claim) = self.claims.open.get_mut().first() {
            self.stage = Stage::Claims;
            claim.refuse(self.batch);
        }
    }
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
