//! How a JSON value of a Postgres type is stored in SQLite. Nothing is ever rounded.

use rusqlite::types::Value;

/// No float needs more digits to be told from its neighbours.
const MOST_FLOAT_DIGITS: usize = 17;

#[derive(Clone, Copy, PartialEq)]
pub enum Storage {
    Integer,
    Boolean,
    Real,
    /// As text, because SQLite's NUMERIC would keep only 15 digits.
    Numeric,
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
            "smallint" | "integer" | "bigint" => Self::Integer,
            "boolean" => Self::Boolean,
            "real" | "double" => Self::Real,
            "numeric" => Self::Numeric,
            "text" | "character" | "uuid" | "date" | "time" | "timestamp" | "interval" => {
                Self::Text
            }
            "json" | "jsonb" => Self::Json,
            "bytea" => Self::Blob,
            _ => Self::ByValue,
        }
    }

    pub fn declared_type(self) -> &'static str {
        match self {
            Self::Integer | Self::Boolean => "INTEGER",
            Self::Real => "REAL",
            Self::Numeric | Self::Text | Self::Json => "TEXT",
            Self::Blob => "BLOB",
            // With no type, SQLite converts nothing.
            Self::ByValue => "",
        }
    }

    /// None if this storage cannot hold the value as it is. `Json` and `ByValue` hold any.
    ///
    /// It never gives NULL: for a NULL key, SQLite would make up an integer or allow any number of rows.
    pub fn convert(self, json: &str) -> Option<Value> {
        let string = || json.starts_with('"').then(|| serde_json::from_str(json).ok()).flatten();
        let boolean = || json.parse::<bool>().ok().map(Value::from);
        let is_number = json.starts_with(|first: char| first == '-' || first.is_ascii_digit());
        match self {
            Self::Integer => integer(string().as_deref().unwrap_or(json)),
            Self::Boolean => boolean(),
            Self::Real if is_number => float(json),
            Self::Real => string().and_then(not_finite),
            Self::Numeric if is_number => Some(Value::Text(json.into())),
            Self::Numeric | Self::Text => string().map(Value::Text),
            Self::Json => Some(Value::Text(json.into())),
            Self::Blob => bytes(&string()?),
            Self::ByValue => boolean()
                .or_else(|| json.parse().ok().map(Value::Integer))
                .or_else(|| Some(Value::Text(string().unwrap_or_else(|| json.into())))),
        }
    }
}

fn integer(text: &str) -> Option<Value> {
    let number: i64 = text.parse().ok()?;
    (number.to_string() == text).then_some(Value::Integer(number))
}

/// A number fits if the float prints with the same digits.
fn float(json: &str) -> Option<Value> {
    let number = json.parse().ok().filter(|number: &f64| number.is_finite())?;
    let digits = significant_digits(json);
    let precision = digits.len().clamp(1, MOST_FLOAT_DIGITS) - 1;
    let prints_as = |text: String| significant_digits(&text) == digits;
    // Postgres does not always pick the shortest form, as Rust does: 1e23 is 9.999999999999999e+22.
    (prints_as(format!("{number:e}")) || prints_as(format!("{number:.precision$e}")))
        .then_some(Value::Real(number))
        .filter(|_| !has_scale(json))
}

fn mantissa(number: &str) -> &str {
    number.split(['e', 'E']).next().unwrap_or_default()
}

fn significant_digits(number: &str) -> String {
    mantissa(number).replace(['-', '.'], "").trim_matches('0').into()
}

/// Whether it ends in zeros that a numeric keeps and a float loses, as 1.50 does.
fn has_scale(number: &str) -> bool {
    number.contains('.') && mantissa(number).ends_with('0')
}

fn not_finite(word: String) -> Option<Value> {
    match word.as_str() {
        "Infinity" => Some(Value::Real(f64::INFINITY)),
        "-Infinity" => Some(Value::Real(f64::NEG_INFINITY)),
        // SQLite would turn a NaN into NULL.
        "NaN" => Some(Value::Text(word)),
        _ => None,
    }
}

fn bytes(text: &str) -> Option<Value> {
    let digits = text.strip_prefix("\\x").filter(|digits| !digits.contains(char::is_uppercase))?;
    hex::decode(digits).ok().map(Value::Blob)
}
