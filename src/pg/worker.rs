//! Runs CREATE INDEX CONCURRENTLY in a background worker, since a procedure cannot run it itself.
//!
//! The build waits for every older snapshot, so the caller commits before each wait. The worker has
//! the caller's rights and no more, and ends when the caller detaches from their shared memory,
//! however that comes about.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, BgwHandleStatus, Datum};

use super::{Call, Failure, Oid, c_string, catch, cells, owned, session};
use crate::error;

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

fn store(buffer: &mut [c_char], text: &str) {
    let text = &text[..text.floor_char_boundary(buffer.len() - 1)];
    buffer.iter_mut().zip(text.bytes().chain([0])).for_each(|(slot, byte)| *slot = byte as c_char);
}

unsafe extern "C-unwind" fn stop_worker(_: *mut pg_sys::dsm_segment, handle: Datum) {
    // Unguarded, because this also runs during process exit. Detaching holds interrupts off.
    unsafe extern "C" {
        fn TerminateBackgroundWorker(handle: *mut pg_sys::BackgroundWorkerHandle);
        fn WaitForBackgroundWorkerShutdown(
            handle: *mut pg_sys::BackgroundWorkerHandle,
        ) -> BgwHandleStatus::Type;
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
    // SAFETY: the tag says what the context is.
    if call
        .context::<pg_sys::CallContext>(pg_sys::NodeTag::T_CallContext)
        .is_none_or(|context| unsafe { (*context).atomic })
    {
        error::cannot_commit();
    }
    // SAFETY: the segment is pinned so that it survives commits, and detached on every way out.
    // The worker writes to the job only before it exits.
    unsafe {
        pg_sys::SPI_connect_ext(pg_sys::SPI_OPT_NONATOMIC as i32);
        let segment = pg_sys::dsm_create(size_of::<Job>(), 0);
        pg_sys::dsm_pin_mapping(segment);
        let job = pg_sys::dsm_segment_address(segment).cast::<Job>();
        job.write_bytes(0, 1);
        ((*job).database, (*job).login, (*job).role) =
            (session::database(), pg_sys::GetAuthenticatedUserId(), pg_sys::GetUserId());
        (*job).maintenance_work_mem = pg_sys::maintenance_work_mem;
        store(&mut (*job).statement, statement);

        let outcome = catch(|| {
            wait_for(launch(segment), tick);
            let message = owned((*job).error_message.as_ptr()).unwrap_or_default();
            match ((*job).finished, (*job).error_code) {
                (false, _) => error::worker_vanished(),
                (true, 0) => {}
                (true, code) => error::index_build_failed(Failure::with_code(code, message)),
            }
        });
        pg_sys::dsm_detach(segment);
        outcome.unwrap_or_else(|failure| failure.raise());
        pg_sys::SPI_finish();
    }
}

/// # Safety
/// The segment holds a job.
unsafe fn launch(segment: *mut pg_sys::dsm_segment) -> *mut pg_sys::BackgroundWorkerHandle {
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
unsafe fn wait_for(handle: *mut pg_sys::BackgroundWorkerHandle, tick: impl Fn(i32)) {
    const TICK_MICROSECONDS: i64 = 1_000_000;
    let (mut next_tick, mut scratch) =
        (session::now() + TICK_MICROSECONDS, session::Scratch::default());
    // SAFETY: the caller's promise. The postmaster sets our latch when the worker starts or stops.
    unsafe {
        loop {
            pg_sys::SPI_commit();
            let mut pid = 0;
            match pg_sys::GetBackgroundWorkerPid(handle, &mut pid) {
                BgwHandleStatus::BGWH_STOPPED => return,
                BgwHandleStatus::BGWH_STARTED if session::now() >= next_tick => {
                    next_tick = session::now() + TICK_MICROSECONDS;
                    scratch.run(|| super::Snapshot::take().while_active(|| tick(pid)));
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
        super::failure::reporting_failures(|| {
            pqsignal(pg_sys::SIGTERM as i32, die);
            pg_sys::BackgroundWorkerUnblockSignals();
            let segment = pg_sys::dsm_attach(segment.value() as u32);
            if segment.is_null() {
                return;
            }
            let job = &mut *pg_sys::dsm_segment_address(segment).cast::<Job>();
            pg_sys::BackgroundWorkerInitializeConnectionByOid(job.database, job.login, 0);
            let outcome = catch(|| run(job));
            job.finished = true;
            if let Err(failure) = outcome {
                job.error_code = failure.code();
                store(&mut job.error_message, &failure.message);
                failure.raise();
            }
        });
    }
}

/// # Safety
/// This is a worker that is connected to the job's database, and in no transaction.
unsafe fn run(job: &Job) {
    // SAFETY: what a backend does for a top-level utility statement. The parse tree is in
    // TopMemoryContext, because the build commits several times.
    unsafe {
        let statement = CStr::from_ptr(job.statement.as_ptr());
        let work_mem = c_string(&job.maintenance_work_mem.to_string());
        let settings = [
            (c"lock_timeout", c"0"),
            (c"default_transaction_read_only", c"off"),
            (c"search_path", c"pg_catalog, pg_temp"),
            (c"maintenance_work_mem", &*work_mem),
        ];
        let set = |name: &CStr, value: &CStr| {
            pg_sys::SetConfigOption(
                name.as_ptr(),
                value.as_ptr(),
                pg_sys::GucContext::PGC_USERSET,
                pg_sys::GucSource::PGC_S_SESSION,
            )
        };
        pg_sys::StartTransactionCommand();
        for (name, value) in settings {
            set(name, value);
        }
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        set(c"transaction_timeout", c"0");
        pg_sys::CommitTransactionCommand();

        pg_sys::SetUserIdAndSecContext(job.role, 0);
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::StartTransactionCommand();
        pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, statement.as_ptr());
        pg_sys::debug_query_string = statement.as_ptr();
        pg_sys::CurrentMemoryContext = pg_sys::TopMemoryContext;
        let [parsed] = cells(pg_sys::pg_parse_query(statement.as_ptr())) else {
            error::mismatched_install()
        };
        let utility = (*parsed.ptr_value.cast::<pg_sys::RawStmt>()).stmt;
        if (*utility).type_ != pg_sys::NodeTag::T_IndexStmt {
            error::mismatched_install();
        }
        let mut planned = pg_sys::PlannedStmt {
            type_: pg_sys::NodeTag::T_PlannedStmt,
            commandType: pg_sys::CmdType::CMD_UTILITY,
            utilityStmt: utility,
            ..Default::default()
        };
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let top_level = pg_sys::ProcessUtilityContext::PROCESS_UTILITY_TOPLEVEL;
        pg_sys::ProcessUtility(
            &mut planned,
            statement.as_ptr(),
            false,
            top_level,
            null_mut(),
            null_mut(),
            pg_sys::None_Receiver,
            null_mut(),
        );
        if pg_sys::ActiveSnapshotSet() {
            pg_sys::PopActiveSnapshot();
        }
        pg_sys::CommitTransactionCommand();
    }
}
