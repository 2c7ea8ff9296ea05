//! `sync_push`: a device's changes, written with the caller's rights, policies and triggers.
//!
//! A `request` is read into a `batch` of changes. `settle` finds an order in which they can be written, by
//! making an `attempt`, and by `triage` if that fails. A `write` handles one change, within the user's
//! `standing` and with `claims` beyond it. The `reply` comes last, and a `receipt` lets it be given again.

mod access;
mod answer;
mod attempt;
mod batch;
mod change;
mod claims;
mod delete;
mod destination;
mod fields;
mod order;
mod receipt;
mod reply;
mod request;
mod row;
mod sent;
mod setback;
mod settle;
mod standing;
mod statement;
mod triage;
mod write;

use pg::{Call, Reply};

use self::batch::{Batch, Purpose};
use self::receipt::Receipt;
use self::request::Request;
use crate::caller::{User, privacy};

/// (user_id, changes, feed)
pub fn push(call: &Call) -> Reply<'_> {
    let (mut result, user) = (call.result_set(), User::of(call));
    let (json, feed) = (call.required(1, "changes").as_str(), call.required(2, "feed").as_str());
    let request = Request::parse(&json);
    let receipt = request.number.as_ref().map(|it| Receipt::lock(&user, &feed, it, request.text));

    if let Some(answers) = receipt.as_ref().and_then(|it| it.earlier_answers(request.items.len())) {
        let (batch, _) = Batch::read(&request, &feed, &user, Purpose::Replay);
        reply::send(&mut result, &batch, &answers, None);
        return Reply::NULL;
    }
    let (batch, mut answers) = Batch::read(&request, &feed, &user, Purpose::Write);
    let tables = Vec::from_iter(batch.destinations.iter().map(|to| (&*to.table, &to.partitions)));
    let rows = privacy::writing_to(&tables, || settle::write_all(&batch, &mut answers));
    receipt.inspect(|receipt| receipt.store(&answers));
    reply::send(&mut result, &batch, &answers, Some(rows));
    Reply::NULL
}
