//! A table's configuration, as `syncfeed.tracked` stores it. It names things, so that it survives a
//! dump; `follow` keeps the names current.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::VERSION_COLUMN;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Config {
    pub tracking: Tracking,
    /// False until the index is built.
    pub ready: bool,
    /// The database in which every version in the table was stamped, if that is known.
    pub stamped_in: Option<i64>,
    pub reads: Option<Reads>,
    pub unread: Option<Unread>,
    pub time: Option<Time>,
    #[serde(default)]
    pub rules: Vec<Rule>,
}

/// The arguments of `sync_track`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tracking {
    pub feed: String,
    /// `None` when the table goes to everyone.
    pub owner: Option<String>,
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

/// As clients know a table: no quotes, and no schema if that is public.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.schema == "public" {
            f.write_str(&self.name)
        } else {
            write!(f, "{}.{}", self.schema, self.name)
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
    #[serde(default)]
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
    pub fn publishes(&self, column: &str) -> bool {
        let Tracking { key, columns, exclude, .. } = &self.tracking;
        let listed = |names: &[String]| names.iter().any(|name| name == column);
        let always =
            listed(key) || self.reads.as_ref().is_some_and(|reads| reads.watermark == column);
        column != VERSION_COLUMN
            && (always || (columns.as_deref().is_none_or(listed) && !listed(exclude)))
    }

    /// Whether a rule decides this column's value.
    pub fn governs(&self, rule: &Rule, column: &str) -> bool {
        let names = |rule: &Rule| {
            rule.clock == column || rule.columns.iter().flatten().any(|name| name == column)
        };
        if rule.columns.is_some() || names(rule) {
            return names(rule);
        }
        let tracking = &self.tracking;
        let reads =
            self.reads.iter().flat_map(|reads| reads.unread_flag.iter().chain([&reads.watermark]));
        let mut exempt = tracking
            .key
            .iter()
            .chain(&tracking.owner)
            .chain(reads)
            .chain(self.time.iter().map(|time| &time.stamp));
        (self.publishes(column) || tracking.soft_delete.as_deref() == Some(column))
            && !exempt.any(|name| name == column)
            && !self.rules.iter().any(names)
    }

    /// The columns that cannot be dropped, each with the call that releases it.
    pub fn needed_columns(&self) -> Vec<(&str, &'static str)> {
        let tracking = &self.tracking;
        let identity = tracking.key.iter().chain(&tracking.owner).chain(&tracking.soft_delete);
        let reads = self
            .reads
            .iter()
            .flat_map(|reads| reads.unread_flag.iter().chain([&reads.peer, &reads.watermark]));
        let needed = identity
            .map(|name| (name, "sync_track() with other options, or sync_untrack()"))
            .chain(reads.map(|name| (name, "sync_untrack_reads()")))
            .chain(self.time.iter().map(|time| (&time.stamp, "sync_untrack_time()")))
            .chain(self.rules.iter().map(|rule| (&rule.clock, "sync_drop_merge_rule()")));
        needed
            .map(|(name, cure)| (name.as_str(), cure))
            .chain([(VERSION_COLUMN, "sync_untrack()")])
            .collect()
    }

    /// Every mention of one of the table's own columns.
    pub fn column_names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let Tracking { owner, key, columns, exclude, soft_delete, ignore, .. } = &mut self.tracking;
        let reads = self.reads.iter_mut().flat_map(|reads| {
            reads.unread_flag.iter_mut().chain([&mut reads.peer, &mut reads.watermark])
        });
        let rules = self
            .rules
            .iter_mut()
            .flat_map(|rule| rule.columns.iter_mut().flatten().chain([&mut rule.clock]));
        let tracking = owner
            .iter_mut()
            .chain(key)
            .chain(columns.iter_mut().flatten())
            .chain(exclude)
            .chain(soft_delete)
            .chain(ignore);
        tracking.chain(reads).chain(rules).chain(self.time.iter_mut().map(|time| &mut time.stamp))
    }

    /// An excluded name stays excluded, in case the column comes back.
    pub fn forget_column(&mut self, column: &str) {
        let rules = self.rules.iter_mut().flat_map(|rule| &mut rule.columns);
        for names in
            self.tracking.columns.iter_mut().chain([&mut self.tracking.ignore]).chain(rules)
        {
            names.retain(|name| name != column);
        }
    }
}

impl Unread {
    pub fn column_names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.inbound.iter_mut().chain([&mut self.peer, &mut self.id])
    }
}
