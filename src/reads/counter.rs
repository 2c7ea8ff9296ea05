//! Counts unread messages through the index on (owner, peer, id).
//!
//! The planner cannot know that watermarks lie near the end of their threads. Where one user has most
//! of the messages, it would read them all.

use crate::pg::access::Privilege;
use crate::pg::{Column, Lock, Scan, Snapshot, Test, Type, Value};
use crate::tracking::{Leaf, Table, Unread};

/// For one partition.
pub struct Counter<'a> {
    leaf: &'a Leaf,
    scan: Scan<'a>,
    peer: Type,
    id: Type,
    inbound: Option<Column>,
}

impl<'a> Counter<'a> {
    /// `None` if an index is missing, or the executor would refuse the caller. It ignores policies.
    pub fn for_each_leaf(
        table: &'a Table,
        unread: &Unread,
        snapshot: &'a Snapshot,
    ) -> Option<Vec<Self>> {
        let layout = &table.layout;
        let named = layout.all.iter().filter(|column| {
            [&unread.peer, &unread.id]
                .into_iter()
                .chain(&unread.inbound)
                .any(|name| *name == column.name)
        });
        if !table
            .caller_may(Privilege::Select, named.chain(&layout.owner).chain(&layout.soft_delete))
        {
            return None;
        }
        table.leaves.iter().map(|leaf| Self::open(leaf, unread, snapshot)).collect()
    }

    fn open(leaf: &'a Leaf, unread: &Unread, snapshot: &'a Snapshot) -> Option<Self> {
        let column = |name: &String| leaf.layout.column(name);
        let peer = column(&unread.peer).ok()?;
        let id = column(&unread.id).ok().filter(|id| id.ty.is_integer())?;
        let inbound = unread.inbound.as_ref().map(column).transpose().ok()?;
        let columns = [leaf.layout.owner.as_ref()?, &peer, &id];
        let mut usable = leaf.indexes.iter().filter(|index| !index.unsafe_for_old_snapshots);
        let scan =
            Scan::open(usable.find(|index| index.leads_with(&columns))?, snapshot, Lock::Held);
        Some(Self { leaf, scan, peer: peer.ty, id: id.ty, inbound })
    }

    /// `None` if the columns can hold no such message. An integer peer may have any width.
    pub fn count(&mut self, owner: Value<'a>, peer: Value<'a>, watermark: i64) -> Option<i64> {
        let peer =
            if self.peer.is_integer() { Value::integer(peer.as_int(), self.peer)? } else { peer };
        let watermark = Value::integer(watermark, self.id)?;
        self.scan.seek([
            (0, Test::Equal, owner),
            (1, Test::Equal, peer),
            (2, Test::Above, watermark),
        ]);
        let mut count = 0;
        while let Some(row) = self.scan.next_row() {
            let is_inbound =
                self.inbound.iter().all(|column| row.get(column).is_some_and(Value::as_bool));
            count += i64::from(is_inbound && !self.leaf.layout.is_deleted(&row));
        }
        Some(count)
    }
}
