//! Asks the executor whether a table's policies let the caller see a row.
//!
//! The question is a query for one row, which is started once and then asked of row after row. Rows are named
//! by address, because the planner will not use an index on a key whose equality is not leakproof. Selecting
//! `ctid` needs a grant on it, which column grants lack, so a parser hook supplies the two system columns.

use std::cell::OnceCell;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::rc::Rc;

use pgrx::pg_sys::{
    self, ColumnRef, Node, NodeTag, Oid, ParseState, PlanState, ScanState, TupleTableSlot,
};
use rustc_hash::FxHashMap;

use crate::raw::{c_string, node_as, nodes, owned, unwinding};
use crate::{Memory, Plan, Row, Scan, Snapshot, Type, Value, error, heap, missing};

static PARAMETERS: [Oid; 2] = [pg_sys::TIDOID, pg_sys::OIDOID];

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn set_up_parser(state: *mut ParseState, _argument: *mut c_void) {
    // SAFETY: Postgres passes the state of a new parse.
    unsafe {
        missing::setup_parse_fixed_parameters(state, PARAMETERS.as_ptr(), PARAMETERS.len() as i32);
        (*state).p_pre_columnref_hook = Some(system_column);
    }
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn system_column(_in: *mut ParseState, name: *mut ColumnRef) -> *mut Node {
    // SAFETY: our query's references are names, and these two appear only where the table is the
    // first relation.
    unsafe {
        let name = nodes::<pg_sys::String>((*name).fields).next().map(|part| owned(part.sval));
        let (number, ty) = match name.as_deref() {
            Some("row_address") => (pg_sys::SelfItemPointerAttributeNumber, pg_sys::TIDOID),
            Some("row_partition") => (pg_sys::TableOidAttributeNumber, pg_sys::OIDOID),
            _ => return null_mut(),
        };
        pg_sys::makeVar(1, number as i16, ty, -1, Oid::INVALID, 0).cast()
    }
}

/// `table` is quoted and qualified.
pub fn prepare(table: &str) -> Plan {
    let sql = c_string(&format!(
        "SELECT row_address FROM {table} AS candidate
         WHERE row_address OPERATOR(pg_catalog.=) $1 AND row_partition OPERATOR(pg_catalog.=) $2"
    ));
    let (sql, hook, types) = (sql.as_ptr(), Some(set_up_parser as _), PARAMETERS.to_vec());
    let options = pg_sys::CURSOR_OPT_GENERIC_PLAN as i32;
    // SAFETY: it copies the text, and the hook declares these parameters and needs no state.
    unsafe { Plan::kept(types, || pg_sys::SPI_prepare_params(sql, hook, null_mut(), options)) }
}

/// What policies work out once for a statement, they work out once in its life.
pub struct Judge<'m> {
    memory: Memory<'m>,
    running: OnceCell<Query>,
}

impl<'m> Judge<'m> {
    pub fn new(memory: Memory<'m>) -> Self {
        Self { memory, running: OnceCell::new() }
    }

    pub fn has_started(&self) -> bool {
        self.running.get().is_some()
    }

    /// `plan` gives one from `prepare`. The first call can wait for any of the table's partitions and indexes.
    pub fn start(&self, plan: impl FnOnce() -> Rc<Plan>, at: &Snapshot) {
        self.running.get_or_init(|| self.memory.enter(|| at.while_active(|| Query::start(plan()))));
    }

    /// Whether the caller may see the row that a scan of the table, or of one of its partitions, is on.
    pub fn passes(&self, scan: &Scan) -> bool {
        let query = self.running.get().unwrap_or_else(|| error::internal("no policy was started"));
        query.snapshot.while_active(|| query.passes(scan))
    }
}

/// It lives in the memory of its judge.
struct Query {
    _prepared: Rc<Plan>,
    plan: *mut pg_sys::CachedPlan,
    executor: *mut pg_sys::QueryDesc,
    snapshot: Snapshot,
    /// By table or partition, the step of the plan whose filter has all of the policies.
    filters: FxHashMap<Oid, *mut ScanState>,
}

impl Query {
    /// Under the active snapshot.
    fn start(prepared: Rc<Plan>) -> Self {
        // SAFETY: the plan is of one query. It and the executor are released on drop, or by the abort.
        unsafe {
            let snapshot = Snapshot(pg_sys::RegisterSnapshot(pg_sys::GetActiveSnapshot()));
            let plan = prepared.acquire();
            let statement =
                plan.as_ref().and_then(|it| nodes::<pg_sys::PlannedStmt>(it.stmt_list).next());
            let statement = statement.unwrap_or_else(|| error::internal("a query has no plan"));
            let executor = pg_sys::CreateQueryDesc(
                std::ptr::from_ref(statement).cast_mut(),
                c"SELECT the rows that pg_syncfeed may send".as_ptr(),
                snapshot.0,
                null_mut(),
                pg_sys::None_Receiver,
                prepared.parameter_list(&[None, None]),
                null_mut(),
                0,
            );
            pg_sys::ExecutorStart(executor, 0);
            let filters = filters_in((*executor).planstate);
            Self { _prepared: prepared, plan, executor, snapshot, filters }
        }
    }

