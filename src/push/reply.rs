//! The rows that `sync_push` returns. They are made last, so that they show only what the feed would give
//! the user after the push, and after whatever happened to her groups during it.

use pg::{Memory, ResultSet, Scratch, Spool, TextBuffer, session};
use serde_json::value::RawValue;

use super::answer::{Allowance, Answer, Outcome};
use super::batch::Batch;
use super::change::{self, Change};
use super::destination::Destination;
use super::row::StoredRow;
use super::standing::Standing;
use super::statement::Statement;
use crate::error::clip;
use crate::json::{self, Dates};

/// With no `rows` it is a replay, whose answers get today's.
pub fn send(result: &mut ResultSet, batch: &Batch, answers: &[Answer], rows: Option<Spool>) {
    let must_look = rows.is_none() || batch.destinations.iter().any(|to| to.has_conditional_rows());
    let now = (must_look && batch.request.wants_rows)
        .then(|| Standing::now(batch.user, &batch.destinations));
    let mut source = Rows { now, written: rows, allowance: Allowance::default() };
    let (mut changes, mut scratch) = (batch.changes.iter().peekable(), Scratch::new(batch.memory));
    let [mut table, mut key, mut outcome, mut data] = [(); 4].map(|()| TextBuffer::default());

    for (position, answer) in answers.iter().enumerate() {
        session::check_interrupts();
        let change = changes.next_if(|change| change.position == position);
        let change = change.map(|change| (batch.destination_of(change), change));
        scratch.run(|memory| {
            match change {
                Some((to, change)) if let Some(parts) = change.key.whole() => {
                    table.set(to.table.name());
                    to.table.layout.write_key(key.rewrite(), parts);
                }
                _ => echo(batch.request.items[position], &mut table, &mut key),
            }
            answer.key.iter().for_each(|stored| key.set(stored));
            outcome.set(answer.outcome.name());
            data.clear();
            match (&answer.outcome, change) {
                // Writing strings to a buffer cannot fail.
                (Outcome::Rejected(why), _) => _ = serde_json::to_writer(data.rewrite(), why),
                (Outcome::Gone, _) | (_, None) => {}
                (_, Some((to, change))) => source.write(memory, to, change, answer, &mut data),
            }
        });
        result.push([table.as_text(), key.as_json(), outcome.as_text(), data.as_json()]);
    }
}

/// The table and the key of a change that could not be read, as far as they are short and harmless.
fn echo(change: &RawValue, table: &mut TextBuffer, key: &mut TextBuffer) {
    table.clear();
    key.clear();
    json::each_member(change.get(), |name, value| match (&*name, value.get()) {
        ("table", _) if let Some(name) = json::string(value) => {
            table.set(&clip(&name).replace('\0', ""))
        }
        ("key", json) if clip(json) == json && !json.contains("\\u") && json != "null" => {
            key.set(json)
        }
        _ => {}
    });
}

struct Rows<'s, 'm> {
    /// `None` if no answer needs it.
    now: Option<Standing<'s>>,
    written: Option<Spool<'m>>,
    allowance: Allowance,
}

impl Rows<'_, '_> {
    fn write(
        &mut self,
        memory: Memory,
        to: &Destination,
        change: &Change,
        answer: &Answer,
        out: &mut TextBuffer,
    ) {
        let present = || visible_row(memory, to, self.now.as_ref()?, change, answer);
        match (&mut self.written, answer.row) {
            (Some(written), Some(row)) if !to.has_conditional_rows() || present().is_some() => {
                written.read(row, out.rewrite());
            }
            (None, _) if let Some(row) = present() => {
                row.write_json(out.rewrite());
                self.allowance.spend(out.bytes().len());
            }
            _ => {}
        }
    }
}

/// The change's row as it is now, if the feed would give it to the user.
fn visible_row<'m>(
    memory: Memory<'m>,
    to: &'m Destination,
    now: &Standing,
    change: &Change<'m>,
    answer: &Answer,
) -> Option<StoredRow<'m>> {
    let key = match &answer.key {
        _ if !to.is_readable => return None,
        // The key's type may have changed since it was recorded.
        Some(json) => {
            let json = serde_json::from_str(json).ok();
            let parts = session::attempt(|| change::parts_in(to, json, memory, Dates::Iso)).ok()?;
            parts.into_iter().collect::<Option<_>>()?
        }
        None => change.key.whole()?.to_vec(),
    };
    let row = StoredRow::find(to, memory, &now.snapshot, &key)?;
    let passes_policies = || !to.under_policies || Statement::Select.has_row(to, &key, &[]);
    (now.is_reached_by(to, &row) && !row.is_deleted() && passes_policies()).then_some(row)
}
