//! Fills a page: finishes the round that the cursor was in, then runs one up to the call's snapshot.
//!
//! Stopping after the first would miss the rows that changed in mid-round, and so moved to the next.

use syncfeed_cursor::{Cursor, Frontier, Memberships, Round, TableId};

use super::origin::{self, Standing};
use super::page::{Ending, Page};
use super::pass::{Outcome, Pass, Pause};
use super::roster::Roster;
use super::source::Source;
use super::view::View;
use super::window::{Part, Window};
use crate::error;

/// From this many open transactions on, a cursor is worth replacing with one half as long.
const MANY_OPEN: usize = 32;
const NOTHING_NEW: Ending = Ending { cursor: None, has_more: false };

/// The client has every change of the covered tables that `from` sees.
struct Client {
    from: Frontier,
    /// Ascending.
    covered: Vec<TableId>,
    memberships: Memberships,
}

pub fn fill(view: &View, cursor: Option<Cursor>, page: &mut Page) -> Ending {
    let Some((mut client, interrupted)) = starting_point(view, cursor) else {
        return NOTHING_NEW;
    };
    let would_shorten = client.from.open().len() >= MANY_OPEN.max(2 * view.frontier.open().len());
    let mut needs_new_cursor = would_shorten || interrupted.is_some();

    let (earlier, latest) = (interrupted.map(|round| (round, false)), (view.latest_round(), true));
    for (mut round, is_latest) in earlier.into_iter().chain([latest]) {
        if is_latest {
            needs_new_cursor |= client.memberships.start_round(view.groups.present());
        } else {
            client.memberships.resume_round(view.groups.present());
        }
        if !run(view, &mut client, &mut round, page) {
            let covered = view.among(&client.covered);
            let cursor = view.issue(client.from, covered, client.memberships, Some(round));
            return Ending { cursor: Some(cursor), has_more: true };
        }
        round.finished.sort_unstable();
        client.memberships.finish_round();
        (client.from, client.covered) = (round.to, round.finished);
    }

    let Client { from, covered, memberships } = client;
    let is_worth_it = needs_new_cursor || page.is_worth_a_cursor();
    Ending {
        cursor: is_worth_it.then(|| view.issue(from, covered, memberships, None)),
        has_more: false,
    }
}

/// What the client has, and the round that it was in. `None` if this standby has nothing for it yet.
fn starting_point(view: &View, cursor: Option<Cursor>) -> Option<(Client, Option<Round>)> {
    let afresh = || {
        let (covered, memberships) = Default::default();
        Some((Client { from: view.frontier.clone(), covered, memberships }, None))
    };
    let Some(mut cursor) = cursor else { return afresh() };
    view.require_holder(&cursor);
    match origin::standing(&cursor, &view.registry, &view.runs, view.wal) {
        Standing::Foreign => afresh(),
        Standing::Ahead if cursor.round.is_some() => error::standby_behind(),
        Standing::Ahead => None,
        Standing::Honoured => {
            cursor.forget_tables_filtered_otherwise(&view.filters());
            if let Some(round) = &mut cursor.round {
                round.to = round.to.within(&view.frontier);
                round.finished = view.among(&round.finished);
            }
            let Cursor { from, covered, memberships, round, .. } = cursor;
            Some((Client { from, covered, memberships }, round))
        }
    }
}

/// Returns whether the round is finished.
fn run(view: &View, client: &mut Client, round: &mut Round, page: &mut Page) -> bool {
    let (window, history) = (&Window::new(view, &client.from, round), &mut view.history());
    for (source, pause) in tables_left(view, round) {
        let is_covered = client.covered.binary_search(&source.id()).is_ok();
        let roster = Roster::new(source, &client.memberships);
        let mut pass = Pass { part: Part { view, window, source }, roster, history, page };
        match pass.run(is_covered, pause) {
            Outcome::Finished => round.finished.push(source.id()),
            Outcome::Deferred => client.covered.retain(|&table| table != source.id()),
            Outcome::Paused(pause) => {
                let (position, bookmark) = pause.unzip();
                round.position = position.map(|position| (source.id(), position));
                round.bookmark = bookmark.unwrap_or_default();
                return false;
            }
        }
    }
    true
}

/// The table that the round was interrupted in comes first, and takes the round's position with it.
fn tables_left<'v>(view: &'v View, round: &mut Round) -> Vec<(&'v Source<'v>, Option<Pause>)> {
    let is_left = |source: &&Source| round.finished.binary_search(&source.id()).is_err();
    let mut tables = Vec::from_iter(view.sources.iter().filter(is_left).map(|left| (left, None)));
    if let Some((interrupted, position)) = round.position.take()
        && let Some(place) = tables.iter().position(|(source, _)| source.id() == interrupted)
    {
        tables[place].1 = Some((position, round.bookmark));
        tables[..=place].rotate_right(1);
    }
    tables
}
