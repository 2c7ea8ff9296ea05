//! Reading the write-ahead log, to learn where an earlier run of the server ended.

use std::ffi::{c_char, c_int};
use std::ops::Range;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, XLogReaderState as Reader};

use crate::{SqlState, finally, session};

/// A clean stop writes this record, as does the end of crash recovery.
const SHUTDOWN_CHECKPOINT: u8 = 0x00;
const RECORD_KIND: u8 = 0xf0;

// Unguarded, because only Postgres calls them.
unsafe extern "C-unwind" {
    fn read_local_xlog_page(
        reader: *mut Reader,
        page: u64,
        length: c_int,
        record: u64,
        out: *mut c_char,
    ) -> c_int;
    fn wal_segment_open(reader: *mut Reader, segment: u64, timeline: *mut u32);
    fn wal_segment_close(reader: *mut Reader);
}

/// Where the server first stopped or crashed within a stretch of the log, which starts at a record.
/// `None` if it did not, or if that part of the log has been removed.
pub fn first_stop(stretch: Range<u64>) -> Option<u64> {
    match session::in_subtransaction(|| search(stretch)) {
        Ok(found) => found,
        Err(failure) if failure.is(SqlState::ERRCODE_UNDEFINED_FILE) => None,
        Err(failure) => failure.raise(),
    }
}

fn search(stretch: Range<u64>) -> Option<u64> {
    let mut routines = pg_sys::XLogReaderRoutine {
        page_read: Some(read_local_xlog_page),
        segment_open: Some(wal_segment_open),
        segment_close: Some(wal_segment_close),
    };
    // SAFETY: the reader is freed on every way out, and each record is read before the next. A
    // record that starts within the stretch is whole and flushed, so no read waits.
    unsafe {
        let size = pg_sys::wal_segment_size;
        let reader = pg_sys::XLogReaderAllocate(size, null_mut(), &mut routines, null_mut());
        let reader = (!reader.is_null()).then_some(reader)?;
        let read = || {
            pg_sys::XLogBeginRead(reader, stretch.start);
            let reached = || (*reader).EndRecPtr;
            while reached() < stretch.end {
                session::check_interrupts();
                let record = pg_sys::XLogReadRecord(reader, &mut null_mut()).as_ref()?;
                let is_of_the_log = u32::from(record.xl_rmid) == pg_sys::RmgrIds::RM_XLOG_ID;
                if is_of_the_log && record.xl_info & RECORD_KIND == SHUTDOWN_CHECKPOINT {
                    return Some((*reader).ReadRecPtr);
                }
            }
            None
        };
        finally(read, || pg_sys::XLogReaderFree(reader))
    }
}
