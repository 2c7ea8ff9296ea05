//! Which column of one physical table plays which part. Partitions can number theirs differently.

use pg::json::{self, BigNumbers};
use pg::{Buffer, Column, Generated, Kind, Relation, Row, Value, catalog};

use super::{Audience, ColumnRole, Entry, OwnerColumn, RowFilter, VERSION_COLUMN};
use crate::error::{Fault, clip};

pub struct Layout {
    pub all: Vec<Column>,
    pub published: Vec<Column>,
    pub key: Vec<Column>,
    pub audience: Audience<Column>,
    /// For each owner column, what sets its history apart from that of the others.
    salts: Vec<i64>,
    pub version: Column,
    pub soft_delete: Option<Column>,
    pub filter: Option<RowFilter>,
    pub stamp: Option<Column>,
    pub watermark: Option<Column>,
    pub peer: Option<Column>,
    pub unread_flag: Option<Column>,
    pub author: Option<Column>,
    pub numbers: BigNumbers,
    /// Whether an owner column is copied from a parent.
    pub is_linked: bool,
}

fn suits(column: &Column, role: ColumnRole) -> bool {
    use Kind::{Bool, Date, Int8, Timestamp, Timestamptz};
    let is_written_as = |kind| column.ty.kind() == kind && !column.is_generated();
    match role {
        _ if column.generated == Generated::Virtual => false,
        ColumnRole::Version => is_written_as(Int8),
        ColumnRole::Stamp => is_written_as(Timestamptz),
        ColumnRole::UnreadFlag => is_written_as(Bool),
        ColumnRole::SoftDelete => {
            column.ty.is_integer()
                || matches!(column.ty.kind(), Bool | Date | Timestamp | Timestamptz)
        }
        ColumnRole::Watermark => column.ty.is_integer(),
        ColumnRole::Author => !column.is_generated(),
        _ => true,
    }
}

fn find(columns: &[Column], name: &str, role: ColumnRole) -> Result<Column, Fault> {
    let problem = match columns.iter().find(|column| column.name == name) {
        Some(column) if suits(column, role) => return Ok(column.clone()),
        Some(_) => format!("column \"{name}\" has a type that tracking cannot use"),
        None => format!("column \"{}\" is missing", clip(name)),
    };
    let hint =
        "Keep the column as it was, or run CALL sync_untrack() and register the table again.";
    Err(Fault::new(problem, hint))
}

/// Without them user 7 would get the deleted keys of channel 7. A column's number survives a rename, and
/// is never used again. A first column of user ids has no salt, as in the history of release 0.1.0.
fn salts_of(entry: &Entry) -> Vec<i64> {
    let salt = |(place, owner): (usize, &OwnerColumn<String>)| {
        if place == 0 && owner.groups.is_none() {
            return 0;
        }
        let number = i64::from(catalog::column_number(entry.oid, &owner.column));
        (number * 2 + i64::from(owner.groups.is_some())) << 40
    };
    entry.config.tracking.audience.owners().iter().enumerate().map(salt).collect()
}

impl Layout {
    pub fn new(relation: &Relation, entry: &Entry) -> Result<Self, Fault> {
        let (all, tracking) = (relation.columns(), &entry.config.tracking);
        let with_role = |role| {
            let names = entry.roles.all.iter().filter(|(other, _)| *other == role);
            names.map(|(_, name)| find(&all, name, role)).collect::<Result<Vec<_>, _>>()
        };
        let published = all.iter().filter(|column| entry.roles.publishes(&column.name));
        let (filtered, oids) = (with_role(ColumnRole::Filtered)?, [entry.oid, relation.oid()]);
        let is_stamp =
            |it: &&Column| entry.roles.has(&it.name, &[ColumnRole::Stamp, ColumnRole::Version]);
        if let Some(Column { name, .. }) = filtered.iter().find(is_stamp) {
            let problem =
                format!("its filter reads column \"{name}\", which each write stamps afterwards");
            return Err(Fault::new(problem, "Filter by a column that the application writes."));
        }
        Ok(Self {
            filter: tracking
                .filter
                .as_ref()
                .map(|it| RowFilter::new(it, &entry.name, oids, filtered)),
            published: published.cloned().collect(),
            key: with_role(ColumnRole::Key)?,
            audience: tracking.audience.try_map(|name| find(&all, name, ColumnRole::Owner))?,
            salts: salts_of(entry),
            version: find(&all, VERSION_COLUMN, ColumnRole::Version)?,
            soft_delete: with_role(ColumnRole::SoftDelete)?.pop(),
            stamp: with_role(ColumnRole::Stamp)?.pop(),
            watermark: with_role(ColumnRole::Watermark)?.pop(),
            peer: with_role(ColumnRole::Peer)?.pop(),
            unread_flag: with_role(ColumnRole::UnreadFlag)?.pop(),
            author: with_role(ColumnRole::Author)?.pop(),
            numbers: entry.numbers(),
            is_linked: !entry.config.links.is_empty(),
            all,
        })
    }

