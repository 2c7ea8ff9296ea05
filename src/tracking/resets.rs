//! Making devices download a table again.

use std::cell::Cell;

use super::history::{self, Cause};
use super::{Entry, Layout, Registry, User, store};
use crate::pg::spi::Mode;
use crate::pg::{Call, Lock, Oid, Operation, Relation, Reply, Trigger, Value, json, session};
use crate::{error, settings};

/// Hints to listeners that a user's feed has changed; with no user, that everyone's may have.
pub fn notify_change(entry: &Entry, user: Option<&str>) {
    let payload = |user: Option<&str>| {
        let mut payload = b"{\"feed\": ".to_vec();
        json::write_string(&mut payload, entry.config.tracking.feed.as_bytes());
        format!(
            "{}, \"user\": {}}}",
            String::from_utf8_lossy(&payload),
            serde_json::Value::from(user)
        )
    };
    if entry.config.tracking.notify {
        let fitting = [user, None]
            .into_iter()
            .map(payload)
            .find(|payload| payload.len() <= session::MAX_PAYLOAD_BYTES);
        fitting.iter().for_each(|payload| session::notify("sync_changed", payload));
    }
}

/// Resets a table for every user, and says so.
pub(super) fn reset(registry: &Registry, entry: &Entry, cause: Cause, reason: &str) {
    history::add_reset(registry.history, entry.oid, 0, cause);
    notify_change(entry, None);
    error::notice_reset(&entry.label, reason);
}

/// For when the key or the owner changes its meaning, so that tombstones could no longer be read.
pub(super) fn discard_tombstones(registry: &Registry, table: Oid) {
    registry.execute(
        Mode::Statement,
        "DELETE FROM syncfeed.history WHERE relid = $1 AND NOT is_reset",
        &[Value::oid(table)],
    );
}

thread_local! {
    /// One TRUNCATE fires on each partition, and needs one reset.
    static LAST_TRUNCATE: Cell<Option<(Oid, i64, u32)>> = const { Cell::new(None) };
}

pub fn truncated(call: &Call) -> Reply {
    let trigger = Trigger::of(call);
    if trigger.operation != Operation::Truncate {
        error::misused_trigger();
    }
    let registry = Registry::current();
    if let Some(entry) = registry
        .containing(trigger.relation.oid())
        .filter(|entry| entry.config.ready && settings::RESET_ON_DDL.get())
    {
        let this = Some((entry.oid, session::transaction_id(), session::command_id()));
        if LAST_TRUNCATE.replace(this) != this {
            reset(&registry, entry, Cause::Rows, "it was truncated");
        }
    }
    Reply::VOID
}

/// `sync_resync(tbl, user_id)`
pub fn resync(call: &Call) -> Reply {
    session::require_writable("sync_resync()");
    let (table, user) = (call.argument(0).map(Value::as_oid), call.argument(1).map(User::new));
    table.into_iter().for_each(store::require_owner);
    let registry = Registry::current();
    let entries = match table {
        Some(table) => vec![registry.require(table).clone()],
        None => {
            registry.require_extension_owner();
            registry.entries()
        }
    };
    if table.is_none() && user.is_none() {
        // A reset record will not do: after a file-system restore, cursors already see its version.
        registry.execute(Mode::Statement, "UPDATE syncfeed.instance SET id = DEFAULT", &[]);
    }
    let mut count = 0;
    for entry in entries {
        let owner_hash = match &user {
            Some(user) => {
                let layout = Layout::new(&Relation::open(entry.oid, Lock::Read), &entry.config)
                    .unwrap_or_else(|fault| fault.raise(&entry.label));
                // Among all tables, those of other feeds may have ids of another kind.
                match &layout.owner {
                    Some(column) if table.is_none() && !user.fits(column) => continue,
                    _ => user.reset_hash(user.owner_in(&layout)),
                }
            }
            None => 0,
        };
        history::add_reset(registry.history, entry.oid, owner_hash, Cause::Rows);
        notify_change(&entry, user.as_ref().map(|user| &*user.text));
        count += 1;
    }
    Value::int4(count).into()
}
