//! The command line.

use std::path::PathBuf;

use clap::{Parser, value_parser};
use serde_json::value::RawValue;

/// The most that `sync_pull` accepts.
pub const MAX_PAGE_SIZE: i32 = 100_000;

/// Keeps a user's rows from a pg_syncfeed feed in a SQLite file.
#[derive(Parser)]
#[command(version)]
pub struct Options {
    /// A database, as postgresql://ROLE@HOST/NAME, or a sync server, as https://HOST
    pub source: String,

    /// The SQLite file; it is created if it is missing
    pub file: PathBuf,

    /// Whose rows to mirror from a database
    #[arg(long, allow_negative_numbers = true)]
    pub user: Option<String>,

    /// The JWT for a sync server; its `sub` is the user
    #[arg(long, env = "SYNCFEED_TOKEN", hide_env_values = true)]
    pub token: Option<String>,

    /// The feed to mirror
    #[arg(long, default_value = "default")]
    pub feed: String,

    /// Only the rows that match, as {"TABLE": {"COLUMN": {"eq": VALUE}}}
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub filter: Option<String>,

    /// Only these of the user's groups, as {"FUNCTION": [ID, ...]}
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    pub groups: Option<String>,

    /// Keep running, and apply changes as they come
    #[arg(short, long)]
    pub follow: bool,

    /// With --follow, the longest time between two pulls
    #[arg(long, value_name = "SECONDS", default_value_t = 2, requires = "follow")]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    pub interval: u64,

    /// Rows in the first page; each further page is twice as large, until the mirror has caught up
    #[arg(long, value_name = "ROWS", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(i32).range(1..=i64::from(MAX_PAGE_SIZE)))]
    pub page_size: i32,

    /// How often to retry a pull while the source is unavailable [default: 5, or forever with --follow]
    #[arg(long, value_name = "COUNT")]
    pub retries: Option<usize>,

    /// Print nothing but retries and errors
    #[arg(short, long)]
    pub quiet: bool,
}

/// It stays text, so that large numbers stay exact. The database checks what is in it.
fn json_object(text: &str) -> Result<String, String> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) if json.get().starts_with('{') => Ok(json.get().to_owned()),
        Ok(_) => Err("it must be a JSON object".into()),
        Err(reason) => Err(format!("it must be a JSON object: {reason}")),
    }
}
