//! A request's `filter` on one table. Its values are read by the column's type and compared by that
//! type's own order, so no part of it becomes SQL.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use pg::{Column, Memory, Scan, Scratch, Value, catch, heap, literal};
use serde_json::value::RawValue;
use syncfeed_cursor::FilterId;

use crate::error::{self, clip};
use crate::json::{self, Dates, values};
use crate::model::ColumnRole::Ignored;
use crate::model::{Layout, Registry, Table};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    /// `eq` is this with one operand.
    In,
    Unequal,
    Below,
    AtMost,
    Above,
    AtLeast,
    IsNull,
    IsNotNull,
}

/// One test, as the request has it.
pub struct Condition<'r> {
    pub column: Cow<'r, str>,
    pub operator: Operator,
    pub operands: Vec<&'r RawValue>,
}

/// The same, once the table is open.
struct Test<'a> {
    /// Among the published columns, which are in one order in all partitions.
    place: usize,
    operator: Operator,
    /// Ascending, and with no repeats.
    operands: Vec<Value<'a>>,
}

pub struct RequestFilter<'a> {
    tests: Vec<Test<'a>>,
    pub id: FilterId,
}

impl<'a> RequestFilter<'a> {
    /// `None` if there is no condition.
    pub fn new(memory: Memory<'a>, table: &Table, conditions: &[Condition]) -> Option<Self> {
        conditions.first()?;
        let mut tests = heap::collect(conditions.iter().map(|it| Test::new(memory, table, it)));
        tests.sort_by_key(|test| (test.place, test.operator));
        Some(Self { id: id_of(memory, &tests, &table.layout), tests })
    }

    /// Whether it passes the row that the scan is on.
    pub fn passes(&self, memory: Memory, layout: &Layout, scan: &Scan) -> bool {
        self.tests.iter().all(|test| {
            let column = &layout.published[test.place];
            test.passes(scan.value(memory, column), column)
        })
    }
}

impl<'a> Test<'a> {
    fn new(memory: Memory<'a>, table: &Table, condition: &Condition) -> Self {
        let (place, operator) = (place_of(&condition.column, table), condition.operator);
        let column = &table.layout.published[place];
        let read = || {
            let mut all =
                heap::collect(condition.operands.iter().map(|it| operand(memory, it, column)));
            all.sort_unstable_by(|left, right| left.compare(*right, column.collation));
            all.dedup_by(|left, right| left.equals(Some(*right), column.collation));
            all
        };
        let operands = catch(read).unwrap_or_else(|failure| {
            error::in_request_filter(failure, table.name(), &column.name)
        });
        Self { place, operator, operands }
    }

    /// As in SQL, NULL passes no comparison.
    fn passes(&self, value: Option<Value>, column: &Column) -> bool {
        let Some(value) = value else { return matches!(self.operator, Operator::IsNull) };
        let order = |operand: &Value| value.compare(*operand, column.collation);
        let is = |wanted: fn(Ordering) -> bool| self.operands.iter().map(order).all(wanted);
        match self.operator {
            Operator::In => self.operands.binary_search_by(|it| order(it).reverse()).is_ok(),
            Operator::Unequal => is(Ordering::is_ne),
            Operator::Below => is(Ordering::is_lt),
            Operator::AtMost => is(Ordering::is_le),
            Operator::Above => is(Ordering::is_gt),
            Operator::AtLeast => is(Ordering::is_ge),
            Operator::IsNull => false,
            Operator::IsNotNull => true,
        }
    }
}

fn place_of(name: &str, table: &Table) -> usize {
    let (layout, label) = (&table.layout, table.name());
    match layout.published.iter().position(|column| column.name == name) {
        Some(_) if table.entry.roles.has(name, &[Ignored]) => error::bad_request(
            &format!(
                "a filter cannot follow column \"{name}\", whose changes table \"{label}\" ignores"
            ),
            "Filter by another column, or take this one out of ignore in CALL sync_track().",
        ),
        Some(place) => place,
        None if layout.named(name).is_some() => error::filter_on_unpublished_column(label, name),
        None => error::bad_request(
            &format!("table \"{label}\" has no column \"{}\" to filter by", clip(name)),
            "Names are case-sensitive; the table's reset row lists them.",
        ),
    }
}

fn operand<'a>(memory: Memory<'a>, json: &RawValue, column: &Column) -> Value<'a> {
    if column.ty.holds_times() && is_moving_time(json) {
        error::moving_time(&clip(json.get()));
    }
    let value = values::comparable(memory, json, column, Dates::Unambiguous).unwrap_or_else(|| {
        error::bad_request(
            "nothing compares with null",
            "To test for it, send {\"is_null\": true}.",
        )
    });
    // A type with no order must fail whether or not the user has a row.
    value.compare(value, column.collation);
    value
}

/// Each page would have another filter, and start the table again.
fn is_moving_time(json: &RawValue) -> bool {
    let text = json::string(json).unwrap_or(json.get().into());
    let is_moving =
        |word: &str| pg::time::MOVING_WORDS.iter().any(|it| word.eq_ignore_ascii_case(it));
    text.split(|letter: char| !letter.is_alphabetic()).any(is_moving)
}

/// It is made from the values, so the order of a filter resets nothing. The same text can pass
/// other rows once its column has another type or collation.
fn id_of(memory: Memory, tests: &[Test], layout: &Layout) -> FilterId {
    let (mut hasher, mut scratch) = (Registry::current().keyed_hasher(), Scratch::new(memory));
    for Test { place, operator, operands } in tests {
        let Column { name, ty, collation, .. } = &layout.published[*place];
        let order = (!ty.is_integer()).then(|| pg::names::of_base_type(*ty));
        (name, order, collation.to_u32(), operator, operands.len()).hash(&mut hasher);
        for &operand in operands {
            scratch.run(|_| literal::print(operand).hash(&mut hasher));
        }
    }
    hasher.finish().to_le_bytes()
}
