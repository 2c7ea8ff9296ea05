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
use crate::model::{AFTER_TRIGGER, Description, Members, Selection, Sought, trigger_faults};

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

    /// Locks the table and all of its partitions.
    pub fn open(self) -> End {
        self.open_for(None)
    }

    /// With a key, only those partitions that can hold it.
    pub fn open_for(self, sought: Option<Value>) -> End {
        pg::lock(self.table, Lock::Read);
        Watch::changes();
        let storage =
            STORAGE.with(|all| all.get(self.table, |watch| Storage::describe(self.table, watch)));
        let found = (*storage).clone().and_then(|storage| {
            let place = |number| storage.columns.iter().position(|column| column.number == number);
            let (key, owner) = (place(self.key)?, place(self.owner)?);
            let column = &storage.columns[key];
            let value = sought.map(|value| value.recast(column.ty));
            let sought =
                value.as_ref().map_or(Sought::ANY_ROW, |it| Sought::with(column, it.as_slice()));
            let partitions = storage.members.select(sought, describe_leaf);
            Some(End { storage, partitions, key, owner })
        });
        found.unwrap_or_else(|| {
            let hint = "Run CALL sync_untrack() on the child, and track it again.";
            Fault::new("a column that links it to its parent or child is missing", hint)
                .raise(&names::of_relation(self.table))
        })
    }
}

pub struct Storage {
    pub sql_name: String,
    /// The table's owner.
    pub role: Oid,
    pub plans: Plans,
    /// Whether the trigger that moves children notices every write.
    pub reports_updates: bool,
    columns: Vec<Column>,
    members: Members<StoredLeaf>,
}

struct StoredLeaf {
    oid: Oid,
    columns: Vec<Column>,
    indexes: Vec<Index>,
}

thread_local! {
    static STORAGE: Cache<Option<Rc<Storage>>> = const { Cache::empty() };
}

impl Storage {
    /// `None` if the table has been dropped.
    fn describe(table: Oid, watch: &mut Watch) -> Option<Rc<Self>> {
        watch.add(table);
        let root = Relation::try_open(table, Lock::Held)?;
        let mut triggers = root.triggers().into_iter();
        Some(Rc::new(Self {
            sql_name: root.name_in_queries(),
            role: root.owner(),
            plans: Plans::default(),
            reports_updates: triggers.any(|it| it.name == AFTER_TRIGGER && it.fires_on_update),
            columns: root.columns(),
            members: Members::new(&root, describe_leaf),
        }))
    }
}

fn describe_leaf(leaf: &Relation) -> Description<StoredLeaf> {
    if !leaf.stores_rows() {
        return (None, Vec::new());
    }
    let stored =
        StoredLeaf { oid: leaf.oid(), columns: leaf.columns(), indexes: Index::all_on(leaf) };
    (Some(stored), trigger_faults(leaf).collect())
}

pub struct End {
    pub storage: Rc<Storage>,
    partitions: Selection<StoredLeaf>,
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

    /// Whether our triggers notice every write.
    pub fn is_stamped(&self) -> bool {
        self.partitions.faults.is_empty()
    }

    /// Waits for its writers, and keeps others out. One that names a partition locks nothing above it.
    pub fn stop_writers(&self) {
        self.partitions.members().for_each(|member| pg::lock(member, Lock::Share));
    }

    pub fn leaves(&self) -> impl Iterator<Item = EndLeaf<'_>> {
        self.partitions.all_leaves().map(|leaf| self.in_leaf(leaf))
    }

    /// The key has the type of this end's column.
    pub fn leaves_with(&self, key: Value) -> impl Iterator<Item = EndLeaf<'_>> {
        let leaves = self.partitions.leaves_with(Sought::with(self.key(), &[key]));
        leaves.into_iter().map(|leaf| self.in_leaf(leaf))
    }

    fn in_leaf<'e>(&self, leaf: &'e StoredLeaf) -> EndLeaf<'e> {
        let [key, owner] = [self.key(), self.owner()].map(|wanted| {
            let found = leaf.columns.iter().find(|column| column.name == wanted.name);
            found.unwrap_or_else(|| error::internal("a partition lacks a column of its table"))
        });
        EndLeaf { oid: leaf.oid, key, owner, indexes: &leaf.indexes }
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
