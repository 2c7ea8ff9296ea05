//! A tracked table as readers need it: its partitions, their indexes, and what is wrong with them.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Entry, Layout, Registry, TRIGGERS};
use crate::error::{self, Fault};
use crate::pg::access::{self, Privilege};
use crate::pg::spi::Plans;
use crate::pg::{
    self, Cache, Column, Index, Lock, Oid, Relation, Scan, Snapshot, Test, Value, Watch, catalog,
};

/// A table that holds rows: the tracked table itself, or one of its partitions.
pub struct Leaf {
    pub oid: Oid,
    pub file: Oid,
    pub layout: Layout,
    pub indexes: Vec<Index>,
    pub sync_index: Index,
    /// For each column of the sync index after the version, its place in the key.
    pub sync_key_order: Vec<usize>,
    pub key_index: Index,
    key_order: Vec<usize>,
}

pub struct Table {
    pub entry: Rc<Entry>,
    /// Differs each time that a table is described.
    pub serial: u64,
    schema: Oid,
    /// What FROM or UPDATE takes.
    pub sql_name: String,
    pub layout: Layout,
    /// By oid.
    pub leaves: Vec<Leaf>,
    /// The table and its partitions at every level, by oid.
    pub members: Vec<Oid>,
    pub partitioned_members: Vec<Oid>,
    pub references: Vec<Oid>,
    /// Each of these would make a page wrong.
    pub faults: Vec<Fault>,
    pub plans: Plans,
}

thread_local! {
    static DESCRIBED: Cell<u64> = const { Cell::new(0) };
    static TABLES: Cache<Result<Rc<Table>, Fault>> = const { Cache::new() };
}

const TRACK_AGAIN: &str = "Run the table's CALL sync_track() again.";

/// Finds the index on (owner, version, key...), which may or may not repeat an owner that is in the key.
fn find_sync_index(indexes: &[Index], layout: &Layout) -> Option<(Index, Vec<usize>)> {
    let is_owner = |place: &usize| {
        layout.owner.as_ref().is_some_and(|owner| owner.number == layout.key[*place].number)
    };
    let whole_key: Vec<usize> = (0..layout.key.len()).collect();
    [whole_key.iter().copied().filter(|place| !is_owner(place)).collect(), whole_key]
        .into_iter()
        .find_map(|order: Vec<usize>| {
            let columns: Vec<&Column> = layout
                .owner
                .iter()
                .chain([&layout.version])
                .chain(order.iter().map(|&place| &layout.key[place]))
                .collect();
            Some((indexes.iter().find(|index| index.leads_with(&columns))?.clone(), order))
        })
}

impl Leaf {
    fn describe(relation: &Relation, entry: &Entry, root: &Layout) -> Result<Self, Fault> {
        let mut layout = Layout::new(relation, &entry.config)?;
        layout.published.sort_by_cached_key(|column| {
            root.published.iter().position(|other| other.name == column.name)
        });
        let (indexes, name) = (relation.indexes(), relation.name());

        let key: Vec<&Column> = layout.key.iter().collect();
        let mut unique = indexes.iter().filter(|index| {
            index.scannable && index.unique && key.iter().all(|column| column.not_null)
        });
        let (key_index, key_order) = unique.find_map(|index| Some((index.clone(), index.places_in(&key)?))).ok_or_else(|| {
            let hint = "Restore the key, or run CALL sync_track() again with a key that is unique and NOT NULL.";
            Fault::new(format!("the key of \"{name}\" is no longer unique and NOT NULL"), hint)
        })?;
        let (sync_index, sync_key_order) = find_sync_index(&indexes, &layout)
            .filter(|_| layout.version.not_null)
            .ok_or_else(|| Fault::new(format!("the sync index of \"{name}\" is missing or invalid, or sync_version allows NULL"), TRACK_AGAIN))?;
        Ok(Self {
            oid: relation.oid(),
            file: relation.file(),
            layout,
            indexes,
            sync_index,
            sync_key_order,
            key_index,
            key_order,
        })
    }

    pub fn key_index_columns(&self) -> impl Iterator<Item = &Column> {
        self.key_order.iter().map(|&place| &self.layout.key[place])
    }

    /// A scan of the rows with this key.
    pub fn scan_key<'a>(&'a self, snapshot: &'a Snapshot, key: &[Value<'a>]) -> Scan<'a> {
        let mut scan = Scan::open(&self.key_index, snapshot, Lock::Held);
        scan.seek(
            self.key_order
                .iter()
                .enumerate()
                .map(|(position, &place)| (position, Test::Equal, key[place])),
        );
        scan
    }
}

impl Table {
    /// Locks the table and its partitions, and describes them as they are under those locks.
    /// `None` if it is no longer tracked.
    pub fn try_open(oid: Oid) -> Option<Result<Rc<Self>, Fault>> {
        pg::lock(oid, Lock::Read);
        loop {
            let registry = Registry::current();
            let entry = registry.entry(oid)?;
            let cached = || {
                TABLES.with(|tables| {
                    tables.get(oid, |watch| Self::describe(&registry, entry, watch).map(Rc::new))
                })
            };
            let table = cached();
            match &*table {
                Ok(described) if described.members.len() > 1 => {
                    described.members.iter().for_each(|&member| pg::lock(member, Lock::Read));
                    if Rc::ptr_eq(&table, &cached()) {
                        return Some((*table).clone());
                    }
                }
                _ => return Some((*table).clone()),
            }
        }
    }

