//! An allocator that never lets Rust abort, which would make Postgres restart every connection.
//!
//! A small allocation that fails is paid for from a reserve, and the next check for interrupts raises
//! an error. If even the reserve is not enough, the connection ends, which disturbs no other.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use pgrx::{PgSqlErrorCode, pg_sys};

/// It is never touched, so it takes address space and no memory.
pub const RESERVE_BYTES: usize = 4 << 20;
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; RESERVE_BYTES]>();

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
/// Set while the caller can take a refusal.
static MAY_REFUSE: AtomicBool = AtomicBool::new(false);

/// The library's `#[global_allocator]`.
pub struct Allocator;

// SAFETY: all memory comes from `System`, and goes back there. Nothing here unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        insist(|| unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. A failed attempt leaves `old` as it was.
        insist(|| unsafe { System.realloc(old, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, old: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(old, layout) }
    }
}

#[inline]
fn insist(attempt: impl Fn() -> *mut u8) -> *mut u8 {
    let memory = attempt();
    if !memory.is_null() || MAY_REFUSE.load(Relaxed) {
        return memory;
    }
    release_reserve();
    let memory = attempt();
    if memory.is_null() { end_connection() } else { memory }
}

#[cold]
fn end_connection() -> ! {
    // Unguarded, because a guard would allocate.
    unsafe extern "C-unwind" {
        fn errstart(level: c_int, domain: *const c_char) -> bool;
        fn errcode(state: c_int) -> c_int;
        fn errmsg_internal(format: *const c_char, ...) -> c_int;
        fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
    }
    // SAFETY: the steps of `ereport(FATAL)`, which has memory of its own, and ends the process.
    unsafe {
        pg_sys::error_context_stack = null_mut();
        errstart(pg_sys::FATAL as c_int, null_mut());
        errcode(PgSqlErrorCode::ERRCODE_OUT_OF_MEMORY as c_int);
        errmsg_internal(c"out of memory in pg_syncfeed".as_ptr());
        errfinish(c"pg_syncfeed".as_ptr(), 0, null_mut());
    }
    unreachable!("a FATAL error does not return")
}

/// Whether the process is ending, perhaps from inside an allocation, with a `RefCell` still borrowed.
pub(crate) fn is_exiting() -> bool {
    // SAFETY: a plain variable.
    unsafe { pg_sys::proc_exit_inprogress }
}

/// Makes room to report an error.
#[cold]
pub(crate) fn release_reserve() {
    let reserve = RESERVE.swap(null_mut(), Relaxed);
    if !reserve.is_null() {
        // SAFETY: `has_reserve` allocated it.
        unsafe { System.dealloc(reserve, RESERVE_LAYOUT) }
    }
}

/// Whether the reserve is there, or can be had again.
#[inline]
pub(crate) fn has_reserve() -> bool {
    if RESERVE.load(Relaxed).is_null() {
        // SAFETY: the layout is not empty.
        RESERVE.store(unsafe { System.alloc(RESERVE_LAYOUT) }, Relaxed);
    }
    !RESERVE.load(Relaxed).is_null()
}

/// `Vec::try_reserve`, which the allocator would otherwise never let fail.
pub(crate) fn try_reserve<T>(items: &mut Vec<T>, more: usize) -> bool {
    MAY_REFUSE.store(true, Relaxed);
    let outcome = items.try_reserve(more);
    MAY_REFUSE.store(false, Relaxed);
    outcome.is_ok()
}
