//! One table's part of a round: its deletes and then its upserts, or `reset` and all of its rows.
//!
//! Sending only what changed is wrong for a client that missed a reset or has lost a group, so each
//! pass first decides how it must open.

use syncfeed_cursor::{Bookmark, OwnerId, Position};

use super::news::News;
use super::page::Page;
use super::roster::Roster;
use super::window::Part;
use super::{deletes, headings, upserts};
use crate::history::Reader;

/// Where a page ended in a table.
pub type Pause = (Position, Bookmark);

pub enum Outcome {
    Finished,
    /// The table was reset after this round's `to`, so the next round sends it in full.
    Deferred,
    /// The page is full. With no position, the table has not been started.
    Paused(Option<Pause>),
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

enum Opening {
    /// It carries on from an earlier page.
    At(Position, OwnerId),
    Plain,
    Retain,
    Reset,
}

pub struct Pass<'p, 'a, 'h, 's> {
    pub part: Part<'p, 'a>,
    pub roster: Roster<'p>,
    pub history: &'p mut Reader<'h>,
    pub page: &'p mut Page<'s>,
}

impl Pass<'_, '_, '_, '_> {
    /// `is_covered` if the cursor lists the table. `pause` is where an earlier page ended in it.
    pub fn run(&mut self, is_covered: bool, pause: Option<Pause>) -> Outcome {
        let (held, table) = (self.held(is_covered, &pause), &*self.part.source.table);
        let holds_rows = held == Held::OlderRows;
        let find_news = || News::find(self.part, &self.roster, self.history);
        let news = holds_rows.then(find_news).unwrap_or_default();
        let missed = news.missed_resets(self.part, holds_rows, self.history);
        if missed.by_to {
            return Outcome::Deferred;
        }
        let pruned = news.pruned_owners(self.part, &self.roster, self.history);
        let refetched = self.roster.refetch(&pruned);
        let must_reset = held == Held::Nothing || missed.by_from;
        let opening = if must_reset { Opening::Reset } else { self.opening(pause, refetched) };

        let from_the_top = |position| (position, OwnerId::default());
        let (start, first) = match opening {
            Opening::At(position, owner) => (position, owner),
            Opening::Plain => from_the_top(Position::Tombstones { resume_at: None }),
            _ if !self.page.has_room() => return Outcome::Paused(None),
            Opening::Retain => {
                headings::send_retain(table, &self.roster, self.page);
                from_the_top(Position::Tombstones { resume_at: None })
            }
            Opening::Reset => {
                headings::send_reset(table, self.page);
                from_the_top(Position::Rows { full: true, resume_at: None })
            }
        };
        let Some((position, owner)) = self.send_from(start, first, &news) else {
            return Outcome::Finished;
        };
        let is_full = matches!(position, Position::Rows { full: true, .. });
        let refetched = refetched.filter(|_| !is_full);
        Outcome::Paused(Some((position, Bookmark { owner, refetched })))
    }

    fn held(&self, is_covered: bool, pause: &Option<Pause>) -> Held {
        let Part { window, source, .. } = self.part;
        let lacks_stamps = window.since.is_some() && source.table.layout.stamp.is_none();
        match pause {
            Some((Position::Rows { full: true, .. }, _)) => Held::PartOfFullPass,
            _ if is_covered && !lacks_stamps => Held::OlderRows,
            _ => Held::Nothing,
        }
    }

    /// For a client that missed no reset. `refetched` stands for the owners whose tombstones were pruned.
    fn opening(&self, pause: Option<Pause>, refetched: Option<[u8; 4]>) -> Opening {
        let Part { view, source, .. } = self.part;
        let can_retain = || view.request.takes_retain && headings::can_retain(&source.table.layout);
        match pause {
            Some((position, at)) if at.refetched == refetched => Opening::At(position, at.owner),
            // An earlier page had the client drop the rows of owners that can no longer be named.
            Some((_, Bookmark { refetched: Some(_), .. })) => Opening::Reset,
            None if refetched.is_none() && !self.roster.has_lost_groups => Opening::Plain,
            _ if can_retain() => Opening::Retain,
            _ => Opening::Reset,
        }
    }

    /// Returns the position, and the owner, at which the page was full.
    fn send_from(
        &mut self,
        start: Position,
        first: OwnerId,
        news: &News,
    ) -> Option<(Position, OwnerId)> {
        let Self { part, ref roster, .. } = *self;
        let (full, start) = match start {
            Position::Rows { full, resume_at } => (full, resume_at.map(|place| (first, place))),
            Position::Tombstones { resume_at } => {
                let owners = roster.starting_at(first, &news.eventful);
                let start = resume_at.map(|write| (first, write));
                let pause = deletes::send(part, roster, owners, start, self.history, self.page);
                if let Some((owner, write)) = pause {
                    return Some((Position::Tombstones { resume_at: Some(write) }, owner));
                }
                (false, None)
            }
        };
        let (owner, place) = upserts::send(part, roster, full, start, self.page)?;
        Some((Position::Rows { full, resume_at: Some(place) }, owner))
    }
}
