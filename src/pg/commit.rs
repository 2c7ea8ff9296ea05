//! Work that waits for the end of its transaction, when deferred constraints have been checked.

use std::cell::Cell;

use pgrx::pg_sys::{self, XactEvent};

use crate::{Snapshot, allocator, failure, spi};

#[derive(Clone, Copy)]
pub struct Task {
    /// It may write, and an error in it aborts the transaction.
    pub before_commit: fn(),
    /// It calls nothing of Postgres's.
    pub on_abort: fn(),
}

thread_local! {
    static TASK: Cell<Option<Task>> = const { Cell::new(None) };
}

/// There is room for one, which may be scheduled again while it runs.
pub fn schedule(task: Task) {
    TASK.set(Some(task));
}

pub fn register_callback() {
    // SAFETY: the library is never unloaded.
    unsafe { pg_sys::RegisterXactCallback(Some(transaction_ends), std::ptr::null_mut()) }
}

unsafe extern "C-unwind" fn transaction_ends(event: XactEvent::Type, _: *mut std::ffi::c_void) {
    let Some(task) = TASK.get().filter(|_| !allocator::is_exiting()) else { return };
    match event {
        // SAFETY: Postgres is the direct caller, and this frame has nothing to drop.
        XactEvent::XACT_EVENT_PRE_COMMIT | XactEvent::XACT_EVENT_PRE_PREPARE => unsafe {
            failure::reporting_failures(finish)
        },
        XactEvent::XACT_EVENT_ABORT => {
            TASK.set(None);
            (task.on_abort)();
        }
        _ => {}
    }
}

/// Postgres has fired the deferred triggers for the last time, so those that the task queues are fired here.
fn finish() {
    while let Some(task) = TASK.take() {
        Snapshot::latest().while_active(|| spi::with_triggers_at_end(task.before_commit));
        // SAFETY: no statement is running, as when Postgres itself calls it.
        unsafe { pg_sys::AfterTriggerFireDeferred() };
    }
}
