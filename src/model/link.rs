//! A column that is kept equal to an owner column of the row's parent, as a configuration has it.

use serde::{Deserialize, Serialize};

use super::Name;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// The column that gets the copy. It becomes an owner column once it is filled.
    pub owner: String,
    /// The column that holds the parent's key.
    pub reference: String,
    pub parent: Parent,
    pub state: LinkState,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub table: Name,
    pub key: String,
    pub owner: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LinkState {
    /// Writes copy the owner, but older rows may not have it yet.
    Filling,
    Ready,
    /// Our triggers were off at one of its ends, so a row may have an old owner.
    Doubted,
}
