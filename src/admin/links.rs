//! Following what DDL does to the table at either end of a link. No row trigger fires for any of it.

use pg::Oid;

use super::difference::Difference;
use super::functions::has_stamp_trigger;
use super::store;
use crate::error;
use crate::history::resets::Event;
use crate::model::{Entry, Link, LinkState, Registry};
use crate::parents::{Among, Tie};

/// For a tracked table that has been dropped.
pub fn require_no_children(registry: &Registry, parent: &Entry) {
    if let Some((child, _)) =
        registry.children_of(&parent.name).find(|(child, _)| has_stamp_trigger(child))
    {
        error::parent_in_use(&parent.label, &child.label);
    }
}

/// The table's own configuration has its new names by now.
pub fn follow(change: &Difference, events: &[Event]) {
    require_same_values(change);
    if change.changes_name_or_columns() {
        rename_in_children(change);
    }
    let registry = Registry::current();
    let Some(entry) = registry.entry(change.entry.oid) else { return };
    let own = entry.config.links.iter().map(|link| (entry, link));
    for (child, link) in own.chain(registry.children_of(&entry.name)) {
        // A table that is being dropped, or was not restored, has nothing left to follow.
        let is_there = |table| pg::catalog::owner_of(table).is_some();
        let tie = Tie::new(&registry, child.oid, link).ok();
        let Some(tie) = tie.filter(|tie| is_there(child.oid) && is_there(tie.parent_table()))
        else {
            continue;
        };
        if change.retypes_any_column()
            && let Some(mismatch) = tie.mismatch()
        {
            error::link_would_break(&mismatch, &child.label);
        }
        follow_triggers(change, child, link, &tie);
        follow_partitions(change, events, child.oid, &tie);
    }
}

fn require_same_values(change: &Difference) {
    let (registry, entry) = (Registry::current(), change.entry);
    let own = entry.config.links.iter().map(|link| (&entry.label, [&link.reference, &link.owner]));
    let theirs = registry
        .children_of(&change.before.name)
        .map(|(child, link)| (&child.label, [&link.parent.key, &link.parent.owner]));
    for (child, columns) in own.chain(theirs) {
        if let Some(name) = columns.into_iter().find(|name| change.has_new_values(name)) {
            let problem = format!("column \"{name}\" of \"{}\" may get other values", entry.label);
            error::link_would_break(&problem, child);
        }
    }
}

/// Children know their parent, and its columns, by name.
fn rename_in_children(change: &Difference) {
    for (child, link) in Registry::current().children_of(&change.before.name) {
        let renamed = |name: &str| {
            let cure = format!("sync_untrack('{}')", child.label);
            let refuse = || error::column_in_use(&change.entry.label, name, &cure);
            change.new_name(name).map_or_else(refuse, str::to_owned)
        };
        edit(child.oid, &link.owner, |Link { parent, .. }| {
            parent.table = change.after.name.clone();
            (parent.key, parent.owner) = (renamed(&parent.key), renamed(&parent.owner));
        });
    }
}

/// A link is doubted from when a trigger goes off, until all are on and no child is found astray.
fn follow_triggers(change: &Difference, child: &Entry, link: &Link, tie: &Tie) {
    let set = |state| edit(child.oid, &link.owner, |link| link.state = state);
    match link.state {
        _ if change.turns_triggers(false) => set(LinkState::Doubted),
        LinkState::Doubted if change.turns_triggers(true) && tie.is_watched() => {
            // A write that began while the triggers were off must be over, at the other end too.
            tie.stop_parents_writers();
            tie.stop_childs_writers();
            // Whoever was waited for may have turned others off.
            if !tie.is_watched() {
                return;
            }
            if tie.lost_key().is_none() && !tie.has_stray(Among::All) {
                set(LinkState::Ready);
            } else {
                error::warn_of_strays(&child.label, &link.owner);
            }
        }
        _ => {}
    }
}

fn follow_partitions(change: &Difference, events: &[Event], child: Oid, tie: &Tie) {
    let has_gained = events.iter().any(|event| matches!(event, Event::PartitionAttached));
    let has_lost = events.iter().any(|event| matches!(event, Event::PartitionRemoved));
    if child != change.entry.oid && (has_gained || has_lost) {
        tie.mend_all(Among::All);
    } else if has_gained {
        // A move that has begun cannot see the new partition.
        tie.stop_parents_writers();
        let attached = change.after.members_not_in(&change.before).map(|member| member.oid.into());
        tie.mend_all(Among::Partitions(&Vec::from_iter(attached)));
    }
}

fn edit(child: Oid, owner: &str, change: impl FnOnce(&mut Link)) {
    store::edit(child, |config| {
        if let Some(link) = config.links.iter_mut().find(|link| link.owner == owner) {
            change(link);
        }
    });
}
