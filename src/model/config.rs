//! A table's configuration. It names things, so that it survives a dump; `admin::follow` keeps the
//! names current.

use serde::{Deserialize, Serialize};

use super::{Audience, Filter, GroupsName, Link, Name, OwnerColumn};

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
    /// Stored only if there are any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    /// Stored only once `sync_allow_push` has been called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub push: Option<PushRule>,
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
    /// Stored only if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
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
    /// Stored only if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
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
    /// Each of these two is stored only if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub or_clock: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
}

/// What a clock counts, if it is a number that counts from 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    #[serde(rename = "s")]
    Second = 1_000_000,
    #[serde(rename = "ms")]
    Millisecond = 1000,
    #[serde(rename = "us")]
    Microsecond = 1,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ties {
    Incoming,
    Stored,
    Row,
}

/// The arguments of `sync_allow_push`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PushRule {
    pub ops: Vec<Write>,
    pub columns: Option<Vec<String>>,
    pub author: Option<String>,
    /// It narrows the groups of the first owner column that has any.
    pub groups: Option<GroupsName>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Write {
    Insert,
    Update,
    Delete,
}

impl Rule {
    pub fn clocks(&self) -> impl Iterator<Item = &String> {
        [&self.clock].into_iter().chain(&self.or_clock)
    }
}

impl Config {
    /// Each `groups` function that it names.
    pub fn functions(&self) -> impl Iterator<Item = &GroupsName> {
        self.tracking.audience.functions().chain(self.push.iter().flat_map(|push| &push.groups))
    }

    pub fn functions_mut(&mut self) -> impl Iterator<Item = &mut GroupsName> {
        let of_owners = self.tracking.audience.owners_mut().iter_mut().map(|it| &mut it.groups);
        of_owners.chain(self.push.iter_mut().map(|push| &mut push.groups)).flatten()
    }

    pub fn link_of(&self, owner: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.owner == owner)
    }

    /// An excluded name stays excluded, in case the column comes back.
    pub fn forget_column(&mut self, column: &str) {
        let rules = self.rules.iter_mut().flat_map(|rule| &mut rule.columns);
        let settable = self.push.iter_mut().flat_map(|push| &mut push.columns);
        let Tracking { columns, ignore, .. } = &mut self.tracking;
        for names in columns.iter_mut().chain([ignore]).chain(rules).chain(settable) {
            names.retain(|name| name != column);
        }
    }
}

impl Unread {
    pub fn column_names_mut(&mut self) -> impl Iterator<Item = &mut String> {
        self.inbound.iter_mut().chain(&mut self.sender).chain([&mut self.peer, &mut self.id])
    }

    /// The place of the owner column that says which of the messages are a user's: the peer if it names
    /// a group, or else the first that holds a user id and is not the peer.
    pub fn owner_in(&self, messages: &Audience<String>) -> Option<usize> {
        let owners = messages.owners().iter().enumerate();
        let rank = |owner: &OwnerColumn<String>| match (&owner.groups, owner.column == self.peer) {
            (Some(_), true) => Some(0),
            (None, false) => Some(1),
            (None, true) => Some(2),
            (Some(_), false) => None,
        };
        Some(owners.filter_map(|(place, owner)| Some((rank(owner)?, place))).min()?.1)
    }
}
