//! Why a column matters to a configuration. `mentions` is the one list of where columns are named.

use super::Link;
use super::config::{Config, PushRule, Reads, Rule, Tracking};

pub const VERSION_COLUMN: &str = "sync_version";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnRole {
    Key,
    /// The first owner column, and one that `sync_share` added.
    Owner,
    Share,
    SoftDelete,
    Filtered,
    /// The column that holds a parent's key, and the one that gets the parent's owner.
    Reference,
    Copied,
    /// In `columns`, `exclude` and `ignore`.
    Listed,
    Excluded,
    Ignored,
    Peer,
    Watermark,
    UnreadFlag,
    Stamp,
    /// A clock of a merge rule, and a column that a rule names.
    Clock,
    Merged,
    /// In the `author` and the `columns` of `sync_allow_push`.
    Author,
    Settable,
    Version,
}

use ColumnRole::*;

impl ColumnRole {
    /// The call that must come before the column is dropped, if one must.
    pub fn released_by(self) -> Option<&'static str> {
        match self {
            Key | Owner | SoftDelete | Filtered => {
                Some("sync_track() with other options, or sync_untrack()")
            }
            Share => Some("sync_unshare()"),
            Reference | Copied => {
                Some("sync_untrack(), or sync_unshare() if sync_share() gave it its parent,")
            }
            Peer | Watermark | UnreadFlag => Some("sync_untrack_reads()"),
            Stamp => Some("sync_untrack_time()"),
            Clock => Some("sync_drop_merge_rule()"),
            Author => Some("sync_allow_push() with another author, or with none,"),
            Version => Some("sync_untrack()"),
            Listed | Excluded | Ignored | Merged | Settable => None,
        }
    }
}

impl Config {
    /// Every mention of one of the table's own columns.
    pub fn mentions(&mut self) -> Vec<(ColumnRole, &mut String)> {
        let Tracking { audience, key, columns, exclude, soft_delete, ignore, filter, .. } =
            &mut self.tracking;
        let mut all: Vec<_> = key.iter_mut().map(|name| (Key, name)).collect();
        let roles = [Owner].into_iter().chain(std::iter::repeat(Share));
        all.extend(roles.zip(audience.owners_mut().iter_mut().map(|owner| &mut owner.column)));
        all.extend(soft_delete.iter_mut().map(|name| (SoftDelete, name)));
        all.extend(filter.iter_mut().flat_map(|it| &mut it.columns).map(|name| (Filtered, name)));
        for Link { reference, owner, .. } in &mut self.links {
            all.extend([(Reference, reference), (Copied, owner)]);
        }
        all.extend(columns.iter_mut().flatten().map(|name| (Listed, name)));
        all.extend(exclude.iter_mut().map(|name| (Excluded, name)));
        all.extend(ignore.iter_mut().map(|name| (Ignored, name)));
        if let Some(Reads { peer, watermark, unread_flag, .. }) = &mut self.reads {
            all.extend(unread_flag.iter_mut().map(|name| (UnreadFlag, name)));
            all.extend([(Peer, peer), (Watermark, watermark)]);
        }
        all.extend(self.time.iter_mut().map(|time| (Stamp, &mut time.stamp)));
        for Rule { clock, or_clock, columns, .. } in &mut self.rules {
            all.extend([clock].into_iter().chain(or_clock).map(|name| (Clock, name)));
            all.extend(columns.iter_mut().flatten().map(|name| (Merged, name)));
        }
        if let Some(PushRule { author, columns, .. }) = &mut self.push {
            all.extend(author.iter_mut().map(|name| (Author, name)));
            all.extend(columns.iter_mut().flatten().map(|name| (Settable, name)));
        }
        all
    }
}

pub struct Roles {
    pub all: Vec<(ColumnRole, String)>,
    publishes_unlisted: bool,
}

impl Roles {
    /// It changes nothing, but `mentions` is written once, for those who rename too.
    pub fn of(config: &mut Config) -> Self {
        let publishes_unlisted = config.tracking.columns.is_none();
        let mentions = config.mentions().into_iter().map(|(role, name)| (role, name.clone()));
        let all = mentions.chain([(Version, VERSION_COLUMN.into())]).collect();
        Self { all, publishes_unlisted }
    }

    /// Whether the column has any of these roles.
    pub fn has(&self, column: &str, wanted: &[ColumnRole]) -> bool {
        self.all.iter().any(|(role, name)| wanted.contains(role) && name == column)
    }

    pub fn publishes(&self, column: &str) -> bool {
        let has = |wanted| self.has(column, wanted);
        let is_chosen = || (self.publishes_unlisted || has(&[Listed])) && !has(&[Excluded]);
        !has(&[Version]) && (has(&[Key, Watermark]) || is_chosen())
    }

    /// Whether a rule decides this column's value. The row's rule takes what nothing else claims.
    pub fn governs(&self, rule: &Rule, column: &str) -> bool {
        let is_left_over = || {
            (self.publishes(column) || self.has(column, &[SoftDelete]))
                && !self.has(column, &[Key, Owner, Watermark, UnreadFlag, Stamp, Clock, Merged])
        };
        let is_named = |names: &Vec<String>| names.iter().any(|name| name == column);
        rule.clocks().any(|clock| clock == column)
            || rule.columns.as_ref().map_or_else(is_left_over, is_named)
    }
}
