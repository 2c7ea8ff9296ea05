//! A lock of our own on a table. It outlasts a COMMIT, and unlike an advisory lock an error releases it.

use pgrx::pg_sys::{self, Oid};

use crate::session;

pub struct Claim(pg_sys::LOCKTAG);

impl Claim {
    pub fn on(table: Oid) -> Self {
        Self(pg_sys::LOCKTAG {
            locktag_field1: session::database().to_u32(),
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
