//! What a round delivers: the writes that its second frontier sees, and its first does not.

use syncfeed_cursor::{Frontier, Round, Seen, Version, Versions};

use super::source::Source;
use super::view::View;
use crate::history::{Reset, Tombstone};

/// One of a round's two frontiers, as this transaction reads it.
pub struct End {
    pub seen: Seen,
    /// The lowest version that it does not wholly see.
    pub horizon: Version,
    /// If it sees all that the call's snapshot does, it has missed nothing.
    pub is_behind: bool,
}

impl End {
    fn new(view: &View, frontier: &Frontier) -> Self {
        let seen = frontier.seen_by(view.frontier.own());
        Self { horizon: seen.horizon(), is_behind: seen != view.seen, seen }
    }

    pub fn missed(&self, reset: &Reset) -> bool {
        reset.was_missed_by(&self.seen, self.horizon)
    }
}

pub struct Window {
    pub from: End,
    pub to: End,
    /// In a timestamp client's first round, this time takes the place of `from`.
    pub since: Option<i64>,
    pub row_versions: Versions,
    /// These also have a transaction of which only some writes are new.
    pub tombstone_versions: Versions,
}

impl Window {
    pub fn new(view: &View, from: &Frontier, round: &Round) -> Self {
        let (from, to) = (End::new(view, from), End::new(view, &round.to));
        let row_versions = to.seen.versions.without(&from.seen.versions);
        let tombstone_versions = match round.since {
            Some(_) => to.seen.touched(),
            None if to.seen.own.is_none() => row_versions.clone(),
            None => to.seen.touched().without(&from.seen.versions),
        };
        Self { from, to, since: round.since, row_versions, tombstone_versions }
    }

    pub fn holds(&self, tombstone: &Tombstone) -> bool {
        let is_seen_by = |end: &End| end.seen.write(tombstone.version, tombstone.sequence);
        is_seen_by(&self.to) && (self.since.is_some() || !is_seen_by(&self.from))
    }
}

/// One table's part of a round.
#[derive(Clone, Copy)]
pub struct Part<'p, 'a> {
    pub view: &'p View<'a>,
    pub window: &'p Window,
    pub source: &'p Source<'p>,
}
