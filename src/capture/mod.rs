//! The triggers on a tracked table. One runs before each write and rebuilds the row once. No row
//! trigger runs a query, other than to move children.

mod announce;
mod family;
mod target;
mod tombstone;

use std::cell::Cell;

use pg::{Call, Oid, Reply, Row, Trigger, Value, session, time};

use self::target::Target;
use crate::caller::privacy;
use crate::history::resets::{self, Event};
use crate::model::Registry;
use crate::parents::{Among, Tie};
use crate::rules::Draft;
use crate::{error, history, settings};

/// BEFORE INSERT OR UPDATE: applies the rules, then stamps the row.
pub fn stamp(call: &Call) -> Reply<'_> {
    let trigger = Trigger::of(call);
    let new = trigger.new_row().filter(|_| trigger.is_before());
    let new = new.unwrap_or_else(|| error::misused_trigger());
    let target = Target::of(trigger.relation());
    let Some(target) = &*target else { return trigger.proceed() };
    note_for_privacy(target, &trigger);
    let (old, mut draft) = (trigger.old_row(), Draft::new(new));

    if !target.rules.apply(call.memory(), &target.layout, old, &mut draft) {
        return trigger.skip_write();
    }
    target.family.copy_owners(call.memory(), old, &mut draft);
    // An insert is judged too, so that a filter which fails on the row stops its writer and not its readers.
    let deletes = target.is_deleted(&draft);
    if let Some(old) = &old {
        announce::advance(target, old, &draft);
        if target.may_move_children(&trigger, old, &draft) {
            trigger.lock_as_for_new_key();
        }
        if tombstone::may_leave_owner(target, &trigger, old, &draft, deletes) {
            tombstone::add(target, old);
        }
    }
    let unchanged = old.filter(|old| target.may_skip(&trigger, old, &draft));
    set_stamps(target, unchanged, &mut draft);
    trigger.proceed_with(&draft.edits)
}

fn note_for_privacy(target: &Target, trigger: &Trigger) {
    if target.layout.has_secrets() {
        privacy::note_write(trigger.relation().oid());
    }
}

/// Whatever the writer put there, a row gets new stamps, or keeps those of its `unchanged` self.
fn set_stamps<'a>(target: &'a Target, unchanged: Option<Row<'a>>, draft: &mut Draft<'a>) {
    let kept = |column| unchanged.and_then(|old| old.get(column));
    let version = &target.layout.version;
    draft.set(version, kept(version).or_else(|| Some(Value::int8(history::count_write().version))));
    if let Some(stamp) = &target.layout.stamp {
        draft.set(stamp, kept(stamp).or_else(|| Some(Value::timestamptz(time::now()))));
    }
}

/// AFTER DELETE, and with `notify` or children also AFTER INSERT OR UPDATE.
pub fn after_write(call: &Call) -> Reply<'_> {
    let trigger = Trigger::of(call);
    if trigger.is_before() {
        error::misused_trigger();
    }
    let target = Target::of(trigger.relation());
    let Some(target) = &*target else { return trigger.proceed() };
    note_for_privacy(target, &trigger);
    match (trigger.old_row(), trigger.new_row()) {
        (Some(deleted), None) if settings::RECORD_DELETES.get() => {
            tombstone::add(target, &deleted);
            announce::change(target, &deleted);
        }
        (old, Some(new)) if was_stamped(target, &new) => {
            old.iter().chain([&new]).for_each(|row| announce::change(target, row));
        }
        _ => {}
    }
    target.family.move_children(call.memory(), trigger.old_row(), trigger.new_row());
    trigger.proceed()
}

fn was_stamped(target: &Target, row: &Row) -> bool {
    row.get(&target.layout.version).map(Value::as_int) == Some(session::transaction_id())
}

thread_local! {
    /// One TRUNCATE fires on each partition, and needs one reset: its table, transaction and command.
    static LAST_TRUNCATE: Cell<Option<(Oid, i64, u32)>> = const { Cell::new(None) };
}

pub fn truncated(call: &Call) -> Reply<'_> {
    let trigger = Trigger::of(call);
    if !trigger.is_truncate() {
        error::misused_trigger();
    }
    let registry = Registry::current();
    if let Some(entry) = registry.containing(trigger.relation().oid()) {
        let this = || Some((entry.oid, session::transaction_id(), session::command_id()));
        if LAST_TRUNCATE.get() != this() {
            resets::after(&registry, entry, &[Event::Truncated]);
            for (child, link) in registry.children_of(&entry.name) {
                Tie::required(&registry, child, link).mend_all(Among::All);
            }
            LAST_TRUNCATE.set(this());
        }
    }
    trigger.proceed()
}
