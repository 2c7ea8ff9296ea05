//! This backend's copy of the configuration. It is read below the executor, so no role needs a grant.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pg::json::BigNumbers;
use pg::{Cache, Lock, Mode, Oid, Relation, Row, Value, Watch};
use pg::{access, catalog, literal, names, session, spi, wal};
use rustc_hash::FxHashMap;
use siphasher::sip::SipHasher13;

use super::{Config, GroupsName, Link, Name, PrivateTable, Roles, stored};
use crate::error;

/// A row of `syncfeed.tracked`.
pub struct Entry {
    pub oid: Oid,
    pub name: Name,
    /// The name that clients know.
    pub label: String,
    pub config: Config,
    pub roles: Roles,
}

impl Entry {
    pub fn new(oid: Oid, name: Name, mut config: Config) -> Self {
        Self { oid, label: name.to_string(), name, roles: Roles::of(&mut config), config }
    }

    pub fn require_link(&self, owner: &str) -> &Link {
        let refuse = || error::bad_config(&self.label, "that column has no parent");
        self.config.link_of(owner).unwrap_or_else(refuse)
    }

    pub fn numbers(&self) -> BigNumbers {
        if self.config.tracking.numbers_as_text {
            BigNumbers::AsText
        } else {
            BigNumbers::AsNumbers
        }
    }

    /// A dump that left a table out still has its row, with no oid.
    fn read(row: &Row) -> Option<Self> {
        let (oid, name) = (row.at(3)?.as_oid(), name_in(row));
        let config = stored::decode(&text(row, 2));
        let config = config.unwrap_or_else(|reason| error::bad_config(&name.to_string(), &reason));
        Some(Self::new(oid, name, config))
    }
}

#[derive(Default)]
pub struct Registry {
    entries: FxHashMap<Oid, Rc<Entry>>,
    by_name: BTreeMap<Name, Rc<Entry>>,
    /// The tables that are ready, by name.
    feeds: BTreeMap<String, Vec<Rc<Entry>>>,
    /// Each `groups` function, and the tables that name it.
    pub functions: BTreeMap<GroupsName, Vec<Rc<Entry>>>,
    /// For the name of a parent, the tables that have links to it.
    children: BTreeMap<Name, Vec<Rc<Entry>>>,
    /// The tables that have a filter.
    pub filtered: Vec<Rc<Entry>>,
    pub default_reads: Option<Oid>,
    pub identity: Option<Name>,
    /// Differs after a restore, a copy of the database, `pg_upgrade` and `sync_resync()`.
    pub database_id: i64,
    pub secret: Vec<u8>,
    /// Names that tracked tables had, and that none has now, each with its last stored configuration.
    pub former_names: BTreeMap<Name, String>,
    pub history: Oid,
    /// `None` until the catalog of release 0.1.0 is updated.
    pub runs: Option<Oid>,
    pub extension_owner: Oid,
    pub watch: Watch,
}

thread_local! {
    static REGISTRY: Cache<Registry> = const { Cache::empty() };
}

fn text(row: &Row, position: usize) -> String {
    row.at(position).map(literal::to_string).unwrap_or_default()
}

fn name_in(row: &Row) -> Name {
    Name { schema: text(row, 0), name: text(row, 1) }
}

impl Registry {
    pub fn current() -> Rc<Self> {
        let load = |watch: &mut Watch| {
            let registry = Self::load();
            watch.include(&registry.watch);
            registry
        };
        REGISTRY.with(|cache| cache.get(Oid::INVALID, load))
    }

    fn load() -> Self {
        let (history, runs) = (PrivateTable::HISTORY.oid(), PrivateTable::RUNS.find());
        let mut registry = Self { history, runs, ..Self::default() };
        let [tracked, identity, instance] =
            [PrivateTable::TRACKED, PrivateTable::IDENTITY, PrivateTable::INSTANCE]
                .map(|table| registry.open(table));
        if PrivateTable::FORMER_NAMES.find().is_some() {
            let names = registry.open(PrivateTable::FORMER_NAMES);
            registry
                .former_names
                .extend(names.read_present_rows(|row| (name_in(&row), text(&row, 2))));
        }
        registry.extension_owner = tracked.owner();
        registry.identity = identity.find_in_rows(|row| Some(name_in(&row)));
        registry.read_instance(&instance);
        tracked.find_in_rows(|row| {
            if let Some(entry) = Entry::read(&row).map(Rc::new) {
                registry.by_name.insert(entry.name.clone(), Rc::clone(&entry));
                registry.entries.insert(entry.oid, entry);
            }
            None::<()>
        });
        for entry in registry.entries() {
            let tracking = &entry.config.tracking;
            for function in entry.config.functions() {
                registry.functions.entry(function.clone()).or_default().push(Rc::clone(&entry));
            }
            registry.filtered.extend(tracking.filter.as_ref().map(|_| Rc::clone(&entry)));
            for parent in BTreeSet::from_iter(entry.config.links.iter().map(|it| &it.parent.table))
            {
                registry.children.entry(parent.clone()).or_default().push(Rc::clone(&entry));
            }
            if entry.config.ready {
                registry.feeds.entry(tracking.feed.clone()).or_default().push(Rc::clone(&entry));
            }
        }
        let age = |of: &Rc<Entry>| Some((of.config.reads.as_ref()?.registered, of.oid.to_u32()));
        let oldest = registry.entries.values().filter_map(age).min();
        registry.default_reads = oldest.map(|(_, oid)| oid.into());
        registry
    }

