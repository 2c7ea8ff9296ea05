//! A page as `sync_pull` writes it. Values stay as JSON text, so no number passes through a float.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Page<'a> {
    #[serde(borrow)]
    pub changes: Vec<Change<'a>>,
    pub cursor: Option<String>,
    pub has_more: bool,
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
    #[serde(other)]
    Unknown,
}

/// The data of a reset.
#[derive(Deserialize)]
pub struct Layout {
    pub key: Vec<String>,
    pub columns: Vec<LayoutColumn>,
}

#[derive(Deserialize)]
pub struct LayoutColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub postgres_type: String,
}

/// The data of an upsert, or the key of a delete.
pub type Fields<'a> = BTreeMap<String, &'a RawValue>;
