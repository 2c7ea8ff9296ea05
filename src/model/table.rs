//! A tracked table as readers need it: its partitions, their indexes, and what is wrong with them.

use std::cell::Cell;
use std::rc::Rc;

use pg::spi::Plans;
use pg::{Cache, Column, Index, Lock, Oid, Plan, Relation, Type, Value, Watch, catalog, names};
use rustc_hash::FxHashMap;

use super::{Description, Members, Selection, Sought};
use super::{Entry, GroupsFunction, KeyedIndex, Layout, Leaf, PushRule, Registry, leaf};
use crate::error::{self, Fault};

/// Up to here, a plan that locks every partition at each run is quicker than planning each run.
const MOST_PARTITIONS_IN_A_PLAN: usize = 32;

/// Some of a table's partitions, or the table itself if it has none.
pub type Partitions = Selection<Leaf>;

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
    /// The table's own unique index on all or part of the key.
    pub by_key: Option<KeyedIndex>,
    members: Members<Leaf>,
    pub references: Vec<Oid>,
    /// Each of these would make a page wrong. `Partitions` have further ones.
    pub faults: Vec<Fault>,
    pub plans: Plans,
}

thread_local! {
    static DESCRIBED: Cell<u64> = const { Cell::new(0) };
    static TABLES: Cache<Result<Rc<Table>, Fault>> = const { Cache::empty() };
}

impl Table {
    /// Locks the table, but none of its partitions, and describes it as it is under that lock.
    /// `None` if it is no longer tracked.
    pub fn try_open(oid: Oid) -> Option<Result<Rc<Self>, Fault>> {
        pg::lock(oid, Lock::Read);
        Watch::changes();
        let registry = Registry::current();
        let entry = registry.entry(oid)?;
        let describe = |watch: &mut Watch| Self::describe(&registry, entry, watch).map(Rc::new);
        Some((*TABLES.with(|tables| tables.get(oid, describe))).clone())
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
        let layout = Layout::new(&root, entry)?;
        let mut table = Self {
            entry: Rc::clone(entry),
            serial: DESCRIBED.replace(DESCRIBED.get() + 1),
            schema: root.schema(),
            sql_name: root.name_in_queries(),
            functions: Vec::new(),
            push_function: Ok(None),
            by_key: leaf::find_key_index(&Index::all_on(&root), &layout),
            members: Members::new(&root, |it| describe_leaf(it, entry, &layout)),
            layout,
            references: catalog::referenced_tables(root.oid()),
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
        Ok(table)
    }

    /// Locks and describes those that can hold the sought rows.
    pub fn partitions(&self, sought: Sought) -> Partitions {
        let mut found =
            self.members.select(sought, |it| describe_leaf(it, &self.entry, &self.layout));
        let detaching = found.branches.iter().flat_map(|it| &it.branch.detaching);
        found.faults.extend(detaching.copied().map(half_detached));
        found
    }

    /// The same for the rows of these owners. With no owner column, that is every row.
    pub fn partitions_of(&self, column: Option<&Column>, owners: &[Value]) -> Partitions {
        self.partitions(column.map_or(Sought::ANY_ROW, |column| Sought::with(column, owners)))
    }

    /// Rows with these keys, which follow each other.
    pub fn rows_with<'s, 'v>(&'s self, keys: &'s [Value<'v>]) -> Sought<'s, 'v> {
        Sought { columns: &self.layout.key, values: keys }
    }

    pub fn is_partitioned(&self) -> bool {
        self.members.bounds().is_some()
    }

    /// Prepares a statement that finds its rows by their key or their owner.
    pub fn plan_lookup(&self, sql: &str, parameters: impl IntoIterator<Item = Type>) -> Plan {
        match self.members.bounds() {
            Some(it)
                if it.has_subpartitions() || it.partitions().len() > MOST_PARTITIONS_IN_A_PLAN =>
            {
                Plan::planned_anew(sql, parameters)
            }
            _ => Plan::new(sql, parameters),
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

    pub fn oid(&self) -> Oid {
        self.entry.oid
    }

    pub fn name(&self) -> &str {
        &self.entry.label
    }

    pub fn require_health(&self) {
        self.raise_any(&self.faults);
    }

    pub fn require_health_of(&self, partitions: &Partitions) {
        self.raise_any(&partitions.faults);
    }

    fn raise_any(&self, faults: &[Fault]) {
        if let Some(fault) = faults.first() {
            fault.raise(self.name());
        }
    }
}

fn describe_leaf(relation: &Relation, entry: &Entry, root: &Layout) -> Description<Leaf> {
    let mut faults = Vec::from_iter(leaf::trigger_faults(relation));
    let leaf = Leaf::describe(relation, entry, root).map_err(|fault| faults.push(fault)).ok();
    (leaf, faults)
}

/// Its rows have left the table, and devices are reset only once the command has ended.
fn half_detached(partition: Oid) -> Fault {
    let problem = format!("partition \"{}\" is half detached", names::of_relation(partition));
    Fault::new(
        problem,
        "Wait for ALTER TABLE ... DETACH PARTITION, or if it was interrupted, run it with FINALIZE.",
    )
}
