//! A page as `sync_fetch` and `sync_pull` write it. Values stay as JSON text, so no number passes through a float.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Page<'a> {
    #[serde(borrow)]
    pub changes: Vec<Change<'a>>,
    pub cursor: Option<String>,
    pub has_more: bool,
}

impl<'a> Page<'a> {
    pub fn parse(json: &'a str) -> Result<Self> {
        serde_json::from_str(json).context("the source's answer is not a page of a feed")
    }

    /// None if the page has no reset of this table.
    pub fn layout_of(&self, table: &str) -> Result<Option<Layout>> {
        let resets = |change: &&Change| {
            matches!(change.op, Op::Reset) && change.table.as_deref() == Some(table)
        };
        let data = self.changes.iter().find(resets).and_then(|reset| reset.data);
        data.map(|data| serde_json::from_str(data.get()))
            .transpose()
            .context("a reset's data is not valid")
    }
}

#[derive(Deserialize)]
pub struct Change<'a> {
    pub table: Option<String>,
    pub op: Op,
    #[serde(borrow)]
    pub key: Option<&'a RawValue>,
    #[serde(borrow)]
    pub data: Option<&'a RawValue>,
}

#[derive(Deserialize, Clone, Copy)]
#[serde(rename_all = "lowercase")]
pub enum Op {
    Upsert,
    Delete,
    Reset,
    Retain,
    #[serde(other)]
    Unknown,
}

/// The data of a reset.
#[derive(Clone, Deserialize)]
pub struct Layout {
    pub key: Vec<String>,
    pub columns: Vec<LayoutColumn>,
}

#[derive(Clone, Deserialize)]
pub struct LayoutColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub postgres_type: String,
}

/// The data of an upsert, or the key of a delete.
pub type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The data of a retain: for each owner column, the values whose rows stay.
pub type Retained<'a> = BTreeMap<String, Vec<&'a RawValue>>;
