//! Reading the feed: the SQL functions, and the arguments that they share.

mod describe;
mod origin;
mod output;
mod page;
mod pass;
mod place;
mod rounds;
mod spans;
mod view;
mod visibility;

use syncfeed_cursor::{Cursor, Round};

pub use self::describe::describe_cursor;
use self::output::{Document, Rows};
use self::page::{Page, Sink};
use self::view::View;
use crate::error;
use crate::pg::spi::{self, Mode};
use crate::pg::{Call, Oid, Reply, Value, session};
use crate::tracking::User;

const MAX_PAGE_SIZE: i64 = 100_000;

/// How a page ends. With no cursor, there is nothing new and the client keeps its own.
struct Ending {
    cursor: Option<String>,
    has_more: bool,
}

fn named_tables(argument: Option<Value>) -> Option<Vec<Oid>> {
    let tables = argument?.as_array().1;
    if tables.is_empty() {
        error::no_tables_named();
    }
    Some(
        tables
            .into_iter()
            .map(|table| table.unwrap_or_else(|| error::null_argument("tables")).as_oid())
            .collect(),
    )
}

/// Copying a cursor by hand adds white space, which is never part of one.
fn decode(text: &str) -> Cursor {
    Cursor::decode(text.trim()).unwrap_or_else(|reason| error::bad_cursor(reason))
}

/// (user_id, cursor, page_size, tables, feed)
fn read_page(call: &Call, sink: &mut impl Sink) -> Ending {
    let user = User::new(call.required(0, "user_id"));
    let page_size = call.required(2, "page_size").as_int();
    if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
        error::bad_page_size(page_size, MAX_PAGE_SIZE);
    }
    let cursor = call
        .argument(1)
        .map(Value::as_str)
        .filter(|text| !text.trim().is_empty())
        .map(|text| decode(&text));
    let feed = call.required(4, "feed").as_str();
    let view = View::open(&user, &feed, named_tables(call.argument(3)).as_deref());
    rounds::fill(&view, cursor, &mut Page::new(sink, page_size as usize))
}

pub fn changes_since(call: &Call) -> Reply {
    let mut rows = Rows::new(call.result_set());
    let ending = read_page(call, &mut rows);
    rows.finish(&ending);
    Reply::VOID
}

pub fn pull(call: &Call) -> Reply {
    let mut document = Document::new();
    let Ending { cursor, has_more } = read_page(call, &mut document);
    document.finish(
        cursor
            .map(Into::into)
            .or_else(|| call.argument(1).map(Value::as_str))
            .unwrap_or_default()
            .trim(),
        has_more,
    )
}

/// (user_id, since, tables, feed, margin)
pub fn cursor_from_time(call: &Call) -> Reply {
    let (user, since) = (User::new(call.required(0, "user_id")), call.required(1, "since"));
    let start = spi::execute(
        Mode::ActiveSnapshot,
        "SELECT syncfeed.microseconds_before($1, $2)",
        &[since, call.required(4, "margin")],
    );
    let start = start.and_then(|start| start.parse().ok()).unwrap_or(i64::MIN);
    if start > since.as_int() {
        error::negative_margin();
    }
    let feed = call.required(3, "feed").as_str();
    let view = View::open(&user, &feed, named_tables(call.argument(2)).as_deref());
    let is_past = since.as_int() <= session::now();
    let covered = view
        .sources
        .iter()
        .filter(|source| is_past && pass::stamps_tell_all_since(&view, source, start));
    let round = Round {
        to: view.frontier.clone(),
        finished: Vec::new(),
        since: Some(start),
        position: None,
    };
    let cursor =
        view.issue(view.frontier.clone(), covered.map(|source| source.id()).collect(), Some(round));
    Value::text(&cursor).into()
}
