//! Changing a table's configuration. The procedures run with their caller's rights, and come here
//! for the one step that needs more.

use std::collections::BTreeMap;
use std::rc::Rc;

use pg::{
    Call, Column, Lock, Memory, Oid, Relation, Reply, Value, Watch, catalog, json, literal, session,
};

use super::link_calls;
use crate::caller::rights::{self, owned_table};
use crate::error::{self, Fault};
use crate::history::resets::{self, Event};
use crate::model::{ClosedTables, Config, Entry, Layout, Name, Registry, Roles, stored};

const MOST_TABLES_IN_A_FEED: usize = 1000;

pub fn write(registry: &Registry, entry: &Entry) {
    let is_unchanged = |old: &Rc<Entry>| {
        old.name == entry.name && old.config.tracking.feed == entry.config.tracking.feed
    };
    if !registry.entry(entry.oid).is_some_and(is_unchanged) && registry.has_namesake(entry) {
        error::name_taken(&entry.label, &entry.config.tracking.feed);
    }
    let (sql, json) =
        ("SELECT syncfeed.store($1, $2::jsonb)", stored::encode(&entry.config).to_string());
    Memory::briefly(|memory| {
        registry.run(sql, &[Value::oid(entry.oid), Value::text(memory, &json)])
    });
    session::next_command();
}

/// Changes a part of a table's configuration, as that is once a CALL that holds the table has ended.
pub fn edit(table: Oid, change: impl FnOnce(&mut Config)) {
    pg::lock(table, Lock::Read);
    Watch::changes();
    let registry = Registry::current();
    let Some(entry) = registry.entry(table) else { return };
    let mut config = entry.config.clone();
    change(&mut config);
    if config != entry.config {
        write(&registry, &Entry::new(table, entry.name.clone(), config));
    }
}

pub fn remove(registry: &Registry, table: Oid) {
    registry.run("SELECT syncfeed.unstore($1)", &[Value::oid(table)]);
    session::next_command();
}

/// `syncfeed.save(tbl, patch)`: replaces the sections that the patch names.
pub fn save(call: &Call) -> Reply<'_> {
    let relation = Relation::open(owned_table(call, "tbl"), Lock::Read);
    let name = Name::of(&relation);
    let registry = Registry::current();
    let old = registry.entry(relation.oid());
    let old_config = old.map(|old| &old.config);
    let config = stored::patched(old_config, &literal::print(call.required(1, "patch")))
        .unwrap_or_else(|reason| error::bad_config(&name.to_string(), &reason));
    if old_config == Some(&config) {
        return Reply::NULL;
    }
    let new = Entry::new(relation.oid(), name, config);
    require_acceptable(&registry, &relation, old_config, &new);
    link_calls::require_acceptable(old.map(|old| &**old), &new);
    let layout = Layout::required(&relation, &new);
    let were_closed = ClosedTables::current();
    write(&registry, &new);
    warn_of_closings(&were_closed);
    warn_of_publications(&registry, &new, &layout);
    match old.filter(|old| old.config.ready) {
        Some(old) => resets::after(&registry, &new, new_options(old, &new, &layout).as_slice()),
        None => resets::on_adoption(&registry, &new),
    }
    Reply::NULL
}

/// One warning for each reason.
fn warn_of_closings(earlier: &ClosedTables) {
    let (closed, entries) = (ClosedTables::current(), Registry::current().entries());
    let mut by_reason = BTreeMap::<_, Vec<&str>>::new();
    for entry in entries.iter().filter(|entry| earlier.reason_for(entry.oid).is_none()) {
        if let Some(Fault { problem, hint }) = closed.reason_for(entry.oid) {
            by_reason.entry((problem, hint)).or_default().push(&entry.label);
        }
    }
    by_reason
        .iter()
        .for_each(|((reason, hint), tables)| error::warn_of_closing(tables, reason, hint));
}

