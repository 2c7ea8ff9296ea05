//! The errors of deferred constraints, which come at COMMIT, after our function has returned.

use std::cell::{Cell, OnceCell};

use pgrx::pg_sys::{self, ErrorData, Oid, emit_log_hook_type};

use crate::failure::class_of;
use crate::session;

thread_local! {
    static WITHHOLDING: Cell<bool> = const { Cell::new(false) };
    static NEXT_HOOK: OnceCell<emit_log_hook_type> = const { OnceCell::new() };
}

/// Whether this transaction has yet to run a trigger or a check on the table.
pub fn is_pending_on(table: Oid) -> bool {
    // SAFETY: it reads the transaction's own queue.
    unsafe { pg_sys::AfterTriggerPendingOnRel(table) }
}

/// SET CONSTRAINTS ALL IMMEDIATE. A subtransaction that is rolled back leaves them deferred, and pending.
pub fn check_from_now_on() {
    let type_ = pg_sys::NodeTag::T_ConstraintsSetStmt;
    let mut all = pg_sys::ConstraintsSetStmt { type_, ..Default::default() };
    // SAFETY: with no names the statement is about all constraints, and nothing keeps it.
    unsafe { pg_sys::AfterTriggerSetState(&mut all) }
}

/// Raises as the commit would now. The checks stay pending.
pub fn try_checks() {
    session::rehearse(check_from_now_on).unwrap_or_else(|failure| failure.raise());
}

/// Until the transaction ends, the DETAIL of a broken constraint goes to the log and not to the client.
pub fn withhold_details() {
    WITHHOLDING.set(true);
    // SAFETY: the usual chaining of a hook. The library is never unloaded.
    let install = || unsafe {
        pg_sys::RegisterXactCallback(Some(transaction_ends), std::ptr::null_mut());
        (&raw mut pg_sys::emit_log_hook).replace(Some(before_report))
    };
    NEXT_HOOK.with(|next| _ = next.get_or_init(install));
}

unsafe extern "C-unwind" fn transaction_ends(_: pg_sys::XactEvent::Type, _: *mut std::ffi::c_void) {
    // Deferred checks run before the first of these events, and an error is sent before the abort.
    WITHHOLDING.set(false);
}

unsafe extern "C-unwind" fn before_report(error: *mut ErrorData) {
    // SAFETY: Postgres passes the error that it is about to send, and frees both texts afterwards.
    unsafe {
        let ErrorData { sqlerrcode, detail, detail_log, .. } = &mut *error;
        if WITHHOLDING.get() && class_of(*sqlerrcode) == *b"23" && detail_log.is_null() {
            std::mem::swap(detail, detail_log);
        }
        if let Some(next) = NEXT_HOOK.with(|next| next.get().copied().flatten()) {
            next(error);
        }
    }
}
