//! A table that a push names, and what a device may do with each of its columns.

use std::rc::Rc;

use pg::{Column, Value, access};
use rustc_hash::FxHashMap;

use crate::caller::{Owner, User, rights};
use crate::error;
use crate::model::ColumnRole::{Clock, Copied, Reference, SoftDelete};
use crate::model::{ClosedTables, GroupsFunction, Layout, Leaf, PushRule, Rank, Table, Write};
use crate::model::{Partitions, Sought};

/// What becomes of a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// It must equal this part of the change's key.
    Key(usize),
    /// The first owner column, if it holds user ids. It must be the user.
    User,
    Settable,
    /// A row's owner or parent, where `sync_allow_push` does not list it.
    SettableWhenNew,
    /// It is not written, and the outcome is `merged` if it differs.
    Withheld,
    /// The database sets it, so a device's copy may be out of date.
    Ignored,
    Unpublished,
}

pub struct Destination<'a> {
    pub table: Rc<Table>,
    /// Those that the push's keys lead to.
    pub partitions: Partitions,
    pub rank: Rank,
    /// If not, nothing else here has been checked, and no row may be looked at.
    pub is_readable: bool,
    pub under_policies: bool,
    /// The user as the first owner column has her, if that holds user ids, and as the author column has her.
    pub owner: Option<Owner<'a>>,
    pub author: Option<Owner<'a>>,
    /// By place among the table's columns.
    pub uses: Vec<Use>,
    places: FxHashMap<String, usize>,
    /// By a column's number, its place in `row_columns`.
    slots: FxHashMap<i16, usize>,
    is_writable: bool,
}

/// What a push reads of a row. The published columns come first.
pub fn row_columns(layout: &Layout) -> impl Iterator<Item = &Column> {
    returned_columns(layout).chain(&layout.author).chain([&layout.version])
}

/// Those of them that a statement gives back.
pub fn returned_columns(layout: &Layout) -> impl Iterator<Item = &Column> {
    layout.published.iter().chain(layout.audience_columns())
}

impl<'a> Destination<'a> {
    /// Raises only for what is no change's fault: a wrong user, or a table in need of repair.
    pub fn open(table: Rc<Table>, user: &User<'a>) -> Self {
        let layout = &table.layout;
        let is_readable = rights::may_read(&table) && !layout.audience.is_everyone();
        let names = layout.all.iter().map(|column| column.name.clone());
        let numbers = Vec::from_iter(row_columns(layout).map(|column| column.number));
        let mut to = Self {
            rank: Rank::of(&table.entry),
            partitions: Partitions::empty(table.oid()),
            is_readable,
            under_policies: false,
            owner: None,
            author: None,
            uses: layout.all.iter().map(|column| use_of(&table, column)).collect(),
            places: names.zip(0..).collect(),
            slots: numbers.into_iter().enumerate().rev().map(|(slot, it)| (it, slot)).collect(),
            is_writable: false,
            table: Rc::clone(&table),
        };
        if is_readable {
            to.owner = user.own(layout);
            to.author = layout.author.as_ref().and_then(|column| user.as_owner(column));
            to.under_policies = user.authorize(&table);
            table.require_health();
            if let Err(fault) = &table.push_function {
                fault.raise(table.name());
            }
        }
        to.is_writable = to.refusal().is_none();
        to
    }

    /// Locks the partitions that can hold these keys, so that the push holds no row while it waits for one.
    pub fn reach<'k>(&mut self, keys: impl Iterator<Item = Option<&'k [Value<'k>]>>) {
        if self.is_readable {
            // A key that a default makes can lie anywhere.
            let keys = keys.collect::<Option<Vec<_>>>().map(|keys| keys.concat());
            let sought = keys.as_ref().map_or(Sought::ANY_ROW, |keys| self.table.rows_with(keys));
            self.partitions = self.table.partitions(sought);
            self.table.require_health_of(&self.partitions);
        }
    }

    /// It comes before any look at the rows, which would tell which keys exist.
    pub fn require_writable(&self) {
        if let Some(refuse) = (!self.is_writable).then(|| self.refusal()).flatten() {
            refuse(&self.table);
        }
    }