    fn passes(&self, scan: &Scan) -> bool {
        let slot = scan.filled_slot();
        // SAFETY: the parameters are a tid and an oid, and the first is NULL again before its slot can go.
        // A filter expects a slot of its table, which this one is.
        unsafe {
            let (address, table) = (&raw mut (*slot).tts_tid, (*slot).tts_tableOid);
            let parameters = (*(*self.executor).params).params.as_mut_slice(PARAMETERS.len());
            (parameters[0].value, parameters[0].isnull) = (address.into(), false);
            (parameters[1].value, parameters[1].isnull) = (table.into(), false);
            let passes = match self.filters.get(&table) {
                Some(&step) => passes_filter(step, slot),
                None => self.finds(Value::new(address.into(), Type::of(pg_sys::TIDOID))),
            };
            (*(*self.executor).params).params.as_mut_slice(1)[0].isnull = true;
            passes
        }
    }

    /// Runs the whole plan again.
    ///
    /// # Safety
    /// The parameters are set.
    unsafe fn finds(&self, address: Value) -> bool {
        // SAFETY: the caller's promise. A slot that is not empty holds a row of the query.
        unsafe {
            let top = (*self.executor).planstate;
            Memory::of_context((*(*top).state).es_query_cxt).enter(|| {
                pg_sys::ExecReScan(top);
                let found = pg_sys::ExecProcNode(top);
                let is_row = found
                    .as_ref()
                    .is_some_and(|it| u32::from(it.tts_flags) & pg_sys::TTS_FLAG_EMPTY == 0);
                is_row && Value::same_image(Row::in_slot(found).typed(0, address.ty), Some(address))
            })
        }
    }
}

/// # Safety
/// The slot holds a row of the step's table, and the parameters name it.
unsafe fn passes_filter(step: *mut ScanState, slot: *mut TupleTableSlot) -> bool {
    // SAFETY: the caller's promise. This is what the step does with a row that it has fetched itself.
    unsafe {
        let context = (*step).ps.ps_ExprContext;
        (*context).ecxt_scantuple = slot;
        let passes = pg_sys::ExecQual((*step).ps.qual, context);
        (*context).ecxt_scantuple = null_mut();
        if !(*(*context).ecxt_per_tuple_memory).isReset {
            pg_sys::MemoryContextReset((*context).ecxt_per_tuple_memory);
        }
        passes
    }
}

/// Those scans that give the query's result directly, and test nothing but the address outside their filter.
///
/// # Safety
/// `top` is a plan that has been started.
unsafe fn filters_in(top: *mut PlanState) -> FxHashMap<Oid, *mut ScanState> {
    let mut filters = FxHashMap::default();
    // SAFETY: the caller's promise. Each struct is that of its tag, and both kinds of scan have a table.
    unsafe {
        let steps = match node_as::<pg_sys::AppendState>(top.cast(), NodeTag::T_AppendState) {
            Some(all) => {
                heap::collect((0..all.as_nplans as usize).map(|it| *all.appendplans.add(it)))
            }
            None => vec![top],
        };
        for step in steps {
            let plan = (*step).plan.cast::<Node>();
            let by_address = node_as::<pg_sys::TidScan>(plan, NodeTag::T_TidScan);
            if (*plan).type_ == NodeTag::T_SeqScan
                || by_address.is_some_and(|it| is_ours(it.tidquals))
            {
                let step = step.cast::<ScanState>();
                heap::put(&mut filters, (*(*step).ss_currentRelation).rd_id, step);
            }
        }
    }
    filters
}

/// Whether each of a scan's tests of the address is that of our query. A policy has no such parameter.
///
/// # Safety
/// `tests` is a list of expressions.
unsafe fn is_ours(tests: *const pg_sys::List) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let is_parameter = |operand: &Node| {
            let parameter = node_as::<pg_sys::Param>(operand, NodeTag::T_Param);
            parameter.is_some_and(|it| it.paramkind == pg_sys::ParamKind::PARAM_EXTERN)
        };
        nodes::<Node>(tests).all(|test| {
            let comparison = node_as::<pg_sys::OpExpr>(test, NodeTag::T_OpExpr);
            comparison.is_some_and(|it| nodes(it.args).any(is_parameter))
        })
    }
}

impl Drop for Query {
    fn drop(&mut self) {
        // SAFETY: started by us, under the same resource owner, and ended once.
        let end = || unsafe {
            pg_sys::ExecutorFinish(self.executor);
            pg_sys::ExecutorEnd(self.executor);
            pg_sys::FreeQueryDesc(self.executor);
            pg_sys::ReleaseCachedPlan(self.plan, pg_sys::CurrentResourceOwner);
        };
        if !unwinding() {
            self.snapshot.while_active(end);
        }
    }
}
