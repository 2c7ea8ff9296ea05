//! What the history says of a table since a round's frontiers. Most polls find nothing there, so it
//! first looks at the index alone, and reads the records only of the owners that have any.

use pg::heap;
use syncfeed_cursor::{Standing, Version};

use super::roster::{Owner, Roster};
use super::window::Part;
use crate::caller::Owners;
use crate::history::Reader;

/// Which of the round's frontiers missed a reset, or may have missed a pruned tombstone.
#[derive(Default)]
pub struct Missed {
    pub by_from: bool,
    pub by_to: bool,
}

#[derive(Default)]
pub struct News {
    /// The owners that may have tombstones for this round, or prune marks in their place.
    pub eventful: Vec<Owner>,
    /// Whether the user's own resets are known to have nothing new.
    has_no_own_resets: bool,
}

impl News {
    /// For a client that holds rows of the table.
    pub fn find(Part { window, source, .. }: Part, roster: &Roster, history: &mut Reader) -> Self {
        if window.tombstone_versions.is_empty() {
            return Self::default();
        }
        if source.table.layout.audience.is_everyone() {
            return Self { eventful: roster.all().to_vec(), has_no_own_resets: false };
        }
        let horizon = window.from.horizon.min(window.to.horizon);
        let lowest = if window.since.is_some() { Version::MIN } else { horizon };
        let walked = history.streams_since(source.table.oid(), lowest, roster.all().len());
        let may_have_news = |&owner: &Owner| match &walked {
            _ if !roster.needs_tombstones(owner) => false,
            Some(hashes) => {
                !hashes.is_empty()
                    && hashes.binary_search(&roster.stream_of(owner).owner_hash).is_ok()
            }
            None => history.may_have_since(roster.stream_of(owner), lowest),
        };
        let eventful = heap::collect(roster.all().iter().copied().filter(may_have_news));
        // In a first column of user ids, her resets lie beside her tombstones.
        let is_own_quiet = eventful.first().is_none_or(|owner| owner.column > 0);
        Self { has_no_own_resets: source.scope.own().is_some() && is_own_quiet, eventful }
    }

    /// Resets of the whole table, for everyone or for this user. `holds_rows` if `from` counts.
    pub fn missed_resets(&self, part: Part, holds_rows: bool, history: &mut Reader) -> Missed {
        let Part { window, source, .. } = part;
        let from = Some(&window.from).filter(|from| from.is_behind && holds_rows);
        let to = Some(&window.to).filter(|to| to.is_behind);
        let mut missed = Missed::default();
        let Some(lowest) = from.iter().chain(&to).map(|end| end.horizon).min() else {
            return missed;
        };
        let own = (!self.has_no_own_resets).then_some(source.own_resets);
        for stream in [source.common_resets()].into_iter().chain(own) {
            history.visit_resets(stream, lowest, |reset| {
                missed.by_from |= from.is_some_and(|from| from.missed(&reset));
                missed.by_to |= to.is_some_and(|to| to.missed(&reset));
            });
        }
        missed
    }

    /// The groups and the further owner columns that lost a tombstone which the client needs. It needs
    /// those of a new group only once another has left the round.
    pub fn pruned_owners(&self, part: Part, roster: &Roster, history: &mut Reader) -> Vec<Owner> {
        let (from, scope) = (&part.window.from, &part.source.scope);
        let resets_table =
            |it: Owner| it.column == 0 && !matches!(scope.columns[0], Owners::Groups(_));
        let matters = |it: Owner| it.standing == Standing::Continuing || roster.has_shrunk;
        let was_pruned = |&owner: &Owner| {
            let mut was_pruned = false;
            if from.is_behind && matters(owner) && !resets_table(owner) {
                let stream = roster.stream_of(owner);
                history.visit_resets(stream, from.horizon, |mark| was_pruned |= from.missed(&mark));
            }
            was_pruned
        };
        heap::collect(self.eventful.iter().copied().filter(was_pruned))
    }
}
