//! Reading the feed: the SQL functions, and the arguments that they share.

mod deletes;
mod describe;
mod origin;
mod output;
mod page;
mod pass;
mod place;
mod rounds;
mod since;
mod upserts;
mod view;
mod visibility;
mod window;

use pg::{Call, Reply, Value};

pub use self::describe::describe_cursor;
use self::output::{Document, Rows};
use self::page::{Ending, Page, Sink};
pub use self::since::cursor_from_time;
use self::view::{View, named_tables};
use crate::caller::User;
use crate::error;

const MAX_PAGE_SIZE: i64 = 100_000;

/// (user_id, cursor, page_size, tables, feed)
fn read_page(call: &Call, sink: &mut dyn Sink) -> Ending {
    let user = User::of(call);
    let page_size = call.required(2, "page_size").as_int();
    if !(1..=MAX_PAGE_SIZE).contains(&page_size) {
        error::bad_page_size(page_size, MAX_PAGE_SIZE);
    }
    let given = call.argument(1).map(Value::as_str).filter(|text| !text.trim().is_empty());
    let cursor = given.as_deref().map(origin::decode);
    let feed = call.required(4, "feed").as_str();
    let view = View::open(&user, &feed, named_tables(call, 3).as_deref());
    rounds::fill(&view, cursor, &mut Page::new(call.memory(), sink, page_size as usize))
}

pub fn changes_since(call: &Call) -> Reply<'_> {
    let mut rows = Rows::new(call.result_set());
    let ending = read_page(call, &mut rows);
    rows.finish(call.memory(), &ending);
    Reply::NULL
}

pub fn pull(call: &Call) -> Reply<'_> {
    let mut document = Document::new();
    let Ending { cursor, has_more } = read_page(call, &mut document);
    let cursor = cursor.map(Into::into).or_else(|| call.argument(1).map(Value::as_str));
    let json = document.finish(cursor.unwrap_or_default().trim(), has_more);
    call.reply(Value::json(call.memory(), &json))
}
