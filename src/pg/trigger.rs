//! A call as a trigger. Its table comes from Postgres, never from arguments that a user could forge.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, ExprState, HeapTuple, TriggerData};
use pgrx::pg_sys::{TRIGGER_EVENT_INSERT, TRIGGER_EVENT_TRUNCATE, TRIGGER_EVENT_UPDATE};

use crate::error;
use crate::{Call, Column, Field, Memory, Relation, Reply, Row, Value};

/// The expressions of a table's generated columns, by position. NULL until one is first needed.
#[derive(Clone, Copy)]
struct Expressions {
    context: *mut pg_sys::ExprContext,
    compiled: *mut *mut ExprState,
}

pub struct Trigger<'call> {
    data: &'call TriggerData,
    memory: Memory<'call>,
    /// It lasts for the statement, and serves one table.
    function: *mut pg_sys::FmgrInfo,
    /// Postgres opened it, and closes it.
    relation: ManuallyDrop<Relation>,
}

impl<'call> Trigger<'call> {
    pub fn of(call: &'call Call) -> Self {
        // SAFETY: the struct of that tag.
        let data = unsafe { call.context::<TriggerData>(pg_sys::NodeTag::T_TriggerData) };
        let data = data.unwrap_or_else(|| error::misused_trigger());
        let relation = ManuallyDrop::new(Relation(data.tg_relation));
        Self { data, memory: call.memory(), function: call.function(), relation }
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

    /// Takes FOR UPDATE on the row that is about to be updated, as a change of its key would.
    pub fn lock_as_for_new_key(&self) {
        if !self.is_before() || !self.is(TRIGGER_EVENT_UPDATE) || !self.relation.stores_rows() {
            error::misused_trigger();
        }
        // SAFETY: Postgres has locked the old row, so it is there. If an earlier trigger has replaced it,
        // the statement is about to fail.
        unsafe {
            let slot = pg_sys::table_slot_create(self.relation.0, null_mut());
            let mode = pg_sys::LockTupleMode::LockTupleExclusive;
            self.relation.lock_row((*self.data.tg_trigtuple).t_self, mode, true, slot);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }

    /// Whether an UPDATE gives a generated column a new value even if none of its inputs changes, as
    /// it does after a function in its expression has been replaced.
    pub fn recomputes(&self, column: &Column) -> bool {
        let Some(old) = self.old_row() else { return false };
        let stored = old.get(column);
        // SAFETY: the old row is in its slot, and `get` has checked the column against it.
        unsafe {
            let Expressions { context, compiled } = *self.expressions();
            let expression = &mut *compiled.add(column.position());
            if expression.is_null() {
                let compile = || {
                    let tree = self.relation.generation_of(column).cast();
                    pg_sys::ExecInitExpr(pg_sys::expression_planner(tree), null_mut())
                };
                *expression = Memory::of_function(self.function).enter(compile);
            }
            (*context).ecxt_scantuple = self.data.tg_trigslot;
            let mut is_null = false;
            let datum = pg_sys::ExecEvalExpr(*expression, context, &mut is_null);
            let computed = (!is_null).then(|| Value::new(datum, column.ty));
            let differs = !Value::same_image(stored, computed);
            pg_sys::ReScanExprContext(context);
            differs
        }
    }

    /// Compiling an expression costs more than the rest of a write, so the statement keeps them.
    fn expressions(&self) -> *mut Expressions {
        // SAFETY: `fn_extra` is ours, and all that it points to is in the function's own memory.
        unsafe {
            if (*self.function).fn_extra.is_null() {
                Memory::of_function(self.function).enter(|| {
                    let count = (*self.relation.data().rd_att).natts as usize;
                    let compiled = pg_sys::palloc0(count * size_of::<*mut ExprState>()).cast();
                    let new = pg_sys::palloc(size_of::<Expressions>()).cast::<Expressions>();
                    new.write(Expressions {
                        context: pg_sys::CreateStandaloneExprContext(),
                        compiled,
                    });
                    (*self.function).fn_extra = new.cast();
                });
            }
            (*self.function).fn_extra.cast()
        }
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
    unsafe { pg_sys::pg_trigger_depth(null_mut()) }.value() as i32
}
