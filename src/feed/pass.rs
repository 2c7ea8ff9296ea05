//! One table's part of a round: its deletes and then its upserts, or `reset` and all of its rows.
//!
//! Sending only what changed is wrong for a client that missed a reset, so each pass first looks in
//! the history for one. Most polls find nothing there, and the pass is arranged to learn that cheaply.

use pg::{Column, names};
use serde_json::{Value as Json, json};
use syncfeed_cursor::Position;

use super::page::{Op, Page};
use super::window::Part;
use super::{deletes, upserts};
use crate::history::Reader;

pub enum Outcome {
    Finished,
    /// The table was reset after this round's `to`, so the next round sends it in full.
    Deferred,
    /// The page is full. With no position, the table has not been started.
    Paused(Option<Position>),
}

/// What the client holds of the table.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Nothing,
    /// The rows as of the round's `from`, or of its `since`.
    OlderRows,
    /// Some of the rows that followed a `reset` in this round.
    PartOfFullPass,
}

/// What one look at the index says of the user's own tombstones and resets.
#[derive(Clone, Copy, PartialEq)]
enum OwnHistory {
    NothingNew,
    MustBeRead,
}

/// Which of the round's frontiers missed a reset, or may have missed a pruned tombstone.
#[derive(Default)]
struct Missed {
    by_from: bool,
    by_to: bool,
}

pub struct Pass<'p, 'a, 'h, 's> {
    pub part: Part<'p, 'a>,
    pub history: &'p mut Reader<'h>,
    pub page: &'p mut Page<'s>,
}

impl Pass<'_, '_, '_, '_> {
    /// `is_covered` if the cursor lists the table. `position` is where an earlier page ended in it.
    pub fn run(&mut self, is_covered: bool, position: Option<Position>) -> Outcome {
        let held = self.held(is_covered, &position);
        let own_history = self.own_history(held);
        let missed = self.missed_resets(held, own_history);
        if missed.by_to {
            return Outcome::Deferred;
        }
        let start = if held == Held::Nothing || missed.by_from {
            if !self.page.has_room() {
                return Outcome::Paused(None);
            }
            self.send_reset();
            Position::Rows { full: true, resume_at: None }
        } else {
            position.unwrap_or(Position::Tombstones { resume_at: None })
        };
        let pause = self.send_from(start, own_history);
        pause.map_or(Outcome::Finished, |position| Outcome::Paused(Some(position)))
    }

    fn held(&self, is_covered: bool, position: &Option<Position>) -> Held {
        let Part { window, source, .. } = self.part;
        let lacks_stamps = window.since.is_some() && source.table.layout.stamp.is_none();
        match position {
            Some(Position::Rows { full: true, .. }) => Held::PartOfFullPass,
            _ if is_covered && !lacks_stamps => Held::OlderRows,
            _ => Held::Nothing,
        }
    }

    /// Where a user's resets and tombstones lie together, one probe can replace the scans of both.
    fn own_history(&mut self, held: Held) -> OwnHistory {
        let Part { window, source, .. } = self.part;
        let is_poll = held == Held::OlderRows && window.since.is_none();
        let scans_both = !window.tombstone_versions.is_empty() && source.scope.own().is_some();
        let lowest = window.from.horizon.min(window.to.horizon);
        if is_poll && scans_both && !self.history.may_have_since(source.own_resets, lowest) {
            return OwnHistory::NothingNew;
        }
        OwnHistory::MustBeRead
    }

    fn missed_resets(&mut self, held: Held, own_history: OwnHistory) -> Missed {
        let Part { window, source, .. } = self.part;
        let from = Some(&window.from).filter(|from| from.is_behind && held == Held::OlderRows);
        let to = Some(&window.to).filter(|to| to.is_behind);
        let mut missed = Missed::default();
        let Some(lowest) = from.iter().chain(&to).map(|end| end.horizon).min() else {
            return missed;
        };
        let own = (own_history == OwnHistory::MustBeRead).then_some(source.own_resets);
        for stream in [source.common_resets()].into_iter().chain(own) {
            self.history.visit_resets(stream, lowest, |reset| {
                missed.by_from |= from.is_some_and(|from| from.missed(&reset));
                missed.by_to |= to.is_some_and(|to| to.missed(&reset));
            });
        }
        missed
    }

    fn send_reset(&mut self) {
        let table = &*self.part.source.table;
        self.page.add(table, Op::Reset, |_, change| {
            let key: Json = table.layout.key.iter().map(|column| column.name.as_str()).collect();
            let columns: Json = table.layout.published.iter().map(description).collect();
            change.data.set(&format!(r#"{{"key":{key},"columns":{columns}}}"#));
        });
    }

    /// Returns the position at which the page was full.
    fn send_from(&mut self, start: Position, own_history: OwnHistory) -> Option<Position> {
        let (full, resume_at) = match start {
            _ if self.part.source.scope.is_empty() => return None,
            Position::Rows { full, resume_at } => (full, resume_at),
            Position::Tombstones { .. } if own_history == OwnHistory::NothingNew => (false, None),
            Position::Tombstones { resume_at } => {
                if let Some(pause) = deletes::send(self.part, resume_at, self.history, self.page) {
                    return Some(Position::Tombstones { resume_at: Some(pause) });
                }
                (false, None)
            }
        };
        let pause = upserts::send(self.part, full, resume_at, self.page)?;
        Some(Position::Rows { full, resume_at: Some(pause) })
    }
}

fn description(column: &Column) -> Json {
    json!({"name": column.name, "type": names::of_type(column.ty, column.typmod)})
}
