//! Running SQL. pgrx's own wrapper takes a transaction id, which a standby and a poll must not.

use std::cell::{Cell, RefCell};
use std::ptr::null_mut;
use std::rc::Rc;

use pgrx::pg_sys::{
    self, Datum, Oid, SPI_execute_snapshot, SPIExecuteOptions, SPIPlanPtr, heap_deform_tuple,
};
use rustc_hash::FxHashMap;

use crate::raw::{c_string, unwinding};
use crate::receiver::Receiver;
use crate::value::{Value, datum_of};
use crate::{Memory, Row, Snapshot, Type, catch, error, literal, session};

/// A prepared statement, kept across transactions.
pub struct Plan {
    plan: SPIPlanPtr,
    parameters: Vec<Oid>,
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
    /// As the action of a foreign key: the same, but under a fixed snapshot it also finds newer rows,
    /// and fails on them with 40001.
    Cascade,
}

thread_local! {
    static RUNNING: Cell<u32> = const { Cell::new(0) };
}

/// It counts as one running plan for as long as it lives.
struct Running;

impl Running {
    fn start() -> Self {
        RUNNING.set(RUNNING.get() + 1);
        Self
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.set(RUNNING.get() - 1);
    }
}

/// Whether the caller is inside `Plan::run`.
pub fn is_running_a_plan() -> bool {
    RUNNING.get() > 0
}

/// Runs `work` connected to SPI. It gets the caller's memory, since SPI's own goes at the end.
fn connected<T>(work: impl FnOnce(Memory) -> T) -> T {
    // SAFETY: finished below, or by the abort.
    Memory::briefly(|memory| unsafe {
        pg_sys::SPI_connect();
        let result = memory.enter(|| work(memory));
        pg_sys::SPI_finish();
        result
    })
}

impl Plan {
    /// Parameters are declared without their domains, which assignment then checks.
    pub fn new(sql: &str, parameters: impl IntoIterator<Item = Type>) -> Self {
        Self::with_options(sql, parameters, pg_sys::CURSOR_OPT_GENERIC_PLAN)
    }

    /// The same for a statement whose best plan depends on its arguments. Postgres then chooses when to
    /// plan it again.
    pub fn adaptive(sql: &str, parameters: impl IntoIterator<Item = Type>) -> Self {
        Self::with_options(sql, parameters, 0)
    }

    /// The same for one that is planned for each run, and so locks only the partitions that its arguments name.
    pub fn planned_anew(sql: &str, parameters: impl IntoIterator<Item = Type>) -> Self {
        Self::with_options(sql, parameters, pg_sys::CURSOR_OPT_CUSTOM_PLAN)
    }

    fn with_options(sql: &str, parameters: impl IntoIterator<Item = Type>, options: u32) -> Self {
        let mut types: Vec<Oid> = parameters.into_iter().map(|ty| ty.base).collect();
        let sql = c_string(sql);
        let (text, count, first) = (sql.as_ptr(), types.len() as i32, types.as_mut_ptr());
        // SAFETY: it copies its arguments, and raises on bad SQL.
        unsafe {
            Self::kept(types, || pg_sys::SPI_prepare_cursor(text, count, first, options as i32))
        }
    }

    /// # Safety
    /// `prepare` gives a new plan with these parameters.
    pub(crate) unsafe fn kept(types: Vec<Oid>, prepare: impl FnOnce() -> SPIPlanPtr) -> Self {
        connected(|_| {
            let plan = prepare();
            // SAFETY: the caller's promise.
            unsafe { pg_sys::SPI_keepplan(plan) };
            Self { plan, parameters: types }
        })
    }

    /// If not, Postgres would parse its text again, in which a type or an operator may have an old name.
    fn is_current(&self) -> bool {
        // SAFETY: the plan is kept.
        unsafe { pg_sys::SPI_plan_is_valid(self.plan) }
    }

    /// The generic plan, with its tables locked. The current resource owner holds it until it is released.
    pub(crate) fn acquire(&self) -> *mut pg_sys::CachedPlan {
        // SAFETY: the plan is kept, and SPI is connected.
        connected(|_| unsafe { pg_sys::SPI_plan_get_cached_plan(self.plan) })
    }

    /// Calls `read` on each row of the result, and returns what it makes of the last.
    pub fn run<T>(
        &self,
        mode: Mode,
        arguments: &[Option<Value>],
        mut read: impl FnMut(Row) -> T,
    ) -> Option<T> {
        self.require_fit(arguments);
        let _running = Running::start();
        // SAFETY: the arguments have the plan's types, and the result lives until SPI_finish.
        connected(|memory| unsafe {
            require_success(memory.enter(|| self.start(mode, arguments)));
            let table = pg_sys::SPI_tuptable.as_ref()?;
            let (description, width) = (table.tupdesc, (*table.tupdesc).natts as usize);
            let (mut datums, mut nulls) = (vec![Datum::null(); width], vec![false; width]);
            let mut last = None;
            for tuple in (0..table.numvals as usize).map(|index| *table.vals.add(index)) {
                session::check_interrupts();
                heap_deform_tuple(tuple, description, datums.as_mut_ptr(), nulls.as_mut_ptr());
                last = Some(read(Row { description, datums: &datums, nulls: &nulls }));
            }
            last
        })
    }

