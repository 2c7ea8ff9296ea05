//! Runs CREATE INDEX CONCURRENTLY in a background worker, since a procedure cannot run it itself.
//!
//! The build waits for every older snapshot, so the caller commits before each wait. The worker has
//! the caller's rights and no more, and ends when the caller detaches from their shared memory,
//! however that comes about.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, BackgroundWorkerHandle as Handle, BgwHandleStatus, Datum, NodeTag, Oid};

use crate::raw::{c_string, nodes, owned};
use crate::{Call, Failure, Scratch, Snapshot, catch, failure, finally};
use crate::{error, session, time};

const TRY_AGAIN: &str =
    "The table is still writable. Remove the cause, then run the same CALL again.";

/// A caller that has an older library starts a worker that has this one, so the layout never changes.
#[repr(C)]
struct Job {
    database: Oid,
    login: Oid,
    role: Oid,
    maintenance_work_mem: i32,
    statement: [c_char; 8192],
    finished: bool,
    error_code: i32,
    error_message: [c_char; 1024],
}

/// A segment's contents. Release 0.1.0 makes one that holds only the job.
#[repr(C)]
struct Shared {
    job: Job,
    /// The caller's, for the sake of event triggers. The statement qualifies its names.
    search_path: [c_char; 8192],
}

fn store(buffer: &mut [c_char], text: &str) {
    let text = &text[..text.floor_char_boundary(buffer.len() - 1)];
    buffer.iter_mut().zip(text.bytes().chain([0])).for_each(|(slot, byte)| *slot = byte as c_char);
}

unsafe extern "C-unwind" fn stop_worker(_: *mut pg_sys::dsm_segment, handle: Datum) {
    // Unguarded, because this also runs during process exit. Detaching holds interrupts off.
    unsafe extern "C" {
        fn TerminateBackgroundWorker(handle: *mut Handle);
        fn WaitForBackgroundWorkerShutdown(handle: *mut Handle) -> BgwHandleStatus::Type;
        fn pfree(pointer: *mut std::ffi::c_void);
    }
    // SAFETY: the handle is in TopMemoryContext, and this runs once.
    unsafe {
        TerminateBackgroundWorker(handle.cast_mut_ptr());
        WaitForBackgroundWorkerShutdown(handle.cast_mut_ptr());
        pfree(handle.cast_mut_ptr());
    }
}

/// Commits, runs the statement, and calls `tick` with the worker's pid about once a second.
pub fn build_index(call: &Call, statement: &str, tick: impl Fn(i32)) {
    // SAFETY: the struct of that tag.
    let context = unsafe { call.context::<pg_sys::CallContext>(NodeTag::T_CallContext) };
    if context.is_none_or(|context| context.atomic) {
        error::cannot_commit();
    }
    // SAFETY: the segment is pinned so that it survives commits, and detached on every way out.
    // The worker writes to the job only before it exits.
    unsafe {
        pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32);
        let segment = pg_sys::dsm_create(size_of::<Shared>(), 0);
        pg_sys::dsm_pin_mapping(segment);
        let shared = pg_sys::dsm_segment_address(segment).cast::<Shared>();
        shared.write_bytes(0, 1);
        let job = &raw mut (*shared).job;
        (*job).database = session::database();
        (*job).login = pg_sys::GetAuthenticatedUserId();
        (*job).role = pg_sys::GetUserId();
        (*job).maintenance_work_mem = pg_sys::maintenance_work_mem;
        store(&mut (*shared).search_path, &owned(pg_sys::namespace_search_path));
        store(&mut (*job).statement, statement);

        let work = || {
            wait_for(launch(segment), Scratch::new(call.memory()), tick);
            let message = owned((*job).error_message.as_ptr());
            match ((*job).finished, (*job).error_code) {
                (false, _) => error::worker_vanished(),
                (true, 0) => {}
                (true, code) => Failure::with_code(code, message).hint(TRY_AGAIN).raise(),
            }
        };
        finally(work, || pg_sys::dsm_detach(segment));
        pg_sys::SPI_finish();
    }
}

/// # Safety
/// The segment holds a job.
unsafe fn launch(segment: *mut pg_sys::dsm_segment) -> *mut Handle {
    // SAFETY: the handle must outlive any transaction, because `stop_worker` uses it.
    unsafe {
        let mut worker = pg_sys::BackgroundWorker {
            bgw_flags: (pg_sys::BGWORKER_SHMEM_ACCESS
                | pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION) as i32,
            bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_RecoveryFinished,
            bgw_restart_time: pg_sys::BGW_NEVER_RESTART,
            bgw_main_arg: pg_sys::dsm_segment_handle(segment).into(),
            bgw_notify_pid: pg_sys::MyProcPid,
            ..Default::default()
        };
        store(&mut worker.bgw_name, "pg_syncfeed index build");
        store(&mut worker.bgw_type, "pg_syncfeed index build");
        store(&mut worker.bgw_library_name, "$libdir/pg_syncfeed");
        store(&mut worker.bgw_function_name, "syncfeed_index_worker");
        let mut handle = null_mut();
        let memory = pg_sys::MemoryContextSwitchTo(pg_sys::TopMemoryContext);
        let registered = pg_sys::RegisterDynamicBackgroundWorker(&mut worker, &mut handle);
        pg_sys::MemoryContextSwitchTo(memory);
        if !registered {
            error::no_worker_slot();
        }
        pg_sys::on_dsm_detach(segment, Some(stop_worker), handle.into());
        handle
    }
}

