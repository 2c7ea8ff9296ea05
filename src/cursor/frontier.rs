//! A frontier is a snapshot in terms of versions.
//!
//! The naive cursor is the highest stamp delivered. It loses a transaction that took a lower stamp
//! and commits later. A frontier also lists those that were still open, so a later round can go
//! back for exactly their rows.

use serde::{Deserialize, Serialize};

use crate::{Version, Versions};

/// The reading transaction, when it has written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OwnWrites {
    pub version: Version,
    /// How many tracked writes it had made.
    pub count: i64,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Frontier {
    bound: Version,
    #[serde(with = "crate::encoding::ascending")]
    open: Vec<Version>,
    own: Option<OwnWrites>,
}

/// What a frontier means to one reader.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seen {
    /// The versions whose every write is seen.
    pub versions: Versions,
    /// The reader's own transaction, of which only the first writes may be seen.
    pub own: Option<OwnWrites>,
}

impl Frontier {
    /// A frontier that sees the versions below `bound`, other than `open`. Anywhere but in its own
    /// transaction, `own` counts as open.
    pub fn new(bound: Version, mut open: Vec<Version>, own: Option<OwnWrites>) -> Self {
        open.extend(own.map(|own| own.version));
        open.retain(|version| (0..bound).contains(version));
        open.sort_unstable();
        open.dedup();
        Self { bound, open, own }
    }

    pub fn bound(&self) -> Version {
        self.bound
    }

    pub fn open(&self) -> &[Version] {
        &self.open
    }

    pub fn own(&self) -> Option<OwnWrites> {
        self.own
    }

    pub(crate) fn is_well_formed(&self) -> bool {
        self.open.last().is_none_or(|&last| last < self.bound)
    }

    pub fn seen_by(&self, reader: Option<OwnWrites>) -> Seen {
        let versions = Versions::below(self.bound, &self.open);
        match self.own_in(reader) {
            Some(own) if Some(own) == reader => {
                Seen { versions: versions.with(own.version), own: Some(own) }
            }
            own => Seen { versions, own },
        }
    }

    /// Shrinks this to what `snapshot` also sees. Shrinking can only repeat rows.
    #[must_use]
    pub fn within(&self, snapshot: &Self) -> Self {
        let open = [self.open.as_slice(), &snapshot.open].concat();
        Self::new(self.bound.min(snapshot.bound), open, self.own_in(snapshot.own))
    }

    fn own_in(&self, reader: Option<OwnWrites>) -> Option<OwnWrites> {
        self.own.filter(|own| reader.is_some_and(|reader| reader.version == own.version))
    }
}

impl Seen {
    /// Whether the `sequence`th tracked write of a transaction is seen.
    pub fn write(&self, version: Version, sequence: i64) -> bool {
        self.versions.contains(version)
            || self.own.is_some_and(|own| own.version == version && sequence <= own.count)
    }

    /// The versions of which any write is seen.
    pub fn touched(&self) -> Versions {
        self.own.iter().fold(self.versions.clone(), |versions, own| versions.with(own.version))
    }

    /// The lowest version that is not wholly seen.
    pub fn horizon(&self) -> Version {
        let mut horizon = Version::MIN;
        for span in self.versions.spans() {
            if span.first > horizon {
                break;
            }
            horizon = span.last.saturating_add(1);
        }
        horizon
    }
}
