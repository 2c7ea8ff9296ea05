//! Following what DDL did to a table's members: the table itself, and its partitions at every level.

use std::cell::LazyCell;

use pg::{Lock, Relation, Row, Value, access, catalog, session};

use super::difference::Difference;
use super::shape::Member;
use crate::history::resets::{Event, Event::*};
use crate::model::Registry;

/// Gives partitions their triggers, or takes them away. Returns why rows came or went unstamped.
pub fn follow(registry: &Registry, change: &Difference) -> Vec<Event<'static>> {
    // An application's event triggers would run here as the extension's owner, under our search_path.
    let run =
        |sql, on: &Member| access::as_replica(|| registry.run(sql, &[Value::oid(on.oid.into())]));
    let mut events = Vec::new();
    for new in &change.after.members {
        session::check_interrupts();
        match change.before.member(new.oid) {
            Some(old) if old.triggers == new.triggers => continue,
            Some(old) if !old.is_stamped() && new.is_stamped() => events.push(TriggersWereOff),
            Some(_) => {}
            None => {
                run("SELECT syncfeed.add_truncate_trigger($1)", new);
                let partition = Relation::open(new.oid.into(), Lock::Read);
                events.extend(partition.find_in_rows(|_| Some(PartitionAttached)));
            }
        }
        run("SELECT syncfeed.make_triggers_fire_always($1)", new);
    }
    let was_half_detached = LazyCell::new(|| was_any_half_detached(change));
    for gone in change.before.members_not_in(&change.after) {
        session::check_interrupts();
        run("SELECT syncfeed.drop_trigger($1, 'zzz_syncfeed_truncate')", gone);
        let has_all_tombstones = gone.is_stamped() && !*was_half_detached;
        if !has_all_tombstones || may_have_had_rows(gone, change) {
            events.push(PartitionRemoved);
        }
    }
    events
}

/// Between the two steps of DETACH CONCURRENTLY, a partition takes writes as no part of its table.
fn was_any_half_detached(change: &Difference) -> bool {
    let children = |parent: &Member| catalog::children(parent.oid.into(), change.old_catalogs);
    change.before.members.iter().flat_map(children).any(|child| child.is_detaching)
}

fn may_have_had_rows(gone: &Member, change: &Difference) -> bool {
    match Relation::try_open(gone.oid.into(), Lock::Read) {
        Some(detached) => detached.find_in_rows(|_| Some(())).is_some(),
        None => !catalog::was_blank(gone.oid.into(), change.old_catalogs),
    }
}

pub fn has_null(partition: &Member, name: &str) -> bool {
    let partition = Relation::open(partition.oid.into(), Lock::Read);
    let column = partition.column(name);
    let is_null = |row: Row| row.get(column.as_ref()?).is_none().then_some(());
    partition.find_in_rows(is_null).is_some()
}
