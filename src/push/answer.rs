//! What a device is told of each change.

use pg::{Failure, Piece};
use serde::{Deserialize, Serialize};

use crate::{error, settings};

/// An application's own message may be of any length, and a push may keep 10,000.
const LONGEST_MESSAGE: usize = 1000;

/// A device's record stores it, so its JSON must stay as it is.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Applied,
    Merged,
    Stale,
    Gone,
    Conflict,
    Rejected(Box<Rejection>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    code: String,
    message: String,
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Applied => "applied",
            Self::Merged => "merged",
            Self::Stale => "stale",
            Self::Gone => "gone",
            Self::Conflict => "conflict",
            Self::Rejected(_) => "rejected",
        }
    }
}

#[derive(Default, Clone)]
pub struct Answer {
    pub outcome: Outcome,
    /// The JSON of the row's key, if that is not the pushed one: a default made it, or it is a citext.
    pub key: Option<String>,
    /// The row as the change left it, unless that counts as deleted or is not the user's.
    pub row: Option<Piece>,
}

impl Answer {
    pub fn rejected(failure: Failure, position: usize) -> Self {
        let failure = error::about_change(failure, position);
        let message = String::from_iter(failure.message.chars().take(LONGEST_MESSAGE));
        // Postgres's JSON operators would fail on the answer.
        let message = message.replace('\0', "\\u0000");
        let rejection = Box::new(Rejection { code: failure.sqlstate(), message });
        Self { outcome: Outcome::Rejected(rejection), ..Self::default() }
    }
}

/// Counts the bytes of a push's rows against `syncfeed.max_push_bytes`.
#[derive(Default)]
pub struct Allowance(usize);

impl Allowance {
    pub fn spend(&mut self, bytes: usize) {
        let most = settings::MAX_PUSH_BYTES.get() as usize;
        self.0 += bytes;
        if self.0 > most {
            error::answers_too_large(most);
        }
    }
}
