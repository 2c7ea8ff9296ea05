//! A call as a trigger. Its table comes from Postgres, never from arguments that a user could forge.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use pgrx::pg_sys::{self, HeapTuple, TriggerData};
use pgrx::pg_sys::{TRIGGER_EVENT_INSERT, TRIGGER_EVENT_TRUNCATE, TRIGGER_EVENT_UPDATE};

use crate::error;
use crate::{Call, Field, Memory, Relation, Reply, Row};

pub struct Trigger<'call> {
    data: &'call TriggerData,
    memory: Memory<'call>,
    /// Postgres opened it, and closes it.
    relation: ManuallyDrop<Relation>,
}

impl<'call> Trigger<'call> {
    pub fn of(call: &'call Call) -> Self {
        // SAFETY: the struct of that tag.
        let data = unsafe { call.context::<TriggerData>(pg_sys::NodeTag::T_TriggerData) };
        let data = data.unwrap_or_else(|| error::misused_trigger());
        let relation = ManuallyDrop::new(Relation(data.tg_relation));
        Self { data, memory: call.memory(), relation }
    }

    pub fn relation(&self) -> &Relation {
        &self.relation
    }

    fn is(&self, operation: u32) -> bool {
        self.data.tg_event & pg_sys::TRIGGER_EVENT_OPMASK == operation
    }

    pub fn is_truncate(&self) -> bool {
        self.is(TRIGGER_EVENT_TRUNCATE)
    }

    pub fn is_before(&self) -> bool {
        self.data.tg_event & pg_sys::TRIGGER_EVENT_TIMINGMASK == pg_sys::TRIGGER_EVENT_BEFORE
    }

    fn row(&self, slot: *mut pg_sys::TupleTableSlot) -> Row<'call> {
        if self.data.tg_event & pg_sys::TRIGGER_EVENT_ROW == 0 {
            error::misused_trigger();
        }
        // SAFETY: a row trigger's slots hold their rows for the call.
        unsafe { Row::in_slot(slot) }
    }

    pub fn old_row(&self) -> Option<Row<'call>> {
        (!self.is(TRIGGER_EVENT_INSERT)).then(|| self.row(self.data.tg_trigslot))
    }

    pub fn new_row(&self) -> Option<Row<'call>> {
        let is_insert = self.is(TRIGGER_EVENT_INSERT);
        let slot = if is_insert { self.data.tg_trigslot } else { self.data.tg_newslot };
        (is_insert || self.is(TRIGGER_EVENT_UPDATE)).then(|| self.row(slot))
    }

    fn tuple(&self) -> HeapTuple {
        if self.is(TRIGGER_EVENT_UPDATE) { self.data.tg_newtuple } else { self.data.tg_trigtuple }
    }

    /// Lets the write go ahead as it is. It is also the reply of an AFTER trigger.
    pub fn proceed(&self) -> Reply<'call> {
        Reply(Some(self.tuple().into()), PhantomData)
    }

    pub fn skip_write(&self) -> Reply<'call> {
        Reply(Some(pg_sys::Datum::null()), PhantomData)
    }

    /// Lets the write go ahead with these values replaced. The last edit of a column counts.
    pub fn proceed_with(&self, edits: &[Field]) -> Reply<'call> {
        let row = self.new_row().unwrap_or_else(|| error::misused_trigger());
        let tuple = self.memory.enter(|| row.edited(edits));
        // SAFETY: both are tuples of the table.
        unsafe {
            (*tuple).t_self = (*self.tuple()).t_self;
            (*tuple).t_tableOid = (*self.tuple()).t_tableOid;
            (*(*tuple).t_data).t_ctid = (*(*self.tuple()).t_data).t_ctid;
        }
        Reply(Some(tuple.into()), PhantomData)
    }
}

/// How many triggers are running, one inside the other.
pub fn trigger_depth() -> i32 {
    // SAFETY: it takes no arguments, and ignores its call record.
    unsafe { pg_sys::pg_trigger_depth(std::ptr::null_mut()) }.value() as i32
}
