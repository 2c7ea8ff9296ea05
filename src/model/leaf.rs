//! A table that holds rows: the tracked table itself, or one of its partitions.

use pg::{Column, Index, Memory, Oid, Relation, Scan, Snapshot, TriggerDefinition, Value};

use super::{Entry, Layout, Name};
use crate::error::Fault;

// Triggers fire in name order, and the stamp must come after the application's own.
pub const STAMP_TRIGGER: &str = "zzz_syncfeed_stamp";
pub const AFTER_TRIGGER: &str = "zzz_syncfeed_after";
pub const TRIGGERS: [&str; 3] = [STAMP_TRIGGER, AFTER_TRIGGER, "zzz_syncfeed_truncate"];
pub const TRACK_AGAIN: &str = "Run the table's CALL sync_track() again.";

/// An index, and for each of its columns that are part of the key, its place in the key.
pub struct KeyedIndex {
    pub index: Index,
    key_order: Vec<usize>,
}

impl KeyedIndex {
    /// The parts of a key, in the index's order.
    pub fn arrange<'k, T>(&self, key: &'k [T]) -> impl Iterator<Item = &'k T> {
        self.key_order.iter().map(|&place| &key[place])
    }

    /// The key of the entry that a scan of it is on. `owner` is for a part that it does not repeat.
    /// `None` for a dead entry from before the key was NOT NULL.
    pub fn key_at<'a>(
        &self,
        scan: &Scan<'a>,
        parts: usize,
        owner: Option<Value<'a>>,
    ) -> Option<Vec<Value<'a>>> {
        let after_version = usize::from(owner.is_some()) + 1;
        let part = |place| match self.key_order.iter().position(|&indexed| indexed == place) {
            Some(position) => scan.entry_value(after_version + position),
            None => owner,
        };
        (0..parts).map(part).collect()
    }

    /// A scan of the rows with this key, for an index that starts with it.
    pub fn scan<'a>(&'a self, memory: Memory<'a>, at: &'a Snapshot, key: &[Value<'a>]) -> Scan<'a> {
        let mut scan = Scan::open(memory, &self.index, at);
        scan.seek_equal(self.arrange(key).copied());
        scan
    }
}

pub struct Leaf {
    pub oid: Oid,
    pub name: Name,
    pub file: Oid,
    pub layout: Layout,
    pub indexes: Vec<Index>,
    /// On (owner, version, key...), for each owner column. A table for everyone has one, with no owner.
    pub by_version: Vec<KeyedIndex>,
    /// Unique, on all or part of the key.
    pub by_key: KeyedIndex,
}

impl Leaf {
    pub fn describe(relation: &Relation, entry: &Entry, root: &Layout) -> Result<Self, Fault> {
        let mut layout = Layout::new(relation, entry)?;
        let place_in_root = |name: &str| root.published.iter().position(|other| other.name == name);
        layout.published.sort_by_cached_key(|column| place_in_root(&column.name));
        let (indexes, name) = (Index::all_on(relation), Name::of(relation));
        let table = &name.name;
        let by_key = find_key_index(&indexes, &layout).ok_or_else(|| {
            let hint = "Restore the key and validate its constraints, or run CALL sync_track() again with a key that is unique and NOT NULL.";
            Fault::new(format!("the key of \"{table}\" is no longer unique and NOT NULL"), hint)
        })?;
        let no_owner = layout.audience.is_everyone().then_some(None);
        let owners = layout.audience.columns().map(Some).chain(no_owner);
        let by_version: Option<_> =
            owners.map(|it| find_sync_index(&indexes, &layout, it)).collect();
        let by_version = by_version.filter(|_| layout.version.never_null).ok_or_else(|| {
            let problem = "is missing or invalid, or sync_version allows NULL";
            Fault::new(format!("the sync index of \"{table}\" {problem}"), TRACK_AGAIN)
        })?;
        let (oid, file) = (relation.oid(), relation.file());
        Ok(Self { oid, name, file, layout, indexes, by_version, by_key })
    }

    /// Its indexes, less the one on the key.
    pub fn other_indexes(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| index.oid() != self.by_key.index.oid())
    }
}

pub fn find_key_index(indexes: &[Index], layout: &Layout) -> Option<KeyedIndex> {
    let key: Vec<&Column> = layout.key.iter().collect();
    let mut unique = indexes.iter().filter(|index| index.is_scannable() && index.unique);
    let (key_order, index) = unique.find_map(|it| Some((it.places_in(&key)?, it.clone())))?;
    key.iter().all(|column| column.never_null).then_some(KeyedIndex { index, key_order })
}

/// It may or may not repeat an owner that is in the key.
fn find_sync_index(all: &[Index], layout: &Layout, owner: Option<&Column>) -> Option<KeyedIndex> {
    let whole_key = 0..layout.key.len();
    let without_owner = whole_key.clone().filter(|&place| Some(&layout.key[place]) != owner);
    [without_owner.collect(), whole_key.collect()].into_iter().find_map(|key_order: Vec<usize>| {
        let key = key_order.iter().map(|&place| &layout.key[place]);
        let columns: Vec<&Column> = owner.into_iter().chain([&layout.version]).chain(key).collect();
        let index = all.iter().find(|index| index.leads_with(&columns))?;
        Some(KeyedIndex { index: index.clone(), key_order })
    })
}

/// Whether it can change a row that has been stamped.
pub fn fires_after_stamp(trigger: &TriggerDefinition) -> bool {
    trigger.changes_rows && trigger.name.as_str() > STAMP_TRIGGER
}

/// Those of our triggers that would let a write go unnoticed.
pub fn trigger_faults(relation: &Relation) -> impl Iterator<Item = Fault> {
    let (triggers, table) = (relation.triggers(), relation.name());
    TRIGGERS.into_iter().filter_map(move |name| {
        let enable = "Run ALTER TABLE ... ENABLE TRIGGER. Devices then download the table again.";
        let (state, hint) = match triggers.iter().find(|trigger| trigger.name == name) {
            Some(trigger) if trigger.fires_normally => return None,
            Some(_) => ("disabled", enable),
            None => ("missing", TRACK_AGAIN),
        };
        Some(Fault::new(format!("trigger \"{name}\" on \"{table}\" is {state}"), hint))
    })
}
