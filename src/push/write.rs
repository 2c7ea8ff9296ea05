//! Writes one change.
//!
//! An upsert cannot be one INSERT ... ON CONFLICT, which would demand every NOT NULL column of a row
//! that exists. So a write finds and locks its row first, and then sets only what differs.

use std::rc::Rc;

use pg::time::{self, EPOCH};
use pg::{Column, Field, Memory, Snapshot, Strength, Value};

use super::access::Access;
use super::answer::Outcome;
use super::change::Change;
use super::delete::Deletion;
use super::destination::{Destination, Use};
use super::fields::Fields;
use super::request::Request;
use super::row::StoredRow;
use super::sent::Op;
use super::statement::Statement;
use crate::error::{self, in_field};
use crate::model::{Layout, Rule, Write};
use crate::rules::{Intent, Verdict, WriteContext};

pub struct Written<'m> {
    pub outcome: Outcome,
    /// As the change left it, or as it was before a DELETE.
    pub row: Option<StoredRow<'m>>,
    pub is_removed: bool,
    /// For a change that came to nothing because its row was there, or was not: which of the two.
    pub found_row: Option<bool>,
}

impl<'m> Written<'m> {
    fn new(outcome: Outcome, row: Option<StoredRow<'m>>) -> Self {
        Self { outcome, row, is_removed: false, found_row: None }
    }

    /// For a change of which a part was not carried out.
    fn in_part(mut self, lost_some: bool) -> Self {
        if lost_some && self.outcome == Outcome::Applied {
            self.outcome = Outcome::Merged;
        }
        self
    }
}

/// The change's row. With `locks` it gets the lock that writing it takes, if the user may.
pub fn find<'m>(access: Access<'m, '_>, change: &Change, locks: bool) -> Option<StoredRow<'m>> {
    let strength = match change.op {
        Op::Insert => None,
        Op::Delete if access.to.table.layout.soft_delete.is_none() => Some(Strength::Delete),
        _ => Some(Strength::Update),
    };
    let lock_for = |row: &StoredRow| strength.filter(|_| locks && access.may_touch(row));
    StoredRow::find_locked(access.to, access.memory, change.key.whole()?, lock_for)
}

pub struct Writer<'m, 's> {
    memory: Memory<'m>,
    to: &'m Destination<'m>,
    layout: &'m Layout,
    access: Access<'m, 's>,
    change: &'m Change<'m>,
    data: Fields<'m>,
    expect: Option<Fields<'m>>,
    is_strict: bool,
}

impl<'m, 's> Writer<'m, 's> {
    pub fn new(access: Access<'m, 's>, change: &'m Change, request: &Request) -> Self {
        let (Access { memory, to, .. }, dates, is_strict) =
            (access, request.dates(), request.is_strict);
        let data = Fields::read(memory, to, change.data, dates);
        data.require_identity(&change.key);
        let expect = change.expect.map(|json| Fields::read(memory, to, Some(json), dates));
        let expect = expect.filter(|expect| !expect.all.is_empty());
        expect.iter().for_each(Fields::require_published);
        Self { memory, to, layout: &to.table.layout, access, change, data, expect, is_strict }
    }

