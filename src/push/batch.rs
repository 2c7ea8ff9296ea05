//! A push's changes, and their tables. All of it is checked before anything is written.

use pg::{Memory, session};

use super::change::{Change, Sent};
use super::destination::Destination;
use crate::caller::User;
use crate::error;
use crate::json;
use crate::model::{Registry, Table};

const MOST_CHANGES: usize = 10_000;

fn require_within_limit(count: usize) {
    if count > MOST_CHANGES {
        error::too_many_changes(MOST_CHANGES);
    }
}

pub struct Batch<'a> {
    pub memory: Memory<'a>,
    pub destinations: Vec<Destination<'a>>,
    pub changes: Vec<Change<'a>>,
}

impl<'a> Batch<'a> {
    pub fn parse(memory: Memory<'a>, json: &str, feed: &str, user: &User<'a>) -> Self {
        let items = json::counted_items(json, require_within_limit)
            .unwrap_or_else(|| error::malformed_push("changes must be a JSON array"));
        let mut batch = Self { memory, destinations: Vec::new(), changes: Vec::new() };
        for (index, item) in items.into_iter().enumerate() {
            session::check_interrupts();
            let sent = Sent::new(memory, index, item);
            let table = sent.text("table");
            let known = batch.destinations.iter().position(|known| known.table.name() == table);
            let place = known.unwrap_or(batch.destinations.len());
            if known.is_none() {
                batch.destinations.push(sent.at("table", || Destination::open(&table, feed, user)));
            }
            batch.changes.push(sent.typed(place, &batch.destinations[place]));
        }
        if batch.destinations.len() > 1 {
            batch.rank_destinations(feed);
        }
        batch
    }

    /// By the order of the whole feed, so that pushes to different tables agree on those they share.
    fn rank_destinations(&mut self, feed: &str) {
        let entries = Registry::current().feed(feed).to_vec();
        let tables = entries.iter().filter_map(|entry| Table::try_open(entry.oid)?.ok());
        let order = Table::referenced_first(tables.collect());
        for (index, destination) in self.destinations.iter_mut().enumerate() {
            let rank = order.iter().position(|table| table.oid() == destination.table.oid());
            destination.rank = rank.unwrap_or(order.len() + index);
        }
    }
}
