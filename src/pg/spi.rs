//! Running SQL. pgrx's own wrapper takes a transaction id, which a standby and a poll must not.

use std::cell::RefCell;
use std::ffi::c_char;
use std::ptr::null_mut;
use std::rc::Rc;

use pgrx::pg_sys::{self, Datum};
use rustc_hash::FxHashMap;

use super::{Oid, Row, Type, Value, c_string, unwinding};
use crate::error;

/// A prepared statement, kept across transactions.
pub struct Plan {
    pub(super) plan: pg_sys::SPIPlanPtr,
    pub(super) parameters: Vec<Oid>,
}

impl Drop for Plan {
    fn drop(&mut self) {
        if !unwinding() {
            // SAFETY: kept by us, and not running: whoever runs it holds a reference.
            unsafe { pg_sys::SPI_freeplan(self.plan) };
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// As a statement of its own, with a new snapshot.
    Statement,
    /// Read-only, under the active snapshot.
    ActiveSnapshot,
    /// As a statement whose AFTER triggers wait for the end of `with_triggers_at_end`.
    TriggersAtEnd,
}

/// Runs `work` connected to SPI, but in the caller's memory, so that what it makes outlives it.
pub(super) fn connected<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: finished below, or by the abort.
    unsafe {
        let memory = pg_sys::CurrentMemoryContext;
        pg_sys::SPI_connect();
        pg_sys::CurrentMemoryContext = memory;
        let result = work();
        pg_sys::SPI_finish();
        result
    }
}

impl Plan {
    /// Parameters are declared without their domains, which assignment then checks.
    pub fn new(sql: &str, parameters: impl IntoIterator<Item = Type>) -> Self {
        let mut parameters: Vec<Oid> = parameters.into_iter().map(|ty| ty.base).collect();
        let sql = c_string(sql);
        // SAFETY: it copies its arguments, and raises on bad SQL.
        let plan = connected(|| unsafe {
            let generic = pg_sys::CURSOR_OPT_GENERIC_PLAN as i32;
            let plan = pg_sys::SPI_prepare_cursor(
                sql.as_ptr(),
                parameters.len() as i32,
                parameters.as_mut_ptr(),
                generic,
            );
            pg_sys::SPI_keepplan(plan);
            plan
        });
        Self { plan, parameters }
    }

    /// Calls `visit` on each row of the result, and returns how many rows were processed.
    pub fn run(&self, mode: Mode, arguments: &[Option<Value>], mut visit: impl FnMut(Row)) -> u64 {
        let fits =
            |(value, &ty): (&Option<Value>, &Oid)| value.is_none_or(|value| value.ty.base == ty);
        if arguments.len() != self.parameters.len()
            || !arguments.iter().zip(&self.parameters).all(fits)
        {
            error::mismatched_install();
        }
        // SAFETY: the arguments have the plan's types, and the result lives until SPI_finish.
        connected(|| unsafe {
            let memory = pg_sys::CurrentMemoryContext;
            let status = self.start(mode, arguments);
            pg_sys::CurrentMemoryContext = memory;
            if status < 0 {
                error::mismatched_install();
            }
            let processed = pg_sys::SPI_processed;
            if let Some(table) = pg_sys::SPI_tuptable.as_ref() {
                let width = (*table.tupdesc).natts as usize;
                let (mut datums, mut nulls) = (vec![Datum::null(); width], vec![false; width]);
                for index in 0..table.numvals as usize {
                    super::session::check_interrupts();
                    pg_sys::heap_deform_tuple(
                        *table.vals.add(index),
                        table.tupdesc,
                        datums.as_mut_ptr(),
                        nulls.as_mut_ptr(),
                    );
                    visit(Row::new(table.tupdesc, &datums, &nulls));
                }
            }
            processed
        })
    }

    /// # Safety
    /// SPI is connected, and the arguments have the plan's types.
    unsafe fn start(&self, mode: Mode, arguments: &[Option<Value>]) -> i32 {
        let datum = |value: &Option<Value>| value.map_or(Datum::null(), |value| value.datum);
        // SAFETY: the caller's promise. Only the second way serves a plan with a parser hook, and
        // only the first can hold triggers back.
        unsafe {
            if mode == Mode::TriggersAtEnd {
                let mut datums: Vec<Datum> = arguments.iter().map(datum).collect();
                let nulls: Vec<c_char> = arguments
                    .iter()
                    .map(|value| if value.is_some() { b' ' } else { b'n' } as c_char)
                    .collect();
                return pg_sys::SPI_execute_snapshot(
                    self.plan,
                    datums.as_mut_ptr(),
                    nulls.as_ptr(),
                    null_mut(),
                    null_mut(),
                    false,
                    false,
                    0,
                );
            }
            let list = pg_sys::makeParamList(arguments.len() as i32);
            for (index, (value, &ptype)) in arguments.iter().zip(&self.parameters).enumerate() {
                let parameter = pg_sys::ParamExternData {
                    value: datum(value),
                    isnull: value.is_none(),
                    pflags: 0,
                    ptype,
                };
                (*list).params.as_mut_ptr().add(index).write(parameter);
            }
            pg_sys::SPI_execute_plan_with_paramlist(
                self.plan,
                list,
                mode == Mode::ActiveSnapshot,
                0,
            )
        }
    }

    /// What `read` makes of the last row, if there is one.
    pub fn row<T>(
        &self,
        mode: Mode,
        arguments: &[Option<Value>],
        mut read: impl FnMut(Row) -> T,
    ) -> Option<T> {
        let mut result = None;
        self.run(mode, arguments, |row| result = Some(read(row)));
        result
    }
}

/// Runs a statement once, and returns the text of its first column, if it has a row.
pub fn execute(mode: Mode, sql: &str, arguments: &[Value]) -> Option<String> {
    let (sql, arguments): (_, Vec<_>) = (
        Plan::new(sql, arguments.iter().map(|value| value.ty)),
        arguments.iter().copied().map(Some).collect(),
    );
    // An error must not leak the kept plan.
    let outcome = super::catch(|| {
        sql.row(mode, &arguments, |row| {
            row.at(0).map(|value| super::literal::print(value).into_owned())
        })
    });
    drop(sql);
    outcome.unwrap_or_else(|failure| failure.raise()).flatten()
}

/// Plans by a key of the caller's choice. Clients choose some keys, so the number is bounded.
#[derive(Default)]
pub struct Plans(RefCell<FxHashMap<Vec<u8>, Rc<Plan>>>);

impl Plans {
    const MOST: usize = 64;

    pub fn get(&self, key: &[u8], prepare: impl FnOnce() -> Plan) -> Rc<Plan> {
        if let Some(plan) = self.0.borrow().get(key) {
            return Rc::clone(plan);
        }
        if self.0.borrow().len() >= Self::MOST {
            drop(self.0.take());
        }
        let plan = Rc::new(prepare());
        self.0.borrow_mut().insert(key.to_vec(), Rc::clone(&plan));
        plan
    }
}

/// Runs `work` as one statement for the purposes of AFTER triggers, and so of foreign keys.
pub fn with_triggers_at_end<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the level is closed below, or by the abort. Firing the triggers opens their tables
    // in the executor state, which then closes them.
    unsafe {
        pg_sys::AfterTriggerBeginQuery();
        let result = work();
        pg_sys::CommandCounterIncrement();
        let state = pg_sys::CreateExecutorState();
        pg_sys::AfterTriggerEndQuery(state);
        pg_sys::ExecResetTupleTable((*state).es_tupleTable, false);
        pg_sys::ExecCloseResultRelations(state);
        pg_sys::FreeExecutorState(state);
        result
    }
}
