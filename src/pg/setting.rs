//! Changing a setting for a while.

use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, GucAction, GucContext, GucSource};

use crate::raw::unwinding;

/// Values for some settings, whatever the caller's rights, until dropped.
pub struct Override {
    level: c_int,
}

impl Override {
    pub fn new(settings: &[(&CStr, &CStr)]) -> Self {
        let (context, source) = (GucContext::PGC_SUSET, GucSource::PGC_S_SESSION);
        // SAFETY: the level is closed on drop, or by the abort.
        let level = unsafe { pg_sys::NewGUCNestLevel() };
        for (name, value) in settings {
            let (name, value, save) = (name.as_ptr(), value.as_ptr(), GucAction::GUC_ACTION_SAVE);
            // SAFETY: it copies both strings, and raises on a bad value.
            unsafe {
                pg_sys::set_config_option(name, value, context, source, save, true, 0, false)
            };
        }
        Self { level }
    }
}

impl Drop for Override {
    fn drop(&mut self) {
        if !unwinding() {
            // SAFETY: the level that `new` opened.
            unsafe { pg_sys::AtEOXact_GUC(true, self.level) };
        }
    }
}

/// When dropped, it puts back every setting that was changed meanwhile, even by a plain SET.
pub struct Undone {
    level: c_int,
}

impl Undone {
    pub fn from_here() -> Self {
        // SAFETY: the level is closed on drop, or by the abort.
        Self { level: unsafe { pg_sys::NewGUCNestLevel() } }
    }
}

impl Drop for Undone {
    fn drop(&mut self) {
        if !unwinding() {
            // SAFETY: the level that `from_here` opened.
            unsafe { pg_sys::AtEOXact_GUC(false, self.level) };
        }
    }
}
