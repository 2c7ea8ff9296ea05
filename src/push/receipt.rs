//! Exactly once: what a device's record says of this push, and what it keeps of the answers.

use super::answer::{Answer, Outcome};
use super::request::Number;
use crate::caller::User;
use crate::error;
use crate::history::devices::{Device, Record};
use crate::json;

/// An answer other than `applied` with the pushed key: its change's position, the outcome, and the key.
type Exception<O, K> = (usize, O, Option<K>);

pub struct Receipt<'a> {
    device: Device<'a>,
    sequence: i64,
    fingerprint: i64,
    last: Record,
}

impl<'a> Receipt<'a> {
    /// Waits for the device's other pushes. Raises unless this one is the last again, or comes after it.
    pub fn lock(user: &User<'a>, feed: &str, number: &Number, changes: &str) -> Self {
        user.require_writer(feed);
        let (sequence, fingerprint) = (number.sequence, json::fingerprint(changes));
        let device = Device::new(user.memory, feed, &user.spelling_in(feed), &number.device);
        let last = device.lock();
        if sequence < last.sequence || sequence == last.sequence && fingerprint != last.fingerprint
        {
            error::wrong_sequence(sequence, last.sequence);
        }
        Self { device, sequence, fingerprint, last }
    }

    /// `None` unless this push has been written before.
    pub fn earlier_answers(&self, count: usize) -> Option<Vec<Answer>> {
        (self.sequence == self.last.sequence).then_some(())?;
        let stored = self.last.answers.as_deref().unwrap_or("[]");
        pg::heap::require_room(stored.len() * 4);
        let exceptions: Vec<Exception<Outcome, String>> = serde_json::from_str(stored)
            .unwrap_or_else(|_| error::altered_private_table("devices"));
        let mut answers = vec![Answer::default(); count];
        for (position, outcome, key) in exceptions.into_iter().filter(|it| it.0 < count) {
            answers[position] = Answer { outcome, key, row: None };
        }
        Some(answers)
    }

    pub fn store(&self, answers: &[Answer]) {
        let all = answers.iter().enumerate().map(|(at, it)| (at, &it.outcome, it.key.as_deref()));
        let exceptions: Vec<Exception<&Outcome, &str>> = all
            .filter(|(_, outcome, key)| **outcome != Outcome::Applied || key.is_some())
            .collect();
        let answers = (!exceptions.is_empty()).then(|| {
            let mut json = pg::Buffer::default();
            // Writing strings and numbers to a buffer cannot fail.
            let _ = serde_json::to_writer(&mut json, &exceptions);
            pg::heap::owned(json.as_str())
        });
        self.device.store(&Record {
            sequence: self.sequence,
            fingerprint: self.fingerprint,
            answers,
        });
    }
}
