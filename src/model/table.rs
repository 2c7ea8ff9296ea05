//! A tracked table as readers need it: its partitions, their indexes, and what is wrong with them.

use std::cell::Cell;
use std::rc::Rc;

use pg::spi::Plans;
use pg::{Cache, Lock, Oid, Relation, Watch, names};
use rustc_hash::FxHashMap;

use super::{Entry, GroupsFunction, Layout, Leaf, PushRule, Registry, leaf, members};
use crate::error::{self, Fault};

pub struct Table {
    pub entry: Rc<Entry>,
    /// Differs each time that a table is described.
    pub serial: u64,
    pub schema: Oid,
    /// What FROM or UPDATE takes.
    pub sql_name: String,
    pub layout: Layout,
    /// For each owner column that has groups, their function. One that is unfit is a fault.
    pub functions: Vec<Option<Rc<GroupsFunction>>>,
    /// The function of `sync_allow_push`. One that is unfit stops pushes, and not the feed.
    pub push_function: Result<Option<Rc<GroupsFunction>>, Fault>,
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
    static TABLES: Cache<Result<Rc<Table>, Fault>> = const { Cache::empty() };
}

impl Table {
    /// Locks the table and its partitions, and describes them as they are under those locks.
    /// `None` if it is no longer tracked.
    pub fn try_open(oid: Oid) -> Option<Result<Rc<Self>, Fault>> {
        let cached = || {
            let registry = Registry::current();
            let entry = registry.entry(oid)?;
            let describe = |watch: &mut Watch| Self::describe(&registry, entry, watch).map(Rc::new);
            Some(TABLES.with(|tables| tables.get(oid, describe)))
        };
        let found = members::locked(oid, cached, |found| {
            found.as_ref().map_or(&[], |table| &table.members)
        })?;
        Some((*found).clone())
    }

    /// The same, for a table that must be usable.
    pub fn open(oid: Oid) -> Rc<Self> {
        let name = || names::of_relation(oid);
        let table = Self::try_open(oid).unwrap_or_else(|| error::not_tracked(&name()));
        table.unwrap_or_else(|fault| fault.raise(&name()))
    }

    fn describe(registry: &Registry, entry: &Rc<Entry>, watch: &mut Watch) -> Result<Self, Fault> {
        watch.include(&registry.watch);
        watch.add(entry.oid);
        let root = Relation::try_open(entry.oid, Lock::Read).ok_or_else(|| {
            let hint = "Run CALL sync_prune(), which forgets it.";
            Fault::new("it was dropped while event triggers were off", hint)
        })?;
        let mut table = Self {
            entry: Rc::clone(entry),
            serial: DESCRIBED.replace(DESCRIBED.get() + 1),
            schema: root.schema(),
            sql_name: root.name_in_queries(),
            layout: Layout::new(&root, entry)?,
            functions: Vec::new(),
            push_function: Ok(None),
            leaves: Vec::new(),
            members: Vec::new(),
            partitioned_members: Vec::new(),
            references: root.referenced_tables(),
            faults: Vec::new(),
            plans: Plans::default(),
        };
        table.find_functions(watch);
        table.push_function = table.find_push_function();
        if registry.has_namesake(entry) {
            let hint = "Rename one of them, or move it to another feed.";
            table.faults.push(Fault::new("another table has the same name in its feed", hint));
        }
        table.faults.extend(registry.fault_in_ancestry(entry));
        table.references.extend(registry.parents_of(entry).map(|parent| parent.oid));
        if table.layout.filter.is_some() {
            watch.add_functions();
        }
        let detaching = members::visit(entry.oid, watch, |member| table.add_member(&member));
        table.faults.extend(detaching.into_iter().map(half_detached));
        table.leaves.sort_by_key(|leaf| leaf.oid.to_u32());
        table.members.sort_by_key(|member| member.to_u32());
        Ok(table)
    }

    fn add_member(&mut self, member: &Relation) {
        self.members.push(member.oid());
        if member.is_partitioned() {
            return self.partitioned_members.push(member.oid());
        }
        self.faults.extend(leaf::trigger_faults(member));
        match Leaf::describe(member, &self.entry, &self.layout) {
            Ok(leaf) => self.leaves.push(leaf),
            Err(fault) => self.faults.push(fault),
        }
    }

    fn find_functions(&mut self, watch: &mut Watch) {
        for owner in self.layout.audience.owners() {
            let found = owner.groups.as_ref().map(|name| {
                watch.add_functions();
                GroupsFunction::find(name, &owner.column)
            });
            let fit = found.and_then(|found| found.map_err(|fault| self.faults.push(fault)).ok());
            self.functions.push(fit.map(Rc::new));
        }
    }

    fn find_push_function(&self) -> Result<Option<Rc<GroupsFunction>>, Fault> {
        let Some(PushRule { groups: Some(name), .. }) = &self.entry.config.push else {
            return Ok(None);
        };
        let fault = |problem| Fault::new(problem, "Run CALL sync_allow_push() again.");
        let audience = &self.layout.audience;
        let place = audience.first_with_groups().ok_or_else(|| {
            fault(format!("its pushes are limited to the groups of {name}, but it has no groups"))
        })?;
        let function = GroupsFunction::find(name, &audience.owners()[place].column);
        function.map(|it| Some(Rc::new(it))).map_err(|unfit| fault(unfit.problem))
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

    pub fn require_health(&self) {
        if let Some(fault) = self.faults.first() {
            fault.raise(self.name());
        }
    }
}

/// Its rows have left the table, and devices are reset only once the command has ended.
fn half_detached(partition: Oid) -> Fault {
    let problem = format!("partition \"{}\" is half detached", names::of_relation(partition));
    Fault::new(
        problem,
        "Wait for ALTER TABLE ... DETACH PARTITION, or if it was interrupted, run it with FINALIZE.",
    )
}
