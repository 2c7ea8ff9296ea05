//! Errors on their way out.
//!
//! pgrx keeps only the message, detail and hint of an error that passes through Rust, and turns an
//! application's own SQLSTATE into XX000. So a context callback copies each error whole while
//! Postgres raises it, and that copy is what leaves our function.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

use pgrx::PgLogLevel;
pub use pgrx::PgSqlErrorCode as SqlState;
use pgrx::pg_sys::panic::{CaughtError, ErrorReport};
use pgrx::pg_sys::{self, AsPgCStr, ErrorData};

use super::owned;

pub struct Failure {
    code: i32,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The address of Postgres's own record, if it raised this.
    original: usize,
}

impl Failure {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self::with_code(state as i32, message.into())
    }

    pub(super) fn with_code(code: i32, message: String) -> Self {
        Self { code, message, detail: None, hint: None, original: 0 }
    }

    pub(super) fn code(&self) -> i32 {
        self.code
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

    /// Whether the first two characters of the SQLSTATE are the same.
    pub fn is_in_class_of(&self, state: SqlState) -> bool {
        (self.code ^ state as i32) & 0xfff == 0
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

    fn into_error_data(self) -> ErrorData {
        // SAFETY: `original` is zero or a copy in the memory of the running call.
        let original = unsafe { (self.original as *const ErrorData).as_ref().copied() };
        ErrorData {
            elevel: pg_sys::PGERROR as i32,
            sqlerrcode: self.code,
            message: self.message.replace('\0', "\\u0000").as_pg_cstr(),
            detail: self.detail.as_pg_cstr(),
            hint: self.hint.as_pg_cstr(),
            ..original
                .unwrap_or(ErrorData { filename: c"pg_syncfeed".as_ptr(), ..Default::default() })
        }
    }
}

struct Recorder {
    memory: pg_sys::MemoryContext,
    last: Cell<*mut ErrorData>,
}

thread_local! {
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
        let unwanted = if (*copy).elevel >= pg_sys::PGERROR as i32 {
            recorder.last.replace(copy)
        } else {
            copy
        };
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
    let Some(CaughtError::PostgresError(caught)) = payload.downcast_ref() else {
        resume_unwind(payload)
    };
    let mut failure = Failure::new(caught.sql_error_code(), caught.message());
    (failure.detail, failure.hint) =
        (caught.detail().map(Into::into), caught.hint().map(Into::into));
    // SAFETY: RECORDER is null or the running call's, and `last` is null or a copy in its memory.
    unsafe {
        let original = RECORDER
            .get()
            .as_ref()
            .map_or(null_mut(), |recorder| recorder.last.replace(null_mut()));
        if !original.is_null() && owned((*original).message).as_ref() == Some(&failure.message) {
            (failure.code, failure.original) = ((*original).sqlerrcode, original as usize);
        }
    }
    Err(failure)
}

/// Runs `work`, and raises its failure in Postgres.
///
/// # Safety
/// Postgres is the direct caller: an error jumps over any Rust frame above this one.
#[expect(clippy::result_large_err, reason = "the error jumps past the drop of a Box")]
pub(super) unsafe fn reporting_failures<T: Copy>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the callback is removed before its stack memory goes, by us or by the error's
    // handler, and nothing with a destructor is alive at ThrowErrorData.
    unsafe {
        let recorder =
            Recorder { memory: pg_sys::CurrentMemoryContext, last: Cell::new(null_mut()) };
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
            outcome.unwrap_or_else(|panic| resume_unwind(panic)).map_err(Failure::into_error_data)
        });
        outcome.unwrap_or_else(|mut error| {
            ThrowErrorData(&raw mut error);
            unreachable!("an ERROR does not return")
        })
    }
}