/// Names what the table's last options kept from devices, or those of the table whose name it took.
fn warn_of_publications(registry: &Registry, new: &Entry, layout: &Layout) {
    let namesake = || stored::decode(registry.former_names.get(&new.name)?).ok();
    let last = registry.entry(new.oid).map(|old| old.config.clone()).or_else(namesake);
    let Some(mut last) = last.filter(|last| last.tracking != new.config.tracking) else { return };
    let (before, after) = (&last.tracking, &new.config.tracking);
    if before.filter.is_some() && after.filter.is_none() {
        error::warn_of_unhidden_rows(&new.label, "filter");
    }
    if before.soft_delete.is_some() && after.soft_delete.is_none() {
        error::warn_of_unhidden_rows(&new.label, "soft_delete");
    }
    let roles = Roles::of(&mut last);
    for column in layout.published.iter().filter(|column| !roles.publishes(&column.name)) {
        error::warn_of_publication(&new.label, &column.name);
    }
}

/// The procedures check their arguments, but a table's owner can call `save` without them.
fn require_acceptable(registry: &Registry, relation: &Relation, old: Option<&Config>, new: &Entry) {
    let (tracking, old_unread) = (&new.config.tracking, old.and_then(|old| old.unread.as_ref()));
    let is_new_partition = old.is_none() && !catalog::ancestors(new.oid).is_empty();
    if tracking.key.is_empty() || !relation.is_permanent_table() || is_new_partition {
        error::bad_config(&new.label, "it needs a key, and a permanent table that is no partition");
    }
    if let Some(unread) = new.config.unread.as_ref().filter(|&unread| Some(unread) != old_unread) {
        let name = &unread.messages;
        let messages =
            registry.named(name).unwrap_or_else(|| error::not_tracked(&name.to_string()));
        rights::require_table_owner(messages.oid);
    }
    let others = registry.entries().into_iter().filter(|other| other.oid != new.oid);
    let in_feed = others.filter(|other| other.config.tracking.feed == tracking.feed);
    if in_feed.count() >= MOST_TABLES_IN_A_FEED {
        error::feed_is_full(&tracking.feed, MOST_TABLES_IN_A_FEED);
    }
}

fn new_options(old: &Entry, new: &Entry, layout: &Layout) -> Option<Event<'static>> {
    let (before, after) = (&old.config.tracking, &new.config.tracking);
    let comes_or_goes = |name: &str| old.roles.publishes(name) != new.roles.publishes(name);
    // Tombstones are filed by their column, so those of the others can stay when one is added.
    let (owners, earlier) = (after.audience.owners(), before.audience.owners());
    let keeps_owners = owners.starts_with(earlier) && owners.is_empty() == earlier.is_empty();
    if before.key != after.key || !keeps_owners {
        Some(Event::NewKeyOrOwner)
    } else if owners != earlier {
        Some(Event::NewShare)
    } else if before.feed != after.feed
        || before.soft_delete != after.soft_delete
        || before.filter != after.filter
    {
        Some(Event::NewFeedOrFilter)
    } else {
        // Devices may have missed any number of changes to a column that was ignored.
        let is_no_longer_ignored =
            |name: &String| !after.ignore.contains(name) && new.roles.publishes(name);
        let has_new_form =
            |column: &Column| old.numbers() != new.numbers() && json::has_big_numbers(column.ty);
        let is_new = layout.all.iter().any(|column| comes_or_goes(&column.name))
            || before.ignore.iter().any(is_no_longer_ignored)
            || layout.published.iter().any(has_new_form);
        let is_respelled = |column: &Column| comes_or_goes(&column.name) || has_new_form(column);
        if after.audience.is_shared() && layout.audience.columns().any(is_respelled) {
            return Some(Event::OwnersRespelled);
        }
        is_new.then_some(Event::OtherNewOption)
    }
}

/// `syncfeed.forget(tbl)`. Its history stays for `sync_prune`, since the caller holds a strong lock.
pub fn forget(call: &Call) -> Reply<'_> {
    let table = owned_table(call, "tbl");
    remove(&Registry::current(), table);
    Reply::NULL
}
