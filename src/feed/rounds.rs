//! Fills a page: finishes the round that the cursor was in, then runs one up to the call's snapshot.

use syncfeed_cursor::{Cursor, Frontier, Round, TableId};

use super::Ending;
use super::origin::{self, Standing};
use super::page::{Page, Sink};
use super::pass::{Outcome, Pass};
use super::view::View;
use crate::error;
use crate::pg::{Lock, Scan};

/// From this many open transactions on, a cursor is worth replacing with one half as long.
const MANY_OPEN: usize = 32;

pub fn fill<'a>(view: &'a View<'a>, cursor: Option<Cursor>, page: &mut Page<impl Sink>) -> Ending {
    let nothing_new = Ending { cursor: None, has_more: false };
    cursor.iter().for_each(|cursor| view.require_holder(cursor));
    let (mut from, mut covered, unfinished) =
        match cursor.map(|cursor| (origin::standing(&cursor, &view.registry, view.wal), cursor)) {
            Some((Standing::Honoured, cursor)) => (cursor.from, cursor.covered, cursor.round),
            Some((Standing::Ahead, Cursor { round: Some(_), .. })) => error::standby_behind(),
            Some((Standing::Ahead, _)) => return nothing_new,
            Some((Standing::Foreign, _)) | None => (view.frontier.clone(), Vec::new(), None),
        };
    let shortens = from.open().len() >= MANY_OPEN.max(2 * view.frontier.open().len());
    let must_move = shortens || unfinished.is_some();

    let resumed = unfinished.map(|round| Round { to: round.to.within(&view.frontier), ..round });
    let latest =
        Round { to: view.frontier.clone(), finished: Vec::new(), since: None, position: None };
    let mut history = Scan::open(&view.history, &view.snapshot, Lock::Held);
    for mut round in resumed.into_iter().chain([latest]) {
        if !run(view, &from, &mut covered, &mut round, &mut history, page) {
            return Ending { cursor: Some(view.issue(from, covered, Some(round))), has_more: true };
        }
        (from, covered) = (round.to, round.finished);
        covered.sort_unstable();
    }
    if must_move || page.is_worth_a_cursor() {
        Ending { cursor: Some(view.issue(from, covered, None)), has_more: false }
    } else {
        nothing_new
    }
}

/// Returns whether the round is finished. Tables that the call leaves out drop out of both lists.
fn run<'a>(
    view: &'a View<'a>,
    from: &Frontier,
    covered: &mut Vec<TableId>,
    round: &mut Round,
    history: &mut Scan<'a>,
    page: &mut Page<impl Sink>,
) -> bool {
    let among = |tables: &[TableId]| -> Vec<TableId> {
        let mut kept: Vec<_> = view
            .sources
            .iter()
            .map(|source| source.id())
            .filter(|id| tables.binary_search(id).is_ok())
            .collect();
        kept.sort_unstable();
        kept
    };
    let finished = among(&round.finished);
    round.finished.clone_from(&finished);
    let (from, to) = (from.seen_by(view.frontier.own()), round.to.seen_by(view.frontier.own()));
    let mut pass = Pass::new(view, &from, &to, round.since, history, page);

    let (current, mut position) = round.position.take().unzip();
    let interrupted = view.sources.iter().filter(|source| Some(source.id()) == current);
    let others = view.sources.iter().filter(|source| Some(source.id()) != current);
    for source in
        interrupted.chain(others).filter(|source| finished.binary_search(&source.id()).is_err())
    {
        let place = covered.binary_search(&source.id());
        match pass.run(
            source,
            place.is_ok(),
            position.take().filter(|_| Some(source.id()) == current),
        ) {
            Outcome::Finished => round.finished.push(source.id()),
            Outcome::Deferred => drop(place.map(|index| covered.remove(index))),
            Outcome::Paused(position) => {
                round.position = position.map(|position| (source.id(), position));
                *covered = among(covered);
                return false;
            }
        }
    }
    true
}