    /// The same, for a table that must be usable.
    pub fn required(relation: &Relation, entry: &Entry) -> Self {
        Self::new(relation, entry).unwrap_or_else(|fault| fault.raise(&entry.label))
    }

    pub fn named(&self, name: &str) -> Option<&Column> {
        self.all.iter().find(|column| column.name == name)
    }

    /// Any column that is stored.
    pub fn column(&self, name: &str) -> Result<Column, Fault> {
        find(&self.all, name, ColumnRole::Listed)
    }

    /// Whether a row that is written may hold what its writer must not read: an unpublished column, a
    /// row that the filter hides, or the owner of somebody else's parent.
    pub fn has_secrets(&self) -> bool {
        // The version is never published.
        self.all.len() > self.published.len() + 1 || self.filter.is_some() || self.is_linked
    }

    /// The columns that decide whom a row reaches.
    pub fn audience_columns(&self) -> impl Iterator<Item = &Column> {
        self.audience.columns().chain(self.deleting_columns())
    }

    /// The columns that decide whether a row counts as deleted.
    pub fn deleting_columns(&self) -> impl Iterator<Item = &Column> {
        self.soft_delete.iter().chain(self.filter.iter().flat_map(|filter| &filter.columns))
    }

    /// What the history of a value is filed under, from its hash and the place of its owner column.
    pub fn owner_hash(&self, place: usize, value_hash: i64) -> i64 {
        value_hash ^ self.salts[place]
    }

    /// What a value of the soft-delete column says.
    pub fn means_deleted(value: Option<Value>) -> bool {
        value.is_some_and(|value| match value.ty().kind() {
            Kind::Bool => value.as_bool(),
            _ => !value.ty().is_integer() || value.as_int() != 0,
        })
    }

    /// Whether the row is soft-deleted, or fails the table's filter.
    pub fn is_deleted(&self, row: &Row) -> bool {
        self.is_deleted_with(|column| row.get(column))
    }

    pub fn is_deleted_with<'v>(&self, value_of: impl Fn(&Column) -> Option<Value<'v>>) -> bool {
        self.soft_delete.as_ref().is_some_and(|column| Self::means_deleted(value_of(column)))
            || self.filter.as_ref().is_some_and(|filter| !filter.passes(value_of))
    }

    /// SQL that holds for the rows of `alias` that do not count as deleted.
    pub fn live_condition(&self, alias: &str) -> String {
        let is_not_deleted = self.soft_delete.as_ref().map(|column| match column.ty.kind() {
            Kind::Bool => format!("{} IS NOT TRUE", column.of(alias)),
            _ if column.ty.is_integer() => {
                format!(
                    "COALESCE({}::pg_catalog.int8, 0) OPERATOR(pg_catalog.=) 0",
                    column.of(alias)
                )
            }
            _ => format!("{} IS NULL", column.of(alias)),
        });
        let passes = self.filter.as_ref().map(|filter| filter.condition(alias));
        [is_not_deleted, passes].map(|test| test.unwrap_or("true".into())).join(" AND ")
    }

    pub fn key_of<'a>(&self, row: &Row<'a>) -> Vec<Value<'a>> {
        self.key.iter().filter_map(|column| row.get(column)).collect()
    }

    /// A key's JSON, which is how clients know a row.
    pub fn key_json(&self, key: &[Value]) -> Buffer {
        let mut out = Buffer::default();
        self.write_key(&mut out, key);
        out
    }

    pub fn write_key(&self, out: &mut Buffer, key: &[Value]) {
        json::write_object(out, &self.key, self.numbers, |place, _| key.get(place).copied());
    }
}
