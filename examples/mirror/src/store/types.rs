//! What is known of columns' types beyond the resets: a column can come, or change its type, with none.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::{fmt, mem};

use crate::page::Layout;

/// A column got a value that its recorded type cannot have.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Misfit {
    pub table: String,
    pub column: String,
    pub postgres_type: String,
}

impl fmt::Display for Misfit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { column, postgres_type, .. } = self;
        write!(out, "a value does not fit the column {column:?} of type {postgres_type}")
    }
}

impl Error for Misfit {}

/// It lasts until the mirror has caught up.
#[derive(Default)]
pub struct Types {
    /// The source's answers for the page at hand. None where it had no layout to give.
    layouts: BTreeMap<String, Option<Layout>>,
    wanted: BTreeSet<String>,
    misfits: BTreeSet<Misfit>,
}

impl Types {
    /// The table's current layout. If the source has not been asked, the table becomes wanted.
    pub(super) fn layout(&mut self, table: &str) -> Option<Layout> {
        if !self.layouts.contains_key(table) {
            self.wanted.insert(table.into());
        }
        self.layouts.get(table)?.clone()
    }

    pub(super) fn take_wanted(&mut self) -> BTreeSet<String> {
        mem::take(&mut self.wanted)
    }

    pub fn learn(&mut self, table: String, layout: Option<Layout>) {
        self.layouts.insert(table, layout);
    }

    /// A later page may have columns that these lack.
    pub(super) fn forget_layouts(&mut self) {
        self.layouts.clear();
    }

    /// False if it was known already.
    pub(super) fn distrust(&mut self, misfit: &Misfit) -> bool {
        self.misfits.insert(misfit.clone())
    }

    /// None for a type that has had a misfit. The column then takes any value, so downloads cannot loop.
    pub(super) fn trusted(
        &self,
        table: &str,
        column: &str,
        postgres_type: String,
    ) -> Option<String> {
        let claim = Misfit { table: table.into(), column: column.into(), postgres_type };
        (!self.misfits.contains(&claim)).then_some(claim.postgres_type)
    }
}
