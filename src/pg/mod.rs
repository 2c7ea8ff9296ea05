//! Safe wrappers over `pg_sys`: the home of `unsafe` and of version differences.
//!
//! A Postgres error crosses Rust frames as an unwind. Guards that release Postgres resources stand
//! down during one, because the abort that follows releases them.

pub mod access;
pub mod backfill;
mod call;
pub mod catalog;
pub mod ddl;
mod failure;
mod index;
pub mod json;
pub mod literal;
mod missing;
pub mod policy;
mod relation;
mod row;
mod scan;
pub mod session;
mod snapshot;
pub mod spi;
mod trigger;
mod value;
pub mod wal;
mod watch;
pub mod worker;

use std::ffi::{CStr, CString, c_char};

pub(crate) use call::sql_functions;
pub use call::{Call, Reply, ResultSet, TextBuffer, enter};
pub use failure::{Failure, SqlState, catch};
pub use index::{Index, Test};
pub use pgrx::pg_sys::Oid;
pub use relation::{Column, Generated, Lock, Relation, lock};
pub use row::Row;
pub use scan::{Bound, Scan};
pub use snapshot::Snapshot;
pub use trigger::{Operation, Trigger, trigger_depth};
pub use value::{DAY, Kind, Type, Value};
pub use watch::{Cache, Watch};

/// Postgres's text holds no NUL, so only a JSON escape or a forged cursor can bring one.
fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_else(|_| crate::error::nul_in_text())
}

/// # Safety
/// `pointer` is NULL or a C string.
unsafe fn owned(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}

/// # Safety
/// `list` is NULL or a list that outlives the slice.
unsafe fn cells<'a>(list: *const pgrx::pg_sys::List) -> &'a [pgrx::pg_sys::ListCell] {
    // SAFETY: a list has `length` elements.
    unsafe {
        list.as_ref()
            .map_or(&[], |list| std::slice::from_raw_parts(list.elements, list.length as usize))
    }
}

fn unwinding() -> bool {
    std::thread::panicking()
}
