//! `sync_describe_cursor`: what a cursor says, for whoever debugs a client.

use pg::{Call, Reply, SetFunction, Value, wal};
use serde_json::{Value as Json, json};
use syncfeed_cursor::{Frontier, Position, TableId};

use super::origin;
use crate::history::Runs;
use crate::model::{GroupsName, Registry};

pub fn describe_cursor(call: &Call) -> Reply<'_> {
    let cursor = origin::decode(&call.required(0, "cursor").as_str());
    let registry = Registry::current();
    let wal = wal::position();
    let standing = origin::standing(&cursor, &registry, &Runs::current(&registry), wal);
    let is_from_here = standing != origin::Standing::Foreign;
    let name = |&table: &TableId| {
        let entry = registry.entry(table.into()).filter(|_| is_from_here);
        entry.map_or(json!(table), |entry| json!(entry.label))
    };
    let names = |tables: &[TableId]| tables.iter().map(name).collect::<Json>();
    let frontier =
        |frontier: &Frontier| json!({"bound": frontier.bound(), "open": frontier.open()});
    let round = cursor.round.as_ref().map(|round| {
        let (table, position) = round.position.as_ref().map(|(table, position)| (name(table), position)).unzip();
        let step = position.map(|position| match position {
            Position::Tombstones { .. } => "deletes",
            Position::Rows { full: false, .. } => "upserts",
            Position::Rows { full: true, .. } => "full pass",
        });
        json!({"to": frontier(&round.to), "finished": names(&round.finished), "table": table, "step": step})
    });
    let groups = cursor.memberships.all().iter().map(|membership| {
        let function = SetFunction::of(membership.function().into()).filter(|_| is_from_here);
        let name = function.map(|function| GroupsName::of(&function).to_string());
        json!({
            "function": name.map_or(json!(membership.function()), Json::from),
            "continuing": membership.continuing().len(),
            "new": membership.new_groups().len(),
            "lost_some": membership.retains() || membership.has_shrunk(),
        })
    });
    let description = json!({
        "format": cursor.format(),
        "standing": standing,
        "timeline": cursor.origin.timeline,
        "lsn": format!("{:X}/{:X}", cursor.origin.lsn >> 32, cursor.origin.lsn as u32),
        "from": frontier(&cursor.from),
        "tables": names(&cursor.covered),
        "groups": groups.collect::<Json>(),
        "filtered": cursor.filters.tables().map(|table| name(&table)).collect::<Json>(),
        "round": round,
    });
    call.reply(Value::json(call.memory(), description.to_string().as_bytes()))
}
