//! Buffers for text of any size.

use std::io;
use std::ops::Deref;

use pgrx::pg_sys::{self, Datum, Oid, VARHDRSZ};

use crate::raw::checked_length;
use crate::{Type, Value, heap};

/// Bytes to append to. Past 1 GB, or with no memory left, it raises an error.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Self::default();
        buffer.grow(bytes);
        buffer
    }

    #[inline]
    pub fn push(&mut self, byte: u8) {
        self.extend([byte]);
    }

    #[inline]
    pub fn extend(&mut self, bytes: impl AsRef<[u8]>) {
        let (bytes, length) = (bytes.as_ref(), self.0.len());
        if bytes.len() > self.0.capacity() - length {
            self.grow(bytes.len());
        }
        // SAFETY: there is room for them, and they are written before the length counts them.
        unsafe {
            self.0.as_mut_ptr().add(length).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            self.0.set_len(length + bytes.len());
        }
    }

    /// Appends at most `length` bytes of a block. Copying all of it is quicker than a call to `memcpy`.
    #[inline]
    pub(crate) fn extend_with_start_of<const N: usize>(&mut self, block: [u8; N], length: usize) {
        let end = self.0.len() + length.min(N);
        self.extend(block);
        self.0.truncate(end);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[cold]
    fn grow(&mut self, more: usize) {
        checked_length(self.0.len() + more);
        heap::reserve(&mut self.0, more);
    }

    pub fn as_str(&self) -> std::borrow::Cow<'_, str> {
        heap::text(&self.0)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl io::Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Text that is written in place behind a varlena header, so that it needs no copy to be a value.
#[derive(Default)]
pub struct TextBuffer(Buffer);

impl TextBuffer {
    /// Empties it, and gives the bytes to append to.
    pub fn rewrite(&mut self) -> &mut Buffer {
        self.clear();
        self.0.extend([0; VARHDRSZ]);
        &mut self.0
    }

    pub fn set(&mut self, text: &str) {
        self.rewrite().extend(text);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.get(VARHDRSZ..).unwrap_or_default()
    }

    /// NULL when it has been cleared or never written.
    pub fn as_text(&mut self) -> Option<Value<'_>> {
        self.as_value(pg_sys::TEXTOID)
    }

    pub fn as_json(&mut self) -> Option<Value<'_>> {
        self.as_value(pg_sys::JSONOID)
    }

    fn as_value(&mut self, type_oid: Oid) -> Option<Value<'_>> {
        let Buffer(bytes) = &mut self.0;
        // SAFETY: the buffer has room for the header, and malloc aligns it.
        (bytes.len() >= VARHDRSZ).then(|| unsafe {
            pgrx::set_varsize_4b(bytes.as_mut_ptr().cast(), checked_length(bytes.len()));
            Value::new(Datum::from(bytes.as_ptr()), Type::of(type_oid))
        })
    }
}
