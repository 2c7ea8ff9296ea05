//! Tombstones for rows that leave their owner.
//!
//! An AFTER UPDATE trigger would see the final row, but Postgres queues one event in memory for each
//! row, and a WHEN clause to prevent that would block ALTER COLUMN TYPE on the key. So the BEFORE
//! trigger decides, and when in doubt writes a tombstone. One too many is harmless: none is
//! delivered while its key is live.

use pg::{Row, Trigger, literal};

use super::target::Target;
use crate::history::{self, EVERYONE, Stream};
use crate::rules::Draft;
use crate::settings;

/// `deletes` if the new row is known to count as deleted.
pub fn may_leave_owner(
    target: &Target,
    trigger: &Trigger,
    old: &Row,
    draft: &Draft,
    deletes: bool,
) -> bool {
    let moves = || target.identity.change(trigger, old, draft);
    !target.has_last_word || moves() || deletes && settings::RECORD_DELETES.get()
}

/// Adds one for each of the row's owners, unless no device can have the row.
pub fn add(target: &Target, row: &Row) {
    let (layout, table) = (&target.layout, target.entry.oid);
    let key: Vec<_> = layout.key_of(row).into_iter().map(literal::print).collect();
    if key.len() < layout.key.len() || layout.is_deleted(row) {
        return;
    }
    if layout.audience.is_everyone() {
        history::add_tombstone(target.history, Stream { table, owner_hash: EVERYONE }, None, &key);
    }
    for (place, column) in layout.audience.columns().enumerate() {
        let Some(owner) = row.get(column) else { continue };
        let owner_hash = layout.owner_hash(place, owner.hash(column.collation));
        let stream = Stream { table, owner_hash };
        history::add_tombstone(target.history, stream, Some(&literal::print(owner)), &key);
    }
}
