//! Running a predicate on rows, with the rights that Postgres gives an index's predicate when it
//! maintains the index: those of one role, in a restricted operation.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, ExprContext, ExprState, Oid, TupleTableSlot};

use crate::formats::DefaultFormats;
use crate::memory::OwnMemory;
use crate::predicate::with_fixed_settings;
use crate::uses::Uses;
use crate::value::datum_of;
use crate::{Column, Generated, Lock, Predicate, Relation, Type, Value, Watch, access, error};

/// It lasts across transactions, until its table or a function changes, or it is no longer `is_current`.
pub struct Evaluator {
    memory: OwnMemory,
    role: Oid,
    runs_users_code: bool,
    /// If it has a type that can be altered: how many changes the connection had heard of.
    compiled_at: Option<u64>,
    inputs: Vec<Column>,
    state: *mut ExprState,
    context: *mut ExprContext,
    slot: *mut TupleTableSlot,
}

impl Evaluator {
    /// Raises unless the predicate is immutable. The caller has locked its table.
    pub fn new(predicate: &Predicate, role: Oid) -> Self {
        let (table, memory) = (Relation::open(predicate.table, Lock::Held), OwnMemory::new());
        let heard_of = Watch::invalidations();
        let mut inputs = table.columns();
        inputs.retain(|column| predicate.reads(column));
        if let Some(column) = inputs.iter().find(|column| column.generated == Generated::Virtual) {
            error::virtual_column(&column.name);
        }
        // SAFETY: the tree's variables are this table's, and all of it is made in our own context.
        let compile = || unsafe {
            let planned = pg_sys::expression_planner(predicate.tree().cast());
            if pg_sys::contain_mutable_functions(planned.cast()) {
                error::not_immutable();
            }
            let (state, context) =
                (pg_sys::ExecInitExpr(planned, null_mut()), pg_sys::CreateStandaloneExprContext());
            let row_type = pg_sys::CreateTupleDescCopy(table.data().rd_att);
            let slot = pg_sys::MakeSingleTupleTableSlot(row_type, &raw const pg_sys::TTSOpsVirtual);
            (*context).ecxt_scantuple = pg_sys::ExecStoreAllNullTuple(slot);
            (state, context, slot, Uses::of(planned.cast()))
        };
        let (state, context, slot, uses) =
            access::restricted_to(role, || with_fixed_settings(|| memory.enter(compile)));
        let (runs_users_code, compiled_at) =
            (uses.runs_users_code(), uses.types.first().map(|_| heard_of));
        Self { memory, role, runs_users_code, compiled_at, inputs, state, context, slot }
    }

    /// A compiled expression has its own copy of a row type's fields, and of a domain's checks.
    pub fn is_current(&self) -> bool {
        self.compiled_at.is_none_or(|heard_of| heard_of == Watch::invalidations())
    }

    /// Whether the predicate is true of the row that has these values.
    pub fn holds<'v>(&mut self, value_of: impl Fn(&Column) -> Option<Value<'v>>) -> bool {
        for column in &self.inputs {
            let value = value_of(column);
            value.inspect(|it| {
                it.expect(it.ty.base == column.ty.base, "a filter's input of another type")
            });
            // SAFETY: the slot has the table's columns, and the value has this one's type.
            unsafe {
                *(*self.slot).tts_values.add(column.position()) = datum_of(value);
                *(*self.slot).tts_isnull.add(column.position()) = value.is_none();
            }
        }
        // SAFETY: the expression gives a boolean, and reads only the values that have just been set.
        let run = || unsafe {
            let (per_row, mut is_null) = ((*self.context).ecxt_per_tuple_memory, false);
            let result = pg_sys::ExecEvalExprSwitchContext(self.state, self.context, &mut is_null);
            if !(*per_row).isReset {
                pg_sys::MemoryContextReset(per_row);
            }
            !is_null && result.value() as u8 != 0
        };
        // Postgres's own immutable functions need no right, but a few follow the output formats.
        let _formats = DefaultFormats::for_type(Type::TEXT);
        if self.runs_users_code {
            access::restricted_to(self.role, || self.memory.enter(run))
        } else {
            run()
        }
    }
}