/// # Safety
/// SPI is connected in non-atomic mode.
unsafe fn wait_for(handle: *mut Handle, mut scratch: Scratch, tick: impl Fn(i32)) {
    const TICK_MICROSECONDS: i64 = 1_000_000;
    let mut next_tick = time::now() + TICK_MICROSECONDS;
    // SAFETY: the caller's promise. The postmaster sets our latch when the worker starts or stops.
    unsafe {
        loop {
            pg_sys::SPI_commit();
            let mut pid = 0;
            match pg_sys::GetBackgroundWorkerPid(handle, &mut pid) {
                BgwHandleStatus::BGWH_STOPPED => return,
                BgwHandleStatus::BGWH_STARTED if time::now() >= next_tick => {
                    next_tick = time::now() + TICK_MICROSECONDS;
                    scratch.run(|_| Snapshot::take().while_active(|| tick(pid)));
                    continue;
                }
                _ => {}
            }
            let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
            pg_sys::WaitLatch(pg_sys::MyLatch, events as i32, 250, pg_sys::PG_WAIT_EXTENSION);
            pg_sys::ResetLatch(pg_sys::MyLatch);
            session::check_connection();
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn syncfeed_index_worker(segment: Datum) {
    unsafe extern "C-unwind" {
        fn die(signal: i32);
        #[cfg_attr(feature = "pg18", link_name = "pqsignal_be")]
        fn pqsignal(signal: i32, handler: unsafe extern "C-unwind" fn(i32));
    }
    // SAFETY: Postgres calls this as a worker's main function, with the handle of a job's segment.
    // Attaching fails if the caller has already gone.
    unsafe {
        failure::reporting_failures(|| {
            pqsignal(pg_sys::SIGTERM as i32, die);
            pg_sys::BackgroundWorkerUnblockSignals();
            let segment = pg_sys::dsm_attach(segment.value() as u32);
            if segment.is_null() {
                return;
            }
            let shared = pg_sys::dsm_segment_address(segment).cast::<Shared>();
            let has_path = pg_sys::dsm_segment_map_length(segment) >= size_of::<Shared>();
            let path = has_path.then(|| CStr::from_ptr((&raw const (*shared).search_path).cast()));
            let job = &mut *shared.cast::<Job>();
            pg_sys::BackgroundWorkerInitializeConnectionByOid(job.database, job.login, 0);
            let outcome = catch(|| run(job, path.unwrap_or(c"pg_catalog, pg_temp")));
            job.finished = true;
            if let Err(failure) = outcome {
                job.error_code = failure.code;
                store(&mut job.error_message, &failure.message);
                failure.raise();
            }
        });
    }
}

/// # Safety
/// This is a worker that is connected to the job's database, and in no transaction.
unsafe fn run(job: &Job, search_path: &CStr) {
    use pg_sys::{GucContext::PGC_USERSET, GucSource::PGC_S_SESSION};
    let work_mem = c_string(&job.maintenance_work_mem.to_string());
    let settings = [
        (c"lock_timeout", c"0"),
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        (c"transaction_timeout", c"0"),
        (c"default_transaction_read_only", c"off"),
        (c"search_path", search_path),
        (c"maintenance_work_mem", &*work_mem),
    ];
    // SAFETY: the caller's promise. `store` ended the statement with a NUL.
    unsafe {
        pg_sys::StartTransactionCommand();
        for (name, value) in settings {
            pg_sys::SetConfigOption(name.as_ptr(), value.as_ptr(), PGC_USERSET, PGC_S_SESSION);
        }
        pg_sys::CommitTransactionCommand();
        pg_sys::SetUserIdAndSecContext(job.role, 0);
        create_index(job.statement.as_ptr());
    }
}

/// What a backend does for a top-level utility statement. Event triggers in PL/pgSQL need its portal.
///
/// # Safety
/// This is a worker in no transaction, and `sql` is a C string that outlives it.
unsafe fn create_index(sql: *const c_char) {
    // SAFETY: the parse tree is in TopMemoryContext, because the build commits several times.
    unsafe {
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::StartTransactionCommand();
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, sql);
        pg_sys::debug_query_string = sql;
        pg_sys::CurrentMemoryContext = pg_sys::TopMemoryContext;
        let parsed: Vec<&pg_sys::RawStmt> = nodes(pg_sys::pg_parse_query(sql)).collect();
        let mut planned = pg_sys::PlannedStmt {
            type_: NodeTag::T_PlannedStmt,
            commandType: pg_sys::CmdType::CMD_UTILITY,
            canSetTag: true,
            utilityStmt: match parsed[..] {
                [only] if (*only.stmt).type_ == NodeTag::T_IndexStmt => only.stmt,
                _ => error::internal("the index worker was given another statement"),
            },
            ..Default::default()
        };
        let portal = pg_sys::CreatePortal(c"".as_ptr(), true, true);
        let plans = pg_sys::lappend(null_mut(), (&raw mut planned).cast());
        let tag = pg_sys::CommandTag::CMDTAG_CREATE_INDEX;
        pg_sys::PortalDefineQuery(portal, null_mut(), sql, tag, plans, null_mut());
        pg_sys::PortalStart(portal, null_mut(), 0, null_mut());
        let (all_rows, output) = (i64::MAX, pg_sys::None_Receiver);
        #[cfg(not(feature = "pg18"))]
        pg_sys::PortalRun(portal, all_rows, true, true, output, output, null_mut());
        #[cfg(feature = "pg18")]
        pg_sys::PortalRun(portal, all_rows, true, output, output, null_mut());
        pg_sys::PortalDrop(portal, false);
        pg_sys::CommitTransactionCommand();
    }
}
