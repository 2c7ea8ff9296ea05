//! Keeps apart keys whose JSON differs, but which SQLite would store as equal: 0 and -0 as floats,
//! or 1 and true, and 1.5 and "1.5", in a column that is stored by value.
//!
//! The first to come gets the usual form, and `_syncfeed_keys` records whose that is. Any other has
//! its JSON, as a BLOB, in place of each doubtful value. A row with no record counts as anybody's.

use rusqlite::types::Value;
use rusqlite::{Connection, OptionalExtension, Result};
use serde::de::IgnoredAny;

use super::value::Storage;

pub const RECORDS: &str = "_syncfeed_keys";

/// Made on first need, since most files have no such key.
const CREATE_RECORDS: &str = "
    CREATE TABLE IF NOT EXISTS _syncfeed_keys (
        table_name TEXT NOT NULL,
        stored TEXT NOT NULL,
        spelling TEXT NOT NULL,
        PRIMARY KEY (table_name, stored)
    ) WITHOUT ROWID";

/// The two forms in which a key can be stored.
#[derive(Default)]
pub struct Key {
    pub usual: Vec<Value>,
    pub displaced: Vec<Value>,
    /// The JSON of its doubtful values.
    spelling: String,
}

impl Key {
    pub fn push(&mut self, storage: Storage, value: Value, json: &str) {
        if is_doubtful(storage, &value) {
            self.displaced.push(Value::Blob(json.into()));
            self.spelling.extend([json, ","]);
        } else {
            self.displaced.push(value.clone());
        }
        self.usual.push(value);
    }

    /// Whether another key can have the same usual form.
    pub fn is_doubtful(&self) -> bool {
        !self.spelling.is_empty()
    }

    /// Takes the usual form, unless another key has it.
    pub fn claim(&self, db: &Connection, table: &str) -> Result<bool> {
        let is_free = self.is_free(db, table)?;
        if is_free {
            db.prepare_cached("INSERT OR IGNORE INTO _syncfeed_keys VALUES (?, ?, ?)")?
                .execute([table, &self.stored(), &self.spelling])?;
        }
        Ok(is_free)
    }

    /// Gives up the usual form, unless it is another key's.
    pub fn release(&self, db: &Connection, table: &str) -> Result<bool> {
        let is_free = self.is_free(db, table)?;
        if is_free {
            db.prepare_cached("DELETE FROM _syncfeed_keys WHERE table_name = ? AND stored = ?")?
                .execute([table, &self.stored()])?;
        }
        Ok(is_free)
    }

    fn is_free(&self, db: &Connection, table: &str) -> Result<bool> {
        db.prepare_cached(CREATE_RECORDS)?.execute([])?;
        let holder: Option<String> = db
            .prepare_cached(
                "SELECT spelling FROM _syncfeed_keys WHERE table_name = ? AND stored = ?",
            )?
            .query_row([table, &self.stored()], |row| row.get(0))
            .optional()?;
        Ok(holder.is_none_or(|holder| holder == self.spelling))
    }

    /// The usual form, as a text that is the same for keys that SQLite takes as equal.
    fn stored(&self) -> String {
        let text = |value: &Value| match value {
            Value::Null => String::new(),
            Value::Integer(number) => number.to_string(),
            // Adding zero turns -0 into 0.
            Value::Real(number) => format!("{:e}", number + 0.0),
            Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
            Value::Blob(bytes) => hex::encode(bytes),
        };
        self.usual.iter().map(text).collect::<Vec<_>>().join(",")
    }
}

/// Whether other JSON is stored as an equal value.
fn is_doubtful(storage: Storage, value: &Value) -> bool {
    match (storage, value) {
        (Storage::Real, Value::Real(number)) => *number == 0.0,
        (Storage::ByValue, Value::Integer(number)) => matches!(number, 0 | 1),
        // Integers are not stored as text, so such a text can only be a string.
        (Storage::ByValue, Value::Text(text)) => {
            text.parse::<i64>().is_err() && serde_json::from_str::<IgnoredAny>(text).is_ok()
        }
        _ => false,
    }
}

pub fn forget_table(db: &Connection, table: &str) -> Result<()> {
    if db.table_exists(None, RECORDS)? {
        db.execute("DELETE FROM _syncfeed_keys WHERE table_name = ?", [table])?;
    }
    Ok(())
}
