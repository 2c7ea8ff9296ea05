//! What an index covers, and the functions that compare its columns.

use pgrx::pg_sys;

use super::{Column, Oid, Relation, row};

/// How an index column compares to a bound. The numbers are btree strategies.
#[derive(Debug, Clone, Copy)]
pub enum Test {
    AtMost = 2,
    Equal = 3,
    AtLeast = 4,
    Above = 5,
}

#[derive(Debug, Clone)]
pub(super) struct IndexColumn {
    /// In the table; 0 for an expression.
    pub number: i16,
    pub base_type: Oid,
    pub collation: Oid,
    /// By strategy, from `Test::AtMost`.
    pub functions: [Oid; 4],
    /// Whether it ascends and compares as the column itself does.
    pub natural: bool,
}

#[derive(Debug, Clone)]
pub struct Index {
    pub oid: Oid,
    pub file: Oid,
    /// A valid btree over all rows and on plain columns: the only kind that `Scan` reads.
    pub scannable: bool,
    pub unique: bool,
    /// Whether it can refuse a row: unique, or an exclusion constraint.
    pub constrains: bool,
    pub deferrable: bool,
    /// Whether it may lack rows that only an older snapshot sees.
    pub unsafe_for_old_snapshots: bool,
    pub(super) table: Oid,
    pub(super) columns: Vec<IndexColumn>,
}

impl Index {
    pub(super) fn describe(index: &Relation, table: &Relation) -> Self {
        // SAFETY: an open index has its pg_index row, and these arrays for each key column.
        unsafe {
            let data = index.data();
            let form = &*data.rd_index;
            let is_btree = index.class().relam == pg_sys::BTREE_AM_OID;
            let describe = |position: usize| {
                let number = *form.indkey.values.as_ptr().add(position);
                let attribute =
                    row::attribute(table.data().rd_att, usize::try_from(number - 1).ok()?)?;
                let ty = super::Type::of(attribute.atttypid);
                let (family, input) =
                    (*data.rd_opfamily.add(position), *data.rd_opcintype.add(position));
                let collation = *data.rd_indcollation.add(position);
                let function = |strategy| {
                    pg_sys::get_opcode(pg_sys::get_opfamily_member(family, input, input, strategy))
                };
                let natural = family == (*ty.cached(pg_sys::TYPECACHE_BTREE_OPFAMILY)).btree_opf
                    && collation == attribute.attcollation
                    && *data.rd_indoption.add(position) as u32 & pg_sys::INDOPTION_DESC == 0;
                Some(IndexColumn {
                    number,
                    base_type: ty.base,
                    collation,
                    functions: [2, 3, 4, 5].map(function),
                    natural,
                })
            };
            let columns: Option<Vec<_>> =
                is_btree.then(|| (0..form.indnkeyatts as usize).map(describe).collect()).flatten();
            Self {
                oid: index.oid(),
                file: index.file(),
                scannable: form.indisvalid
                    && columns.is_some()
                    && pg_sys::RelationGetIndexPredicate(index.0).is_null(),
                unique: form.indisunique,
                constrains: form.indisunique || form.indisexclusion,
                deferrable: !form.indimmediate,
                unsafe_for_old_snapshots: form.indcheckxmin,
                table: table.oid(),
                columns: columns.unwrap_or_default(),
            }
        }
    }

    /// For each of the index's columns, its place among `columns`; `None` if one is not there.
    pub fn places_in(&self, columns: &[&Column]) -> Option<Vec<usize>> {
        self.columns
            .iter()
            .map(|indexed| columns.iter().position(|column| column.number == indexed.number))
            .collect()
    }

    pub fn covers(&self, column: &Column) -> bool {
        self.columns.iter().any(|indexed| indexed.number == column.number)
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn is_natural(&self) -> bool {
        self.columns.iter().all(|column| column.natural)
    }

    /// Whether it starts with these columns, each in its natural order.
    pub fn leads_with(&self, columns: &[&Column]) -> bool {
        let matches = |(indexed, column): (&IndexColumn, &&Column)| {
            indexed.natural && indexed.number == column.number
        };
        self.scannable
            && self.columns.len() >= columns.len()
            && self.columns.iter().zip(columns).all(matches)
    }
}
