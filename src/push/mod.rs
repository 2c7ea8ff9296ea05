//! `sync_push`: a device's changes, written with the caller's rights, policies and triggers.

mod answer;
mod batch;
mod change;
mod destination;
mod order;
mod statement;
mod write;

use pg::{Call, Reply, TextBuffer, Value};

use self::batch::Batch;
use crate::caller::{User, privacy};

/// (user_id, changes, feed)
pub fn push(call: &Call) -> Reply<'_> {
    let (memory, mut result, user) = (call.memory(), call.result_set(), User::of(call));
    let (changes, feed) = (call.required(1, "changes").as_str(), call.required(2, "feed").as_str());
    let batch = Batch::parse(memory, &changes, &feed, &user);
    let tables = Vec::from_iter(batch.destinations.iter().map(|to| &*to.table));
    let answers = privacy::writing_to(&tables, || order::apply_in_an_order_that_works(&batch));

    let (mut name, mut outcome) = (TextBuffer::default(), TextBuffer::default());
    for (change, mut answer) in batch.changes.iter().zip(answers) {
        let table = &batch.destinations[change.destination].table;
        name.set(table.name());
        outcome.set(answer.outcome);
        let key = answer.row.key.unwrap_or_else(|| table.layout.key_json(&change.key));
        let key = Some(Value::json(memory, &key));
        result.push([name.as_text(), key, outcome.as_text(), answer.row.data.as_json()]);
    }
    Reply::NULL
}
