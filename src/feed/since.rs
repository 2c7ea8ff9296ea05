//! `sync_cursor_from_time`: a cursor for a client that has so far synced by timestamp.

use pg::{Call, Mode, Reply, Value, spi, time};
use syncfeed_cursor::{Memberships, Round, Version};

use super::request::{Request, named_tables};
use super::source::Source;
use super::view::View;
use crate::caller::User;
use crate::error;

/// (user_id, since, tables, feed, margin)
pub fn cursor_from_time(call: &Call) -> Reply<'_> {
    let (user, since) = (User::of(call), call.required(1, "since"));
    let sql = "SELECT syncfeed.microseconds_before($1, $2)";
    let start = spi::execute(Mode::ActiveSnapshot, sql, &[since, call.required(4, "margin")]);
    let start = start.and_then(|start| start.parse().ok()).unwrap_or(i64::MIN);
    let since = time::utc_moment(since).unwrap_or(i64::MIN);
    if start > since {
        error::negative_margin();
    }
    let feed = call.required(3, "feed").as_str();
    let request = Request { tables: named_tables(call, 2), ..Request::default() };
    let view = View::open(&user, &feed, &request);
    let is_past = since <= time::now();
    let covered = view.sources.iter().filter(|it| is_past && stamps_suffice(&view, it, start));
    let round = Round { since: Some(start), ..view.latest_round() };
    let covered = covered.map(Source::id).collect();
    let cursor = view.issue(view.frontier.clone(), covered, Memberships::default(), Some(round));
    call.reply(Value::text(call.memory(), &cursor))
}

/// Whether a client that has the rows stamped up to a time needs only those stamped later. No
/// stamp says which groups it had.
fn stamps_suffice(view: &View, source: &Source, time: i64) -> bool {
    let config = &source.table.entry.config;
    let is_stamped = config.time.as_ref().is_some_and(|stamp| stamp.ready);
    let mut enough = is_stamped && !config.tracking.audience.has_groups();
    let mut history = view.history();
    for stream in [source.common_resets(), source.own_resets] {
        history.visit_resets(stream, Version::MIN, |reset| enough &= !reset.hides_rows_since(time));
    }
    enough
}
