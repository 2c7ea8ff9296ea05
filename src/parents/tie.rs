//! A link, with the table at each of its ends found.

use pg::{Column, Value, names};

use super::end::EndId;
use crate::error::Fault;
use crate::model::{Entry, Link, LinkState, Registry};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tie {
    pub(super) child: EndId,
    pub(super) parent: EndId,
    /// Whether a child that has an owner is known to have the right one.
    pub is_settled: bool,
}

impl Tie {
    /// `child` is the table that has the link, or is about to.
    pub fn new(registry: &Registry, child: pg::Oid, link: &Link) -> Result<Self, Fault> {
        Ok(Self {
            child: EndId::new(child, &link.reference, &link.owner),
            parent: EndId::new(registry.parent_in(link)?.oid, &link.parent.key, &link.parent.owner),
            is_settled: link.state == LinkState::Ready,
        })
    }

    /// The same, for a link that must be usable.
    pub fn required(registry: &Registry, child: &Entry, link: &Link) -> Self {
        Self::new(registry, child.oid, link).unwrap_or_else(|fault| fault.raise(&child.label))
    }

    pub fn parent_table(&self) -> pg::Oid {
        self.parent.table
    }

    /// A column of the child and its counterpart, if they disagree on which values are equal. A move
    /// could then miss a child.
    pub fn mismatch(&self) -> Option<String> {
        let (parent, child) = (self.parent.open(), self.child.open());
        let pairs = [(child.key(), parent.key()), (child.owner(), parent.owner())];
        let (own, other) = pairs.into_iter().find(|(own, other)| !own.is_like(other))?;
        let describe = |end: EndId, column: &Column| {
            let (table, ty) = (names::of_relation(end.table), names::of_type(column.ty, -1));
            format!("column \"{}\" of \"{table}\" ({ty})", column.name)
        };
        Some(format!(
            "{} and {} differ in type or collation",
            describe(self.child, own),
            describe(self.parent, other)
        ))
    }

    /// Why a child's write fails, if the parent's key has lost its index.
    pub fn lost_key(&self) -> Option<Fault> {
        let parent = self.parent.open();
        let is_lost = parent.leaves().any(|leaf| leaf.unique_index().is_none());
        is_lost.then(|| self.unindexed_key(parent.key()))
    }

    pub(super) fn unindexed_key(&self, key: &Column) -> Fault {
        let problem = format!(
            "column \"{}\" of its parent \"{}\" has no unique index",
            key.name,
            names::of_relation(self.parent.table)
        );
        Fault::new(
            problem,
            "Give that column a primary key or a unique constraint of its own, which is not deferrable. A key of several columns will not do.",
        )
    }

    /// Whether a move finds its children by an index.
    pub fn is_indexed(&self) -> bool {
        self.child.open().leaves().all(|leaf| leaf.index().is_some())
    }

    pub fn stop_parents_writers(&self) {
        self.parent.open().stop_writers();
    }

    pub fn stop_childs_writers(&self) {
        self.child.open().stop_writers();
    }

    /// Whether our triggers notice every write at both ends.
    pub fn is_watched(&self) -> bool {
        let (parent, child) = (self.parent.open(), self.child.open());
        parent.is_stamped() && parent.storage.reports_updates && child.is_stamped()
    }
}

/// Whether both are NULL, or equal as the column compares them.
pub(super) fn are_same(column: &Column, left: Option<Value>, right: Option<Value>) -> bool {
    left.map_or(right.is_none(), |left| left.equals(right, column.collation))
}
