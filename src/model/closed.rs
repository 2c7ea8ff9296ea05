//! The tables that take no push until `sync_allow_push` is called: those that have groups, and those that
//! decide who is in one. A device that could push to one of the latter could add its user to any group.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pg::{Cache, Mode, Oid, Snapshot, Value, Watch, heap};
use serde::Deserialize;

use super::{Config, Entry, GroupsName, Registry};
use crate::error::{self, Fault};

const ALLOW: &str = "Say what devices may do there with CALL sync_allow_push(), or write it with SQL on the server.";

/// What `syncfeed.reads_of` says of a function.
#[derive(Default, Deserialize, PartialEq)]
struct Reads {
    relations: Vec<u32>,
    /// The tables from which ON UPDATE CASCADE leads to those, and whether a push can start it.
    sources: Vec<(u32, bool)>,
    /// The function itself or one that it calls, if Postgres does not know what that reads.
    opaque: Option<String>,
}

/// The reason for each, by its oid.
#[derive(Default)]
pub struct ClosedTables(BTreeMap<u32, Fault>);

thread_local! {
    static CLOSED: Cache<ClosedTables> = const { Cache::empty() };
}

impl ClosedTables {
    pub fn current() -> Rc<Self> {
        CLOSED.with(|cache| cache.get(Oid::INVALID, Self::find))
    }

    pub fn reason_for(&self, table: Oid) -> Option<&Fault> {
        self.0.get(&table.to_u32())
    }

    fn find(watch: &mut Watch) -> Self {
        let (registry, mut closed) = (Registry::current(), Self::default());
        watch.include(&registry.watch);
        closed.add(registry.functions.values().flatten(), "rows there go to groups", ALLOW);
        for (function, tables) in &registry.functions {
            let Reads { relations, sources, opaque } = watched_reads_of(&registry, function, watch);
            let tracked = |relation: u32| registry.containing(relation.into());
            let reason = format!("the groups function {function} reads rows there");
            let read = Vec::from_iter(relations.into_iter().filter_map(tracked));
            closed.add(read.iter().copied(), &reason, ALLOW);

            let ancestors = read.iter().flat_map(|table| registry.ancestry(table));
            let reason = format!(
                "rows there are the parents of rows that the groups function {function} reads"
            );
            closed.add(ancestors.filter_map(|it| registry.entry(it.oid)), &reason, ALLOW);

            let cascading = sources.into_iter().filter(|&(_, can_start)| can_start);
            let reason = format!(
                "an update there cascades to rows that the groups function {function} reads"
            );
            closed.add(cascading.filter_map(|(table, _)| tracked(table)), &reason, ALLOW);

            let Some(opaque) = opaque else { continue };
            let feeds = BTreeSet::from_iter(tables.iter().map(|it| &it.config.tracking.feed));
            let reason = format!("the groups function {function} may read any table of its feed");
            let hint = format!(
                "Give function {opaque} a BEGIN ATOMIC body, so that Postgres records what it reads, or open a table with CALL sync_allow_push(). Until then, the tables of other feeds still take pushes, even those that it reads."
            );
            closed.add(feeds.into_iter().flat_map(|feed| registry.feed(feed)), &reason, &hint);
        }
        closed
    }

    /// A table keeps its first reason. One for everyone never took a push.
    fn add<'e>(&mut self, tables: impl Iterator<Item = &'e Rc<Entry>>, reason: &str, hint: &str) {
        let can_close = |config: &Config| {
            config.ready && config.push.is_none() && !config.tracking.audience.is_everyone()
        };
        for table in tables.filter(|it| can_close(&it.config)) {
            self.0.entry(table.oid.to_u32()).or_insert_with(|| Fault::new(reason, hint));
        }
    }
}

/// A view, a policy or a foreign key can be watched only once it has been found, and may have changed
/// by then.
fn watched_reads_of(registry: &Registry, name: &GroupsName, watch: &mut Watch) -> Reads {
    watch.add_functions();
    let mut reads = reads_of(registry, name);
    loop {
        let sources = reads.sources.iter().map(|(table, _)| table);
        reads.relations.iter().chain(sources).for_each(|&relation| watch.add(relation.into()));
        let earlier = std::mem::replace(&mut reads, reads_of(registry, name));
        if earlier == reads {
            return reads;
        }
    }
}

fn reads_of(registry: &Registry, name: &GroupsName) -> Reads {
    let candidates = name.candidates();
    let [function] = candidates.as_slice() else {
        return Reads { opaque: Some(name.to_string()), ..Reads::default() };
    };
    let (sql, arguments) = ("SELECT syncfeed.reads_of($1)", [Value::oid(function.oid)]);
    let read = || registry.execute(Mode::ActiveSnapshot, sql, &arguments);
    let json = Snapshot::latest().while_active(read).unwrap_or_default();
    heap::require_room(json.len() * 8);
    serde_json::from_str(&json)
        .unwrap_or_else(|_| error::other_declaration("function syncfeed.reads_of"))
}
