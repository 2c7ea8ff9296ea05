//! What a pushed delete comes to, under merge rules and a soft-delete column.
//!
//! The trigger cannot judge it: it sees no clock on a DELETE, and would take the time that the server puts
//! in a soft-delete column for the device's.

use pg::time::{self, EPOCH};
use pg::{Column, Field, Kind, Memory, Value};

use super::destination::Use;
use super::fields::Fields;
use super::row::StoredRow;
use crate::model::{Layout, Rule, Table};
use crate::rules::{Clocks, Said};

pub struct Deletion<'d, 'm> {
    pub memory: Memory<'m>,
    pub table: &'m Table,
    pub data: &'d Fields<'m>,
    pub stored: &'d StoredRow<'m>,
}

impl<'m> Deletion<'_, 'm> {
    fn clocks(&self, rule: &Rule) -> Clocks {
        Clocks::new(rule, &self.table.layout).unwrap_or_else(|fault| fault.raise(self.table.name()))
    }

    fn row_rule(&self) -> Option<Clocks> {
        let mut rules = self.table.entry.config.rules.iter();
        rules.find(|rule| rule.columns.is_none()).map(|rule| self.clocks(rule))
    }

    fn soft_delete_rule(&self) -> Option<Clocks> {
        let (entry, name) = (&self.table.entry, &self.table.layout.soft_delete.as_ref()?.name);
        let rule = entry.config.rules.iter().find(|rule| entry.roles.governs(rule, name));
        rule.map(|rule| self.clocks(rule))
    }

    /// The first of these rules for which the change has a clock.
    fn deciding_rule(&self) -> Option<Clocks> {
        let mut rules = self.soft_delete_rule().into_iter().chain(self.row_rule());
        rules.find(|rule| rule.columns().any(|clock| self.said(clock).is_some()))
    }

    /// A delete may carry its row as the device had it, with a soft-delete column that says nothing.
    fn said(&self, column: &Column) -> Said<'m> {
        let mut given = self.data.with_use(&[Use::Settable, Use::Withheld]);
        let value = self.data.parse(given.find(|given| given.column == column)?);
        let is_soft_delete = self.table.layout.soft_delete.as_ref() == Some(column);
        (!is_soft_delete || Layout::means_deleted(value)).then_some(value)
    }

    fn order_by(&self, rule: &Clocks) -> std::cmp::Ordering {
        let capped = |clock: &Column| {
            Some(self.said(clock)?.map(|it| rule.cap(self.memory, clock, it).unwrap_or(it)))
        };
        rule.order(capped, |clock| self.stored.get(clock))
    }

    /// One with no clock wins over any.
    pub fn wins(&self) -> bool {
        let row_wins =
            || self.row_rule().is_none_or(|rule| rule.lets_win(self.order_by(&rule), true));
        self.deciding_rule().is_none_or(|rule| rule.lets_win(self.order_by(&rule), row_wins()))
    }

    /// What a soft delete alters: its column, and the change's clocks.
    pub fn edits(&self, column: &'m Column) -> Vec<Field<'m>> {
        let rule = self.deciding_rule();
        let to_store = |it: &Column| self.data.settable(it).and_then(|_| self.said(it));
        let is_clock = |it: &Column| rule.iter().flat_map(Clocks::columns).any(|clock| clock == it);
        let given =
            (column.ty.is_integer() || is_clock(column)).then(|| to_store(column)?).flatten();
        // A repeat keeps the time of the first delete.
        let deletion = given.or(self.stored.deletion()).unwrap_or_else(|| deleted_now(column));
        let clocks = self.table.layout.published.iter().filter(|it| is_clock(it) && *it != column);
        let clocks = clocks.filter_map(|clock| Some((clock, to_store(clock)?)));
        let alters = |&(column, value): &Field| !Value::same_image(self.stored.get(column), value);
        clocks.chain([(column, Some(deletion))]).filter(alters).collect()
    }

    /// No device can clear a soft-delete column that it never sees, so a newer upsert does. A tie will not
    /// do: it may be a repeat from before the delete.
    pub fn undoing(&self) -> Option<Field<'m>> {
        let Layout { soft_delete, published, .. } = &self.table.layout;
        let column =
            soft_delete.as_ref().filter(|it| !it.is_generated() && !published.contains(it))?;
        self.stored.deletion()?;
        let is_flag = column.ty.kind() == Kind::Bool;
        let live = is_flag.then(|| Value::bool(false)).or(Value::integer(0, column.ty));
        self.order_by(&self.soft_delete_rule()?).is_gt().then_some((column, live))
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
