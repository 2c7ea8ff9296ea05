//! Text that is written in place behind a varlena header, so that it needs no copy to be a value.

use pgrx::pg_sys::{self, Datum, Oid, VARHDRSZ};

use crate::raw::checked_length;
use crate::{Type, Value};

#[derive(Default)]
pub struct TextBuffer(Vec<u8>);

impl TextBuffer {
    /// Empties it, and gives the bytes to append to.
    pub fn rewrite(&mut self) -> &mut Vec<u8> {
        self.0.clear();
        self.0.extend([0; VARHDRSZ]);
        &mut self.0
    }

    pub fn set(&mut self, text: &str) {
        self.rewrite().extend(text.as_bytes());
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
        // SAFETY: the buffer has room for the header, and malloc aligns it.
        (self.0.len() >= VARHDRSZ).then(|| unsafe {
            pgrx::set_varsize_4b(self.0.as_mut_ptr().cast(), checked_length(self.0.len()));
            Value::new(Datum::from(self.0.as_ptr()), Type::of(type_oid))
        })
    }
}
