//! Which column of one physical table plays which part. Partitions can number theirs differently.

use super::{Config, VERSION_COLUMN};
use crate::error::Fault;
use crate::pg::json::{self, BigNumbers};
use crate::pg::{Column, Generated, Kind, Relation, Row, Value};

pub struct Layout {
    pub all: Vec<Column>,
    pub published: Vec<Column>,
    pub key: Vec<Column>,
    pub owner: Option<Column>,
    pub version: Column,
    pub soft_delete: Option<Column>,
    pub stamp: Option<Column>,
    pub watermark: Option<Column>,
    pub peer: Option<Column>,
    pub unread_flag: Option<Column>,
    pub numbers: BigNumbers,
}

fn find(columns: &[Column], name: &str, suits: impl Fn(&Column) -> bool) -> Result<Column, Fault> {
    let hint =
        "Put the column back as it was, or run CALL sync_untrack() and register the table again.";
    match columns.iter().find(|column| column.name == name) {
        Some(column) if column.generated != Generated::Virtual && suits(column) => {
            Ok(column.clone())
        }
        Some(_) => {
            Err(Fault::new(format!("column \"{name}\" is not of a kind that fits its part"), hint))
        }
        None => Err(Fault::new(format!("column \"{name}\" is missing"), hint)),
    }
}

impl Layout {
    pub fn new(relation: &Relation, config: &Config) -> Result<Self, Fault> {
        use Kind::{Bool, Date, Int8, Timestamp, Timestamptz};
        let all = relation.columns();
        let (tracking, reads) = (&config.tracking, config.reads.as_ref());
        let optional = |name: Option<&String>, suits: &dyn Fn(&Column) -> bool| {
            name.map(|name| find(&all, name, suits)).transpose()
        };
        let written_as =
            |column: &Column, kind| column.ty.kind == kind && column.generated == Generated::No;
        Ok(Self {
            published: all
                .iter()
                .filter(|column| config.publishes(&column.name))
                .cloned()
                .collect(),
            key: tracking
                .key
                .iter()
                .map(|name| find(&all, name, |_| true))
                .collect::<Result<_, _>>()?,
            owner: optional(tracking.owner.as_ref(), &|_| true)?,
            version: find(&all, VERSION_COLUMN, |column| written_as(column, Int8))?,
            soft_delete: optional(tracking.soft_delete.as_ref(), &|column| {
                matches!(column.ty.kind, Bool | Date | Timestamp | Timestamptz)
            })?,
            stamp: optional(config.time.as_ref().map(|time| &time.stamp), &|column| {
                written_as(column, Timestamptz)
            })?,
            watermark: optional(reads.map(|reads| &reads.watermark), &|column| {
                column.ty.is_integer()
            })?,
            peer: optional(reads.map(|reads| &reads.peer), &|_| true)?,
            unread_flag: optional(reads.and_then(|reads| reads.unread_flag.as_ref()), &|column| {
                written_as(column, Bool)
            })?,
            numbers: if tracking.numbers_as_text {
                BigNumbers::AsText
            } else {
                BigNumbers::AsNumbers
            },
            all,
        })
    }

    pub fn column(&self, name: &str) -> Result<Column, Fault> {
        find(&self.all, name, |_| true)
    }

    /// The columns that a reader needs SELECT on.
    pub fn read_columns(&self) -> impl Iterator<Item = &Column> {
        self.published.iter().chain(&self.owner).chain(&self.soft_delete).chain([&self.version])
    }

    /// What a value of the soft-delete column says.
    pub fn means_deleted(value: Option<Value>) -> bool {
        value.is_some_and(|value| value.ty.kind != Kind::Bool || value.as_bool())
    }

    #[inline]
    pub fn is_deleted(&self, row: &Row) -> bool {
        self.soft_delete.as_ref().is_some_and(|column| Self::means_deleted(row.get(column)))
    }

    /// SQL that holds for the rows of `alias` that are not soft-deleted.
    pub fn live_condition(&self, alias: &str) -> String {
        match &self.soft_delete {
            Some(column) if column.ty.kind == Kind::Bool => {
                format!("{alias}.{} IS NOT TRUE", column.quoted())
            }
            Some(column) => format!("{alias}.{} IS NULL", column.quoted()),
            None => "true".to_owned(),
        }
    }

    /// A key's JSON, which is how clients know a row.
    pub fn key_json(&self, values: &[Value]) -> Vec<u8> {
        let mut json = Vec::new();
        write_object(&mut json, &self.key, self.numbers, |position, _| {
            values.get(position).copied()
        });
        json
    }
}

#[inline]
pub fn write_object<'a>(
    out: &mut Vec<u8>,
    columns: &[Column],
    numbers: BigNumbers,
    value_of: impl Fn(usize, &Column) -> Option<Value<'a>>,
) {
    out.push(b'{');
    for (position, column) in columns.iter().enumerate() {
        if position > 0 {
            out.push(b',');
        }
        out.extend_from_slice(&column.label);
        json::write(out, value_of(position, column), numbers);
    }
    out.push(b'}');
}
