//! Snapshots, and the transaction ids in them.

use pgrx::pg_sys;

use crate::raw::unwinding;

/// A registered snapshot.
pub struct Snapshot(pub(crate) pg_sys::Snapshot);

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !unwinding() {
            // SAFETY: registered by us, and released once.
            unsafe { pg_sys::UnregisterSnapshot(self.0) }
        }
    }
}

impl Snapshot {
    /// What a statement that starts now would see.
    pub fn take() -> Self {
        // SAFETY: we are in a transaction.
        unsafe {
            pg_sys::CommandCounterIncrement();
            Self(pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot()))
        }
    }

    /// All that has been committed, whatever the isolation level.
    pub fn latest() -> Self {
        // SAFETY: we are in a transaction.
        Self(unsafe { pg_sys::RegisterSnapshot(pg_sys::GetLatestSnapshot()) })
    }

    /// The same, and also what the running command has written so far.
    pub fn present() -> Self {
        let snapshot = Self::latest();
        // SAFETY: registering Postgres's static snapshot has made a copy, which is ours alone.
        unsafe { (*snapshot.0).curcid += 1 };
        snapshot
    }

    /// This snapshot, less the transaction's own writes from `command` on.
    pub fn before(&self, command: u32) -> Self {
        // SAFETY: the pushed copy is ours alone, and registering it keeps it past the pop.
        unsafe {
            pg_sys::PushCopiedSnapshot(self.0);
            let copy = Self(pg_sys::RegisterSnapshot(pg_sys::GetActiveSnapshot()));
            pg_sys::PopActiveSnapshot();
            (*copy.0).curcid = command;
            copy
        }
    }

    /// Whether the transaction keeps one snapshot throughout.
    pub fn is_fixed() -> bool {
        // SAFETY: a plain variable.
        unsafe { pg_sys::XactIsoLevel >= pg_sys::XACT_REPEATABLE_READ as i32 }
    }

    /// The next 64-bit transaction id to be assigned.
    pub fn next_transaction() -> i64 {
        // SAFETY: it reads shared memory under its own lock.
        unsafe { pg_sys::ReadNextFullTransactionId() }.value as i64
    }

    /// A standby's snapshot does not know which transactions were open if it was exported after
    /// subtransactions had overflowed: Postgres leaves their list out of the file.
    pub fn knows_open_transactions(&self) -> bool {
        // SAFETY: a registered MVCC snapshot.
        let snapshot = unsafe { &*self.0 };
        let lists_none = snapshot.takenDuringRecovery && snapshot.subxcnt == 0;
        !(lists_none && snapshot.suboverflowed && snapshot.xmin != snapshot.xmax)
    }

    pub fn is_from_standby(&self) -> bool {
        // SAFETY: a registered MVCC snapshot.
        unsafe { (*self.0).takenDuringRecovery }
    }

    /// The first 64-bit id that it does not see, and the lower ones that were still open.
    pub fn bound_and_open(&self) -> (i64, Vec<i64>) {
        let next = Self::next_transaction();
        let age = |id: pg_sys::TransactionId| (next as u32).wrapping_sub(id.into_inner());
        let widen = |id| next - i64::from(age(id));
        // SAFETY: a registered MVCC snapshot, whose arrays have these lengths.
        unsafe {
            let snapshot = &*self.0;
            // A standby cannot tell transactions from subtransactions, and lists all as the latter.
            // An overflow drops only true subtransactions, whose ids are never versions.
            let on_standby = (snapshot.subxip, snapshot.subxcnt as usize);
            let on_primary = (snapshot.xip, snapshot.xcnt as usize);
            let (ids, count) = if snapshot.takenDuringRecovery { on_standby } else { on_primary };
            (widen(snapshot.xmax), (0..count).map(|i| widen(*ids.add(i))).collect())
        }
    }

    /// Runs `work` with this as the snapshot of read-only queries.
    pub fn while_active<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: popped below, or by the abort.
        unsafe { pg_sys::PushActiveSnapshot(self.0) };
        let result = work();
        // SAFETY: pushed above.
        unsafe { pg_sys::PopActiveSnapshot() };
        result
    }
}
