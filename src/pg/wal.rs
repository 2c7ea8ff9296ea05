//! Where this server stands in the write-ahead log, and how it came there.

use pgrx::pg_sys;

use crate::missing;
pub use crate::missing::TimeLineHistoryEntry as Timeline;
use crate::raw::nodes;

#[derive(Debug, Clone, Copy)]
pub struct WalPosition {
    pub timeline: u32,
    /// The end of the last record that was written, or that replay has reached.
    pub lsn: u64,
    pub on_standby: bool,
}

const SEGMENT_HEADER: u64 = size_of::<pg_sys::XLogLongPageHeaderData>() as u64;
const PAGE_HEADER: u64 = size_of::<pg_sys::XLogPageHeaderData>() as u64;

pub fn is_standby() -> bool {
    // SAFETY: it reads shared memory.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// On a primary, where the recovery ended that it began with. `None` after a clean start.
pub fn end_of_recovery() -> Option<u64> {
    // SAFETY: it reads shared memory.
    Some(unsafe { pg_sys::GetXLogReplayRecPtr(std::ptr::null_mut()) }).filter(|&end| end != 0)
}

/// The microsecond in which the server was started, and its process id.
pub fn server_start() -> (i64, i32) {
    // SAFETY: plain variables.
    unsafe { (pg_sys::PgStartTime, pg_sys::PostmasterPid) }
}

pub fn position() -> WalPosition {
    // SAFETY: each reads shared memory, and is called in the state that it is meant for.
    unsafe {
        if is_standby() {
            // The record being replayed counts: a snapshot can see its commit before replay moves on.
            let mut timeline = 0;
            let lsn = pg_sys::GetCurrentReplayRecPtr(&mut timeline);
            return WalPosition { timeline, lsn, on_standby: true };
        }
        // At a boundary the insert position lies past a page header that nobody has written yet.
        let insert = pg_sys::GetXLogInsertRecPtr();
        let (segment, page) = (pg_sys::wal_segment_size as u64, u64::from(pg_sys::XLOG_BLCKSZ));
        let header = match (insert % segment, insert % page) {
            (SEGMENT_HEADER, _) => SEGMENT_HEADER,
            (_, PAGE_HEADER) => PAGE_HEADER,
            _ => 0,
        };
        let timeline = pg_sys::GetWALInsertionTimeLine();
        WalPosition { timeline, lsn: insert - header, on_standby: false }
    }
}

impl WalPosition {
    /// Makes the log durable up to here. A standby replays only what is.
    pub fn flush(self) {
        if !self.on_standby {
            // SAFETY: `position` gave the end of a record.
            unsafe { pg_sys::XLogFlush(self.lsn) }
        }
    }
}

/// A timeline and its ancestors, newest first. The newest has no end.
pub fn history(timeline: u32) -> Vec<Timeline> {
    // SAFETY: it returns a list of such entries.
    unsafe { nodes(missing::readTimeLineHistory(timeline)) }.copied().collect()
}

/// Tells this cluster from all but its physical copies.
pub fn system_identifier() -> u64 {
    // SAFETY: it reads the control file's copy in shared memory.
    unsafe { pg_sys::GetSystemIdentifier() }
}
