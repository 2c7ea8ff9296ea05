//! Writes one change, by a prepared statement for its table and its set of columns.

use std::rc::Rc;

use super::change::{Change, Destination, Op};
use super::statement::{self, Statement};
use crate::capture::{self, Intent, Verdict};
use crate::error;
use crate::pg::access::Privilege;
use crate::pg::spi::{Mode, Plan};
use crate::pg::{Column, DAY, Generated, Kind, Row, Snapshot, TextBuffer, Value, session};
use crate::tracking::{Layout, Rule, Table, Ties, write_object};

/// The row that won, as the feed would give it.
#[derive(Default)]
pub struct Winner {
    /// As stored, which under citext need not be as pushed. `None` if there is no row.
    pub key: Option<Vec<u8>>,
    /// NULL if the row is deleted.
    pub data: TextBuffer,
}

#[derive(Default)]
pub struct Answer {
    pub outcome: &'static str,
    pub row: Winner,
}

impl Answer {
    fn new(row: Winner, verdict: Verdict) -> Self {
        let outcome = match verdict {
            Verdict { rejected_some: false, .. } => "applied",
            Verdict { changed_some: true, .. } => "merged",
            Verdict { changed_some: false, .. } => "stale",
        };
        Self { outcome, row }
    }
}

const APPLIED: Verdict = Verdict { rejected_some: false, changed_some: true };
const STALE: Verdict = Verdict { rejected_some: true, changed_some: false };

/// 1970-01-01, which every client can read.
const EPOCH: i64 = -10_957 * DAY;

type Field<'a> = (&'a Column, Option<Value<'a>>);

struct Writer<'a> {
    destination: &'a Destination<'a>,
    table: &'a Table,
    change: &'a Change<'a>,
}

/// An upsert cannot be one INSERT ... ON CONFLICT, which would demand every NOT NULL column of a row
/// that exists. So it looks first, and looks again if another transaction got in between.
pub fn write(destination: &Destination, change: &Change) -> Answer {
    let writer = Writer { destination, table: &destination.table, change };
    let mut exists = writer.row_exists();
    loop {
        let written = match (change.op, exists) {
            (Op::Upsert, false) => writer.insert(),
            (Op::Upsert, true) => writer.overwrite(),
            (Op::Delete, false) => return Answer::new(Winner::default(), APPLIED),
            (Op::Delete, true) => writer.delete(),
        };
        if let Some(answer) = written {
            return answer;
        }
        if std::mem::replace(&mut exists, writer.row_exists()) == exists {
            return writer.explain_skip(exists);
        }
        session::check_interrupts();
    }
}

/// Takes the lock that `write` would, if the row is there and the caller may.
pub fn lock(destination: &Destination, change: &Change) {
    let table = &*destination.table;
    if table.layout.published.iter().any(|column| table.caller_may(Privilege::Update, [column])) {
        Writer { destination, table, change }.run(Statement::Lock, &[], |_| ());
    }
}

impl<'a> Writer<'a> {
    /// Raises if the key is taken by a row of another user.
    fn row_exists(&self) -> bool {
        let snapshot = Snapshot::take();
        self.table.leaves.iter().any(|leaf| {
            match leaf.scan_key(&snapshot, &self.change.key).next_row() {
                Some(row) if !self.destination.owner.owns(&leaf.layout, &row) => {
                    error::row_of_another_user()
                }
                // The index may be on a part of the key.
                row => row.is_some_and(|row| {
                    leaf.layout.key.iter().zip(&self.change.key).all(|(column, &pushed)| {
                        row.get(column)
                            .is_some_and(|own| own.compare(pushed, column.collation).is_eq())
                    })
                }),
            }
        })
    }

    /// The write found no row, and nobody else got in between: a policy or a trigger turned it down.
    fn explain_skip(&self, exists: bool) -> Answer {
        let stored =
            exists.then(|| self.run(Statement::Lock, &[], |row| self.winner(&row))).flatten();
        if exists
            && self.destination.under_policies
            && (stored.is_none() || self.change.op == Op::Delete)
        {
            error::refused_by_policy(self.table.name());
        }
        Answer::new(stored.unwrap_or_default(), STALE)
    }

