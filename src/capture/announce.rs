//! Whom a write concerns, for those who listen.

use pg::{Column, Row, Value, literal};

use super::target::Target;
use crate::model::OwnerColumn;
use crate::notify;
use crate::rules::Draft;

pub fn change(target: &Target, row: &Row) {
    let (entry, audience) = (&target.entry, &target.layout.audience);
    if audience.is_everyone() {
        notify::feed_changed(entry, None);
    } else if entry.config.tracking.notify {
        for OwnerColumn { column, groups } in audience.owners() {
            match (row.get(column).map(literal::print), groups) {
                (Some(group), Some(_)) => notify::group_changed(entry, &group),
                (Some(user), None) => notify::feed_changed(entry, Some(&user)),
                (None, _) => {}
            }
        }
    }
}

/// Tells of the row's watermark, if it rises.
pub fn advance(target: &Target, old: &Row, draft: &Draft) {
    let Target { entry, layout, .. } = target;
    let (Some(reads), Some(watermark)) = (&entry.config.reads, &layout.watermark) else { return };
    let row_id = draft.get(watermark).map_or(0, Value::as_int);
    if !reads.notify || row_id <= old.get(watermark).map_or(0, Value::as_int) {
        return;
    }
    // A generated column has no new value yet.
    let value = |of: &Column| if of.is_generated() { old.get(of) } else { draft.get(of) };
    if let Some(user) = layout.audience.user_column().and_then(value).map(literal::print) {
        let peer = layout.peer.as_ref().and_then(value).map(literal::print);
        notify::watermark_advanced(entry, &user, peer.as_deref(), row_id);
    }
}