    /// The same, for a table that must be usable.
    pub fn open(oid: Oid) -> Rc<Self> {
        let name = || catalog::relation_name(oid);
        Self::try_open(oid)
            .unwrap_or_else(|| error::not_tracked(&name()))
            .unwrap_or_else(|fault| fault.raise(&name()))
    }

    fn describe(registry: &Registry, entry: &Rc<Entry>, watch: &mut Watch) -> Result<Self, Fault> {
        watch.include(&registry.watch);
        watch.add(entry.oid);
        let root = Relation::try_open(entry.oid, Lock::Read).ok_or_else(|| {
            Fault::new(
                "it was dropped while event triggers were off",
                "Run CALL sync_prune(), which forgets it.",
            )
        })?;
        let only = if root.is_partitioned() { "" } else { "ONLY " };
        let mut table = Self {
            entry: Rc::clone(entry),
            serial: DESCRIBED.replace(DESCRIBED.get() + 1),
            schema: root.schema(),
            sql_name: format!("{only}{}", root.qualified_name()),
            layout: Layout::new(&root, &entry.config)?,
            leaves: Vec::new(),
            members: Vec::new(),
            partitioned_members: Vec::new(),
            references: root.referenced_tables(),
            faults: Vec::new(),
            plans: Plans::default(),
        };
        let mut pending = vec![entry.oid];
        while let Some(oid) = pending.pop() {
            pg::lock(oid, Lock::Read);
            watch.add(oid);
            let Some(member) = Relation::try_open(oid, Lock::Held) else { continue };
            table.members.push(oid);
            if member.is_partitioned() {
                table.partitioned_members.push(oid);
                pending.extend(catalog::children(oid, &Snapshot::latest()));
            } else {
                table.add_leaf(&member);
            }
        }
        table.leaves.sort_by_key(|leaf| leaf.oid.to_u32());
        table.members.sort_by_key(|member| member.to_u32());
        Ok(table)
    }

    fn add_leaf(&mut self, relation: &Relation) {
        let (triggers, name) = (relation.triggers(), relation.name());
        for wanted in TRIGGERS {
            self.faults.push(match triggers.iter().find(|trigger| trigger.name == wanted) {
                Some(trigger) if trigger.fires_normally => continue,
                Some(_) => Fault::new(
                    format!("trigger \"{wanted}\" on \"{name}\" is disabled"),
                    "Run ALTER TABLE ... ENABLE TRIGGER. Devices then download the table again.",
                ),
                None => Fault::new(
                    format!("trigger \"{wanted}\" on \"{name}\" is missing"),
                    TRACK_AGAIN,
                ),
            });
        }
        match Leaf::describe(relation, &self.entry, &self.layout) {
            Ok(leaf) => self.leaves.push(leaf),
            Err(fault) => self.faults.push(fault),
        }
    }

    /// Orders tables so that each follows those that it refers to, as far as cycles allow.
    pub fn referenced_first(tables: Vec<Rc<Self>>) -> Vec<Rc<Self>> {
        if tables.iter().all(|table| table.references.is_empty()) {
            return tables;
        }
        let mut waiting: FxHashMap<Oid, &Rc<Self>> =
            tables.iter().map(|table| (table.oid(), table)).collect();
        let (mut ordered, mut path) = (Vec::new(), Vec::new());
        for start in &tables {
            path.extend(waiting.remove(&start.oid()));
            while let Some(table) = path.last() {
                match table.references.iter().find_map(|referenced| waiting.remove(referenced)) {
                    Some(referenced) => path.push(referenced),
                    None => ordered.extend(path.pop().cloned()),
                }
            }
        }
        ordered
    }

    pub fn has_member(&self, relation: Oid) -> bool {
        self.members.binary_search_by_key(&relation.to_u32(), |member| member.to_u32()).is_ok()
    }

    pub fn oid(&self) -> Oid {
        self.entry.oid
    }

    pub fn name(&self) -> &str {
        &self.entry.label
    }

    pub fn caller_may<'a>(
        &self,
        privilege: Privilege,
        columns: impl IntoIterator<Item = &'a Column>,
    ) -> bool {
        access::has(privilege, self.oid(), columns) && access::may_use_schema(self.schema)
    }

    pub fn caller_may_read(&self) -> bool {
        self.caller_may(Privilege::Select, self.layout.read_columns())
    }

    pub fn require_health(&self) {
        if let Some(fault) = self.faults.first() {
            fault.raise(self.name());
        }
    }

    /// `alias.column = $n`, with the column's own equality.
    pub fn equals(alias: &str, column: &Column, parameter: usize) -> String {
        catalog::equality(
            &format!("{alias}.{}", column.quoted()),
            column.ty,
            &format!("${parameter}"),
        )
    }
}
