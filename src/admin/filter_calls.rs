//! What SQL asks about a table's filter.

use pg::{
    Call, Evaluator, Lock, Oid, Predicate, Privilege, Relation, Reply, Row, SqlState, Type, Value,
};
use pg::{catch, literal, names, spi};
use serde_json::json;

use crate::caller::rights::{self, owned_table};
use crate::error;
use crate::model::{Filter, Members, Sought, Table};

const LONGEST_FILTER: usize = 100_000;

/// The form in which a predicate is stored. It raises unless that means the same, and can be run.
pub fn stored_form(predicate: &Predicate) -> Filter {
    let (table, text, role) =
        (predicate.table, predicate.text(), Filter::role_for(predicate.table));
    // Postgres has no way to qualify the operator in IS DISTINCT FROM and its like.
    let read_back = match catch(|| Predicate::stored(table, &text, role, &|name| name)) {
        Ok(read_back) if read_back.has_same_functions(predicate) => read_back,
        Err(failure) if !failure.is(SqlState::ERRCODE_UNDEFINED_FUNCTION) => failure.raise(),
        _ => error::filter_changes_when_stored(),
    };
    if read_back.uses_temporary_object() {
        error::temporary_object();
    }
    Evaluator::new(&read_back, role);
    let all = Relation::open(table, Lock::Read).columns().into_iter();
    let columns = all.filter(|column| predicate.reads(column)).map(|column| column.name).collect();
    Filter { text, columns, is_built_in: read_back.is_built_in() }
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

/// `syncfeed.parse_filter(tbl, filter)`: the stored form of what the caller typed.
pub fn parse_filter(call: &Call) -> Reply<'_> {
    let filter = with_filter(call, |table, typed| {
        let filter = stored_form(&Predicate::typed(table, typed));
        let has = |text: &str, word: &str| text.to_lowercase().contains(&format!("'{word}'"));
        let is_frozen = |word: &&str| has(typed, word) && !has(&filter.text, word);
        if let Some(word) = pg::time::MOVING_WORDS.into_iter().find(is_frozen) {
            error::frozen_time(word);
        }
        filter
    });
    call.reply(literal::parse(call.memory(), &json!(filter).to_string(), Type::JSONB, -1))
}

/// `syncfeed.try_filter(tbl, filter)`: runs it on every row. One that it fails on would stop a user's feed.
pub fn try_filter(call: &Call) -> Reply<'_> {
    with_filter(call, |table, text| {
        let role = Filter::role_for(table);
        let describe = |leaf: &Relation| (Some(leaf.oid()), Vec::new());
        let members = Members::new(&Relation::open(table, Lock::Read), describe);
        for &oid in members.select(Sought::ANY_ROW, describe).all_leaves() {
            let member = Relation::open(oid, Lock::Held);
            let mut evaluator =
                Evaluator::new(&Predicate::stored(oid, text, role, &|name| name), role);
            member.find_in_rows(|row: Row| {
                evaluator.holds(|column| row.get(column));
                None::<()>
            });
        }
    });
    Reply::NULL
}

/// `syncfeed.passes_filter(tbl, ...)`: the further arguments are a row's values in the filter's columns.
/// It is for our own statements. Anyone else could run the table owner's functions on made-up values.
pub fn passes_filter(call: &Call) -> Reply<'_> {
    if !spi::is_running_a_plan() {
        error::private_function("passes_filter");
    }
    let table = Table::open(call.required(0, "tbl").as_oid());
    let Some(filter) = &table.layout.filter else { return call.reply(Value::bool(true)) };
    if !rights::may(&table, Privilege::Select, &filter.columns) {
        error::may_not_read(table.name());
    }
    let place_of = |column: &_| filter.columns.iter().position(|other| other == column);
    call.reply(Value::bool(filter.passes(|column| call.argument(place_of(column)? + 1))))
}
