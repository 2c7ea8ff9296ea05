//! Which of a table's rows reach a user.

use pg::{Oid, Row, Value};

use crate::model::Layout;

/// A value of an owner column.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    /// The column's place among the table's owner columns.
    pub place: usize,
    pub value: Value<'a>,
    pub collation: Oid,
    /// What its history is filed under.
    pub hash: i64,
}

impl Owner<'_> {
    pub fn is(&self, other: Option<Value>) -> bool {
        self.value.equals(other, self.collation)
    }
}

pub enum Scope<'a> {
    /// The table goes to everyone.
    Everything,
    /// The rows of these owners. There are none if no owner column can hold the user's id.
    Owners(Vec<Owner<'a>>),
}

impl<'a> Scope<'a> {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Owners(owners) if owners.is_empty())
    }

    /// The user, as the first owner column has her.
    pub fn own(&self) -> Option<Owner<'a>> {
        let Self::Owners(owners) = self else { return None };
        owners.iter().find(|owner| owner.place == 0).copied()
    }

    pub fn reaches(&self, layout: &Layout, row: &Row) -> bool {
        let Self::Owners(owners) = self else { return true };
        let columns = layout.audience.owners();
        owners.iter().any(|owner| owner.is(row.get(&columns[owner.place])))
    }
}
