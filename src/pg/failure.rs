//! Errors on their way out.
//!
//! pgrx keeps only the message, detail and hint of an error that passes through Rust, and turns an
//! application's own SQLSTATE into XX000. So a context callback copies each error whole while
//! Postgres raises it, and that copy is what leaves our function.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

use pgrx::PgLogLevel;
pub use pgrx::PgSqlErrorCode as SqlState;
use pgrx::pg_sys::panic::{CaughtError::PostgresError, ErrorReport};
use pgrx::pg_sys::{self, AsPgCStr, ErrorData};

use crate::allocator;

pub struct Failure {
    pub(crate) code: i32,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// The schema and the name of the table that Postgres says it is about.
    pub table: Option<Box<(String, String)>>,
    /// The column that our own code says it is about.
    pub column: Option<Box<str>>,
    original: Option<Box<Original>>,
}

/// Postgres's own record of an error that it raised. It lives only as long as this call.
struct Original {
    call: u64,
    address: usize,
}

impl Original {
    /// Leaves the record to its memory context.
    fn into_address(self) -> usize {
        ManuallyDrop::new(self).address
    }
}

/// One call can catch thousands.
impl Drop for Original {
    fn drop(&mut self) {
        // SAFETY: RECORDER is null or the running call's, whose memory has the copy, which is ours alone.
        unsafe {
            if RECORDER.get().as_ref().is_some_and(|recorder| recorder.call == self.call) {
                FreeErrorData(self.address as *mut ErrorData);
            }
        }
    }
}

/// The first two characters of a SQLSTATE. Each takes six bits.
pub(crate) fn class_of(code: i32) -> [u8; 2] {
    [code, code >> 6].map(|bits| (bits & 0x3f) as u8 + b'0')
}

impl Failure {
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self::with_code(state as i32, message.into())
    }

    pub(crate) fn with_code(code: i32, message: String) -> Self {
        Self { code, message, detail: None, hint: None, table: None, column: None, original: None }
    }

    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// A failure with the same SQLSTATE, DETAIL and HINT, and nothing else of Postgres's own record.
    pub fn reworded(self, message: String, default_hint: &str) -> Self {
        let hint = self.hint.or_else(|| Some(default_hint.to_owned()));
        Self { detail: self.detail, hint, ..Self::with_code(self.code, message) }
    }

    pub fn is(&self, state: SqlState) -> bool {
        self.code == state as i32
    }

    pub fn sqlstate(&self) -> String {
        (0..5).map(|place| char::from(((self.code >> (6 * place)) & 0x3f) as u8 + b'0')).collect()
    }

    /// As opposed to one that our own code made.
    pub fn is_from_postgres(&self) -> bool {
        self.original.is_some()
    }

    /// Whether its SQLSTATE starts with one of these.
    pub fn is_in_class(&self, classes: &[&str]) -> bool {
        classes.iter().any(|wanted| wanted.as_bytes() == class_of(self.code))
    }

    pub fn raise(self) -> ! {
        resume_unwind(Box::new(self))
    }

    pub fn notice(self) {
        self.send(PgLogLevel::NOTICE);
    }

    pub fn warn(self) {
        self.send(PgLogLevel::WARNING);
    }

    fn send(self, level: PgLogLevel) {
        let report = ErrorReport::new(self.code.into(), self.message, "pg_syncfeed");
        let report = self.detail.into_iter().fold(report, ErrorReport::set_detail);
        self.hint.into_iter().fold(report, ErrorReport::set_hint).report(level);
    }

    fn into_error_data(self, running_call: u64) -> ErrorData {
        let original = self.original.filter(|original| original.call == running_call);
        // SAFETY: it is in the memory of the running call.
        let original = original.map(|it| unsafe { *(it.into_address() as *const ErrorData) });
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
    fn geterrcode() -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
}

/// Postgres quotes a bad value whole, and pgrx copies each text to Rust's heap without asking.
const LONGEST_TEXT: usize = 16 << 10;

/// Cuts the texts of the error that is being raised, and those of its copy.
///
/// # Safety
/// A context callback is running, and `copy` is a copy of its error.
unsafe fn shorten(copy: &ErrorData) {
    type Replace = unsafe extern "C-unwind" fn(*const c_char, ...) -> c_int;
    let texts: [(_, Replace); 3] =
        [(copy.message, errmsg_internal), (copy.detail, errdetail_internal), (copy.hint, errhint)];
    for (text, replace) in texts.into_iter().filter(|(text, _)| !text.is_null()) {
        // SAFETY: the caller's promise. The copy's strings are ours to write to.
        unsafe {
            let bytes = CStr::from_ptr(text).to_bytes();
            let starts_character = |&at: &usize| bytes[at] & 0xc0 != 0x80;
            if let Some(end) = (LONGEST_TEXT..bytes.len()).find(starts_character) {
                text.add(end).write(0);
                replace(c"%s".as_ptr(), text);
            }
        }
    }
}

unsafe extern "C-unwind" fn record(recorder: *mut c_void) {
    // SAFETY: `reporting_failures` keeps the recorder alive while this callback is installed.
    unsafe {
        let recorder = &*recorder.cast::<Recorder>();
        if geterrcode() == SqlState::ERRCODE_OUT_OF_MEMORY as c_int {
            allocator::release_reserve();
        }
        let error_memory = pg_sys::MemoryContextSwitchTo(recorder.memory);
        let copy = CopyErrorData();
        let is_error = (*copy).elevel >= pg_sys::PGERROR as i32;
        if is_error {
            shorten(&*copy);
        }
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
            let name = |name| CStr::from_ptr(name).to_string_lossy().into_owned();
            let has_table = !copy.schema_name.is_null() && !copy.table_name.is_null();
            failure.table =
                has_table.then(|| Box::new((name(copy.schema_name), name(copy.table_name))));
            failure.original = Some(Box::new(Original { call: recorder.call, address }));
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
