//! A call as a trigger. Its table comes from Postgres, never from arguments that a user could forge.

use std::mem::ManuallyDrop;

use pgrx::pg_sys;

use super::{Call, Column, Relation, Reply, Row, Value};
use crate::error;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Insert,
    Update,
    Delete,
    Truncate,
}

pub struct Trigger<'a> {
    data: &'a pg_sys::TriggerData,
    /// Postgres opened it, and closes it.
    pub relation: ManuallyDrop<Relation>,
    pub operation: Operation,
    pub is_before: bool,
    for_each_row: bool,
}

impl<'a> Trigger<'a> {
    #[inline]
    pub fn of(call: &'a Call) -> Self {
        let data = call
            .context(pg_sys::NodeTag::T_TriggerData)
            .unwrap_or_else(|| error::misused_trigger());
        // SAFETY: the tag says what it is, and it lasts for the call.
        let data: &pg_sys::TriggerData = unsafe { &*data };
        Self {
            data,
            relation: ManuallyDrop::new(Relation(data.tg_relation)),
            operation: match data.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
                pg_sys::TRIGGER_EVENT_INSERT => Operation::Insert,
                pg_sys::TRIGGER_EVENT_UPDATE => Operation::Update,
                pg_sys::TRIGGER_EVENT_DELETE => Operation::Delete,
                _ => Operation::Truncate,
            },
            is_before: data.tg_event & pg_sys::TRIGGER_EVENT_TIMINGMASK
                == pg_sys::TRIGGER_EVENT_BEFORE,
            for_each_row: data.tg_event & pg_sys::TRIGGER_EVENT_ROW != 0,
        }
    }

    #[inline]
    fn row(&self, slot: *mut pg_sys::TupleTableSlot) -> Row<'a> {
        if !self.for_each_row {
            error::misused_trigger();
        }
        // SAFETY: a row trigger's slots hold their rows for the call.
        unsafe { Row::in_slot(slot) }
    }

    #[inline]
    pub fn old_row(&self) -> Option<Row<'a>> {
        (self.operation != Operation::Insert).then(|| self.row(self.data.tg_trigslot))
    }

    #[inline]
    pub fn new_row(&self) -> Option<Row<'a>> {
        match self.operation {
            Operation::Insert => Some(self.row(self.data.tg_trigslot)),
            Operation::Update => Some(self.row(self.data.tg_newslot)),
            Operation::Delete | Operation::Truncate => None,
        }
    }

    fn tuple(&self) -> pg_sys::HeapTuple {
        if self.operation == Operation::Update {
            self.data.tg_newtuple
        } else {
            self.data.tg_trigtuple
        }
    }

    /// Lets the write go ahead as it is.
    pub fn proceed(&self) -> Reply {
        Reply(Some(self.tuple().into()))
    }

    pub fn skip_write(&self) -> Reply {
        Reply::VOID
    }

    /// Lets the write go ahead with these values replaced. The last edit of a column counts.
    #[inline]
    pub fn proceed_with(&self, edits: &[(&Column, Option<Value>)]) -> Reply {
        let row = self.new_row().unwrap_or_else(|| error::misused_trigger());
        let (mut datums, mut nulls) = row.with_edits(edits);
        // SAFETY: the values are the row's own, or checked against its columns.
        unsafe {
            let tuple = pg_sys::heap_form_tuple(
                self.relation.data().rd_att,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            (*tuple).t_self = (*self.tuple()).t_self;
            (*tuple).t_tableOid = (*self.tuple()).t_tableOid;
            (*(*tuple).t_data).t_ctid = (*(*self.tuple()).t_data).t_ctid;
            Reply(Some(tuple.into()))
        }
    }
}

/// How many triggers are running, one inside the other.
pub fn trigger_depth() -> i32 {
    // SAFETY: it takes no arguments, and ignores its call record.
    unsafe { pg_sys::pg_trigger_depth(std::ptr::null_mut()) }.value() as i32
}