    pub fn write(&self) -> Written<'m> {
        let find_row = || find(self.access, self.change, !self.access.is_rehearsal);
        let outcome = match (find_row(), self.change.op) {
            (Some(stored), _) => return self.write_onto(stored),
            (None, Op::Update) => Outcome::Gone,
            (None, Op::Delete) => Outcome::Applied,
            (None, _) if self.expect.is_some() => Outcome::Conflict,
            (None, _) if let Some(inserted) = self.insert() => return inserted,
            // Another transaction has taken the key, or else a trigger has skipped the insert.
            (None, _) => match find_row() {
                Some(rival) => return self.write_onto(rival),
                None => Outcome::Stale,
            },
        };
        Written { found_row: Some(false), ..Written::new(outcome, None) }
    }

    fn key(&self) -> &[Value<'m>] {
        self.change.key.whole().unwrap_or_default()
    }

    fn reread(&self) -> Option<StoredRow<'m>> {
        StoredRow::find(self.to, self.memory, &Snapshot::take(), self.key())
    }

    fn insert(&self) -> Option<Written<'m>> {
        self.to.require_allowed(Write::Insert);
        let fields = self.new_fields();
        let is_in_new_group = self.access.judge_fields(&fields);
        let row = if self.change.key.whole().is_none() {
            Statement::InsertWithNewKey.write(self.to, self.memory, &[], &fields)?
        } else if self.to.under_policies && is_in_new_group {
            // No policy shows her the row until the trigger that makes her a member has fired.
            Statement::InsertUnseen.has_row(self.to, &[], &fields).then_some(())?;
            self.reread().unwrap_or_else(|| error::row_of_another_user())
        } else {
            Statement::Insert.write(self.to, self.memory, &[], &fields)?
        };
        self.access.judge_row(&row, None);
        let lost_some = self.data.has_lost_any(&[Use::Withheld], &row);
        Some(Written::new(Outcome::Applied, Some(row)).in_part(lost_some))
    }

    fn new_fields(&self) -> Vec<Field<'m>> {
        let key = self.layout.key.iter().enumerate();
        let key =
            key.filter_map(|(place, column)| Some((column, Some(self.change.key.part(place)?))));
        let user = self.to.user_columns().map(|(column, user)| (column, Some(user.value)));
        let given = self.data.with_use(&[Use::Settable, Use::SettableWhenNew]);
        let given = given.map(|given| (given.column, self.data.parse(given)));
        let clocks = self.to.table.entry.config.rules.iter().filter_map(|rule| self.oldest(rule));
        let mut fields = Vec::from_iter(key.chain(user).chain(given).chain(clocks));
        fields.retain(|(column, _)| !column.is_generated());
        // Of two values for one column, the earlier stays.
        fields.sort_by_key(|(column, _)| column.number);
        fields.dedup_by_key(|(column, _)| column.number);
        fields
    }

    /// An absent clock is the oldest, which its column's default would not be. That is 1970 in a NOT NULL
    /// time, since every client can read it. Any other NOT NULL column is left to its default.
    fn oldest(&self, rule: &Rule) -> Option<Field<'m>> {
        let clock = self.layout.named(&rule.clock)?;
        let epoch = time::utc_value(EPOCH, clock);
        if clock.not_null { epoch.map(|epoch| (clock, Some(epoch))) } else { Some((clock, None)) }
    }

    fn write_onto(&self, stored: StoredRow<'m>) -> Written<'m> {
        let (op, access) = (self.change.op, self.access);
        if op == Op::Update && stored.is_deleted() && access.is_known(&stored) {
            return Written::new(Outcome::Gone, None);
        } else if op == Op::Insert && access.is_known(&stored) && !stored.is_filtered_out() {
            return self.key_is_taken(stored);
        } else if !access.may_touch(&stored) {
            access.refuse(&stored);
        }
        // A row that this push has put in a new group is hers only if that group is.
        access.judge_row(&stored, Some(&stored));
        match op {
            Op::Insert => self.key_is_taken(stored),
            Op::Delete if stored.deletion().is_some() && self.expect.is_some() => {
                self.leave(Outcome::Applied, stored)
            }
            _ if !self.is_as_expected(&stored) => self.leave(Outcome::Conflict, stored),
            Op::Delete => self.delete(stored),
            Op::Upsert | Op::Update => self.overwrite(stored),
        }
    }

    fn key_is_taken(&self, stored: StoredRow<'m>) -> Written<'m> {
        Written { found_row: Some(true), ..self.leave(Outcome::Conflict, stored) }
    }

    /// A row that counts as deleted has no values that a device could know.
    fn is_as_expected(&self, stored: &StoredRow) -> bool {
        let Some(expect) = &self.expect else { return true };
        self.require_visible();
        !stored.is_deleted() && expect.all.iter().all(|&given| expect.matches(given, stored))
    }

    /// For an answer that no statement gives, and that no policy has therefore judged.
    fn leave(&self, outcome: Outcome, stored: StoredRow<'m>) -> Written<'m> {
        self.require_visible();
        Written::new(outcome, Some(stored))
    }

    fn require_visible(&self) {
        if self.to.under_policies && !Statement::Select.has_row(self.to, self.key(), &[]) {
            error::refused_by_policy(self.to.table.name());
        }
    }

    fn deletion<'d>(&'d self, stored: &'d StoredRow<'m>) -> Deletion<'d, 'm> {
        Deletion { memory: self.memory, table: &self.to.table, data: &self.data, stored }
    }

    fn overwrite(&self, stored: StoredRow<'m>) -> Written<'m> {
        let settable = || self.data.with_use(&[Use::Settable]);
        let mut edits = self.data.edits(&stored);
        edits.extend(self.deletion(&stored).undoing());
        self.require_ops_for(&edits, &stored);
        let lost_some = self.data.has_lost_any(&[Use::Withheld, Use::SettableWhenNew], &stored);
        let was_deleted = stored.deletion().is_some();
        let mut written = self.update(stored, &edits, settable().map(|given| given.column), false);

        let is_deleted = written.row.as_ref().is_some_and(|row| row.deletion().is_some());
        let stays_deleted = was_deleted && is_deleted && self.takes_its_row_for_live();
        if stays_deleted && edits.is_empty() {
            written.outcome = Outcome::Stale;
        }
        written.in_part(lost_some || stays_deleted)
    }

    /// The device must then hear that the row is not. In the array form, to leave out a soft-delete column
    /// that is published is to keep its value, as with any other field.
    fn takes_its_row_for_live(&self) -> bool {
        self.layout.soft_delete.as_ref().is_some_and(|column| {
            self.data.settable(column).is_none()
                && (self.is_strict || !self.to.is_published(column))
        })
    }

    fn require_ops_for(&self, edits: &[Field], stored: &StoredRow) {
        for &(column, value) in edits {
            let deletes = self.layout.soft_delete.as_ref() == Some(column)
                && Layout::means_deleted(value)
                && stored.deletion().is_none();
            in_field(&column.name, || {
                self.to.require_allowed(Write::Update);
                deletes.then(|| self.to.require_allowed(Write::Delete));
            });
        }
    }

    /// `given` are the columns that the change has, beside those that it alters.
    fn update(
        &self,
        stored: StoredRow<'m>,
        edits: &[Field],
        given: impl Iterator<Item = &'m Column>,
        unconditional: bool,
    ) -> Written<'m> {
        if edits.is_empty() {
            return self.leave(Outcome::Applied, stored);
        }
        self.access.judge_fields(edits);
        let altered = edits.iter().map(|(column, _)| column.number);
        let columns = given.map(|column| column.number).chain(altered).collect();
        let (table, verdict) = (Rc::clone(&self.to.table), Default::default());
        let intent = Rc::new(Intent { table, columns, unconditional, verdict });
        let update = || Statement::Update.write(self.to, self.memory, self.key(), edits);
        let row = WriteContext::Push(Rc::clone(&intent)).around(self.to.table.oid(), update);
        row.iter().for_each(|row| self.access.judge_row(row, Some(&stored)));
        match (row, intent.verdict.get()) {
            (Some(row), Some(Verdict::Part)) => Written::new(Outcome::Merged, Some(row)),
            (Some(row), _) => Written::new(Outcome::Applied, Some(row)),
            (None, Some(Verdict::Lost)) => Written::new(Outcome::Stale, Some(stored)),
            (None, Some(Verdict::Unchanged)) => Written::new(Outcome::Applied, Some(stored)),
            (None, _) => self.explain_skip(),
        }
    }

    fn delete(&self, stored: StoredRow<'m>) -> Written<'m> {
        let deletion = self.deletion(&stored);
        if !deletion.wins() {
            return self.leave(Outcome::Stale, stored);
        } else if let Some(column) = &self.layout.soft_delete {
            let edits = deletion.edits(column);
            return self.update(stored, &edits, std::iter::empty(), true);
        }
        match Statement::Delete.write(self.to, self.memory, self.key(), &[]) {
            Some(row) => Written { is_removed: true, ..Written::new(Outcome::Applied, Some(row)) },
            None => self.explain_skip(),
        }
    }

    /// A statement found no row, though ours is locked: a policy or a trigger turned it down. Nothing can
    /// ask the policies for DELETE without deleting.
    fn explain_skip(&self) -> Written<'m> {
        let may_update = || Statement::Lock.has_row(self.to, self.key(), &[]);
        if self.to.under_policies && (self.change.op == Op::Delete || !may_update()) {
            error::refused_by_policy(self.to.table.name());
        }
        Written::new(Outcome::Stale, self.reread())
    }
}
