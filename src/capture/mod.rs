//! The row triggers. One runs before each write and rebuilds the row once; neither runs a query.

mod draft;
mod floor;
mod merge;
mod target;
mod tombstone;

pub use floor::rewinding;
pub use merge::{Intent, Verdict, clock_wins, with_intent};

use self::draft::Draft;
use self::target::Target;
use crate::pg::{Call, Operation, Reply, Row, Trigger, Value, literal, session};
use crate::tracking::{history, resets};
use crate::{error, settings};

/// BEFORE INSERT OR UPDATE: applies the rules, then stamps the row.
pub fn stamp(call: &Call) -> Reply {
    let trigger = Trigger::of(call);
    let Some(new) = trigger.new_row().filter(|_| trigger.is_before) else {
        error::misused_trigger()
    };
    let target = Target::of(&trigger.relation);
    let Some(target) = &*target else { return trigger.proceed() };
    let (layout, old, mut draft) = (&target.layout, trigger.old_row(), Draft::new(new));

    // On a subscriber the publisher has already decided, and may have rewound a watermark.
    if (!target.rules.is_empty() || layout.watermark.is_some()) && !session::is_replication_worker()
    {
        merge::apply(target, old.as_ref(), &mut draft);
    }
    if let Some(old) = &old {
        floor::notify_advance(target, old, &draft);
        if tombstone::may_leave_owner(target, old, &draft) {
            tombstone::add(target, old);
        }
    }
    let kept = old.filter(|old| {
        target.compared.as_ref().is_some_and(|columns| !draft.differs_from(old, columns))
    });
    let version = kept.and_then(|old| old.get(&layout.version));
    draft.set(
        &layout.version,
        Some(version.unwrap_or_else(|| Value::int8(history::count_write().version))),
    );
    if let Some(column) = &layout.stamp {
        draft.set(
            column,
            Some(
                kept.and_then(|old| old.get(column))
                    .unwrap_or_else(|| Value::timestamptz(session::now())),
            ),
        );
    }
    trigger.proceed_with(&draft.edits)
}

/// AFTER DELETE, and with `notify` also AFTER INSERT OR UPDATE.
pub fn after_write(call: &Call) -> Reply {
    let trigger = Trigger::of(call);
    if trigger.is_before {
        error::misused_trigger();
    }
    let target = Target::of(&trigger.relation);
    let Some(target) = &*target else { return Reply::VOID };
    let (old, new) = (trigger.old_row(), trigger.new_row());
    let reaches_devices = match trigger.operation {
        Operation::Delete => settings::RECORD_DELETES.get(),
        _ => new
            .and_then(|new| new.get(&target.layout.version))
            .is_some_and(|version| version.as_int() == session::transaction_id()),
    };
    if reaches_devices {
        old.iter().filter(|_| new.is_none()).for_each(|old| tombstone::add(target, old));
        old.iter()
            .chain(&new)
            .filter(|_| target.entry.config.tracking.notify)
            .for_each(|row| notify_owner(target, row));
    }
    Reply::VOID
}

fn notify_owner(target: &Target, row: &Row) {
    match target.layout.owner.as_ref().map(|column| row.get(column)) {
        Some(None) => {}
        owner => {
            resets::notify_change(&target.entry, owner.flatten().map(literal::print).as_deref())
        }
    }
}
