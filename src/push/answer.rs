//! What a device is told of each change.

use pg::{Buffer, TextBuffer};

use crate::rules::Verdict;

/// The row that won, as the feed would give it.
#[derive(Default)]
pub struct Winner {
    /// As stored, which under citext need not be as pushed. `None` if there is no row.
    pub key: Option<Buffer>,
    /// NULL if the row is deleted.
    pub data: TextBuffer,
}

#[derive(Default)]
pub struct Answer {
    pub outcome: &'static str,
    pub row: Winner,
}

impl Answer {
    pub fn applied(row: Winner) -> Self {
        Self { outcome: "applied", row }
    }

    pub fn stale(row: Winner) -> Self {
        Self { outcome: "stale", row }
    }

    pub fn judged(row: Winner, verdict: Verdict) -> Self {
        match verdict {
            Verdict { rejected_some: false, .. } => Self::applied(row),
            Verdict { changed_some: true, .. } => Self { outcome: "merged", row },
            Verdict { changed_some: false, .. } => Self::stale(row),
        }
    }
}
