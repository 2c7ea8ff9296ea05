//! The SQL that a push runs on one row, prepared for its table and its set of columns.

use pg::json::write_object;
use pg::{Buffer, Column, Field, Mode, Plan, Row, Value};

use super::answer::Winner;
use super::destination::Destination;
use crate::error;
use crate::model::{Layout, Table};

#[derive(Clone, Copy)]
pub enum Statement {
    Insert,
    Update,
    Delete,
    Select,
    Lock,
}

/// A parameter: its column, and its number.
type Parameter<'c> = (&'c Column, usize);

impl Statement {
    /// What `read` makes of the user's row with this key, if the statement finds or makes one.
    pub fn run<T>(
        self,
        to: &Destination,
        key: &[Value],
        fields: &[Field],
        mut read: impl FnMut(Stored) -> T,
    ) -> Option<T> {
        let columns = fields.iter().map(|&(column, _)| column);
        let numbers = columns.clone().flat_map(|column| column.number.to_le_bytes());
        let name: Vec<u8> = [0, self as u8].into_iter().chain(numbers).collect();
        let plan = to.table.plans.get(&name, || {
            let all = to.table.layout.key.iter().chain([to.owner_column()]).chain(columns);
            let parameters: Vec<Parameter> = all.zip(1..).collect();
            Plan::new(&self.sql(to, &parameters), parameters.iter().map(|(column, _)| column.ty))
        });
        let identity = key.iter().copied().chain([to.owner.value]).map(Some);
        let arguments: Vec<_> = identity.chain(fields.iter().map(|&(_, value)| value)).collect();
        plan.run(Mode::TriggersAtEnd, &arguments, |row| read(Stored { to, row }))
    }

    /// The parameters are the key, the owner and then the fields.
    fn sql(self, to: &Destination, parameters: &[Parameter]) -> String {
        let (layout, table) = (&to.table.layout, &to.table.sql_name);
        let (key, rest) = parameters.split_at(layout.key.len());
        let (owner, fields) = rest.split_at(1);
        let equal = |&(column, number): &Parameter| column.equals_parameter("t", number);
        // IS TRUE keeps the planner off the sync index, where it would read all of the user's rows.
        let condition = format!("{} AND ({}) IS TRUE", join(key, " AND ", equal), equal(&owner[0]));
        let returned = layout.published.iter().chain([to.owner_column()]);
        let list = join(returned.chain(layout.deleting_columns()), ", ", |column| column.of("t"));
        match self {
            Self::Insert => {
                let (insert, on_conflict) = (insert(&to.table, parameters), on_conflict(&to.table));
                format!("{insert} {on_conflict} RETURNING {list}")
            }
            Self::Update => {
                let set = join(fields, ", ", |(column, n)| format!("{} = ${n}", column.quoted()));
                format!("UPDATE {table} AS t SET {set} WHERE {condition} RETURNING {list}")
            }
            Self::Delete => format!("DELETE FROM {table} AS t WHERE {condition} RETURNING {list}"),
            Self::Select => format!("SELECT {list} FROM {table} AS t WHERE {condition}"),
            Self::Lock => format!("{} FOR NO KEY UPDATE", Self::Select.sql(to, parameters)),
        }
    }
}

fn join<T>(items: impl IntoIterator<Item = T>, between: &str, sql: impl Fn(T) -> String) -> String {
    items.into_iter().map(sql).collect::<Vec<_>>().join(between)
}

fn insert(table: &Table, parameters: &[Parameter]) -> String {
    let mut written: Vec<&Parameter> = parameters.iter().collect();
    written.retain(|(column, _)| !column.is_generated());
    // The owner can be in the key too.
    written.sort_by_key(|(column, _)| column.number);
    written.dedup_by_key(|(column, _)| column.number);
    let names = join(&written, ", ", |(column, _)| column.quoted());
    let values = join(&written, ", ", |(_, number)| format!("${number}"));
    let target = table.sql_name.trim_start_matches("ONLY ");
    format!("INSERT INTO {target} AS t ({names}) OVERRIDING SYSTEM VALUE VALUES ({values})")
}

/// An index that is deferrable, or on part of the key, cannot arbitrate. There a race ends in a
/// unique violation.
fn on_conflict(table: &Table) -> String {
    let key = &table.layout.key;
    match table.leaves.first().map(|leaf| &leaf.by_key) {
        Some(arbiter) if !arbiter.index.deferrable && arbiter.index.width() == key.len() => {
            format!("ON CONFLICT ({}) DO NOTHING", join(arbiter.arrange(key), ", ", Column::quoted))
        }
        _ => String::new(),
    }
}

/// A row that a statement gave: the published columns, the owner, and those that can make it count
/// as deleted.
pub struct Stored<'r> {
    to: &'r Destination<'r>,
    row: Row<'r>,
}

impl<'r> Stored<'r> {
    /// NULL for a column that is not published.
    pub fn get(&self, column: &Column) -> Option<Value<'r>> {
        let place = self.to.table.layout.published.iter().position(|other| other == column)?;
        self.row.typed(place, column.ty)
    }

    fn deleting_value(&self, column: &Column) -> Option<Value<'r>> {
        let layout = &self.to.table.layout;
        let place = layout.deleting_columns().position(|other| other == column)?;
        self.row.typed(layout.published.len() + 1 + place, column.ty)
    }

    /// The value of the soft-delete column, if it says that the row is deleted.
    pub fn deletion(&self) -> Option<Value<'r>> {
        let value = self.deleting_value(self.to.table.layout.soft_delete.as_ref()?);
        value.filter(|_| Layout::means_deleted(value))
    }

    /// Raises if the write gave the row to another user, through an owner that is generated or copied.
    pub fn winner(self) -> Winner {
        let layout @ Layout { key, published, numbers, .. } = &self.to.table.layout;
        let owner = self.to.owner_column();
        let is_hers = || self.to.owner.is(self.row.typed(published.len(), owner.ty));
        if owner.is_generated() && !is_hers() {
            error::row_of_another_user();
        } else if self.to.table.entry.config.link_of(&owner.name).is_some() && !is_hers() {
            error::parent_of_another_user();
        }
        let mut winner = Winner::default();
        write_object(winner.key.insert(Buffer::default()), key, *numbers, |_, column| {
            self.get(column)
        });
        if !layout.is_deleted_with(|column| self.deleting_value(column)) {
            let value_of = |place, column: &Column| self.row.typed(place, column.ty);
            write_object(winner.data.rewrite(), published, *numbers, value_of);
        }
        winner
    }
}
