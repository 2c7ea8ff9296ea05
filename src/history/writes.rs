//! Counts a transaction's tracked writes, so that it can tell its own apart when it reads the feed.

use std::cell::Cell;

use pg::session;
use syncfeed_cursor::{OwnWrites, Version};

thread_local! {
    static WRITES: Cell<OwnWrites> = const { Cell::new(OwnWrites { version: 0, count: 0 }) };
}

fn writes_of(version: Version) -> OwnWrites {
    let last = WRITES.get();
    if last.version == version { last } else { OwnWrites { version, count: 0 } }
}

pub fn count_write() -> OwnWrites {
    let mut writes = writes_of(session::transaction_id());
    writes.count += 1;
    WRITES.set(writes);
    writes
}

pub fn own_writes() -> Option<OwnWrites> {
    session::transaction_id_if_any().map(writes_of)
}
