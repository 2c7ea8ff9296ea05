//! One end of a link: a table, the column that holds the parent's key, and the one that holds the owner.
//!
//! `Table` will not do here. A child has no sync index while it is filled, and a writer must not fail
//! for a fault that only concerns readers.

use std::rc::Rc;

use pg::spi::Plans;
use pg::{
    Cache, Column, Index, Lock, Memory, Oid, Relation, Row, Scan, Snapshot, Value, Watch, catalog,
    names,
};

use crate::error::{self, Fault};
use crate::model::{AFTER_TRIGGER, members, trigger_faults};

/// It has the columns by number, which a rename does not change while a writer waits for its lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EndId {
    pub table: Oid,
    key: i16,
    owner: i16,
}

impl EndId {
    pub fn new(table: Oid, key: &str, owner: &str) -> Self {
        let [key, owner] = [key, owner].map(|name| catalog::column_number(table, name));
        Self { table, key, owner }
    }

    /// Locks the table and its partitions.
    pub fn open(self) -> End {
        let describe = |watch: &mut Watch| Storage::describe(self.table, watch);
        let cached = || Some(STORAGE.with(|all| all.get(self.table, describe)));
        let found = members::locked(self.table, cached, |it| &it.members).and_then(|storage| {
            let place = |number| storage.columns.iter().position(|column| column.number == number);
            Some(End { key: place(self.key)?, owner: place(self.owner)?, storage })
        });
        found.unwrap_or_else(|| {
            let hint = "Run CALL sync_untrack() on the child, and track it again.";
            Fault::new("a column that links it to its parent or child is missing", hint)
                .raise(&names::of_relation(self.table))
        })
    }
}

#[derive(Default)]
pub struct Storage {
    pub sql_name: String,
    /// The table's owner.
    pub role: Oid,
    pub plans: Plans,
    /// Whether our triggers notice every write, and whether the one that moves children does too.
    pub is_stamped: bool,
    pub reports_updates: bool,
    columns: Vec<Column>,
    members: Vec<Oid>,
    leaves: Vec<(Oid, Vec<Column>, Vec<Index>)>,
}

thread_local! {
    static STORAGE: Cache<Storage> = const { Cache::empty() };
}

impl Storage {
    fn describe(table: Oid, watch: &mut Watch) -> Self {
        let mut storage = Self { is_stamped: true, ..Self::default() };
        members::visit(table, watch, |member| {
            if member.oid() == table {
                (storage.sql_name, storage.role) = (member.name_in_queries(), member.owner());
                storage.columns = member.columns();
                storage.reports_updates = member
                    .triggers()
                    .iter()
                    .any(|it| it.name == AFTER_TRIGGER && it.fires_on_update);
            }
            storage.members.push(member.oid());
            if member.stores_rows() {
                storage.is_stamped &= trigger_faults(&member).next().is_none();
                storage.leaves.push((member.oid(), member.columns(), Index::all_on(&member)));
            }
        });
        storage
    }
}

pub struct End {
    pub storage: Rc<Storage>,
    /// Places among the table's columns.
    key: usize,
    owner: usize,
}

impl End {
    pub fn key(&self) -> &Column {
        &self.storage.columns[self.key]
    }

    pub fn owner(&self) -> &Column {
        &self.storage.columns[self.owner]
    }

    /// Waits for its writers, and keeps others out. One that names a partition locks nothing above it.
    pub fn stop_writers(&self) {
        self.storage.members.iter().for_each(|&member| pg::lock(member, Lock::Share));
    }

    pub fn leaves(&self) -> impl Iterator<Item = EndLeaf<'_>> {
        self.storage.leaves.iter().map(|(oid, columns, indexes)| {
            let [key, owner] = [self.key(), self.owner()].map(|wanted| {
                let found = columns.iter().find(|column| column.name == wanted.name);
                found.unwrap_or_else(|| error::internal("a partition lacks a column of its table"))
            });
            EndLeaf { oid: *oid, key, owner, indexes }
        })
    }
}

/// The table itself, or one of its partitions.
pub struct EndLeaf<'e> {
    pub oid: Oid,
    pub key: &'e Column,
    pub owner: &'e Column,
    indexes: &'e [Index],
}

impl<'e> EndLeaf<'e> {
    pub fn index(&self) -> Option<&'e Index> {
        self.indexes.iter().find(|index| index.leads_with(&[self.key]))
    }

    /// One that a foreign key could refer to.
    pub fn unique_index(&self) -> Option<&'e Index> {
        let is_fit = |it: &&Index| it.unique && !it.deferrable && it.width() == 1;
        self.indexes.iter().filter(is_fit).find(|index| index.leads_with(&[self.key]))
    }

    /// Whether a row with this key, which may be NULL, has an owner that `is_sought`. With no index it
    /// reads every row.
    pub fn has_row(
        &self,
        memory: Memory,
        at: &Snapshot,
        key: Option<Value>,
        is_sought: impl Fn(Option<Value>) -> bool,
    ) -> bool {
        let Some((key, index)) = key.zip(self.index()) else {
            let has_key = |own: Option<Value>| {
                key.map_or(own.is_none(), |key| key.equals(own, self.key.collation))
            };
            let find = |row: Row| {
                (has_key(row.get(self.key)) && is_sought(row.get(self.owner))).then_some(())
            };
            return Relation::open(self.oid, Lock::Held).find_at(at, find).is_some();
        };
        let mut scan = Scan::open(memory, index, at);
        scan.seek_equal([key].into_iter());
        while let Some(row) = scan.next_row() {
            if is_sought(row.get(self.owner)) {
                return true;
            }
        }
        false
    }
}
