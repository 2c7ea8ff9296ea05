//! Appending a row outside of any transaction.
//!
//! An ordinary insert takes a transaction id, and then even a reader's commit waits for synchronous
//! standbys, which may be down. So the row is put on its page directly, already frozen, which also
//! leaves true whatever the visibility map says of that page.

use pgrx::itemptr::item_pointer_set_all;
use pgrx::pg_sys::{self, Buffer, HeapTuple};

use crate::{Relation, Value, error};

impl Relation {
    /// Every snapshot sees the row at once, and no rollback takes it back. It works in a read-only
    /// transaction too. No index gets an entry, and no subscriber hears of it.
    pub fn append_for_good<const N: usize>(&self, what: &str, values: [Option<Value>; N]) {
        let is_plain = |value: &Option<Value>| value.is_none_or(|value| value.ty.by_value);
        if self.class().relam != pg_sys::HEAP_TABLE_AM_OID || !values.iter().all(is_plain) {
            error::other_declaration(what);
        }
        let (tuple, mode) = (self.tuple_of(what, values), pg_sys::ExclusiveLock as i32);
        // SAFETY: the table is a heap, and the tuple is a small one of its own. The lock keeps others
        // from adding a page meanwhile. After an error, the abort releases it and the buffer.
        unsafe {
            pg_sys::LockRelationForExtension(self.0, mode);
            let last = self.block_count().checked_sub(1);
            if !last.is_some_and(|block| self.try_add(block, tuple)) {
                self.try_add(pg_sys::InvalidBlockNumber, tuple);
            }
            pg_sys::UnlockRelationForExtension(self.0, mode);
        }
    }

    /// False if the block has no room. The invalid block number makes a new one.
    ///
    /// # Safety
    /// The table is a heap that is locked for extension, and the tuple is one of its own.
    unsafe fn try_add(&self, block: u32, tuple: HeapTuple) -> bool {
        // SAFETY: the caller's promise. The buffer is locked while its page is read and written.
        unsafe {
            let buffer = pg_sys::ReadBuffer(self.0, block);
            pg_sys::LockBuffer(buffer, pg_sys::BUFFER_LOCK_EXCLUSIVE as i32);
            let change = pg_sys::GenericXLogStart(self.0);
            let whole = pg_sys::GENERIC_XLOG_FULL_IMAGE as i32;
            let page = pg_sys::GenericXLogRegisterBuffer(change, buffer, whole);
            if pg_sys::PageIsNew(page) {
                pg_sys::PageInit(page, pg_sys::BLCKSZ as usize, 0);
            }
            let has_room =
                pg_sys::PageGetHeapFreeSpace(page) >= (*tuple).t_len.next_multiple_of(8) as usize;
            if has_room {
                add_frozen(buffer, page, tuple);
                pg_sys::GenericXLogFinish(change);
            } else {
                pg_sys::GenericXLogAbort(change);
            }
            pg_sys::UnlockReleaseBuffer(buffer);
            has_room
        }
    }
}

/// # Safety
/// `page` is the working copy of the buffer's heap page, and has room for the tuple.
unsafe fn add_frozen(buffer: Buffer, page: pg_sys::Page, tuple: HeapTuple) {
    // SAFETY: the caller's promise.
    unsafe {
        let (header, line) = (&mut *(*tuple).t_data, pg_sys::PageGetMaxOffsetNumber(page) + 1);
        let t_xmin = pg_sys::TransactionId::FROZEN;
        header.t_choice.t_heap = pg_sys::HeapTupleFields { t_xmin, ..Default::default() };
        header.t_infomask |= (pg_sys::HEAP_XMIN_FROZEN | pg_sys::HEAP_XMAX_INVALID) as u16;
        item_pointer_set_all(&mut header.t_ctid, pg_sys::BufferGetBlockNumber(buffer), line);
        let (item, length) = ((*tuple).t_data.cast(), (*tuple).t_len as usize);
        pg_sys::PageAddItemExtended(page, item, length, line, pg_sys::PAI_IS_HEAP as i32);
    }
}
