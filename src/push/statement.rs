//! The SQL that a push runs on one row.

use crate::pg::{Column, Generated};
use crate::tracking::Table;

#[derive(Clone, Copy, PartialEq)]
pub enum Statement {
    Insert,
    Update,
    Delete,
    Select,
    Lock,
}

/// The parameters are the key, the owner and then the fields. A row that comes back has the published
/// columns, the owner, and then the soft-delete column.
pub fn sql(table: &Table, statement: Statement, parameters: &[&Column]) -> String {
    let (layout, first_leaf, table) = (&table.layout, table.leaves.first(), &table.sql_name);
    let join = |parts: Vec<String>| parts.join(", ");
    let numbered: Vec<(&Column, usize)> = parameters.iter().copied().zip(1..).collect();
    let (identity, fields) = numbered.split_at(layout.key.len() + 1);
    let mut conditions: Vec<String> =
        identity.iter().map(|&(column, number)| Table::equals("t", column, number)).collect();
    // IS TRUE keeps the planner off the sync index, where it would read all of the user's rows.
    let is_own = conditions.pop().map(|owner| format!("({owner}) IS TRUE"));
    let condition = conditions.into_iter().chain(is_own).collect::<Vec<_>>().join(" AND ");
    let list = join(
        layout
            .published
            .iter()
            .chain(&layout.owner)
            .chain(&layout.soft_delete)
            .map(|column| format!("t.{}", column.quoted()))
            .collect(),
    );
    match statement {
        Statement::Insert => {
            let is_first = |&&(column, number): &&(&Column, usize)| {
                parameters[..number - 1].iter().all(|other| other.number != column.number)
            };
            let written = numbered
                .iter()
                .filter(is_first)
                .filter(|(column, _)| column.generated == Generated::No);
            let (names, values) =
                written.map(|(column, number)| (column.quoted(), format!("${number}"))).unzip();
            // An index that is deferrable, or on part of the key, cannot arbitrate. There a race
            // ends in a unique violation.
            let arbiter = first_leaf.filter(|leaf| {
                !leaf.key_index.deferrable && leaf.key_index.width() == layout.key.len()
            });
            let on_conflict = arbiter.map(|leaf| {
                format!(
                    "ON CONFLICT ({}) DO NOTHING",
                    join(leaf.key_index_columns().map(Column::quoted).collect())
                )
            });
            format!(
                "INSERT INTO {} AS t ({}) OVERRIDING SYSTEM VALUE VALUES ({}) {} RETURNING {list}",
                table.trim_start_matches("ONLY "),
                join(names),
                join(values),
                on_conflict.unwrap_or_default()
            )
        }
        Statement::Update => {
            let assignments = join(
                fields
                    .iter()
                    .map(|(column, number)| format!("{} = ${number}", column.quoted()))
                    .collect(),
            );
            format!("UPDATE {table} AS t SET {assignments} WHERE {condition} RETURNING {list}")
        }
        Statement::Delete => {
            format!("DELETE FROM {table} AS t WHERE {condition} RETURNING {list}")
        }
        Statement::Select => format!("SELECT {list} FROM {table} AS t WHERE {condition}"),
        Statement::Lock => {
            format!("SELECT {list} FROM {table} AS t WHERE {condition} FOR NO KEY UPDATE")
        }
    }
}
