//! Locking one row, with no statement.

use pgrx::pg_sys;

use crate::{Relation, session};

/// What came of locking one version of a row.
#[derive(Clone, Copy, PartialEq)]
pub enum RowLock {
    Taken,
    /// It was updated or deleted.
    Replaced,
    /// Only for a caller that does not wait.
    Busy,
}

/// The lock that an UPDATE takes if it leaves all keys alone, and the one that a DELETE takes.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Strength {
    Update = pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
    Delete = pg_sys::LockTupleMode::LockTupleExclusive,
}

impl Relation {
    /// Locks one version of a row, and puts it in the slot.
    ///
    /// # Safety
    /// A row that this transaction sees is at the address, and the slot is of the table's kind.
    pub(crate) unsafe fn lock_row(
        &self,
        mut address: pg_sys::ItemPointerData,
        mode: pg_sys::LockTupleMode::Type,
        waits: bool,
        slot: *mut pg_sys::TupleTableSlot,
    ) -> RowLock {
        use pg_sys::LockWaitPolicy::{LockWaitBlock, LockWaitSkip};
        let (wait, why) =
            (if waits { LockWaitBlock } else { LockWaitSkip }, &mut Default::default());
        // The running command may have written it.
        let command = session::command_id() + 1;
        let with_later_versions = pg_sys::TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS as u8;
        // SAFETY: the caller's promise.
        let result = unsafe {
            let any = &raw mut pg_sys::SnapshotAnyData;
            pg_sys::table_tuple_lock(
                self.0,
                &mut address,
                any,
                slot,
                command,
                mode,
                wait,
                with_later_versions,
                why,
            )
        };
        match result {
            pg_sys::TM_Result::TM_Ok => RowLock::Taken,
            pg_sys::TM_Result::TM_WouldBlock => RowLock::Busy,
            _ => RowLock::Replaced,
        }
    }
}
