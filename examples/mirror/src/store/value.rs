//! How a JSON value of a Postgres type is stored in SQLite. Nothing is ever rounded.

use rusqlite::types::Value;
use serde_json::value::RawValue;

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Integer,
    Real,
    Text,
    Json,
    Blob,
    /// For a type that we do not know, such as a domain: each value is stored as its JSON suggests.
    ByValue,
}

impl Storage {
    /// For a type as `format_type` prints it.
    pub fn of(postgres_type: &str) -> Self {
        if postgres_type.ends_with("[]") {
            return Self::Json;
        }
        match postgres_type.split([' ', '(']).next().unwrap_or_default() {
            "smallint" | "integer" | "bigint" | "boolean" => Self::Integer,
            "real" | "double" => Self::Real,
            // SQLite's NUMERIC would keep only 15 digits.
            "numeric" | "text" | "character" | "uuid" | "date" | "time" | "timestamp"
            | "interval" => Self::Text,
            "json" | "jsonb" => Self::Json,
            "bytea" => Self::Blob,
            _ => Self::ByValue,
        }
    }

    pub fn declared_type(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Real => "REAL",
            Self::Text | Self::Json => "TEXT",
            Self::Blob => "BLOB",
            // With no type, SQLite converts nothing.
            Self::ByValue => "",
        }
    }

    pub fn convert(self, json: &RawValue) -> Value {
        let json = json.get();
        match (self, json) {
            (_, "null") => Value::Null,
            (Self::Json, _) => Value::Text(json.into()),
            (_, "true" | "false") => Value::Integer((json == "true").into()),
            _ => {
                let string: Option<String> =
                    json.starts_with('"').then(|| serde_json::from_str(json).ok()).flatten();
                let storage =
                    if self == Self::ByValue && string.is_none() { Self::Integer } else { self };
                let text = string.unwrap_or_else(|| json.into());
                storage.parse(&text).unwrap_or(Value::Text(text))
            }
        }
    }

    fn parse(self, text: &str) -> Option<Value> {
        match self {
            Self::Integer => text.parse().ok().map(Value::Integer),
            // SQLite would turn a NaN into NULL.
            Self::Real => {
                text.parse().ok().filter(|number: &f64| !number.is_nan()).map(Value::Real)
            }
            Self::Blob => hex::decode(text.strip_prefix("\\x")?).ok().map(Value::Blob),
            Self::Text | Self::Json | Self::ByValue => None,
        }
    }
}
