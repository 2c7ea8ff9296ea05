//! Whether a cursor's versions mean here what they meant where it was issued.

use std::cell::RefCell;

use pg::wal::{self, Timeline, WalPosition};
use pg::{Snapshot, heap};
use serde::Serialize;
use syncfeed_cursor::{Cursor, MAX_LENGTH, Origin};

use crate::error;
use crate::history::{Fate, Runs};
use crate::model::Registry;

/// Copying a cursor by hand adds white space, which is never part of one.
pub fn decode(text: &str) -> Cursor {
    let text = text.trim();
    // Each byte can be an id, in a list that grows by doubling and is then copied.
    heap::require_room(if text.len() <= MAX_LENGTH { text.len() * 24 } else { 0 });
    let cursor = Cursor::decode(text).unwrap_or_else(|reason| error::bad_cursor(reason));
    // A call keeps an open transaction in several sets of versions.
    let in_round = cursor.round.as_ref().map_or(0, |round| round.to.open().len());
    heap::require_room((cursor.from.open().len() + in_round) * 170);
    cursor
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Honoured,
    /// This standby has yet to replay what the cursor has seen.
    Ahead,
    /// It has seen commits that this database never had, or has lost.
    Foreign,
}

thread_local! {
    static TIMELINES: RefCell<Vec<Timeline>> = const { RefCell::new(Vec::new()) };
}

fn find_timeline(here: WalPosition, wanted: u32) -> Option<Timeline> {
    let newest = TIMELINES.with_borrow(|known| known.first().map(|newest| newest.timeline));
    if newest != Some(here.timeline) {
        TIMELINES.set(wal::history(here.timeline));
    }
    TIMELINES.with_borrow(|known| known.iter().find(|entry| entry.timeline == wanted).copied())
}

pub fn here(registry: &Registry, runs: &Runs, wal: WalPosition) -> Origin {
    let timeline_start = find_timeline(wal, wal.timeline).map_or(0, |entry| entry.begin);
    let database = registry.database_id.to_le_bytes();
    Origin { database, timeline: wal.timeline, timeline_start, lsn: wal.lsn, run: runs.latest() }
}

pub fn standing(cursor: &Cursor, registry: &Registry, runs: &Runs, wal: WalPosition) -> Standing {
    let origin = cursor.origin;
    let not_reached = if wal.on_standby { Standing::Ahead } else { Standing::Foreign };
    let fate = runs.fate_of(origin.run);
    let is_past_its_run = matches!(fate, Fate::EndedAt(end) if origin.lsn > end);
    if origin.database != registry.database_id.to_le_bytes() || is_past_its_run {
        return Standing::Foreign;
    }
    if origin.timeline > wal.timeline {
        return not_reached;
    }
    let is_same = |timeline: &Timeline| timeline.begin == origin.timeline_start;
    let Some(timeline) = find_timeline(wal, origin.timeline).filter(is_same) else {
        return Standing::Foreign;
    };
    let bound =
        cursor.round.iter().map(|round| round.to.bound()).fold(cursor.from.bound(), i64::max);
    if origin.timeline < wal.timeline && origin.lsn > timeline.end {
        Standing::Foreign
    } else if origin.lsn > wal.lsn || (!wal.on_standby && bound > Snapshot::next_transaction()) {
        not_reached
    } else if matches!(fate, Fate::Unknown) {
        Standing::Foreign
    } else {
        Standing::Honoured
    }
}
