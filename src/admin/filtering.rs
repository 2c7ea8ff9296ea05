//! What SQL asks about a table's filter.

use pg::{
    Call, Lock, Oid, Predicate, Privilege, Relation, Reply, Row, Type, Value, Watch, catch,
    literal, names,
};
use serde_json::json;

use crate::caller::rights::{self, owned_table};
use crate::error;
use crate::model::{Filter, Table, members};

const LONGEST_FILTER: usize = 100_000;

/// The form in which a predicate is stored. It raises unless that can be read back and run.
pub fn stored_form(predicate: &Predicate) -> Filter {
    let all = Relation::open(predicate.table, Lock::Read).columns().into_iter();
    let read = all.filter(|column| predicate.columns().contains(&column.number));
    let filter =
        Filter { text: predicate.text(), columns: read.map(|column| column.name).collect() };
    filter.compile(predicate.table, predicate.table);
    filter
}

/// The arguments (tbl, filter), and what `work` makes of them.
fn with_filter<T>(call: &Call, work: impl FnOnce(Oid, &str) -> T) -> T {
    let (table, text) = (owned_table(call, "tbl"), call.required(1, "filter").as_str());
    if text.len() > LONGEST_FILTER {
        error::filter_too_long(LONGEST_FILTER);
    }
    pg::lock(table, Lock::Read);
    catch(|| work(table, &text))
        .unwrap_or_else(|failure| error::in_filter(failure, &names::of_relation(table)))
}

/// `syncfeed.parse_filter(tbl, filter)`: {"text", "columns"} for what the caller typed.
pub fn parse_filter(call: &Call) -> Reply<'_> {
    let filter = with_filter(call, |table, typed| {
        let predicate = Predicate::typed(table, typed);
        if predicate.calls_temporary_function() {
            error::temporary_function();
        }
        stored_form(&predicate)
    });
    call.reply(literal::parse(call.memory(), &json!(filter).to_string(), Type::JSONB, -1))
}

/// `syncfeed.try_filter(tbl, filter)`: runs it on every row. One that it fails on would stop a user's feed.
pub fn try_filter(call: &Call) -> Reply<'_> {
    with_filter(call, |table, text| {
        let filter = Filter { text: text.to_owned(), columns: Vec::new() };
        members::visit(table, &mut Watch::default(), |member| {
            let mut evaluator = filter.compile(table, member.oid());
            member.find_in_rows(|row: Row| {
                evaluator.holds(|column| row.get(column));
                None::<()>
            });
        });
    });
    Reply::NULL
}

/// `syncfeed.passes_filter(tbl, ...)`: the further arguments are a row's values in the filter's columns.
pub fn passes_filter(call: &Call) -> Reply<'_> {
    let table = Table::open(call.required(0, "tbl").as_oid());
    let Some(filter) = &table.layout.filter else { return call.reply(Value::bool(true)) };
    if !rights::may(&table, Privilege::Select, &filter.columns) {
        error::may_not_read(table.name());
    }
    let place_of = |column: &_| filter.columns.iter().position(|other| other == column);
    call.reply(Value::bool(filter.passes(|column| call.argument(place_of(column)? + 1))))
}