    fn refusal(&self) -> Option<fn(&Table)> {
        let (table, layout) = (&self.table, &self.table.layout);
        let lacks_id = layout.audience.user_column().is_some() && self.owner.is_none()
            || layout.author.is_some() && self.author.is_none();
        if !rights::may_read(table) {
            Some(|table| error::may_not_read(table.name()))
        } else if !access::may_write(table.oid()) {
            Some(|table| error::may_not_write(table.name()))
        } else if layout.audience.is_everyone() {
            Some(|table| error::read_only_table(table.name()))
        } else if self.rule().is_some_and(|rule| rule.ops.is_empty()) {
            Some(|table| error::op_not_allowed(table.name(), "write"))
        } else if ClosedTables::current().reason_for(table.oid()).is_some() {
            Some(refuse_closed)
        } else {
            lacks_id.then_some(|_| error::row_of_another_user())
        }
    }

    fn rule(&self) -> Option<&PushRule> {
        self.table.entry.config.push.as_ref()
    }

    pub fn require_allowed(&self, write: Write) {
        if self.rule().is_some_and(|rule| !rule.ops.contains(&write)) {
            error::op_not_allowed(self.table.name(), &format!("{write:?}").to_lowercase());
        }
    }

    /// The functions that say whose its rows are.
    pub fn functions(&self) -> impl Iterator<Item = &Rc<GroupsFunction>> {
        let of_rule = self.table.push_function.iter().flatten().filter(|_| self.is_writable);
        self.table.functions.iter().flatten().chain(of_rule).filter(|_| self.is_readable)
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    pub fn column(&self, name: &str) -> Option<(&Column, Use)> {
        self.place_of(name).map(|place| (&self.table.layout.all[place], self.uses[place]))
    }

    pub fn slot_of(&self, column: &Column) -> Option<usize> {
        self.slots.get(&column.number).copied()
    }

    pub fn is_published(&self, column: &Column) -> bool {
        self.slot_of(column).is_some_and(|slot| slot < self.table.layout.published.len())
    }

    /// The columns that hold the user in each row that she pushes.
    pub fn user_columns(&self) -> impl Iterator<Item = (&Column, Owner<'a>)> {
        let layout = &self.table.layout;
        let owner = layout.audience.user_column().zip(self.owner);
        owner.into_iter().chain(layout.author.as_ref().zip(self.author))
    }

    pub fn user_in(&self, column: &Column) -> Option<Value<'a>> {
        self.user_columns().find(|(own, _)| *own == column).map(|(_, user)| user.value)
    }

    pub fn require_user_in(&self, column: &Column, value: Option<Value>) {
        if self.user_columns().any(|(own, user)| own == column && !user.is(value)) {
            error::row_of_another_user();
        }
    }

    pub fn is_read_by_a_delete(&self, name: &str) -> bool {
        self.table.entry.roles.has(name, &[Clock, SoftDelete])
    }

    /// Whether more than a row's own user id decides if it is hers: groups, shares, a parent or a filter.
    pub fn has_conditional_rows(&self) -> bool {
        let layout = &self.table.layout;
        layout.audience.is_shared() || layout.is_linked || layout.filter.is_some()
    }

    pub fn has_other_unique_indexes(&self) -> bool {
        let mut indexes = self.partitions.all_leaves().flat_map(Leaf::other_indexes);
        indexes.any(|index| index.unique || index.excludes)
    }
}

fn refuse_closed(table: &Table) {
    if let Some(reason) = ClosedTables::current().reason_for(table.oid()) {
        error::closed_table(table.name(), &reason.problem, &reason.hint);
    }
}

fn use_of(table: &Table, column: &Column) -> Use {
    let (layout, roles, name) = (&table.layout, &table.entry.roles, &column.name);
    let is_owner = layout.audience.columns().next() == Some(column);
    let listed = table.entry.config.push.as_ref().and_then(|rule| rule.columns.as_ref());
    // A device's value for an identity column would make the sequence clash with it later.
    let is_computed = column.is_generated()
        || column.always_identity
        || layout.stamp.as_ref() == Some(column)
        || layout.is_linked && roles.has(name, &[Copied]);
    if let Some(part) = layout.key.iter().position(|part| part == column) {
        Use::Key(part)
    } else if layout.audience.user_column() == Some(column) {
        Use::User
    } else if !is_owner && !layout.published.contains(column) {
        Use::Unpublished
    } else if is_computed {
        Use::Ignored
    } else if layout.author.as_ref() == Some(column) {
        Use::Withheld
    } else if listed.is_none_or(|listed| listed.contains(name)) {
        Use::Settable
    } else if is_owner || roles.has(name, &[Reference]) {
        Use::SettableWhenNew
    } else {
        Use::Withheld
    }
}
