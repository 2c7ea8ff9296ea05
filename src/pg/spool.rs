//! Pieces of text that are written once and read back in any order. Past a few megabytes, they go to a
//! temporary file.

use std::ptr::null_mut;

use pgrx::pg_sys;

use crate::raw::unwinding;
use crate::{Buffer, Memory, error};

const MOST_IN_MEMORY: usize = 4 << 20;

/// Where a piece is in its spool.
#[derive(Clone, Copy)]
pub struct Piece {
    start: usize,
    length: usize,
}

/// It outlasts the subtransactions that begin after it was made.
pub struct Spool<'m> {
    memory: Memory<'m>,
    owner: pg_sys::ResourceOwner,
    /// The first pieces. The file has the rest.
    head: Buffer,
    file: *mut pg_sys::BufFile,
    length: usize,
}

impl<'m> Spool<'m> {
    pub fn new(memory: Memory<'m>) -> Self {
        // SAFETY: a plain variable.
        let owner = unsafe { pg_sys::CurrentResourceOwner };
        Self { memory, owner, head: Buffer::default(), file: null_mut(), length: 0 }
    }

    pub fn add(&mut self, bytes: &[u8]) -> Piece {
        let piece = Piece { start: self.length, length: bytes.len() };
        if self.file.is_null() && self.length + bytes.len() <= MOST_IN_MEMORY {
            self.head.extend(bytes);
        } else {
            self.seek(self.length);
            // SAFETY: the file is open, and it only reads the bytes.
            unsafe { pg_sys::BufFileWrite(self.file, bytes.as_ptr() as _, bytes.len()) };
        }
        self.length += bytes.len();
        piece
    }

    /// Appends one of its pieces to `out`.
    pub fn read(&mut self, Piece { start, mut length }: Piece, out: &mut Buffer) {
        if let Some(bytes) = self.head.get(start..start + length) {
            return out.extend(bytes);
        }
        self.seek(start);
        let mut block = [0_u8; 8192];
        while length > 0 {
            let wanted = length.min(block.len());
            // SAFETY: the file is open, and the block has room for that many bytes.
            if unsafe { pg_sys::BufFileRead(self.file, block.as_mut_ptr().cast(), wanted) } < wanted
            {
                error::internal("a temporary file ended early");
            }
            out.extend(&block[..wanted]);
            length -= wanted;
        }
    }

    fn seek(&mut self, position: usize) {
        const FROM_START: i32 = 0;
        let offset = position.saturating_sub(self.head.len()) as _;
        // SAFETY: the file belongs to the memory and the resource owner that this was made under, as a
        // tuplestore's does. After an error, the abort restores the current owner.
        let status = self.memory.enter(|| unsafe {
            if self.file.is_null() {
                let current = (&raw mut pg_sys::CurrentResourceOwner).replace(self.owner);
                self.file = pg_sys::BufFileCreateTemp(false);
                pg_sys::CurrentResourceOwner = current;
            }
            pg_sys::BufFileSeek(self.file, 0, offset, FROM_START)
        });
        if status != 0 {
            error::internal("a temporary file is shorter than what was written to it");
        }
    }
}

impl Drop for Spool<'_> {
    fn drop(&mut self) {
        if !self.file.is_null() && !unwinding() {
            // SAFETY: ours, and closed once.
            unsafe { pg_sys::BufFileClose(self.file) }
        }
    }
}
