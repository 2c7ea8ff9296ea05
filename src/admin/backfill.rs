//! Filling a column of ours, one batch at a time.

use std::borrow::Cow;

use pg::backfill::{self, Batch, Stretch};
use pg::{Call, Lock, Relation, Reply, Value, deferred, heap, literal, session, time};

use crate::caller::rights::owned_table;
use crate::error;
use crate::model::{Entry, Layout, Registry};
use crate::parents::Tie;

/// `syncfeed.backfill(leaf, sources, ...)`: a timestamp clients' column.
pub fn backfill(call: &Call) -> Reply<'_> {
    fill_stretch(call, "sync_track_time()", |entry, leaf, stretch| {
        let layout = Layout::required(leaf, entry);
        let Some(stamp) = &layout.stamp else { error::bad_config(&entry.label, "it has no stamp") };
        let names = call.elements(1, "sources").into_iter().flatten().map(literal::print);
        let column =
            |name: Cow<str>| layout.column(&name).unwrap_or_else(|it| it.raise(&entry.label));
        let (sources, now) = (heap::collect(names.map(column)), time::now());
        backfill::fill(leaf, stamp, stretch, |_, _, row| {
            let moments = sources.iter().filter_map(|column| time::local_moment(row.get(column)?));
            Some(Value::timestamptz(moments.max().map_or(now, |latest| latest.min(now))))
        })
    })
}

/// `syncfeed.fill_owner(leaf, owner, ...)`: a column that is copied from a parent.
pub fn fill_owner(call: &Call) -> Reply<'_> {
    fill_stretch(call, "sync_track()", |entry, leaf, stretch| {
        let link = entry.require_link(&call.required(1, "owner").as_str());
        Tie::required(&Registry::current(), entry, link).fill(leaf, stretch)
    })
}

/// The further arguments are (first_block, end_block, batch_size, eighths), and the result is
/// (filled, next_block, first_skipped, last_skipped, block_count, file).
fn fill_stretch<'c>(
    call: &'c Call,
    procedure: &str,
    fill: impl FnOnce(&Entry, &Relation, &Stretch) -> Batch,
) -> Reply<'c> {
    session::require_writable(procedure);
    let leaf = Relation::open(owned_table(call, "leaf"), Lock::Write);
    let registry = Registry::current();
    let entry = registry.containing(leaf.oid()).unwrap_or_else(|| error::not_tracked(&leaf.name()));
    // A deferred check passes over a row version that has been replaced.
    if deferred::is_pending_on(leaf.oid()) {
        error::checks_pending(&entry.label);
    }
    let count = i64::from(leaf.block_count());
    let block = |place| call.argument(place).map_or(count, Value::as_int).clamp(0, count) as u32;
    let most_rows = call.required(4, "batch_size").as_int();
    let eighths = call.required(5, "eighths").as_int();
    let batch = fill(entry, &leaf, &Stretch { blocks: block(2)..block(3), most_rows, eighths });

    let (first_skipped, last_skipped) = batch.skipped.unzip();
    let block = |block: Option<u32>| block.map(|block| Value::int8(block.into()));
    let [next, first, last] = [Some(batch.next_block), first_skipped, last_skipped].map(block);
    let [filled, count] = [batch.filled, count].map(|number| Some(Value::int8(number)));
    call.reply_row([filled, next, first, last, count, Some(Value::oid(leaf.file()))])
}