    fn open(&mut self, table: PrivateTable) -> Relation {
        let table = table.open(Lock::Read);
        self.watch.add(table.oid());
        table
    }

    fn read_instance(&mut self, instance: &Relation) {
        let read = |row: Row| Some((row.at(0)?.as_int(), row.at(1)?.with_bytes(<[u8]>::to_vec)));
        let (id, secret) = instance.find_in_rows(read).unwrap_or_default();
        let database = i64::from(session::database().to_u32()) << 32;
        self.database_id = wal::system_identifier() as i64 ^ database ^ id;
        self.secret = secret;
    }

    /// With the database's secret for its key, nobody can spell one thing so that it is taken for another.
    pub fn keyed_hasher(&self) -> SipHasher13 {
        SipHasher13::new_with_key(self.secret.first_chunk().unwrap_or_else(|| error::no_secret()))
    }

    /// Ordered by name.
    pub fn entries(&self) -> Vec<Rc<Entry>> {
        self.by_name.values().cloned().collect()
    }

    pub fn in_schema<'r>(&'r self, schema: &'r str) -> impl Iterator<Item = &'r Rc<Entry>> {
        let first = Name { schema: schema.to_owned(), name: String::new() };
        let from_first = self.by_name.range(first..).map(|(_, entry)| entry);
        from_first.take_while(move |entry| entry.name.schema == schema)
    }

    pub fn entry(&self, table: Oid) -> Option<&Rc<Entry>> {
        self.entries.get(&table)
    }

    pub fn require(&self, table: Oid) -> &Rc<Entry> {
        self.entry(table).unwrap_or_else(|| error::not_tracked(&names::of_relation(table)))
    }

    pub fn named(&self, name: &Name) -> Option<&Rc<Entry>> {
        self.by_name.get(name)
    }

    /// Each link to this parent, with the table that has it.
    pub fn children_of<'r>(
        &'r self,
        parent: &'r Name,
    ) -> impl Iterator<Item = (&'r Rc<Entry>, &'r Link)> {
        let children = self.children.get(parent).into_iter().flatten();
        let links =
            children.flat_map(|child| child.config.links.iter().map(move |link| (child, link)));
        links.filter(move |(_, link)| link.parent.table == *parent)
    }

    /// Whether another table of its feed has its label, as `"a.b"` in public has that of `a.b`.
    pub fn has_namesake(&self, entry: &Entry) -> bool {
        let is_namesake = |other: &Rc<Entry>| {
            other.label == entry.label
                && other.name != entry.name
                && other.oid != entry.oid
                && other.config.tracking.feed == entry.config.tracking.feed
        };
        entry.label.contains('.') && self.entries.values().any(is_namesake)
    }

    /// The tracked table that a relation is, or is a partition of.
    pub fn containing(&self, relation: Oid) -> Option<&Rc<Entry>> {
        let above = || catalog::ancestors(relation).into_iter().find_map(|table| self.entry(table));
        self.entry(relation).or_else(above)
    }

    pub fn feed(&self, name: &str) -> &[Rc<Entry>] {
        self.feeds.get(name).map_or(&[], Vec::as_slice)
    }

    /// The same, for a feed that must have tables.
    pub fn require_feed(&self, name: &str) -> &[Rc<Entry>] {
        self.feeds.get(name).unwrap_or_else(|| error::empty_feed(&error::clip(name)))
    }

    /// The table's entry, if it is a ready member of the feed.
    pub fn member(&self, table: Oid, feed: &str) -> &Rc<Entry> {
        match self.entry(table).filter(|entry| entry.config.tracking.feed == feed) {
            Some(entry) if entry.config.ready => entry,
            Some(entry) => error::not_ready(&entry.label),
            None => error::not_in_feed(&names::of_relation(table), &error::clip(feed)),
        }
    }

    /// Runs a fixed statement on the private tables, as the extension's owner.
    pub fn execute(&self, mode: Mode, sql: &'static str, arguments: &[Value]) -> Option<String> {
        access::as_role(self.extension_owner, || spi::execute(mode, sql, arguments))
    }

    pub fn run(&self, sql: &'static str, arguments: &[Value]) -> Option<String> {
        self.execute(Mode::Statement, sql, arguments)
    }
}
