//! Read watermarks. The floor and the NOTIFY are the trigger's, so they hold for these calls as for
//! any other write.

mod counter;
mod threads;
mod unread;

use self::threads::{Thread, Threads};
pub use self::unread::unread_counts;
use crate::pg::spi::Mode;
use crate::pg::{Call, Reply, Value};
use crate::tracking::store;
use crate::{capture, error};

fn row_id(call: &Call) -> i64 {
    let row_id = call.required(2, "row_id").as_int();
    if row_id < 0 {
        error::negative_row_id(row_id);
    }
    row_id
}

/// (user_id, peer, row_id, tbl)
pub fn mark_peer_read(call: &Call) -> Reply {
    let (asked, threads) = (row_id(call), Threads::open(call, 3));
    let peer = threads.peer(call.required(1, "peer"));
    let reply = |advanced, thread: Thread| {
        call.record([
            Some(Value::bool(advanced)),
            Some(Value::text(&thread.peer)),
            Some(Value::int8(thread.watermark)),
        ])
    };
    // Most calls that do not advance can be answered from the index alone.
    let mut stored = threads.peek(peer);
    let row_id = unread::newest_message(&threads, peer).map_or(asked, |newest| newest.min(asked));
    let arguments = |row_id| [threads.owner, peer.value, Some(Value::int8(row_id))];
    let (watermark, flag) = (threads.columns()[2], threads.table.layout.unread_flag.as_ref());

    if stored.as_ref().is_none_or(|stored| stored.watermark < row_id) {
        // Of two racing calls the second waits for the row, and then tests this condition again.
        let advance = threads.update(b"advance", || {
            let watermark = watermark.quoted();
            let clear = flag.map(|flag| format!(", {} = false", flag.quoted())).unwrap_or_default();
            (
                format!("{watermark} = $3{clear}"),
                format!("COALESCE(t.{watermark}, 0) OPERATOR(pg_catalog.<) $3"),
            )
        });
        if let Some(thread) = advance.row(Mode::Statement, &arguments(row_id), Thread::read) {
            return reply(true, thread);
        }
        stored = None;
    }
    let stored = stored.unwrap_or_else(|| threads.select(peer));
    if stored.watermark < row_id {
        threads.require_update_policy(peer);
    } else if let Some(flag) = flag.filter(|_| stored.is_flagged && stored.watermark <= asked) {
        let clear = threads.update(b"clear", || {
            let (watermark, flag) = (watermark.quoted(), flag.quoted());
            (
                format!("{flag} = false"),
                format!("t.{flag} AND COALESCE(t.{watermark}, 0) OPERATOR(pg_catalog.<=) $3"),
            )
        });
        clear.run(Mode::Statement, &arguments(asked), |_| ());
    }
    reply(false, stored)
}

/// (user_id, peer, tbl)
pub fn mark_peer_unread(call: &Call) -> Reply {
    let threads = Threads::open(call, 2);
    let peer = threads.peer(call.required(1, "peer"));
    let flag = threads
        .table
        .layout
        .unread_flag
        .as_ref()
        .unwrap_or_else(|| error::no_unread_flag(threads.table.name()))
        .quoted();
    let set =
        threads.update(b"flag", || (format!("{flag} = true"), format!("t.{flag} IS NOT TRUE")));
    let changed = set.run(Mode::Statement, &[threads.owner, peer.value, None], |_| ()) > 0;
    if !changed && !threads.select(peer).is_flagged {
        threads.require_update_policy(peer);
    }
    Value::bool(changed).into()
}

/// (user_id, peer, row_id, tbl)
pub fn rewind_read(call: &Call) -> Reply {
    let (row_id, threads) = (row_id(call), Threads::open(call, 3));
    store::require_owner(threads.table.oid());
    let peer = threads.peer(call.required(1, "peer"));
    let before = threads.lock(peer).unwrap_or_else(|| threads.unknown(peer)).watermark;
    let watermark = threads.columns()[2].quoted();
    let rewind = threads.update(b"rewind", || {
        (format!("{watermark} = $3"), format!("t.{watermark} OPERATOR(pg_catalog.>) $3"))
    });
    capture::rewinding(threads.table.oid(), || {
        rewind.run(Mode::Statement, &[threads.owner, peer.value, Some(Value::int8(row_id))], |_| ())
    });
    Value::int8(before).into()
}
