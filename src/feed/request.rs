//! What a client asks for: the arguments of `sync_pull`, or the JSON that `sync_fetch` takes.

use std::borrow::Cow;

use pg::{Call, Oid, Value, heap};

use super::filter::Condition;
use crate::error;

const MAX_PAGE_SIZE: i64 = 100_000;

pub struct Request<'r> {
    pub cursor: Option<Cow<'r, str>>,
    pub page_size: usize,
    /// `None` for all of the feed's.
    pub tables: Option<Vec<Oid>>,
    pub takes_retain: bool,
    /// For the label of a function, the only groups of it that are wanted.
    pub groups: Vec<(Cow<'r, str>, Vec<Cow<'r, str>>)>,
    /// For a table, what its rows must be like to be wanted.
    pub filters: Vec<(Oid, Vec<Condition<'r>>)>,
}

impl Default for Request<'_> {
    fn default() -> Self {
        Self {
            cursor: None,
            page_size: 1000,
            tables: None,
            takes_retain: false,
            groups: Vec::new(),
            filters: Vec::new(),
        }
    }
}

impl<'r> Request<'r> {
    /// (user_id, cursor, page_size, tables, feed)
    pub fn in_arguments(call: &'r Call) -> Self {
        Self {
            page_size: page_size(call.required(2, "page_size").as_int()),
            cursor: call.argument(1).map(Value::as_str),
            tables: named_tables(call, 3),
            ..Self::default()
        }
    }

    pub fn conditions_on(&self, table: Oid) -> &[Condition<'r>] {
        self.filters.iter().find(|(named, _)| *named == table).map_or(&[], |(_, all)| all)
    }

    /// Empty if there is none.
    pub fn cursor(&self) -> &str {
        self.cursor.as_deref().unwrap_or_default().trim()
    }
}

pub fn page_size(size: i64) -> usize {
    if !(1..=MAX_PAGE_SIZE).contains(&size) {
        error::bad_page_size(size, MAX_PAGE_SIZE);
    }
    size as usize
}

/// The argument `tables`, unless it is NULL.
pub fn named_tables(call: &Call, position: usize) -> Option<Vec<Oid>> {
    let tables = call.argument(position).map(|_| call.elements(position, "tables"))?;
    if tables.is_empty() {
        error::no_tables_named();
    }
    let oid =
        |table: Option<Value>| table.unwrap_or_else(|| error::null_argument("tables")).as_oid();
    Some(heap::collect(tables.into_iter().map(oid)))
}
