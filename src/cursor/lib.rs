//! Frontiers and groups, and the cursor that carries them to a device and back. No Postgres in here.

mod encoding;
mod filters;
mod frontier;
mod groups;
#[cfg(test)]
mod properties;
mod versions;

use serde::{Deserialize, Serialize};

pub use encoding::{DecodeError, FORMAT, MAX_LENGTH, checksum, unwrap, wrap};
pub use filters::{FilterId, Filters};
pub use frontier::{Frontier, OwnWrites, Seen};
pub use groups::{
    Bookmark, FunctionId, GroupId, Membership, Memberships, OwnerId, Present, Standing,
};
pub use versions::{Span, Version, Versions};

/// A table, or a partition, by its oid.
pub type TableId = u32;

/// A run of the server, from one start to the next.
pub type RunId = [u8; 8];

// The order of fields and variants below is the stored format: changing it needs a new FORMAT.

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    pub holder: Holder,
    pub origin: Origin,
    /// The client has every change of the covered tables that this sees.
    pub from: Frontier,
    #[serde(with = "encoding::ascending")]
    pub covered: Vec<TableId>,
    /// `None` at rest.
    pub round: Option<Round>,
    /// Format 3 has these two in front.
    #[serde(skip)]
    pub memberships: Memberships,
    #[serde(skip)]
    pub filters: Filters,
}

impl Cursor {
    /// What the client holds of a table says nothing of the rows that another filter passes. So the
    /// cursor forgets such tables, and they are sent whole.
    pub fn forget_tables_filtered_otherwise(&mut self, filters: &Filters) {
        let is_alike = |table: &TableId| self.filters.agree_on(filters, *table);
        self.covered.retain(is_alike);
        if let Some(round) = &mut self.round {
            round.finished.retain(is_alike);
            round.position.take_if(|(table, _)| !is_alike(table));
        }
    }
}

/// Checksums of whom a cursor was made for. They catch mix-ups, and grant nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub feed: [u8; 4],
    /// The user id as it was spelled, which survives a change of the feed's tables.
    pub spelling: [u8; 4],
    /// The user id as the owner columns compare it, which survives a change of spelling.
    pub owner: [u8; 4],
}

/// The history in which a cursor's versions have their meaning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub database: [u8; 8],
    pub timeline: u32,
    /// Two promotions can pick the same timeline number; where they forked tells them apart.
    pub timeline_start: u64,
    pub lsn: u64,
    /// `None` for the database's first. Format 2 is format 1 with this in front.
    #[serde(skip)]
    pub run: Option<RunId>,
}

/// A round that a page ended in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    pub to: Frontier,
    #[serde(with = "encoding::ascending")]
    pub finished: Vec<TableId>,
    /// In a timestamp client's first round: it has the rows stamped up to this time.
    pub since: Option<i64>,
    pub position: Option<(TableId, Position)>,
    /// It goes with the position. Format 3 has it in front.
    #[serde(skip)]
    pub bookmark: Bookmark,
}

/// How far a round has come in one table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Position {
    Tombstones { resume_at: Option<(Version, i64)> },
    Rows { full: bool, resume_at: Option<RowPlace> },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowPlace {
    pub partition: TableId,
    pub version: Version,
    pub key: PlaceKey,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum PlaceKey {
    /// The text of each key column.
    Plain(Vec<String>),
    /// The same, encrypted, for a row that the caller may not be meant to know of.
    Sealed(Vec<u8>),
}