    fn fields(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let columns = &self.table.layout.all;
        self.change.fields.iter().map(|&(place, value)| (&columns[place], value))
    }

    fn field(&self, name: &str) -> Option<Field<'a>> {
        self.fields().find(|(column, _)| column.name == name)
    }

    fn insert(&self) -> Option<Answer> {
        let mut fields: Vec<Field> = self.fields().collect();
        // An absent clock is the oldest, which its column's default would not be.
        let is_clock = |column: &&Column| {
            self.table.entry.config.rules.iter().any(|rule| rule.clock == column.name)
        };
        for clock in self.table.layout.all.iter().filter(is_clock) {
            let oldest = Value::utc_time_for(EPOCH, clock).filter(|_| clock.not_null);
            if self.field(&clock.name).is_none() && oldest.is_some() == clock.not_null {
                fields.push((clock, oldest));
            }
        }
        self.run(Statement::Insert, &fields, |row| Answer::new(self.winner(&row), APPLIED))
    }

    fn overwrite(&self) -> Option<Answer> {
        let mut fields: Vec<Field> =
            self.fields().filter(|(column, _)| !column.always_identity).collect();
        // No device can clear a soft-delete column that it never sees, so a newer upsert does. A tie
        // will not do: it may be a repeat from before the delete.
        let hidden = self.table.layout.soft_delete.iter().find(|column| {
            column.generated == Generated::No && !self.table.entry.config.publishes(&column.name)
        });
        if let Some((column, (rule, (clock, incoming)))) = hidden.zip(self.soft_delete_clock()) {
            let comes_back = self.run(Statement::Lock, &[], |row| {
                let strict = Rule { ties: Ties::Stored, ..rule.clone() };
                Layout::means_deleted(self.soft_delete_value(&row))
                    && capture::clock_wins(
                        &strict,
                        clock,
                        self.stored(&row, clock),
                        incoming,
                        false,
                    )
            })?;
            let live = (column.ty.kind == Kind::Bool).then(|| Value::bool(false));
            fields.extend(comes_back.then_some((column, live)));
        }
        self.update(fields, false)
    }

    /// With a BEFORE trigger, Postgres picks the row lock by the SET list and not by what changes. A
    /// unique column there would make this write and the foreign-key checks of others wait for each other.
    fn without_unchanged_unique_values(&self, fields: &[Field<'a>]) -> Option<Vec<Field<'a>>> {
        let is_unique = |(column, _): &Field| self.destination.is_in_unique_index(&column.name);
        if !fields.iter().any(is_unique) {
            return Some(fields.to_vec());
        }
        self.run(Statement::Lock, &[], |row| {
            let stays = |field: &Field| {
                is_unique(field) && Value::same_image(self.stored(&row, field.0), field.1)
            };
            fields.iter().copied().filter(|field| !stays(field)).collect()
        })
    }

    fn update(&self, fields: Vec<Field<'a>>, unconditional: bool) -> Option<Answer> {
        let assigned = self.without_unchanged_unique_values(&fields)?;
        if assigned.is_empty() {
            return self.run(Statement::Select, &[], |row| Answer::new(self.winner(&row), APPLIED));
        }
        let update = || self.run(Statement::Update, &assigned, |row| self.winner(&row));
        let config = &self.table.entry.config;
        let (data, verdict) = if config.rules.is_empty() && config.reads.is_none() {
            (update(), APPLIED)
        } else {
            let columns = fields.iter().map(|(column, _)| column.name.clone()).collect();
            capture::with_intent(
                Rc::new(Intent { table: self.table.oid(), columns, unconditional }),
                update,
            )
        };
        data.map(|data| Answer::new(data, verdict))
    }

    /// The rule that governs the soft-delete column, and the change's clock for it.
    fn soft_delete_clock(&self) -> Option<(&'a Rule, Field<'a>)> {
        let config = &self.table.entry.config;
        let column = config.tracking.soft_delete.as_ref()?;
        let rule = config.rules.iter().find(|rule| config.governs(rule, column))?;
        Some((rule, self.field(&rule.clock)?))
    }

    fn delete(&self) -> Option<Answer> {
        let rules = &self.table.entry.config.rules;
        let judged_by_trigger = self.soft_delete_clock().map(|(_, clock)| clock);
        let row_rule =
            rules.iter().find(|rule| rule.columns.is_none() && judged_by_trigger.is_none());
        let row_clock = row_rule.and_then(|rule| self.field(&rule.clock));
        if let Some((rule, (column, incoming))) = row_rule.zip(row_clock) {
            let winner = self.run(Statement::Lock, &[], |row| {
                let wins =
                    capture::clock_wins(rule, column, self.stored(&row, column), incoming, true);
                (!wins).then(|| self.winner(&row))
            })?;
            if let Some(winner) = winner {
                return Some(Answer::new(winner, STALE));
            }
        }
        let Some(column) = &self.table.layout.soft_delete else {
            return self.run(Statement::Delete, &[], |row| {
                Answer::new(Winner { data: TextBuffer::default(), ..self.winner(&row) }, APPLIED)
            });
        };
        // A repeat keeps the time of the first delete.
        let stored =
            self.run(Statement::Lock, &[], |row| self.soft_delete_value(&row).map(Value::copied))?;
        let fresh = if column.ty.kind == Kind::Bool {
            Some(Value::bool(true))
        } else {
            Value::time_as(session::now(), column.ty)
        };
        let deleted = if Layout::means_deleted(stored) { stored } else { fresh };
        let mut fields: Vec<Field> = judged_by_trigger.or(row_clock).into_iter().collect();
        // The column can be its own clock.
        fields.retain(|&(clock, value)| {
            clock.number != column.number || Layout::means_deleted(value)
        });
        if fields.iter().all(|(clock, _)| clock.number != column.number) {
            fields.push((column, deleted));
        }
        self.update(fields, judged_by_trigger.is_none())
    }

    /// A published column of a row that a statement gave.
    fn stored<'r>(&self, row: &Row<'r>, column: &Column) -> Option<Value<'r>> {
        let published = &self.table.layout.published;
        row.typed(published.iter().position(|other| other.number == column.number)?, column.ty)
    }

    fn soft_delete_value<'r>(&self, row: &Row<'r>) -> Option<Value<'r>> {
        row.typed(self.table.layout.published.len() + 1, self.table.layout.soft_delete.as_ref()?.ty)
    }

    /// Raises if the write gave the row to another user, through an owner that is generated.
    fn winner(&self, row: &Row) -> Winner {
        let (layout, mut key, mut data) = (&self.table.layout, Vec::new(), TextBuffer::default());
        let mut generated = layout.owner.iter().filter(|owner| owner.generated != Generated::No);
        if generated.any(|owner| {
            !self.destination.owner.equals(row.typed(layout.published.len(), owner.ty), owner)
        }) {
            error::row_of_another_user();
        }
        write_object(&mut key, &layout.key, layout.numbers, |_, column| self.stored(row, column));
        if !Layout::means_deleted(self.soft_delete_value(row)) {
            write_object(data.rewrite(), &layout.published, layout.numbers, |position, column| {
                row.typed(position, column.ty)
            });
        }
        Winner { key: Some(key), data }
    }

    fn run<T>(
        &self,
        statement: Statement,
        fields: &[Field],
        read: impl FnMut(Row) -> T,
    ) -> Option<T> {
        let layout = &self.table.layout;
        let name: Vec<u8> = [0, statement as u8]
            .into_iter()
            .chain(fields.iter().flat_map(|(column, _)| column.number.to_le_bytes()))
            .collect();
        let plan = self.table.plans.get(&name, || {
            let parameters: Vec<&Column> = layout
                .key
                .iter()
                .chain(&layout.owner)
                .chain(fields.iter().map(|&(column, _)| column))
                .collect();
            Plan::new(
                &statement::sql(self.table, statement, &parameters),
                parameters.iter().map(|column| column.ty),
            )
        });
        let identity =
            self.change.key.iter().copied().map(Some).chain([self.destination.owner.value()]);
        plan.row(
            Mode::TriggersAtEnd,
            &identity.chain(fields.iter().map(|&(_, value)| value)).collect::<Vec<_>>(),
            read,
        )
    }
}
