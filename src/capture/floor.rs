//! A watermark never goes back, and each advance is announced.

use std::cell::Cell;

use super::draft::Draft;
use super::target::Target;
use crate::pg::{Column, Generated, Oid, Row, Value, catch, json, literal, session, trigger_depth};

thread_local! {
    /// The table whose floor is lifted, and the trigger depth of the statement that may use that.
    static REWINDING: Cell<Option<(Oid, i32)>> = const { Cell::new(None) };
}

/// Lets the one statement that `update` runs lower the table's watermarks.
pub fn rewinding<T>(table: Oid, update: impl FnOnce() -> T) -> T {
    let outer = REWINDING.replace(Some((table, trigger_depth() + 1)));
    let outcome = catch(update);
    REWINDING.set(outer);
    outcome.unwrap_or_else(|failure| failure.raise())
}

/// Returns the watermark's column if it had to put the stored value back.
pub fn keep<'a>(target: &'a Target, old: &Row<'a>, draft: &mut Draft<'a>) -> Option<&'a Column> {
    let column = target.layout.watermark.as_ref()?;
    let lowered = draft.get(column).map(Value::as_int) < old.get(column).map(Value::as_int);
    (lowered && REWINDING.get() != Some((target.entry.oid, trigger_depth()))).then(|| {
        draft.set(column, old.get(column));
        column
    })
}

#[inline]
pub fn notify_advance(target: &Target, old: &Row, draft: &Draft) {
    let (Some(reads), Some(column)) = (&target.entry.config.reads, &target.layout.watermark) else {
        return;
    };
    let row_id = draft.get(column).map_or(0, Value::as_int);
    if !reads.notify || row_id <= old.get(column).map_or(0, Value::as_int) {
        return;
    }
    let text = |column: &Option<Column>| {
        let column = column.as_ref()?;
        let value =
            if column.generated == Generated::No { draft.get(column) } else { old.get(column) };
        value.map(literal::print)
    };
    let Some(user) = text(&target.layout.owner) else { return };
    let (peer, mut number) = (text(&target.layout.peer), itoa::Buffer::new());
    let (row_id, mut payload) = (number.format(row_id), Vec::with_capacity(256));
    payload.push(b'{');
    let room = session::MAX_PAYLOAD_BYTES - "\"rowId\": }".len() - row_id.len();
    for (label, value) in [
        ("\"table\": ", Some(target.entry.label.as_str())),
        ("\"user\": ", Some(&user)),
        ("\"peer\": ", peer.as_deref()),
    ] {
        let start = payload.len();
        payload.extend(label.as_bytes());
        match value {
            Some(text) => json::write_string(&mut payload, text.as_bytes()),
            None => payload.extend(b"null"),
        }
        payload.extend(b", ");
        // What does not fit is left out, rather than fail the write.
        if payload.len() > room {
            payload.truncate(start);
            break;
        }
    }
    ["\"rowId\": ", row_id, "}"].iter().for_each(|part| payload.extend(part.as_bytes()));
    session::notify("read_watermark_changed", &String::from_utf8_lossy(&payload));
}
