//! Following DDL.
//!
//! Reading only each command's parse tree would miss cascades. The catalogs are versioned like any
//! table, so at a command's end we read a table's shape twice, with and without the command's own
//! writes, and act on the difference. Nothing is stored that a restore could make stale, and DDL on
//! other tables runs no SQL.

use std::cell::Cell;

use pg::alter::Statement;
use pg::ddl::{self, Command};
use pg::{Call, Lock, Oid, Relation, Reply, Snapshot};

use super::affected::{self, Catalogs};
use super::difference::Difference;
use super::shape::Shape;
use super::{filters, functions, links, members, store};
use crate::error;
use crate::history::resets::{self, Event, Event::*};
use crate::model::{Config, Entry, Layout, Registry, Roles, Unread, VERSION_COLUMN};

thread_local! {
    /// Set while we run DDL of our own.
    static FOLLOWING: Cell<bool> = const { Cell::new(false) };
}

pub fn ddl_starts(call: &Call) -> Reply<'_> {
    ddl::command_starts(call, filters::meanings);
    Reply::NULL
}

pub fn ddl_ends(call: &Call) -> Reply<'_> {
    let Some(command) = ddl::command_ends(call).filter(|_| !FOLLOWING.get()) else {
        return Reply::NULL;
    };
    affected::require_private_tables_intact(&command);
    let tables = affected::tracked_tables(&Registry::current(), &command);
    FOLLOWING.set(true);
    let compare_all = || tables.into_iter().for_each(|table| compare(table, &command));
    pg::finally(compare_all, || FOLLOWING.set(false));
    functions::follow(&command);
    filters::follow(&command);
    affected::warn_of_swaps(&Registry::current(), &command);
    Reply::NULL
}

fn compare(table: Oid, command: &Command) {
    // Following one table can change another's configuration.
    let registry = Registry::current();
    let catalogs = Catalogs::around(command);
    let Some(entry) = registry.entry(table) else { return };
    let Some(before) = Shape::read(&registry, table, &catalogs.before) else { return };
    let Some(after) = Shape::read(&registry, table, &catalogs.after) else {
        links::require_no_children(&registry, entry);
        return store::remove(&registry, table);
    };
    let Statement { clauses, target, .. } = &command.statement;
    let is_target = target.is_some_and(|target| after.member(target.to_u32()).is_some());
    if before != after || is_target {
        let old_catalogs = &catalogs.before;
        follow(&registry, &Difference { entry, before, after, clauses, old_catalogs });
    }
}

fn follow(registry: &Registry, change: &Difference) {
    let Difference { entry, before, after, .. } = change;
    if after.members.iter().any(|member| !member.is_permanent) {
        error::must_stay_logged(&entry.label);
    }
    let mut config = with_new_names(change);
    let mut events = change.column_events(&Roles::of(&mut config));
    let audience = &entry.config.tracking.audience;
    let is_of_owner = |event: &Event| matches!(event, Column { name, .. } if audience.columns().any(|it| it == name));
    events.extend(
        (audience.is_shared() && events.iter().any(is_of_owner)).then_some(OwnersRespelled),
    );
    events.extend((before.name != after.name).then_some(Renamed));
    events.extend(change.is_unexplained().then_some(Altered));
    if !events.is_empty() {
        // Renaming a schema or an enum label locks no table, and a reader must not pair the reset
        // with its cached idea of the old one.
        pg::lock(entry.oid, Lock::Exclusive);
    }
    events.extend(members::follow(registry, change));
    let came_unstamped = |event: &_| matches!(event, TriggersWereOff | PartitionAttached | Altered);
    if events.iter().any(came_unstamped) || change.has_new_values(VERSION_COLUMN) {
        distrust_stamps(registry, change, &mut config);
    }
    let is_unique_again =
        !before.is_unique(&entry.config.tracking.key) && after.is_unique(&config.tracking.key);
    if is_unique_again && !is_unique_to_others(registry, entry) {
        events.push(KeyWasNotUnique);
    }
    events.extend(change.retypes_identity().then_some(IdentityRetyped));

    let followed = Entry::new(entry.oid, after.name.clone(), config);
    if before.columns != after.columns {
        Layout::required(&Relation::open(entry.oid, Lock::Read), &followed);
    }
    if followed.config != entry.config || before.name != after.name {
        store::write(registry, &followed);
    }
    if change.changes_name_or_columns() {
        follow_in_watermark_tables(change);
    }
    resets::after(registry, &followed, &events);
    links::follow(change, &events);
}

/// Whether the key was unique before this transaction, so that no snapshot can see it otherwise.
fn is_unique_to_others(registry: &Registry, entry: &Entry) -> bool {
    let committed = Shape::read(registry, entry.oid, &Snapshot::latest().before(0));
    committed.is_some_and(|shape| shape.is_unique(&entry.config.tracking.key))
}

/// Raises if a column that the configuration needs was dropped.
fn with_new_names(change: &Difference) -> Config {
    let mut config = change.entry.config.clone();
    let dropped = change.entry.roles.all.iter().filter(|(_, name)| change.new_name(name).is_none());
    for (role, name) in dropped {
        match role.released_by() {
            Some(cure) => error::column_in_use(&change.entry.label, name, cure),
            None => config.forget_column(name),
        }
    }
    for (_, name) in config.mentions() {
        *name = change.new_name(name).unwrap_or(name).to_owned();
    }
    if let Some(filter) = filters::with_new_columns(change) {
        config.tracking.filter = Some(filter);
    }
    config
}

/// Tables that count unread messages in this one know it, and its columns, by name.
fn follow_in_watermark_tables(change: &Difference) {
    let counts_here = |unread: &Unread| unread.messages == change.before.name;
    let entries = Registry::current().entries();
    for other in entries.iter().filter(|it| it.config.unread.as_ref().is_some_and(counts_here)) {
        store::edit(other.oid, |config| {
            let Some(unread) = config.unread.as_mut().filter(|it| counts_here(it)) else { return };
            unread.messages = change.after.name.clone();
            let cure = format!("sync_untrack_reads('{}')", other.label);
            for name in unread.column_names_mut() {
                let refuse = || error::column_in_use(&change.entry.label, name, &cure);
                *name = change.new_name(name).map_or_else(refuse, str::to_owned);
            }
        });
    }
}

/// For rows whose versions we may not have written. A partition may also bring rows with no time.
fn distrust_stamps(registry: &Registry, change: &Difference, config: &mut Config) {
    config.stamped_in = config.stamped_in.filter(|&id| id != registry.database_id);
    if let Some(time) = &mut config.time {
        let mut attached = change.after.members_not_in(&change.before);
        time.ready &= !attached.any(|partition| members::has_null(partition, &time.stamp));
    }
}
