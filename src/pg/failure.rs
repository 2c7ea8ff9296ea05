//! Errors on their way out.
//!
//! pgrx keeps only the message, detail and hint of an error that passes through Rust, and turns an
//! application's own SQLSTATE into XX000. So a context callback copies each error whole while
//! Postgres raises it, and that copy is what leaves our function.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

use pgrx::PgLogLevel;
pub use pgrx::PgSqlErrorCode as SqlState;
use pgrx::pg_sys::panic::{CaughtError::PostgresError, ErrorReport};
use pgrx::pg_sys::{self, AsPgCStr, ErrorData};

pub struct Failure {
    pub(crate) code: i32,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    original: Option<Original>,
}

/// Postgres's own record of an error that it raised. It lives only as long as this call.
struct Original {
    call: u64,
    address: usize,
}

impl Failure {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self::with_code(state as i32, message.into())
    }

    pub(crate) fn with_code(code: i32, message: String) -> Self {
        Self { code, message, detail: None, hint: None, original: None }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn is(&self, state: SqlState) -> bool {
        self.code == state as i32
    }

    /// Whether its SQLSTATE starts with one of these. Each character takes six bits.
    pub fn is_in_class(&self, classes: &[&str]) -> bool {
        let class = [self.code, self.code >> 6].map(|bits| (bits & 0x3f) as u8 + b'0');
        classes.iter().any(|wanted| wanted.as_bytes() == class)
    }

    pub fn raise(self) -> ! {
        resume_unwind(Box::new(self))
    }

    /// Sends it to the client as a NOTICE.
    pub fn notice(self) {
        let report = ErrorReport::new(self.code.into(), self.message, "pg_syncfeed");
        let report = self.detail.into_iter().fold(report, ErrorReport::set_detail);
        self.hint.into_iter().fold(report, ErrorReport::set_hint).report(PgLogLevel::NOTICE);
    }

    fn into_error_data(self, running_call: u64) -> ErrorData {
        let original = self.original.filter(|original| original.call == running_call);
        // SAFETY: it is in the memory of the running call.
        let original = original.map(|original| unsafe { *(original.address as *const ErrorData) });
        let blank = ErrorData { filename: c"pg_syncfeed".as_ptr(), ..Default::default() };
        ErrorData {
            elevel: pg_sys::PGERROR as i32,
            sqlerrcode: self.code,
            message: self.message.replace('\0', "\\u0000").as_pg_cstr(),
            detail: self.detail.as_pg_cstr(),
            hint: self.hint.as_pg_cstr(),
            ..original.unwrap_or(blank)
        }
    }
}

struct Recorder {
    call: u64,
    memory: pg_sys::MemoryContext,
    last: Cell<*mut ErrorData>,
}

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static RECORDER: Cell<*const Recorder> = const { Cell::new(std::ptr::null()) };
}

// Unguarded on purpose: these run inside Postgres's own error handling.
unsafe extern "C-unwind" {
    fn CopyErrorData() -> *mut ErrorData;
    fn FreeErrorData(error: *mut ErrorData);
    fn ThrowErrorData(error: *mut ErrorData);
}

unsafe extern "C-unwind" fn record(recorder: *mut c_void) {
    // SAFETY: `reporting_failures` keeps the recorder alive while this callback is installed.
    unsafe {
        let recorder = &*recorder.cast::<Recorder>();
        let error_memory = pg_sys::MemoryContextSwitchTo(recorder.memory);
        let copy = CopyErrorData();
        let is_error = (*copy).elevel >= pg_sys::PGERROR as i32;
        let unwanted = if is_error { recorder.last.replace(copy) } else { copy };
        if !unwanted.is_null() {
            FreeErrorData(unwanted);
        }
        pg_sys::MemoryContextSwitchTo(error_memory);
    }
}

/// Catches an error. Nothing is cleaned up, so the caller raises it again or rolls back.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    let payload = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => return Ok(result),
        Err(payload) => payload,
    };
    let payload = match payload.downcast::<Failure>() {
        Ok(failure) => return Err(*failure),
        Err(payload) => payload,
    };
    let Some(PostgresError(caught)) = payload.downcast_ref() else { resume_unwind(payload) };
    let mut failure = Failure::new(caught.sql_error_code(), caught.message());
    failure.detail = caught.detail().map(Into::into);
    failure.hint = caught.hint().map(Into::into);
    // SAFETY: RECORDER is null or the running call's, and `last` is null or a copy in its memory.
    unsafe {
        if let Some(recorder) = RECORDER.get().as_ref()
            && let Some(copy) = recorder.last.replace(null_mut()).as_mut()
            && !copy.message.is_null()
            && CStr::from_ptr(copy.message).to_string_lossy() == failure.message
        {
            let address = std::ptr::from_mut(copy) as usize;
            failure.code = copy.sqlerrcode;
            failure.original = Some(Original { call: recorder.call, address });
        }
    }
    Err(failure)
}

/// Runs `cleanup` after `work`, also if that fails.
pub fn finally<T>(work: impl FnOnce() -> T, cleanup: impl FnOnce()) -> T {
    let outcome = catch(work);
    cleanup();
    outcome.unwrap_or_else(|failure| failure.raise())
}

/// Runs `work`, and raises its failure in Postgres.
///
/// # Safety
/// Postgres is the direct caller: an error jumps over any Rust frame above this one.
#[expect(clippy::result_large_err, reason = "the error jumps past the drop of a Box")]
pub(crate) unsafe fn reporting_failures<T: Copy>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the callback is removed before its stack memory goes, by us or by the error's
    // handler, and nothing with a destructor is alive at ThrowErrorData.
    unsafe {
        let (call, memory) = (CALLS.replace(CALLS.get() + 1), pg_sys::CurrentMemoryContext);
        let recorder = Recorder { call, memory, last: Cell::new(null_mut()) };
        let mut callback = pg_sys::ErrorContextCallback {
            previous: pg_sys::error_context_stack,
            callback: Some(record),
            arg: (&raw const recorder).cast_mut().cast(),
        };
        let outcome = pg_sys::panic::pgrx_extern_c_guard(|| {
            let outer = RECORDER.replace(&recorder);
            pg_sys::error_context_stack = &raw mut callback;
            let outcome = catch_unwind(AssertUnwindSafe(|| catch(work)));
            pg_sys::error_context_stack = callback.previous;
            RECORDER.set(outer);
            let outcome = outcome.unwrap_or_else(|panic| resume_unwind(panic));
            outcome.map_err(|failure| failure.into_error_data(call))
        });
        outcome.unwrap_or_else(|mut error| {
            ThrowErrorData(&raw mut error);
            unreachable!("an ERROR does not return")
        })
    }
}
