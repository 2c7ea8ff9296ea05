//! One column of a mirrored table.

use anyhow::{Context, Result};
use rusqlite::types::Value;

use super::names::{self, quote};
use super::types::Misfit;
use super::value::Storage;
use crate::page::Fields;

#[derive(PartialEq)]
pub struct Column {
    pub name: String,
    pub sqlite_name: String,
    pub postgres_type: Option<String>,
    pub key_position: Option<u32>,
    pub storage: Storage,
}

impl Column {
    pub fn new(
        name: String,
        sqlite_name: String,
        postgres_type: Option<String>,
        key_position: Option<u32>,
    ) -> Self {
        let storage = postgres_type.as_deref().map_or(Storage::ByValue, Storage::of);
        Self { name, sqlite_name, postgres_type, key_position, storage }
    }

    /// A column to go after `others`, under a name that none of them has.
    pub fn after(
        others: &[Self],
        name: String,
        postgres_type: Option<String>,
        key_position: Option<u32>,
    ) -> Self {
        let taken: Vec<&str> = others.iter().map(|column| column.sqlite_name.as_str()).collect();
        let sqlite_name = names::unused(&name, &taken);
        Self::new(name, sqlite_name, postgres_type, key_position)
    }

    pub fn definition(&self) -> String {
        format!("{} {}", quote(&self.sqlite_name), self.storage.declared_type())
    }

    /// Fails with a `Misfit` if the column would spoil the value.
    pub fn value_in(&self, table: &str, fields: &Fields) -> Result<Value> {
        let json = fields.get(&self.name).map(|json| json.get());
        let json = match (json, self.key_position) {
            (None | Some("null"), None) => return Ok(Value::Null),
            _ => json.with_context(|| format!("a change lacks the key column {:?}", self.name))?,
        };
        let misfit = || Misfit {
            table: table.into(),
            column: self.name.clone(),
            postgres_type: self.postgres_type.clone().unwrap_or_default(),
        };
        Ok(self.storage.convert(json).ok_or_else(misfit)?)
    }
}
