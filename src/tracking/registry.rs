//! This backend's copy of the configuration. It is read below the executor, so no role needs a grant.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::{Config, Name};
use crate::error;
use crate::pg::spi::{self, Mode};
use crate::pg::{
    Cache, Lock, Oid, Relation, Row, Snapshot, Value, Watch, access, catalog, literal, session, wal,
};

pub struct Entry {
    pub oid: Oid,
    pub name: Name,
    /// The name that clients know.
    pub label: String,
    pub config: Config,
}

pub struct Registry {
    entries: FxHashMap<Oid, Rc<Entry>>,
    /// The tables that are ready, by name.
    feeds: BTreeMap<String, Vec<Rc<Entry>>>,
    pub default_reads: Option<Oid>,
    pub identity: Option<Name>,
    /// Differs after a restore, a copy of the database, `pg_upgrade` and `sync_resync()`.
    pub database_id: i64,
    pub secret: Vec<u8>,
    pub history: Oid,
    extension_owner: Oid,
    pub watch: Watch,
}

thread_local! {
    static REGISTRY: Cache<Registry> = const { Cache::new() };
}

fn private_table(name: &CStr) -> Oid {
    Relation::find(c"syncfeed", name).unwrap_or_else(|| error::mismatched_install())
}

fn text(row: &Row, position: usize) -> String {
    row.at(position).map(|value| literal::print(value).into_owned()).unwrap_or_default()
}

impl Registry {
    pub fn current() -> Rc<Self> {
        REGISTRY.with(|cache| {
            cache.get(Oid::INVALID, |watch| {
                let registry = Self::load();
                watch.include(&registry.watch);
                registry
            })
        })
    }

    fn load() -> Self {
        let mut watch = Watch::default();
        let [tracked, identity, instance] = [c"tracked", c"identity", c"instance"].map(|name| {
            let table = Relation::open(private_table(name), Lock::Read);
            watch.add(table.oid());
            table
        });
        let mut registry = Self {
            entries: FxHashMap::default(),
            feeds: BTreeMap::new(),
            default_reads: None,
            identity: None,
            database_id: wal::system_identifier() as i64
                ^ i64::from(session::database().to_u32()) << 32,
            secret: Vec::new(),
            history: private_table(c"history"),
            extension_owner: tracked.owner(),
            watch,
        };
        let snapshot = Snapshot::latest();
        instance.for_each_row(&snapshot, |row| {
            registry.database_id ^= row.at(0).map_or(0, Value::as_int);
            registry.secret = row.at(1).map(Value::as_bytes).unwrap_or_default().to_vec();
            false
        });
        identity.for_each_row(&snapshot, |row| {
            registry.identity = Some(Name { schema: text(&row, 0), name: text(&row, 1) });
            false
        });
        tracked.for_each_row(&snapshot, |row| {
            // A dump that left a table out still has its row, with no oid.
            if let Some(oid) = row.at(3).map(Value::as_oid) {
                let name = Name { schema: text(&row, 0), name: text(&row, 1) };
                let config = serde_json::from_str(&text(&row, 2))
                    .unwrap_or_else(|reason| error::bad_config(&reason.to_string()));
                registry
                    .entries
                    .insert(oid, Rc::new(Entry { oid, label: name.to_string(), name, config }));
            }
            true
        });
        for entry in registry.entries().into_iter().filter(|entry| entry.config.ready) {
            registry.feeds.entry(entry.config.tracking.feed.clone()).or_default().push(entry);
        }
        let registered = registry.entries.values().filter_map(|entry| {
            Some((entry.config.reads.as_ref()?.registered, entry.oid.to_u32()))
        });
        registry.default_reads = registered.min().map(|(_, oid)| oid.into());
        registry
    }

    /// Ordered by name.
    pub fn entries(&self) -> Vec<Rc<Entry>> {
        let mut entries: Vec<_> = self.entries.values().cloned().collect();
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        entries
    }

    pub fn entry(&self, table: Oid) -> Option<&Rc<Entry>> {
        self.entries.get(&table)
    }

    pub fn require(&self, table: Oid) -> &Rc<Entry> {
        self.entry(table).unwrap_or_else(|| error::not_tracked(&catalog::relation_name(table)))
    }

    pub fn named(&self, name: &Name) -> Option<&Rc<Entry>> {
        self.entries.values().find(|entry| entry.name == *name)
    }

    /// The tracked table that a relation is, or is a partition of.
    pub fn containing(&self, relation: Oid) -> Option<&Rc<Entry>> {
        self.entry(relation)
            .or_else(|| Relation::lineage(relation).into_iter().find_map(|table| self.entry(table)))
    }

    pub fn feed(&self, name: &str) -> &[Rc<Entry>] {
        self.feeds.get(name).map_or(&[], Vec::as_slice)
    }

    /// The table's entry, if it is a ready member of the feed.
    pub fn member(&self, table: Oid, feed: &str) -> &Rc<Entry> {
        match self.entry(table).filter(|entry| entry.config.tracking.feed == feed) {
            Some(entry) if entry.config.ready => entry,
            Some(entry) => error::not_ready(&entry.label),
            None => error::not_in_feed(&catalog::relation_name(table), feed),
        }
    }

    pub fn require_extension_owner(&self) {
        if !access::acts_as(self.extension_owner) {
            error::not_extension_owner();
        }
    }

    /// Runs a fixed statement on the private tables, as the extension's owner.
    pub fn execute(&self, mode: Mode, sql: &'static str, arguments: &[Value]) -> Option<String> {
        access::as_role(self.extension_owner, || spi::execute(mode, sql, arguments))
    }
}
