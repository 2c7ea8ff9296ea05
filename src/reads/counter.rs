//! Counts unread messages through the index on (owner, peer, id).
//!
//! The planner cannot know that watermarks lie near the end of their threads. Where one user has most
//! of the messages, it would read them all.

use pg::{Column, Memory, Scan, Snapshot, Test, Value};

use crate::error::Fault;
use crate::model::{Layout, Leaf, Unread};

/// The columns of a messages table, or of one of its partitions.
pub struct MessageColumns {
    pub peer: Column,
    pub id: Column,
    pub inbound: Option<Column>,
}

impl MessageColumns {
    pub fn new(layout: &Layout, unread: &Unread) -> Result<Self, Fault> {
        let (peer, id) = (layout.column(&unread.peer)?, layout.column(&unread.id)?);
        let inbound = unread.inbound.as_ref().map(|name| layout.column(name)).transpose()?;
        Ok(Self { peer, id, inbound })
    }
}

/// For one partition. It checks no grants, and ignores policies.
pub struct Counter<'a> {
    leaf: &'a Leaf,
    scan: Scan<'a>,
    columns: MessageColumns,
}

impl<'a> Counter<'a> {
    /// `None` if the index is missing.
    pub fn open(memory: Memory<'a>, leaf: &'a Leaf, of: &Unread, at: &'a Snapshot) -> Option<Self> {
        let columns = MessageColumns::new(&leaf.layout, of).ok()?;
        let is_flag = |column: &Column| column.ty.kind() == pg::Kind::Bool;
        let fit = columns.id.ty.is_integer() && columns.inbound.iter().all(is_flag);
        let leading = [leaf.layout.audience.first_owner()?, &columns.peer, &columns.id];
        let mut usable = leaf.indexes.iter().filter(|index| fit && !index.unsafe_for_old_snapshots);
        let scan = Scan::open(memory, usable.find(|index| index.leads_with(&leading))?, at);
        Some(Self { leaf, scan, columns })
    }

    /// `None` if the columns can hold no such message. An integer peer may have any width.
    pub fn count(&mut self, owner: Value<'a>, peer: Value<'a>, watermark: i64) -> Option<i64> {
        let MessageColumns { peer: Column { ty, .. }, id, inbound } = &self.columns;
        let peer = if ty.is_integer() { Value::integer(peer.as_int(), *ty)? } else { peer };
        let above = Value::integer(watermark, id.ty)?;
        self.scan.seek([(0, Test::Equal, owner), (1, Test::Equal, peer), (2, Test::Above, above)]);
        let mut count = 0;
        while let Some(row) = self.scan.next_row() {
            let is_inbound = inbound.iter().all(|flag| row.get(flag).is_some_and(Value::as_bool));
            count += i64::from(is_inbound && !self.leaf.layout.is_deleted(&row));
        }
        Some(count)
    }
}
