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

/// Not in a restricted operation, such as REFRESH MATERIALIZED VIEW. The triggers that its task fired would
/// run with the rights of whoever commits.
pub fn can_schedule() -> bool {
    // SAFETY: it reads a flag.
    !unsafe { pg_sys::InSecurityRestrictedOperation() }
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
            failure::reporting_failures(|| finish(event == XactEvent::XACT_EVENT_PRE_PREPARE))
        },
        XactEvent::XACT_EVENT_ABORT => {
            TASK.set(None);
            (task.on_abort)();
        }
        _ => {}
    }
}

/// Postgres has fired the deferred triggers and closed the cursors for the last time. The task can bring
/// more of both, so those steps are taken again here.
fn finish(is_prepare: bool) {
    while let Some(task) = TASK.take() {
        Snapshot::latest().while_active(|| spi::with_triggers_at_end(task.before_commit));
        // SAFETY: the loop that Postgres itself has just run.
        unsafe {
            pg_sys::AfterTriggerFireDeferred();
            while pg_sys::PreCommit_Portals(is_prepare) {
                pg_sys::AfterTriggerFireDeferred();
            }
        }
    }
}
