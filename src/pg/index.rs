//! What an index covers, and the functions that compare its columns.

use pgrx::pg_sys::{self, Oid};

use crate::raw::{attributes, oids};
use crate::{Column, Lock, Relation, Type};

/// How an index column compares to a bound. The numbers are btree strategies.
#[derive(Debug, Clone, Copy)]
pub enum Test {
    AtMost = 2,
    Equal = 3,
    AtLeast = 4,
    Above = 5,
}

#[derive(Debug, Clone)]
pub(crate) struct IndexColumn {
    /// In the table.
    pub number: i16,
    pub base_type: Oid,
    pub collation: Oid,
    /// By strategy, from `Test::AtMost`.
    pub functions: [Oid; 4],
    /// Whether it ascends and compares as the column itself does.
    pub natural: bool,
}

impl IndexColumn {
    /// `None` for an expression.
    ///
    /// # Safety
    /// The index is a btree on this table, and has a key column at this position.
    unsafe fn describe(index: &Relation, table: &Relation, position: usize) -> Option<Self> {
        // SAFETY: an open index has its pg_index row, and these arrays for each key column.
        unsafe {
            let data = index.data();
            let number = *(*data.rd_index).indkey.values.as_ptr().add(position);
            let attribute = attributes(table.data().rd_att).get((number - 1) as usize)?;
            let ty = Type::of(attribute.atttypid);
            let family = *data.rd_opfamily.add(position);
            let input = *data.rd_opcintype.add(position);
            let collation = *data.rd_indcollation.add(position);
            let operator = |strategy| pg_sys::get_opfamily_member(family, input, input, strategy);
            let functions = [2, 3, 4, 5].map(|strategy| pg_sys::get_opcode(operator(strategy)));
            let natural = family == (*ty.cached(pg_sys::TYPECACHE_BTREE_OPFAMILY)).btree_opf
                && collation == attribute.attcollation
                && *data.rd_indoption.add(position) as u32 & pg_sys::INDOPTION_DESC == 0;
            Some(Self { number, base_type: ty.base, collation, functions, natural })
        }
    }
}

#[derive(Debug, Clone)]
pub struct Index {
    pub file: Oid,
    pub unique: bool,
    /// Whether it serves an exclusion constraint.
    pub excludes: bool,
    pub deferrable: bool,
    /// Whether it may lack rows that only an older snapshot sees.
    pub unsafe_for_old_snapshots: bool,
    // `Scan` trusts the rest.
    pub(crate) oid: Oid,
    pub(crate) table: Oid,
    pub(crate) scannable: bool,
    pub(crate) columns: Vec<IndexColumn>,
}

impl Index {
    /// The caller has locked the table.
    pub fn all_on(table: &Relation) -> Vec<Self> {
        let describe = |oid| {
            // SAFETY: the oid is from the table's list.
            let index = unsafe { Self::describe(&Relation::try_open(oid, Lock::Read)?, table) };
            Self::unlock(oid);
            Some(index)
        };
        // SAFETY: it returns a fresh list of oids.
        unsafe { oids(pg_sys::RelationGetIndexList(table.0)) }
            .into_iter()
            .filter_map(describe)
            .collect()
    }

    /// REINDEX locks a table's indexes one by one. A reader that kept the lock of one, and later wanted that
    /// of another, could deadlock with it. The table's lock keeps them from being dropped.
    pub(crate) fn unlock(index: Oid) {
        // SAFETY: it only warns if the lock is not held.
        unsafe { pg_sys::UnlockRelationOid(index, Lock::Read as i32) }
    }

    /// # Safety
    /// It is an index on this table.
    unsafe fn describe(index: &Relation, table: &Relation) -> Self {
        // SAFETY: an open index has its pg_index row, and that many key columns.
        let (form, columns, is_whole) = unsafe {
            let form = &*index.data().rd_index;
            let describe = |position| IndexColumn::describe(index, table, position);
            let is_btree = index.class().relam == pg_sys::BTREE_AM_OID;
            let columns = is_btree.then(|| (0..form.indnkeyatts as usize).map(describe).collect());
            (form, Option::flatten(columns), pg_sys::RelationGetIndexPredicate(index.0).is_null())
        };
        Self {
            file: index.file(),
            unique: form.indisunique,
            excludes: form.indisexclusion,
            deferrable: !form.indimmediate,
            unsafe_for_old_snapshots: form.indcheckxmin,
            oid: index.oid(),
            table: table.oid(),
            scannable: form.indisvalid && columns.is_some() && is_whole,
            columns: columns.unwrap_or_default(),
        }
    }

    pub fn oid(&self) -> Oid {
        self.oid
    }

    /// A valid btree over all rows and on plain columns: the only kind that `Scan` reads.
    pub fn is_scannable(&self) -> bool {
        self.scannable
    }

    /// For each of the index's columns, its place among `columns`; `None` if one is not there.
    pub fn places_in(&self, columns: &[&Column]) -> Option<Vec<usize>> {
        let place_of = |number| columns.iter().position(|column| column.number == number);
        self.columns.iter().map(|indexed| place_of(indexed.number)).collect()
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Whether it starts with these columns, each in its natural order.
    pub fn leads_with(&self, columns: &[&Column]) -> bool {
        let natural = self.columns.iter().take_while(|indexed| indexed.natural);
        let leading = natural.take(columns.len()).map(|indexed| indexed.number);
        self.scannable && leading.eq(columns.iter().map(|column| column.number))
    }
}
