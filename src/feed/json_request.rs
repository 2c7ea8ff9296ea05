//! The request of `sync_fetch`. It may come straight from a device, so all of it is checked.

use std::borrow::Cow;
use std::collections::BTreeSet;

use pg::{Oid, heap};
use serde_json::value::RawValue;

use super::filter::{Condition, Operator};
use super::request::{Request, page_size};
use crate::caller::MOST_GROUPS;
use crate::error::{self, clip};
use crate::json;
use crate::model::Registry;

/// There is room for the longest cursor, and for the most groups as uuids.
const MOST_BYTES: usize = 8 << 20;

pub fn parse<'r>(text: &'r str, feed: &str) -> Request<'r> {
    if text.len() > MOST_BYTES {
        error::request_too_long(MOST_BYTES);
    }
    let json = serde_json::from_str(text).unwrap_or(RawValue::NULL);
    let mut request = Request::default();
    for (name, value) in members(json, "the request") {
        let given = Some(value).filter(|value| value.get() != "null");
        match &*name {
            "cursor" => request.cursor = given.map(|it| string(it, "\"cursor\"")),
            "page_size" => request.page_size = given.map_or(request.page_size, size),
            "tables" => request.tables = given.map(|it| tables(it, feed)),
            "ops" => request.takes_retain = given.is_some_and(has_retain),
            "groups" => request.groups = given.map(|it| groups(it, feed)).unwrap_or_default(),
            "filter" => request.filters = given.map(|it| filters(it, feed)).unwrap_or_default(),
            other => error::bad_request(
                &format!("the request has an unknown member \"{}\"", clip(other)),
                "Its members are cursor, page_size, tables, ops, groups and filter, in lower case.",
            ),
        }
    }
    request
}

fn wrong_form(what: &str, form: &str) -> ! {
    let example = r#"{"cursor": "...", "page_size": 1000, "tables": ["a"], "ops": ["retain"], "groups": {"f": [3]}, "filter": {"a": {"column": {"eq": 1}}}}"#;
    error::bad_request(&format!("{what} must be {form}"), &format!("Send any part of {example}."))
}

fn wrong_filter(what: &str) -> ! {
    let hint = r#"Write it as {"table": {"column": {"eq": 1}}}. A row must pass all tests; for one of several values, use "in"."#;
    error::bad_request(
        &format!("{what} must be an object with at least one operator for each column"),
        hint,
    )
}

fn string<'r>(value: &'r RawValue, what: &str) -> Cow<'r, str> {
    json::string(value).unwrap_or_else(|| wrong_form(what, "a string"))
}

fn members<'r>(value: &'r RawValue, what: &str) -> json::Object<'r> {
    json::object(value.get()).unwrap_or_else(|| wrong_form(what, "an object"))
}

fn items<'r>(value: &'r RawValue, what: &str) -> Vec<&'r RawValue> {
    let check = |count| {
        if count > MOST_GROUPS {
            error::list_too_long(MOST_GROUPS);
        }
    };
    json::counted_items(value.get(), check).unwrap_or_else(|| wrong_form(what, "an array"))
}

fn size(value: &RawValue) -> usize {
    let size = json::whole_number(value.get());
    page_size(size.unwrap_or_else(|| wrong_form("\"page_size\"", "a whole number")))
}

/// A client may know ops that this version does not.
fn has_retain(ops: &RawValue) -> bool {
    let ops = items(ops, "\"ops\"").into_iter().map(|op| string(op, "each of \"ops\""));
    ops.filter(|op| op == "retain").count() > 0
}

fn tables(names: &RawValue, feed: &str) -> Vec<Oid> {
    let (registry, names) = (Registry::current(), items(names, "\"tables\""));
    if names.is_empty() {
        error::bad_request(
            "\"tables\" is an empty array",
            "Name at least one table, or leave it out.",
        );
    }
    let find = |name| table(&registry, &string(name, "each of \"tables\""), feed);
    heap::collect(names.into_iter().map(find))
}