    /// Runs a query under the active snapshot, and keeps no row. It stops when `visit` returns false.
    pub(crate) fn stream(&self, arguments: &[Option<Value>], mut visit: impl FnMut(Row) -> bool) {
        self.require_fit(arguments);
        let mut receiver = Receiver::new(&mut visit);
        let run = || {
            let (params, dest) = (self.parameter_list(arguments), receiver.as_destination());
            let options = SPIExecuteOptions { params, dest, read_only: true, ..Default::default() };
            // SAFETY: SPI is connected, the arguments have the plan's types, and the receiver outlives this.
            unsafe { pg_sys::SPI_execute_plan_extended(self.plan, &options) }
        };
        require_success(connected(|memory| memory.enter(run)));
    }

    fn require_fit(&self, arguments: &[Option<Value>]) {
        let mut pairs = arguments.iter().zip(&self.parameters);
        let all_fit = pairs.all(|(value, &ty)| value.is_none_or(|value| value.ty.base == ty));
        if arguments.len() != self.parameters.len() || !all_fit {
            error::internal("a statement's arguments do not fit its parameters");
        }
    }

    /// In the current memory context. There is an argument for each parameter.
    pub(crate) fn parameter_list(&self, arguments: &[Option<Value>]) -> pg_sys::ParamListInfo {
        // SAFETY: the list has room for each.
        unsafe {
            let list = pg_sys::makeParamList(arguments.len() as i32);
            for (index, (&argument, &ptype)) in arguments.iter().zip(&self.parameters).enumerate() {
                let (value, isnull) = (datum_of(argument), argument.is_none());
                let pflags = pg_sys::PARAM_FLAG_CONST as u16;
                let parameter = pg_sys::ParamExternData { value, isnull, pflags, ptype };
                (*list).params.as_mut_ptr().add(index).write(parameter);
            }
            list
        }
    }

    /// # Safety
    /// SPI is connected, and the arguments have the plan's types.
    unsafe fn start(&self, mode: Mode, arguments: &[Option<Value>]) -> i32 {
        // SAFETY: the caller's promise. Only the second way serves a plan with a parser hook, and
        // only the first can hold triggers back.
        unsafe {
            if matches!(mode, Mode::TriggersAtEnd | Mode::Cascade) {
                let flag = |value: &Option<Value>| if value.is_some() { b' ' } else { b'n' };
                let mut datums: Vec<Datum> = arguments.iter().copied().map(datum_of).collect();
                let flags: Vec<u8> = arguments.iter().map(flag).collect();
                let (datums, flags) = (datums.as_mut_ptr(), flags.as_ptr() as _);
                let is_checked = mode == Mode::Cascade && Snapshot::is_fixed();
                let snapshots = is_checked.then(|| (Snapshot::take(), Snapshot::latest()));
                let (fixed, latest) = snapshots
                    .as_ref()
                    .map_or((null_mut(), null_mut()), |both| (both.0.0, both.1.0));
                return SPI_execute_snapshot(
                    self.plan, datums, flags, latest, fixed, false, false, 0,
                );
            }
            let (list, read_only) = (self.parameter_list(arguments), mode == Mode::ActiveSnapshot);
            pg_sys::SPI_execute_plan_with_paramlist(self.plan, list, read_only, 0)
        }
    }
}

fn require_success(status: i32) {
    if status < 0 {
        error::internal(&format!("SPI refused a statement, with code {status}"));
    }
}

/// Runs a statement once, and returns the text of its first column, if it has a row.
pub fn execute(mode: Mode, sql: &str, arguments: &[Value]) -> Option<String> {
    let plan = Plan::new(sql, arguments.iter().map(|value| value.ty));
    let arguments: Vec<_> = arguments.iter().copied().map(Some).collect();
    let first_text = |row: Row| row.at(0).map(literal::to_string);
    // An error must not leak the kept plan.
    let outcome = catch(|| plan.run(mode, &arguments, first_text));
    drop(plan);
    outcome.unwrap_or_else(|failure| failure.raise()).flatten()
}

/// Plans by a key of the caller's choice. Clients choose some keys, so the number is bounded.
#[derive(Default)]
pub struct Plans(RefCell<FxHashMap<Vec<u8>, Rc<Plan>>>);

impl Plans {
    const MOST: usize = 64;

    pub fn get(&self, key: &[u8], prepare: impl FnOnce() -> Plan) -> Rc<Plan> {
        if let Some(plan) = self.0.borrow().get(key).filter(|plan| plan.is_current()) {
            return Rc::clone(plan);
        }
        if self.0.borrow().len() >= Self::MOST {
            drop(self.0.take());
        }
        let plan = Rc::new(prepare());
        let replaced = self.0.borrow_mut().insert(key.to_vec(), Rc::clone(&plan));
        drop(replaced);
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
