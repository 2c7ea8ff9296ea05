//! The backfill of a timestamp clients' column, one batch at a time.

use std::borrow::Cow;

use pg::backfill::{self, Stretch};
use pg::{Call, Lock, Relation, Reply, Row, Value, deferred, heap, literal, session, time};

use super::store::owned_table;
use crate::error;
use crate::model::{Layout, Registry};

/// `syncfeed.backfill(leaf, sources, first_block, end_block, batch_size, eighths)`
/// returns (filled, next_block, first_skipped, last_skipped, block_count, file).
pub fn backfill(call: &Call) -> Reply<'_> {
    session::require_writable("sync_track_time()");
    let leaf = Relation::open(owned_table(call, "leaf"), Lock::Write);
    let registry = Registry::current();
    let entry = registry.containing(leaf.oid()).unwrap_or_else(|| error::not_tracked(&leaf.name()));
    let layout = Layout::required(&leaf, entry);
    let Some(stamp) = &layout.stamp else { error::bad_config(&entry.label, "it has no stamp") };
    // A deferred check passes over a row version that has been replaced.
    if deferred::is_pending_on(leaf.oid()) {
        error::checks_pending(&entry.label);
    }
    let names = call.elements(1, "sources").into_iter().flatten().map(literal::print);
    let column = |name: Cow<str>| layout.column(&name).unwrap_or_else(|it| it.raise(&entry.label));
    let sources = heap::collect(names.map(column));

    let count = i64::from(leaf.block_count());
    let block = |place| call.argument(place).map_or(count, Value::as_int).clamp(0, count) as u32;
    let most_rows = call.required(4, "batch_size").as_int();
    let eighths = call.required(5, "eighths").as_int();
    let stretch = Stretch { blocks: block(2)..block(3), most_rows, eighths };
    let now = time::now();
    let batch = backfill::fill(&leaf, stamp, &stretch, &|row: &Row| {
        let latest = sources.iter().filter_map(|column| time::local_moment(row.get(column)?)).max();
        Value::timestamptz(latest.map_or(now, |latest| latest.min(now)))
    });

    let (first_skipped, last_skipped) = batch.skipped.unzip();
    let block = |block: Option<u32>| block.map(|block| Value::int8(block.into()));
    let [next, first, last] = [Some(batch.next_block), first_skipped, last_skipped].map(block);
    let [filled, count] = [batch.filled, count].map(|number| Some(Value::int8(number)));
    call.reply_row([filled, next, first, last, count, Some(Value::oid(leaf.file()))])
}
