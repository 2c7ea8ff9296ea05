//! The changes that can open a table's part of a round: `reset` and `retain`.

use pg::{Column, json, names};
use serde_json::{Value as Json, json};

use super::page::{Op, Page};
use super::roster::Roster;
use crate::model::{Layout, Table};

pub fn send_reset(table: &Table, page: &mut Page) {
    page.add(table, Op::Reset, |_, change| {
        let key: Json = table.layout.key.iter().map(|column| column.name.as_str()).collect();
        let columns: Json = table.layout.published.iter().map(description).collect();
        change.data.set(&format!(r#"{{"key":{key},"columns":{columns}}}"#));
    });
}

fn description(column: &Column) -> Json {
    json!({"name": column.name, "type": names::of_type(column.ty, column.typmod)})
}

/// Whether a client can tell from its own copy of a row which owners it has.
pub fn can_retain(layout: &Layout) -> bool {
    let mut owners = layout.audience.columns();
    owners.all(|column| layout.published.contains(column) && column.compares_by_spelling())
}

pub fn send_retain(table: &Table, roster: &Roster, page: &mut Page) {
    page.add(table, Op::Retain, |_, change| {
        let out = change.data.rewrite();
        for (place, column) in table.layout.audience.columns().enumerate() {
            out.push(if place == 0 { b'{' } else { b',' });
            out.extend(&column.label);
            out.push(b'[');
            let kept = roster.in_column(place).iter().filter(|owner| owner.standing.is_retained());
            for (count, &owner) in kept.enumerate() {
                if count > 0 {
                    out.push(b',');
                }
                json::write(out, roster.value_of(owner), table.layout.numbers);
            }
            out.push(b']');
        }
        out.push(b'}');
    });
}
