//! The running transaction and its connection.

use pgrx::pg_sys::{self, Oid};

use crate::raw::c_string;
use crate::setting::Override;
use crate::{Failure, SqlState, catch, error, heap, missing};

/// The longest payload that NOTIFY takes.
pub const MAX_PAYLOAD_BYTES: usize = 7999;

/// Also raises if memory has run out.
#[inline]
pub fn check_interrupts() {
    pgrx::check_for_interrupts!();
    heap::require_reserve();
}

/// The 64-bit id of the top-level transaction, which gets one if it has none.
pub fn transaction_id() -> i64 {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::GetTopFullTransactionId() }.value as i64
}

pub fn transaction_id_if_any() -> Option<i64> {
    // SAFETY: we are in a transaction.
    Some(unsafe { pg_sys::GetTopFullTransactionIdIfAny() }.value as i64).filter(|&id| id != 0)
}

pub fn command_id() -> u32 {
    // SAFETY: it reads a variable.
    unsafe { pg_sys::GetCurrentCommandId(false) }
}

/// Makes what this transaction has written visible to itself, and its caches.
pub fn next_command() {
    // SAFETY: we are in a transaction.
    unsafe { pg_sys::CommandCounterIncrement() }
}

pub fn database() -> Oid {
    // SAFETY: a plain variable.
    unsafe { pg_sys::MyDatabaseId }
}

pub fn is_replication_worker() -> bool {
    // SAFETY: it reads a variable.
    unsafe { pg_sys::IsLogicalWorker() }
}

pub fn is_in_foreign_key_action() -> bool {
    // SAFETY: it reads a flag, which only the triggers of foreign keys set.
    unsafe { pg_sys::InNoForceRLSOperation() }
}

/// Whether the PL/pgSQL procedure that calls us may COMMIT.
pub fn caller_can_commit() -> bool {
    // SAFETY: both read variables.
    unsafe { pg_sys::SPI_inside_nonatomic_context() && !pg_sys::IsSubTransaction() }
}

/// Ends the backend if its client has gone, which Postgres would only notice on its next write.
pub fn check_connection() {
    // SAFETY: the socket is polled only where there is one, and the flags are what Postgres sets itself.
    unsafe {
        if !pg_sys::MyProcPort.is_null() && !missing::pq_check_connection() {
            pg_sys::ClientConnectionLost = 1;
            pg_sys::InterruptPending = 1;
        }
    }
    check_interrupts();
}

pub fn notify(channel: &str, payload: &str) {
    let (channel, payload) = (c_string(channel), c_string(payload));
    // SAFETY: it copies both.
    unsafe { missing::Async_Notify(channel.as_ptr(), payload.as_ptr()) }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: it fills N bytes.
    if !unsafe { pg_sys::pg_strong_random(bytes.as_mut_ptr().cast(), N) } {
        error::no_randomness();
    }
    bytes
}

/// Runs `work`, and undoes it if it fails.
pub fn in_subtransaction<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    subtransaction(work, true)
}

/// The same, but it raises a failure that is no answer about the work itself: a cancellation, a lack of
/// resources or a deadlock.
pub fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    match in_subtransaction(work) {
        Err(failure) if failure.is_in_class(&["57", "53", "40"]) => failure.raise(),
        outcome => outcome,
    }
}

/// Runs `work` and undoes it. AFTER triggers that it holds back, and does not fire itself, never fire.
pub fn rehearse<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    let held_back = || {
        // SAFETY: the rollback closes this level of triggers.
        unsafe { pg_sys::AfterTriggerBeginQuery() };
        work()
    };
    subtransaction(held_back, false)
}

/// Runs `work` and undoes it, which releases the locks that it took. `None` if it would have had to
/// wait for one.
pub fn without_waiting<T>(work: impl FnOnce() -> T) -> Option<T> {
    let hurried = || {
        let _timeout = Override::new(&[(c"lock_timeout", c"1")]);
        let result = work();
        // The timeout can strike just as its lock is granted.
        check_interrupts();
        result
    };
    match subtransaction(hurried, false) {
        Err(failure) if !failure.is(SqlState::ERRCODE_LOCK_NOT_AVAILABLE) => failure.raise(),
        outcome => outcome.ok(),
    }
}

fn subtransaction<T>(work: impl FnOnce() -> T, keep: bool) -> Result<T, Failure> {
    // SAFETY: the sequence that PL/pgSQL uses for an exception block.
    unsafe {
        let (memory, resources) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = memory;
        let outcome = catch(work);
        if keep && outcome.is_ok() {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, resources);
        outcome
    }
}

/// A lock of our own on a table. It outlasts a COMMIT, and unlike an advisory lock an error releases it.
pub struct Claim(pg_sys::LOCKTAG);

impl Claim {
    pub fn on(table: Oid) -> Self {
        Self(pg_sys::LOCKTAG {
            locktag_field1: database().to_u32(),
            locktag_field2: pg_sys::ExtensionRelationId.to_u32(),
            locktag_field3: table.to_u32(),
            locktag_field4: 1,
            locktag_type: pg_sys::LockTagType::LOCKTAG_OBJECT as u8,
            locktag_lockmethodid: pg_sys::DEFAULT_LOCKMETHOD as u8,
        })
    }

    /// An online run holds it alone, until `release`. Transaction blocks share it, until they end.
    pub fn try_take(&self, online: bool) -> bool {
        let mode = if online { pg_sys::ExclusiveLock } else { pg_sys::ShareLock };
        // SAFETY: a well-formed tag.
        let result = unsafe { pg_sys::LockAcquire(&self.0, mode as i32, online, true) };
        result != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    pub fn release(&self) {
        // SAFETY: it only warns if the lock is not held.
        unsafe { pg_sys::LockRelease(&self.0, pg_sys::ExclusiveLock as i32, true) };
    }
}

/// Makes a misspelt setting with this prefix an error.
pub fn reserve_setting_prefix(prefix: &std::ffi::CStr) {
    // SAFETY: it copies the name.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}

/// Raises on a standby, and in a read-only transaction. Writes below the executor must ask.
pub fn require_writable(what: &str) {
    // SAFETY: it only formats the name into its error.
    unsafe { pg_sys::PreventCommandIfReadOnly(c_string(what).as_ptr()) }
}

pub fn is_read_only() -> bool {
    // SAFETY: a plain variable.
    unsafe { pg_sys::XactReadOnly }
}
