//! The filters that a client's tables were read with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::TableId;

/// A hash of the conditions that a request puts on one table.
pub type FilterId = [u8; 8];

/// A table that is read whole has no entry.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filters(BTreeMap<TableId, FilterId>);

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn tables(&self) -> impl Iterator<Item = TableId> {
        self.0.keys().copied()
    }

    pub fn agree_on(&self, other: &Self, table: TableId) -> bool {
        self.0.get(&table) == other.0.get(&table)
    }
}

impl FromIterator<(TableId, FilterId)> for Filters {
    fn from_iter<I: IntoIterator<Item = (TableId, FilterId)>>(filters: I) -> Self {
        Self(filters.into_iter().collect())
    }
}
