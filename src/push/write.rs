//! Writes one change.
//!
//! An upsert cannot be one INSERT ... ON CONFLICT, which would demand every NOT NULL column of a row
//! that exists. So a write looks first, and looks again if another transaction got in between.

use std::rc::Rc;

use pg::time::{self, DAY};
use pg::{Column, Field, Kind, Memory, Privilege, Snapshot, Value, session};

use super::answer::{Answer, Winner};
use super::change::{Change, Op};
use super::destination::Destination;
use super::statement::{Statement, Stored};
use crate::caller::rights;
use crate::error;
use crate::model::{Layout, Leaf, Rule, Table};
use crate::rules::{Clock, Intent, WriteContext};

/// 1970-01-01, which every client can read.
const EPOCH: i64 = -10_957 * DAY;

/// A rule's clock, and what the change says that it read.
type Reading<'a> = (Clock<'a>, Option<Value<'a>>);

/// `None` if the row was not as the write had found it: there, or not there.
type Step<T> = Option<T>;

pub struct Writer<'a> {
    memory: Memory<'a>,
    to: &'a Destination<'a>,
    table: &'a Table,
    change: &'a Change<'a>,
}

impl<'a> Writer<'a> {
    pub fn new(memory: Memory<'a>, to: &'a Destination, change: &'a Change) -> Self {
        Self { memory, to, table: &to.table, change }
    }

    pub fn write(&self) -> Answer {
        let mut exists = self.row_exists();
        loop {
            let written = match (self.change.op, exists) {
                (Op::Upsert, false) => self.insert(),
                (Op::Upsert, true) => self.overwrite(),
                (Op::Delete, false) => Some(Answer::applied(Winner::default())),
                (Op::Delete, true) => self.delete(),
            };
            if let Some(answer) = written {
                return answer;
            }
            if self.row_exists() == exists {
                return self.explain_skip(exists);
            }
            exists = !exists;
            session::check_interrupts();
        }
    }

    /// Takes the lock that `write` would, if the row is there and the caller may.
    pub fn lock(&self) {
        let may_update = |column| rights::may(self.table, Privilege::Update, [column]);
        if self.table.layout.published.iter().any(may_update) {
            self.locked(|_| ());
        }
    }

    /// The row that the statement leaves.
    fn run(&self, statement: Statement, fields: &[Field]) -> Step<Winner> {
        statement.run(self.to, &self.change.key, fields, |row| row.winner())
    }

    fn locked<T>(&self, read: impl FnMut(Stored) -> T) -> Step<T> {
        Statement::Lock.run(self.to, &self.change.key, &[], read)
    }

    /// Raises if the key is taken by a row of another user.
    fn row_exists(&self) -> bool {
        let (snapshot, key) = (Snapshot::take(), &self.change.key);
        let is_in = |leaf: &Leaf| {
            let mut scan = leaf.by_key.scan(self.memory, &snapshot, key);
            let Some(row) = scan.next_row() else { return false };
            if !self.to.is_own(&leaf.layout, &row) {
                error::row_of_another_user();
            }
            // The index may be on a part of the key.
            let mut parts = leaf.layout.key.iter().zip(key);
            parts.all(|(column, pushed)| pushed.equals(row.get(column), column.collation))
        };
        self.table.leaves.iter().any(is_in)
    }

    /// The write found no row, and nobody else got in between: a policy or a trigger turned it down.
    fn explain_skip(&self, exists: bool) -> Answer {
        let stored = exists.then(|| self.run(Statement::Lock, &[])).flatten();
        let may_be_policy = stored.is_none() || self.change.op == Op::Delete;
        if exists && self.to.under_policies && may_be_policy {
            error::refused_by_policy(self.table.name());
        }
        Answer::stale(stored.unwrap_or_default())
    }

    fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let columns = &self.table.layout.all;
        self.change.fields.iter().map(|&(place, value)| (&columns[place], value))
    }

    fn rules(&self) -> std::slice::Iter<'a, Rule> {
        self.table.entry.config.rules.iter()
    }

    /// `None` if the change has no clock for this rule.
    fn reading(&self, rule: &'a Rule) -> Option<Reading<'a>> {
        let (column, value) = self.fields().find(|(column, _)| column.name == rule.clock)?;
        Some((Clock { rule, column }, value))
    }

    /// That of the rule that governs the soft-delete column.
    fn soft_delete_reading(&self) -> Option<Reading<'a>> {
        let name = &self.table.layout.soft_delete.as_ref()?.name;
        self.reading(self.rules().find(|rule| self.table.entry.roles.governs(rule, name))?)
    }

    fn insert(&self) -> Step<Answer> {
        let absent = self.rules().filter(|rule| self.reading(rule).is_none());
        let clocks = absent.filter_map(|rule| self.oldest(rule));
        let fields: Vec<Field> = self.fields().chain(clocks).collect();
        self.run(Statement::Insert, &fields).map(Answer::applied)
    }

    /// An absent clock is the oldest, which its column's default would not be. Only a NOT NULL
    /// column that holds no time is left to its default.
    fn oldest(&self, rule: &Rule) -> Option<Field<'a>> {
        let clock = self.table.layout.named(&rule.clock)?;
        let epoch = time::utc_value(EPOCH, clock);
        if clock.not_null { epoch.map(|epoch| (clock, Some(epoch))) } else { Some((clock, None)) }
    }

    fn overwrite(&self) -> Step<Answer> {
        let mut fields = Vec::from_iter(self.fields().filter(|field| !field.0.always_identity));
        // No device can clear a soft-delete column that it never sees, so a newer upsert does.
        let Layout { soft_delete, published, .. } = &self.table.layout;
        let is_hidden = |column: &&Column| !column.is_generated() && !published.contains(column);
        if let Some(column) = soft_delete.as_ref().filter(is_hidden)
            && let Some(reading) = self.soft_delete_reading()
            && self.was_deleted_before(reading)?
        {
            let is_flag = column.ty.kind() == Kind::Bool;
            fields.push((
                column,
                is_flag.then(|| Value::bool(false)).or(Value::integer(0, column.ty)),
            ));
        }
        self.update(&fields, false)
    }

    /// A tie will not do: it may be a repeat from before the delete.
    fn was_deleted_before(&self, (clock, incoming): Reading) -> Step<bool> {
        let is_newer = |row: &Stored| clock.order(incoming, row.get(clock.column)).is_gt();
        self.locked(|row| row.deletion().is_some() && is_newer(&row))
    }

    fn update(&self, fields: &[Field<'a>], unconditional: bool) -> Step<Answer> {
        let assigned = self.without_unchanged_unique_values(fields)?;
        if assigned.is_empty() {
            return self.run(Statement::Select, &[]).map(Answer::applied);
        }
        let update = || self.run(Statement::Update, &assigned);
        if self.rules().len() == 0 && self.table.layout.watermark.is_none() {
            return update().map(Answer::applied);
        }
        let columns = fields.iter().map(|(column, _)| column.name.clone()).collect();
        let intent = Rc::new(Intent { columns, unconditional, verdict: Default::default() });
        let winner = WriteContext::Push(Rc::clone(&intent)).around(self.table.oid(), update)?;
        Some(Answer::judged(winner, intent.verdict.get()))
    }

    /// With a BEFORE trigger, Postgres picks the row lock by the SET list and not by what changes. A
    /// unique column there would make this write and the foreign-key checks of others wait for each other.
    fn without_unchanged_unique_values(&self, fields: &[Field<'a>]) -> Step<Vec<Field<'a>>> {
        let is_unique = |column: &Column| self.to.is_in_unique_index(&column.name);
        if !fields.iter().any(|(column, _)| is_unique(column)) {
            return Some(fields.to_vec());
        }
        self.locked(|row| {
            let stays = |column, new| is_unique(column) && Value::same_image(row.get(column), new);
            fields.iter().copied().filter(|&(column, new)| !stays(column, new)).collect()
        })
    }

    /// The trigger judges a delete that is an update of a column under a rule. Any other is judged
    /// here, by the row's rule.
    fn delete(&self) -> Step<Answer> {
        if let Some(reading) = self.soft_delete_reading() {
            return self.update(&self.deleting_fields(Some(reading))?, false);
        }
        let row_rule = self.rules().find(|rule| rule.columns.is_none());
        let reading = row_rule.and_then(|rule| self.reading(rule));
        if let Some(reading) = reading
            && let Some(winner) = self.row_that_beats(reading)?
        {
            return Some(Answer::stale(winner));
        }
        if self.table.layout.soft_delete.is_some() {
            return self.update(&self.deleting_fields(reading)?, true);
        }
        let key = self.run(Statement::Delete, &[])?.key;
        Some(Answer::applied(Winner { key, ..Winner::default() }))
    }

    fn row_that_beats(&self, (clock, incoming): Reading) -> Step<Option<Winner>> {
        let loses = |row: &Stored| !clock.wins(incoming, row.get(clock.column), true);
        self.locked(|row| loses(&row).then(|| row.winner()))
    }

    /// What a soft delete sets: its column, and the change's clock.
    fn deleting_fields(&self, reading: Option<Reading<'a>>) -> Step<Vec<Field<'a>>> {
        let column = self.table.layout.soft_delete.as_ref()?;
        // A repeat keeps the time of the first delete.
        let earlier = self.locked(|row| row.deletion().map(|value| value.copied(self.memory)))?;
        let given = self.fields().find(|field| field.0 == column && column.ty.is_integer());
        let given = given.and_then(|(_, value)| value.filter(|_| Layout::means_deleted(value)));
        let deletion = (column, Some(given.or(earlier).unwrap_or_else(|| deleted_now(column))));
        Some(match reading.map(|(clock, value)| (clock.column, value)) {
            Some(clock) if clock.0 != column => vec![clock, deletion],
            // The column is its own clock.
            Some(clock) if Layout::means_deleted(clock.1) => vec![clock],
            _ => vec![deletion],
        })
    }
}

/// What a soft-delete column holds for a row that is deleted at this moment.
fn deleted_now(column: &Column) -> Value<'static> {
    match column.ty.kind() {
        Kind::Int8 => Value::int8((time::now() - EPOCH) / 1000),
        _ => Value::integer(1, column.ty)
            .or_else(|| time::local_value(time::now(), column.ty))
            .unwrap_or(Value::bool(true)),
    }
}
