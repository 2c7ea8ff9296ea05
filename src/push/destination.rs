//! A table that a push writes to, once the user is known to be allowed there.

use std::rc::Rc;

use pg::{Column, Row, access};
use rustc_hash::FxHashMap;

use crate::caller::{Owner, User, rights};
use crate::error;
use crate::model::{ClosedTables, Layout, Leaf, Registry, Table};

pub struct Destination<'a> {
    pub table: Rc<Table>,
    /// The user, who owns each row that the push writes.
    pub owner: Owner<'a>,
    pub under_policies: bool,
    /// Greater than that of each of its parents, whose rows must be there for a child to get its owner.
    pub generation: usize,
    /// The same in every push: referenced tables first.
    pub rank: usize,
    /// Each column's place in the table's columns, and whether it is published.
    pub columns: FxHashMap<String, (usize, bool)>,
}

impl<'a> Destination<'a> {
    pub fn open(name: &str, feed: &str, user: &User<'a>) -> Self {
        let registry = Registry::current();
        let mut entries = registry.entries().into_iter();
        let entry = entries.find(|entry| entry.label == name && entry.config.tracking.feed == feed);
        let entry =
            entry.unwrap_or_else(|| error::not_in_feed(&error::clip(name), &error::clip(feed)));
        let table = Table::open(registry.member(entry.oid, feed).oid);
        if !rights::may_read(&table) {
            error::may_not_read(name);
        }
        // Before any look at its rows, which would tell which keys exist.
        if !access::may_write(table.oid()) {
            error::may_not_write(name);
        }
        require_open(&table);
        let owner = user.own(&table.layout).unwrap_or_else(|| error::row_of_another_user());
        let under_policies = user.authorize(&table);
        table.require_health();
        let names = table.layout.all.iter().map(|column| &column.name).enumerate();
        let roles = &table.entry.roles;
        let columns = names.map(|(at, name)| (name.clone(), (at, roles.publishes(name)))).collect();
        let generation = registry.ancestry(&table.entry).len();
        Self { table, owner, under_policies, generation, rank: 0, columns }
    }

    pub fn owner_column(&self) -> &Column {
        &self.table.layout.audience.owners()[0].column
    }

    /// A row that is only shared with the user is not hers to write.
    pub fn is_own(&self, layout: &Layout, row: &Row) -> bool {
        self.owner.is(layout.audience.user_column().and_then(|column| row.get(column)))
    }

    pub fn has_other_unique_indexes(&self) -> bool {
        self.table.leaves.iter().flat_map(Leaf::other_indexes).any(|index| index.constrains)
    }

    /// Whether a foreign key could refer to the column.
    pub fn is_in_unique_index(&self, name: &str) -> bool {
        self.table.leaves.iter().any(|leaf| {
            let mut unique = leaf.other_indexes().filter(|index| index.unique);
            unique.any(|index| leaf.layout.named(name).is_some_and(|column| index.covers(column)))
        })
    }
}

fn require_open(table: &Table) {
    if table.layout.audience.is_everyone() {
        error::read_only_table(table.name());
    } else if let Some(reason) = ClosedTables::current().reason_for(table.oid()) {
        error::closed_table(table.name(), &reason.problem, &reason.hint);
    }
}
