//! The tables that decide who is in a group. A device that could push to one could add its user to any.

use std::collections::BTreeSet;
use std::rc::Rc;

use pg::{Cache, Mode, Oid, Snapshot, Value, Watch, heap};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::{GroupsName, Registry};
use crate::error;

/// What `syncfeed.reads_of` says of a function.
#[derive(Deserialize, PartialEq)]
struct Reads {
    relations: Vec<u32>,
    /// If not, it may read any table.
    is_complete: bool,
}

/// For each such tracked table, a function that reads it, or may.
#[derive(Default)]
pub struct Deciders(FxHashMap<Oid, GroupsName>);

thread_local! {
    static DECIDERS: Cache<Deciders> = const { Cache::empty() };
}

impl Deciders {
    pub fn current() -> Rc<Self> {
        DECIDERS.with(|cache| cache.get(Oid::INVALID, Self::find))
    }

    pub fn reader_of(&self, table: Oid) -> Option<&GroupsName> {
        self.0.get(&table)
    }

    fn find(watch: &mut Watch) -> Self {
        let (registry, mut deciders) = (Registry::current(), Self::default());
        watch.include(&registry.watch);
        for (function, tables) in &registry.functions {
            let Reads { relations, is_complete } = watched_reads_of(&registry, function, watch);
            let read = relations.into_iter().filter_map(|it| registry.containing(it.into()));
            let feeds = BTreeSet::from_iter(tables.iter().map(|it| &it.config.tracking.feed));
            let in_doubt =
                feeds.into_iter().filter(|_| !is_complete).flat_map(|it| registry.feed(it));
            deciders.0.extend(read.chain(in_doubt).map(|table| (table.oid, function.clone())));
        }
        deciders
    }
}

/// A view or a policy can be watched only once it has been found, and may have changed by then.
fn watched_reads_of(registry: &Registry, name: &GroupsName, watch: &mut Watch) -> Reads {
    watch.add_functions();
    let mut reads = reads_of(registry, name);
    loop {
        reads.relations.iter().for_each(|&relation| watch.add(relation.into()));
        let earlier = std::mem::replace(&mut reads, reads_of(registry, name));
        if earlier == reads {
            return reads;
        }
    }
}

fn reads_of(registry: &Registry, name: &GroupsName) -> Reads {
    let candidates = name.candidates();
    let [function] = candidates.as_slice() else {
        return Reads { relations: Vec::new(), is_complete: false };
    };
    let (sql, arguments) = ("SELECT syncfeed.reads_of($1)", [Value::oid(function.oid)]);
    let read = || registry.execute(Mode::ActiveSnapshot, sql, &arguments);
    let json = Snapshot::latest().while_active(read).unwrap_or_default();
    heap::require_room(json.len() * 8);
    serde_json::from_str(&json)
        .unwrap_or_else(|_| error::other_declaration("function syncfeed.reads_of"))
}
