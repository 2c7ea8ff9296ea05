//! The backfill of a timestamp clients' column, one batch at a time.

use crate::error;
use crate::pg::{Call, Column, Lock, Relation, Reply, Row, Value, backfill, literal, session};
use crate::tracking::{Layout, Registry, store};

/// `syncfeed.backfill(leaf, sources, first_block, end_block, batch_size, eighths)`
/// returns (filled, next_block, first_skipped, last_skipped, block_count, file).
pub fn backfill(call: &Call) -> Reply {
    session::require_writable("sync_track_time()");
    let leaf = call.required(0, "leaf").as_oid();
    store::require_owner(leaf);
    let relation = Relation::open(leaf, Lock::Write);
    let registry = Registry::current();
    let entry = registry.containing(leaf).unwrap_or_else(|| error::not_tracked(&relation.name()));
    let layout =
        Layout::new(&relation, &entry.config).unwrap_or_else(|fault| fault.raise(&entry.label));
    let stamp =
        layout.stamp.as_ref().unwrap_or_else(|| error::bad_config("the table has no stamp"));
    let source = |name| {
        layout.column(&literal::print(name)).unwrap_or_else(|fault| fault.raise(&entry.label))
    };
    let sources: Vec<Column> =
        call.required(1, "sources").as_array().1.into_iter().flatten().map(source).collect();

    let block_count = backfill::block_count(&relation);
    let block = |position| {
        call.argument(position)
            .map_or(block_count, |block| block.as_int().clamp(0, block_count.into()) as u32)
    };
    let (batch_size, now) = (call.required(4, "batch_size").as_int(), session::now());
    let value_for = |row: &Row| {
        let greatest = sources.iter().filter_map(|column| row.get(column)?.as_time()).max();
        Value::timestamptz(greatest.map_or(now, |time| time.min(now)))
    };
    let eighths = call.required(5, "eighths").as_int();
    let batch =
        backfill::fill(&relation, stamp, block(2)..block(3), eighths, batch_size, value_for);

    let (first_skipped, last_skipped) = batch.skipped.unzip();
    let number = |number: Option<u32>| number.map(|number| Value::int8(number.into()));
    let (next_block, block_count) = (number(Some(batch.next_block)), number(Some(block_count)));
    call.record([
        Some(Value::int8(batch.filled)),
        next_block,
        number(first_skipped),
        number(last_skipped),
        block_count,
        Some(Value::oid(relation.file())),
    ])
}
