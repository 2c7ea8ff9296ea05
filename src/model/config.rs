//! A table's configuration. It names things, so that it survives a dump; `admin::follow` keeps the
//! names current.

use std::fmt;

use pg::{Relation, names};
use serde::{Deserialize, Serialize};

use super::Audience;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub tracking: Tracking,
    /// False until the index is built.
    pub ready: bool,
    /// The database in which every version in the table was stamped, if that is known.
    pub stamped_in: Option<i64>,
    /// Whether `sync_version` was there before, so that `sync_untrack` leaves it. Only true is stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub version_adopted: bool,
    pub reads: Option<Reads>,
    pub unread: Option<Unread>,
    pub time: Option<Time>,
    pub rules: Vec<Rule>,
}

/// The arguments of `sync_track`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    pub feed: String,
    #[serde(rename = "owner")]
    pub audience: Audience<String>,
    pub key: Vec<String>,
    pub columns: Option<Vec<String>>,
    pub exclude: Vec<String>,
    pub soft_delete: Option<String>,
    pub skip_unchanged: bool,
    pub ignore: Vec<String>,
    pub notify: bool,
    pub numbers_as_text: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name {
    pub schema: String,
    pub name: String,
}

impl Name {
    pub fn of(relation: &Relation) -> Self {
        Self { schema: names::of_schema(relation.schema()), name: relation.name() }
    }
}

/// As clients know a table: no quotes, and no schema if that is public.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.schema.as_str() {
            "public" => f.write_str(&self.name),
            schema => write!(f, "{schema}.{}", self.name),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reads {
    pub peer: String,
    pub watermark: String,
    pub normalizer: Option<Name>,
    pub unread_flag: Option<String>,
    pub notify: bool,
    /// When it was first registered. The earliest table is the default one.
    pub registered: i64,
}

/// Where a watermark table's messages are. The columns are those of `messages`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Unread {
    pub messages: Name,
    pub peer: String,
    pub id: String,
    pub inbound: Option<String>,
    pub clamp: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Time {
    pub stamp: String,
    /// False until the backfill and the index are done.
    pub ready: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub clock: String,
    /// `None` for the row's rule.
    pub columns: Option<Vec<String>>,
    pub ties: Ties,
    pub max_skew_microseconds: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ties {
    Incoming,
    Stored,
    Row,
}

impl Config {
    /// An excluded name stays excluded, in case the column comes back.
    pub fn forget_column(&mut self, column: &str) {
        let rules = self.rules.iter_mut().flat_map(|rule| &mut rule.columns);
        let Tracking { columns, ignore, .. } = &mut self.tracking;
        for names in columns.iter_mut().chain([ignore]).chain(rules) {
            names.retain(|name| name != column);
        }
    }
}

impl Unread {
    pub fn column_names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.inbound.iter_mut().chain([&mut self.peer, &mut self.id])
    }
}
