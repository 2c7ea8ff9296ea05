//! A row as it is stored. It is read below the executor, so that a push can tell a row that is missing
//! from one that is not the user's, and can lock one without the right to update it.

use pg::json::write_object;
use pg::{Buffer, Column, Memory, Row, Scan, Snapshot, Strength, Value, session};

use super::destination::{Destination, returned_columns, row_columns};
use crate::error;
use crate::model::{Layout, Leaf, Partitions};

pub struct StoredRow<'m> {
    to: &'m Destination<'m>,
    /// For `row_columns`, or for the first of them.
    values: Vec<Option<Value<'m>>>,
}

impl<'m> StoredRow<'m> {
    /// The result of a statement, which has the `returned_columns`.
    pub fn returned(to: &'m Destination, memory: Memory<'m>, row: Row) -> Self {
        let copy =
            |(place, column): (usize, &Column)| Some(row.typed(place, column.ty)?.copied(memory));
        Self { to, values: returned_columns(&to.table.layout).enumerate().map(copy).collect() }
    }

    pub fn find(
        to: &'m Destination,
        memory: Memory<'m>,
        at: &Snapshot,
        key: &[Value],
    ) -> Option<Self> {
        let partitions = to.table.partitions(to.table.rows_with(key));
        Some(Self::search(to, &partitions, memory, at, key)?.0)
    }

    /// The row as it is now. It is locked if `lock_for` says how, so that nobody can make the owner of
    /// another's row wait.
    pub fn find_locked(
        to: &'m Destination,
        memory: Memory<'m>,
        key: &[Value],
        lock_for: impl Fn(&Self) -> Option<Strength>,
    ) -> Option<Self> {
        let partitions = to.table.partitions(to.table.rows_with(key));
        loop {
            let snapshot = Snapshot::take();
            let (row, mut scan) = Self::search(to, &partitions, memory, &snapshot, key)?;
            let Some(strength) = lock_for(&row) else { return Some(row) };
            session::require_writable("sync_push()");
            if scan.lock(strength) {
                return Some(row);
            } else if Snapshot::is_fixed() {
                error::changed_since_snapshot("the row");
            }
        }
    }

    fn search<'s>(
        to: &'m Destination,
        partitions: &'s Partitions,
        memory: Memory<'m>,
        at: &'s Snapshot,
        key: &[Value<'s>],
    ) -> Option<(Self, Scan<'s>)>
    where
        'm: 's,
    {
        let in_leaf = |leaf: &'s Leaf| {
            let mut scan = leaf.by_key.scan(memory, at, key);
            let row = scan.next_row()?;
            // The index may be on a part of the key.
            let mut parts = leaf.layout.key.iter().zip(key);
            if !parts.all(|(column, pushed)| pushed.equals(row.get(column), column.collation)) {
                return None;
            }
            let copy = |column| Some(scan.value(memory, column)?.copied(memory));
            Some((Self { to, values: row_columns(&leaf.layout).map(copy).collect() }, scan))
        };
        partitions.all_leaves().find_map(in_leaf)
    }

    fn layout(&self) -> &'m Layout {
        &self.to.table.layout
    }

    /// The column is one of the table's, and not of a partition's. NULL for one that was not read.
    pub fn get(&self, column: &Column) -> Option<Value<'m>> {
        *self.values.get(self.to.slot_of(column)?)?
    }

    pub fn key(&self) -> Vec<Value<'m>> {
        self.layout().key.iter().filter_map(|column| self.get(column)).collect()
    }

    /// The value of the soft-delete column, if it says that the row is deleted.
    pub fn deletion(&self) -> Option<Value<'m>> {
        let value = self.get(self.layout().soft_delete.as_ref()?);
        value.filter(|_| Layout::means_deleted(value))
    }

    pub fn is_filtered_out(&self) -> bool {
        self.layout().filter.as_ref().is_some_and(|filter| !filter.passes(|it| self.get(it)))
    }

    pub fn is_deleted(&self) -> bool {
        self.deletion().is_some() || self.is_filtered_out()
    }

    /// As the feed gives it.
    pub fn write_json(&self, out: &mut Buffer) {
        let Layout { published, numbers, .. } = self.layout();
        write_object(out, published, *numbers, |place, _| self.values[place]);
    }
}
