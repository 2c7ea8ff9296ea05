//! Tombstones for rows that leave their owner.
//!
//! An AFTER UPDATE trigger would see the final row, but Postgres queues one event in memory for each
//! row, and a WHEN clause to prevent that would block ALTER COLUMN TYPE on the key. So the BEFORE
//! trigger decides, and when in doubt writes a tombstone. One too many is harmless: none is
//! delivered while its key is live.

use super::draft::Draft;
use super::target::Target;
use crate::pg::{Generated, Row, literal};
use crate::settings;
use crate::tracking::{Layout, history};

#[inline]
pub fn may_leave_owner(target: &Target, old: &Row, draft: &Draft) -> bool {
    let mut soft_delete =
        target.layout.soft_delete.iter().filter(|column| column.generated == Generated::No);
    !target.has_last_word
        || draft.differs_from(old, &target.identity)
        || (soft_delete.any(|column| Layout::means_deleted(draft.get(column)))
            && settings::RECORD_DELETES.get())
}

/// Adds one, unless no device can have the row.
pub fn add(target: &Target, row: &Row) {
    let layout = &target.layout;
    let owner = match layout.owner.as_ref().map(|column| (column, row.get(column))) {
        Some((column, Some(value))) => Some((literal::print(value), value.hash(column.collation))),
        Some((_, None)) => return,
        None => None,
    };
    let key: Option<Vec<_>> =
        layout.key.iter().map(|column| row.get(column).map(literal::print)).collect();
    if let Some(key) = key.filter(|_| !layout.is_deleted(row)) {
        history::add_tombstone(
            target.history,
            target.entry.oid,
            owner.as_ref().map(|(text, hash)| (&**text, *hash)),
            &key,
        );
    }
}
