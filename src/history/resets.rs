//! The one place that decides when devices must download a table again. Others say what happened.

use pg::{Memory, Oid, Value};
use syncfeed_cursor::{Seen, Version};

use super::Runs;
use super::records::{self, Cause, EVERYONE, Reset, Stream};
use crate::model::{Entry, Registry};
use crate::{error, notify, settings};

/// What happened to a table, other than a stamped write.
pub enum Event<'a> {
    Truncated,
    Renamed,
    /// `what` completes "the column was". `moves_rows` if rows may now have other keys or owners.
    Column {
        name: &'a str,
        what: &'static str,
        moves_rows: bool,
    },
    IdentityRetyped,
    /// A command altered it in a way that is not known to be harmless.
    Altered,
    KeyWasNotUnique,
    TriggersWereOff,
    PartitionAttached,
    PartitionRemoved,
    /// A function in its filter has another definition.
    FilterRedefined,

    /// It is shared, and its owner columns no longer look to devices as they did.
    OwnersRespelled,

    NewKeyOrOwner,
    NewShare,
    NewFeedOrFilter,
    OtherNewOption,
}

impl Event<'_> {
    fn cause_and_reason(&self) -> (Cause, String) {
        let (cause, reason) = match *self {
            Self::Column { name, what, moves_rows } => {
                let cause = if moves_rows { Cause::Rows } else { Cause::Form };
                return (cause, format!("column \"{name}\" was {what}"));
            }
            Self::Truncated => (Cause::Rows, "it was truncated"),
            Self::Renamed => (Cause::Form, "it has a new name"),
            Self::IdentityRetyped => (Cause::Form, "the type of its key or owner changed"),
            Self::Altered => (Cause::Rows, "a command may have changed its rows"),
            Self::KeyWasNotUnique => (Cause::Rows, "its key was not unique for a time"),
            Self::TriggersWereOff => (Cause::Rows, "its triggers were off for a time"),
            Self::PartitionAttached => (Cause::Rows, "a partition with rows was attached"),
            Self::PartitionRemoved => {
                (Cause::Rows, "a partition that may have had rows was detached or dropped")
            }
            Self::FilterRedefined => (Cause::Rows, "a function in its filter changed"),
            Self::OwnersRespelled => (Cause::Form, "an owner column looks different"),
            Self::NewKeyOrOwner | Self::NewFeedOrFilter => (Cause::Rows, "its options changed"),
            Self::NewShare => (Cause::Rows, "it is shared in a new way"),
            Self::OtherNewOption => (Cause::Form, "its options changed"),
        };
        (cause, reason.to_owned())
    }

    /// Whether the key or the owner changed its meaning, so that tombstones can no longer be read.
    fn spoils_tombstones(&self) -> bool {
        matches!(self, Self::IdentityRetyped | Self::NewKeyOrOwner)
    }

    /// Whether `syncfeed.reset_on_ddl` can waive the reset. A device that had an owner column under its
    /// old name or type would drop all its rows at the next `retain`.
    fn is_optional(&self) -> bool {
        !self.spoils_tombstones()
            && !matches!(self, Self::NewFeedOrFilter | Self::NewShare | Self::OwnersRespelled)
    }
}

/// Resets the table for every user, if the events call for it, and says so.
pub fn after(registry: &Registry, entry: &Entry, events: &[Event]) {
    if events.iter().any(Event::spoils_tombstones) {
        discard_tombstones(registry, entry.oid);
    }
    let is_waived = !settings::RESET_ON_DDL.get() && events.iter().all(Event::is_optional);
    let gravest = events.iter().map(Event::cause_and_reason).max_by_key(|(cause, _)| *cause);
    if let Some((cause, reason)) = gravest.filter(|_| entry.config.ready && !is_waived) {
        reset(registry, entry, cause, None);
        error::notice_reset(&entry.label, &reason);
    }
}

/// For a table that is joining a feed. A cursor may still cover it from an earlier time of tracking.
pub fn on_adoption(registry: &Registry, entry: &Entry) {
    discard_tombstones(registry, entry.oid);
    reset(registry, entry, Cause::Form, None);
}

/// For `sync_resync`: of every user, or of the one with this id and owner hash.
pub fn on_request(registry: &Registry, entry: &Entry, user: Option<(&str, i64)>) {
    reset(registry, entry, Cause::Rows, user);
}

/// Makes every cursor foreign. Records will not do: on a machine that was put back in time,
/// cursors already see their versions.
pub fn disown_all_cursors(registry: &Registry) {
    registry.run("UPDATE syncfeed.instance SET id = DEFAULT", &[]);
}

fn reset(registry: &Registry, entry: &Entry, cause: Cause, user: Option<(&str, i64)>) {
    Runs::current(registry);
    let (id, owner_hash) = user.unzip();
    let stream = Stream { table: entry.oid, owner_hash: owner_hash.unwrap_or(EVERYONE) };
    records::add_reset(registry.history, stream, cause);
    notify::feed_changed(entry, id);
}

fn discard_tombstones(registry: &Registry, table: Oid) {
    let sql = "DELETE FROM syncfeed.history WHERE relid = $1 AND NOT is_reset";
    registry.run(sql, &[Value::oid(table)]);
}

/// The caller resets the devices of this owner hash, which would miss them.
pub fn discard_tombstones_of(registry: &Registry, entry: &Entry, owner_hash: i64) {
    let sql = "DELETE FROM syncfeed.history WHERE relid = $1 AND owner_hash = $2 AND NOT is_reset";
    registry.run(sql, &[Value::oid(entry.oid), Value::int8(owner_hash)]);
}

/// The tombstones of tables that are no longer tracked, which otherwise wait for `sync_prune`.
pub fn discard_leftovers_of(registry: &Registry, owner: &str) {
    let sql = "DELETE FROM syncfeed.history
               WHERE owner = $1 AND NOT EXISTS (SELECT FROM syncfeed.tracked WHERE tracked.relid = history.relid)";
    Memory::briefly(|memory| registry.run(sql, &[Value::text(memory, owner)]));
}

/// Removes from a range of the history's blocks what is older than `cutoff`, and marks what went.
pub fn prune(registry: &Registry, blocks: [i64; 2], cutoff: Value) {
    Memory::briefly(|memory| {
        let [first, end] = blocks.map(|block| Value::text(memory, &format!("({block},0)")));
        registry.run(include_str!("prune.sql"), &[first, end, cutoff]);
    });
}

impl Reset {
    /// Whether a frontier missed this reset, or may have missed a tombstone that was pruned.
    pub fn was_missed_by(&self, frontier: &Seen, horizon: Version) -> bool {
        match self.cause {
            Cause::Pruned => self.version >= horizon,
            Cause::Form | Cause::Rows => !frontier.write(self.version, self.sequence),
        }
    }

    /// Whether a client that has the rows stamped up to a time may lack rows that no stamp tells of.
    pub fn hides_rows_since(&self, time: i64) -> bool {
        self.cause == Cause::Rows && self.written_at > time
    }
}
