//! Reading the feed: the SQL functions, and the arguments that they share.

mod consistency;
mod deletes;
mod describe;
mod filter;
mod headings;
mod json_request;
mod news;
mod origin;
mod output;
mod page;
mod pass;
mod place;
mod policies;
mod request;
mod roster;
mod rounds;
mod since;
mod source;
mod upserts;
mod view;
mod window;

use pg::{Call, Reply, Value, literal, names, session};

pub use self::describe::describe_cursor;
use self::output::{Document, Rows};
use self::page::{Ending, Page, Sink};
use self::request::Request;
pub use self::since::cursor_from_time;
use self::view::View;
use crate::caller::User;
use crate::error;

/// A policy could itself rewrite a table each time.
const MOST_ATTEMPTS: u32 = 5;

fn read_page<'a>(
    user: &'a User<'a>,
    feed: &'a str,
    request: &'a Request,
    sink: &mut dyn Sink,
) -> Ending {
    let mut attempts = 0;
    loop {
        let cursor = Some(request.cursor()).filter(|text| !text.is_empty()).map(origin::decode);
        let view = View::open(user, feed, request);
        let ending =
            rounds::fill(&view, cursor, &mut Page::new(user.memory, sink, request.page_size));
        let Some(table) = view.table_that_misled_policies() else { return ending };
        attempts += 1;
        if attempts == MOST_ATTEMPTS {
            error::rewritten_since_snapshot(&names::of_relation(table));
        }
        sink.clear();
    }
}

fn read_document<'c>(call: &'c Call, feed: &str, request: &Request) -> Reply<'c> {
    let mut document = Document::new();
    let Ending { cursor, has_more } = read_page(&User::of(call), feed, request, &mut document);
    let json = document.finish(cursor.as_deref().unwrap_or(request.cursor()), has_more);
    call.reply(Value::json(call.memory(), &json))
}

/// (user_id, cursor, page_size, tables, feed)
pub fn changes_since(call: &Call) -> Reply<'_> {
    let mut rows = Rows::new(call.result_set());
    let (user, request) = (User::of(call), Request::in_arguments(call));
    let ending = read_page(&user, &call.required(4, "feed").as_str(), &request, &mut rows);
    rows.finish(call.memory(), &ending);
    Reply::NULL
}

/// The same arguments.
pub fn pull(call: &Call) -> Reply<'_> {
    read_document(call, &call.required(4, "feed").as_str(), &Request::in_arguments(call))
}

/// (user_id, request, feed)
pub fn fetch(call: &Call) -> Reply<'_> {
    let (json, feed) = (call.required(1, "request").as_str(), call.required(2, "feed").as_str());
    read_document(call, &feed, &json_request::parse(&json, &feed))
}

/// (user_id, feed)
pub fn groups(call: &Call) -> Reply<'_> {
    let (mut result, user, request) = (call.result_set(), User::of(call), Request::default());
    let feed = call.required(1, "feed").as_str();
    let text = |text: &str| Some(Value::text(call.memory(), text));
    for groups in View::open(&user, &feed, &request).groups.all() {
        let function = text(&groups.function.label);
        for &group in &groups.values {
            session::check_interrupts();
            result.push([function, text(&literal::print(group))]);
        }
    }
    Reply::NULL
}
