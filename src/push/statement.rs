//! The SQL that a push runs on one row, prepared for its table and its set of columns.

use pg::{Column, Field, Memory, Mode, Plan, Value};

use super::destination::{Destination, returned_columns};
use super::row::StoredRow;
use crate::model::Table;

#[derive(Clone, Copy, PartialEq)]
pub enum Statement {
    /// It gives no row if another transaction has just taken the key.
    Insert,
    /// For a key that a default makes, and that a clash must not pass over.
    InsertWithNewKey,
    /// It reads nothing of the row, which the policies for SELECT therefore need not pass yet.
    InsertUnseen,
    Update,
    Delete,
    /// These two only ask whether the policies let the caller see the row, and update it.
    Select,
    Lock,
}

/// A parameter: its column, and its number.
type Parameter<'c> = (&'c Column, usize);

impl Statement {
    /// The row that it writes, if any. An insert has its key among the fields.
    pub fn write<'m>(
        self,
        to: &'m Destination,
        memory: Memory<'m>,
        key: &[Value],
        fields: &[Field],
    ) -> Option<StoredRow<'m>> {
        self.run(to, key, fields, |row| StoredRow::returned(to, memory, row))
    }

    /// Whether it finds or writes a row.
    pub fn has_row(self, to: &Destination, key: &[Value], fields: &[Field]) -> bool {
        self.run(to, key, fields, |_| ()).is_some()
    }

    fn run<T>(
        self,
        to: &Destination,
        key: &[Value],
        fields: &[Field],
        read: impl FnMut(pg::Row) -> T,
    ) -> Option<T> {
        let columns = fields.iter().map(|&(column, _)| column);
        let numbers = columns.clone().flat_map(|column| column.number.to_le_bytes());
        let name: Vec<u8> = [0, self as u8].into_iter().chain(numbers).collect();
        let plan = to.table.plans.get(&name, || {
            let all = to.table.layout.key.iter().take(key.len()).chain(columns);
            let parameters: Vec<Parameter> = all.zip(1..).collect();
            let (key, fields) = parameters.split_at(key.len());
            let (sql, types) =
                (self.sql(&to.table, key, fields), parameters.iter().map(|(it, _)| it.ty));
            // An insert opens only the partition that it writes to.
            if key.is_empty() { Plan::new(&sql, types) } else { to.table.plan_lookup(&sql, types) }
        });
        let values = fields.iter().map(|&(_, value)| value);
        let arguments = Vec::from_iter(key.iter().copied().map(Some).chain(values));
        let only_asks = matches!(self, Self::Select | Self::Lock);
        plan.run(if only_asks { Mode::Statement } else { Mode::TriggersAtEnd }, &arguments, read)
    }

    fn sql(self, table: &Table, key: &[Parameter], fields: &[Parameter]) -> String {
        let name = &table.sql_name;
        let condition =
            join(key, " AND ", |&(column, number)| column.equals_parameter("t", number));
        let list = join(returned_columns(&table.layout), ", ", |column| column.of("t"));
        match self {
            Self::Insert => {
                format!("{} {} RETURNING {list}", insert(table, fields), on_conflict(table))
            }
            Self::InsertWithNewKey => format!("{} RETURNING {list}", insert(table, fields)),
            Self::InsertUnseen => format!("{} RETURNING true", insert(table, fields)),
            Self::Update => {
                let set = join(fields, ", ", |(column, n)| format!("{} = ${n}", column.quoted()));
                format!("UPDATE {name} AS t SET {set} WHERE {condition} RETURNING {list}")
            }
            Self::Delete => format!("DELETE FROM {name} AS t WHERE {condition} RETURNING {list}"),
            Self::Select => format!("SELECT FROM {name} AS t WHERE {condition}"),
            Self::Lock => format!("SELECT FROM {name} AS t WHERE {condition} FOR NO KEY UPDATE"),
        }
    }
}

fn join<T>(items: impl IntoIterator<Item = T>, between: &str, sql: impl Fn(T) -> String) -> String {
    items.into_iter().map(sql).collect::<Vec<_>>().join(between)
}

fn insert(table: &Table, fields: &[Parameter]) -> String {
    let target = table.sql_name.trim_start_matches("ONLY ");
    if fields.is_empty() {
        return format!("INSERT INTO {target} AS t DEFAULT VALUES");
    }
    let names = join(fields, ", ", |(column, _)| column.quoted());
    let values = join(fields, ", ", |(_, number)| format!("${number}"));
    format!("INSERT INTO {target} AS t ({names}) OVERRIDING SYSTEM VALUE VALUES ({values})")
}

/// An index that is deferrable, or on part of the key, cannot arbitrate. There a race ends in a
/// unique violation.
fn on_conflict(table: &Table) -> String {
    let key = &table.layout.key;
    match &table.by_key {
        Some(arbiter) if !arbiter.index.deferrable && arbiter.index.width() == key.len() => {
            format!("ON CONFLICT ({}) DO NOTHING", join(arbiter.arrange(key), ", ", Column::quoted))
        }
        _ => String::new(),
    }
}