fn table(registry: &Registry, name: &str, feed: &str) -> Oid {
    pg::session::check_interrupts();
    let entry = registry.require_feed(feed).iter().find(|entry| entry.label == name);
    let hint = "Spell it as the feed does: in its own letter case, with no quotes, and with its schema unless that is public.";
    entry.map_or_else(|| unknown("table", name, feed, hint), |entry| entry.oid)
}

fn filters<'r>(object: &'r RawValue, feed: &str) -> Vec<(Oid, Vec<Condition<'r>>)> {
    let registry = Registry::current();
    let read = |(name, columns): (Cow<str>, &'r RawValue)| {
        (table(&registry, &name, feed), conditions(columns, &name))
    };
    members(object, "\"filter\"").into_iter().map(read).collect()
}

fn conditions<'r>(columns: &'r RawValue, table: &str) -> Vec<Condition<'r>> {
    let mut all = Vec::new();
    let refuse = || wrong_filter(&format!("the filter of table \"{table}\""));
    for (column, tests) in json::object(columns.get()).unwrap_or_else(refuse) {
        let what = format!("the filter on column \"{}\" of table \"{table}\"", clip(&column));
        let tests = json::object(tests.get()).filter(|tests| !tests.is_empty());
        let tests = tests.unwrap_or_else(|| wrong_filter(&what));
        for (name, operand) in tests {
            let (operator, operands) = test(&name, operand, &what);
            heap::push(&mut all, Condition { column: column.clone(), operator, operands });
        }
    }
    all
}

fn test<'r>(name: &str, operand: &'r RawValue, place: &str) -> (Operator, Vec<&'r RawValue>) {
    let what = format!("\"{}\" in {place}", clip(name));
    let operator = match (name, operand.get()) {
        ("is_null", "true") => return (Operator::IsNull, Vec::new()),
        ("is_null", "false") => return (Operator::IsNotNull, Vec::new()),
        ("is_null", _) => wrong_form(&what, "true or false"),
        ("in", _) => return (Operator::In, items(operand, &what)),
        ("eq", _) => Operator::In,
        ("neq", _) => Operator::Unequal,
        ("lt", _) => Operator::Below,
        ("lte", _) => Operator::AtMost,
        ("gt", _) => Operator::Above,
        ("gte", _) => Operator::AtLeast,
        _ => error::bad_request(
            &format!("{place} has an unknown operator \"{}\"", clip(name)),
            "The operators are eq, neq, lt, lte, gt, gte, in and is_null, in lower case.",
        ),
    };
    (operator, vec![operand])
}

fn groups<'r>(object: &'r RawValue, feed: &str) -> Vec<(Cow<'r, str>, Vec<Cow<'r, str>>)> {
    let lists = members(object, "\"groups\"");
    let registry = Registry::current();
    let functions =
        registry.require_feed(feed).iter().flat_map(|it| it.config.tracking.audience.functions());
    let known = BTreeSet::from_iter(functions.map(ToString::to_string));
    let read = |(function, list): (Cow<'r, str>, &'r RawValue)| {
        if !known.contains(&*function) {
            let hint =
                format!("Its groups functions are: {}.", Vec::from_iter(known.clone()).join(", "));
            unknown(
                "groups function",
                &function,
                feed,
                if known.is_empty() { "It has none." } else { &hint },
            );
        }
        let what = format!("the groups of \"{function}\"");
        let id =
            |id: &'r RawValue| group(id).unwrap_or_else(|| wrong_form(&what, "strings or numbers"));
        (function, heap::collect(items(list, &what).into_iter().map(id)))
    };
    lists.into_iter().map(read).collect()
}

/// The text of a string or a number, which the function's own type then reads.
fn group(id: &RawValue) -> Option<Cow<'_, str>> {
    let is_number = id.get().starts_with(|first: char| first == '-' || first.is_ascii_digit());
    if !is_number {
        return json::string(id);
    }
    Some(json::whole_number(id.get()).map_or(id.get().into(), |whole| whole.to_string().into()))
}

fn unknown(kind: &str, name: &str, feed: &str, hint: &str) -> ! {
    error::bad_request(&format!("feed \"{}\" has no {kind} \"{}\"", clip(feed), clip(name)), hint)
}
