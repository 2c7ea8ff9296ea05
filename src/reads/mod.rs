//! Read watermarks. The floor and the NOTIFY are the trigger's, so they hold for these calls as for
//! any other write.

mod counter;
mod threads;
mod unread;

use pg::{Call, Reply, Value};

use self::threads::{Peer, Statement, Thread, Threads};
pub use self::unread::unread_counts;
use crate::caller::rights;
use crate::error;
use crate::rules::WriteContext;

fn row_id(call: &Call) -> i64 {
    let row_id = call.required(2, "row_id").as_int();
    if row_id < 0 {
        error::negative_row_id(row_id);
    }
    row_id
}

/// (user_id, peer, row_id, tbl)
pub fn mark_peer_read(call: &Call) -> Reply<'_> {
    let (asked, threads) = (row_id(call), Threads::open(call, 3));
    let (advanced, thread) = mark_read(&threads, threads.peer(call.required(1, "peer")), asked);
    let peer = Value::text(call.memory(), &thread.peer);
    call.reply_row([Value::bool(advanced), peer, Value::int8(thread.watermark)].map(Some))
}

/// Whether the watermark advanced, and the thread as it then is.
fn mark_read(threads: &Threads, peer: Peer, asked: i64) -> (bool, Thread) {
    // Most calls that do not advance can be answered from the index alone.
    let peeked = threads.peek(peer);
    let row_id = unread::newest_message(threads, peer).map_or(asked, |newest| newest.min(asked));
    let stored = match peeked.filter(|stored| stored.watermark >= row_id) {
        Some(stored) => stored,
        None => match threads.run(Statement::Advance, peer, row_id) {
            Some(advanced) => return (true, advanced),
            None => threads.select(peer),
        },
    };
    if stored.watermark < row_id {
        threads.require_update_policy(peer);
    } else if stored.is_flagged && stored.watermark <= asked {
        threads.run(Statement::ClearFlag, peer, asked);
    }
    (false, stored)
}

/// (user_id, peer, tbl)
pub fn mark_peer_unread(call: &Call) -> Reply<'_> {
    let threads = Threads::open(call, 2);
    let peer = threads.peer(call.required(1, "peer"));
    if threads.table.layout.unread_flag.is_none() {
        error::no_unread_flag(threads.table.name());
    }
    let changed = threads.run(Statement::SetFlag, peer, 0).is_some();
    if !changed && !threads.select(peer).is_flagged {
        threads.require_update_policy(peer);
    }
    call.reply(Value::bool(changed))
}

/// (user_id, peer, row_id, tbl)
pub fn rewind_read(call: &Call) -> Reply<'_> {
    let (row_id, threads) = (row_id(call), Threads::open(call, 3));
    rights::require_table_owner(threads.table.oid());
    let peer = threads.peer(call.required(1, "peer"));
    let before = threads.lock(peer).unwrap_or_else(|| threads.unknown(peer)).watermark;
    let rewind = || threads.run(Statement::Rewind, peer, row_id);
    WriteContext::Rewind.around(threads.table.oid(), rewind);
    call.reply(Value::int8(before))
}
