//! `sync_push`: a device's changes, written with the caller's rights, policies and triggers.

mod change;
mod order;
mod statement;
mod values;
mod write;

use self::change::Batch;
use crate::pg::{Call, Reply, TextBuffer, Value};
use crate::tracking::User;

/// (user_id, changes, feed)
pub fn push(call: &Call) -> Reply {
    let (mut result, user) = (call.result_set(), User::new(call.required(0, "user_id")));
    let batch = Batch::parse(
        &call.required(1, "changes").as_str(),
        &call.required(2, "feed").as_str(),
        &user,
    );
    let mut answers = order::apply_in_an_order_that_works(&batch);

    let (mut name, mut outcome) = (TextBuffer::default(), TextBuffer::default());
    for (change, answer) in batch.changes.iter().zip(&mut answers) {
        let table = &batch.destinations[change.destination].table;
        name.set(table.name());
        outcome.set(answer.outcome);
        let key = answer.row.key.take().unwrap_or_else(|| table.layout.key_json(&change.key));
        result.push([
            name.as_text(),
            Some(Value::json(&key)),
            outcome.as_text(),
            answer.row.data.as_json(),
        ]);
    }
    Reply::VOID
}
