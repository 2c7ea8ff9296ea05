//! Counts unread messages through the index on (owner, peer, id), or on (peer, id) where the peer is a group.
//!
//! The planner cannot know that watermarks lie near the end of their threads. Where one user has most
//! of the messages, it would read them all.

use pg::{Column, Memory, Scan, Snapshot, Test, Value};

use crate::caller::Owner;
use crate::error::Fault;
use crate::model::{Layout, Leaf, Unread};

/// The columns of a messages table, or of one of its partitions.
pub struct MessageColumns {
    /// `None` where the peer is a group, whose messages are all its members'.
    pub owner: Option<Column>,
    pub peer: Column,
    pub id: Column,
    pub inbound: Option<Column>,
    pub sender: Option<Column>,
}

impl MessageColumns {
    /// `owner` is the place of the owner column that says whose the messages are.
    pub fn new(layout: &Layout, unread: &Unread, owner: usize) -> Result<Self, Fault> {
        let optional =
            |name: &Option<String>| name.as_ref().map(|it| layout.column(it)).transpose();
        let owner = layout.audience.owners().get(owner).filter(|owner| owner.groups.is_none());
        Ok(Self {
            owner: owner.map(|owner| owner.column.clone()),
            peer: layout.column(&unread.peer)?,
            id: layout.column(&unread.id)?,
            inbound: optional(&unread.inbound)?,
            sender: optional(&unread.sender)?,
        })
    }

    /// A peer as the column has it, if it can. An integer may have any width.
    pub fn as_peer<'v>(&self, peer: Value<'v>) -> Option<Value<'v>> {
        let ty = self.peer.ty;
        if ty.is_integer() { Value::integer(peer.as_int(), ty) } else { Some(peer) }
    }
}

/// The user, as the owner column and the sender column of messages have her.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub owner: Option<Value<'a>>,
    pub sender: Option<Owner<'a>>,
}

/// For one partition. It checks no grants, and ignores policies.
pub struct Counter<'a> {
    leaf: &'a Leaf,
    scan: Scan<'a>,
    columns: MessageColumns,
}

impl<'a> Counter<'a> {
    /// `None` if the index is missing.
    pub fn open(
        memory: Memory<'a>,
        leaf: &'a Leaf,
        columns: MessageColumns,
        at: &'a Snapshot,
    ) -> Option<Self> {
        let is_flag = |column: &Column| column.ty.kind() == pg::Kind::Bool;
        let fit = columns.id.ty.is_integer() && columns.inbound.iter().all(is_flag);
        let leading = Vec::from_iter(columns.owner.iter().chain([&columns.peer, &columns.id]));
        let mut usable = leaf.indexes.iter().filter(|index| fit && !index.unsafe_for_old_snapshots);
        let scan = Scan::open(memory, usable.find(|index| index.leads_with(&leading))?, at);
        Some(Self { leaf, scan, columns })
    }

    /// `None` if the columns can hold no such message.
    pub fn count(&mut self, reader: Reader<'a>, peer: Value<'a>, watermark: i64) -> Option<i64> {
        let MessageColumns { owner, id, inbound, sender, .. } = &self.columns;
        let owner = if owner.is_some() { Some((Test::Equal, reader.owner?)) } else { None };
        let (peer, above) = (self.columns.as_peer(peer)?, Value::integer(watermark, id.ty)?);
        let tests = owner.into_iter().chain([(Test::Equal, peer), (Test::Above, above)]);
        self.scan.seek(tests.enumerate().map(|(position, (test, value))| (position, test, value)));
        let mut count = 0;
        while let Some(row) = self.scan.next_row() {
            let is_inbound = inbound.iter().all(|flag| row.get(flag).is_some_and(Value::as_bool));
            let is_own =
                sender.iter().zip(reader.sender).any(|(column, her)| her.is(row.get(column)));
            count += i64::from(is_inbound && !is_own && !self.leaf.layout.is_deleted(&row));
        }
        Some(count)
    }
}
