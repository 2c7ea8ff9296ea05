//! A jsonb, from the form that Postgres keeps on disk and that `pg_upgrade` relies on.
//!
//! A container is a header, an entry of four bytes for each item, and then the items' data. An object has
//! all of its keys before its values. Postgres's `jsonb.h` describes it in full.

use pgrx::pg_sys::{
    JB_CMASK, JB_FOBJECT, JB_FSCALAR, JENTRY_HAS_OFF, JENTRY_ISBOOL_FALSE, JENTRY_ISBOOL_TRUE,
    JENTRY_ISCONTAINER, JENTRY_ISNULL, JENTRY_ISNUMERIC, JENTRY_ISSTRING, JENTRY_OFFLENMASK,
    JENTRY_TYPEMASK, VARHDRSZ,
};

use super::numbers::{BigNumbers, write_numeric};
use super::strings::write_string;
use crate::{Buffer, check_stack, error, session};

fn required<T>(part: Option<T>) -> T {
    part.unwrap_or_else(|| error::damaged_value("jsonb"))
}

/// A numeric comes with its header, of which one bit tells whether it is of one byte or of four.
fn after_header(stored: &[u8]) -> &[u8] {
    let short_bit = if cfg!(target_endian = "little") { 0x01 } else { 0x80 };
    let is_short = required(stored.first()) & short_bit != 0;
    required(stored.get(if is_short { 1 } else { VARHDRSZ }..))
}

pub fn write(out: &mut Buffer, container: &[u8]) {
    check_stack();
    let (header, rest) = required(container.split_first_chunk());
    let header = u32::from_ne_bytes(*header);
    let (count, is_object) = ((header & JB_CMASK) as usize, header & JB_FOBJECT != 0);
    let (entries, data) = required(rest.split_at_checked(count * if is_object { 8 } else { 4 }));
    let mut items = Items { entries: entries.as_chunks().0, data, offset: 0 };

    if header & JB_FSCALAR != 0 {
        items.write_next(out);
    } else if is_object {
        let mut values = items.after(count);
        write_list(out, *b"{}", count, |out| {
            items.write_next(out);
            out.extend(b": ");
            values.write_next(out);
        });
    } else {
        write_list(out, *b"[]", count, |out| items.write_next(out));
    }
}

fn write_list(out: &mut Buffer, ends: [u8; 2], count: usize, mut item: impl FnMut(&mut Buffer)) {
    out.push(ends[0]);
    for place in 0..count {
        session::check_interrupts();
        if place > 0 {
            out.extend(b", ");
        }
        item(out);
    }
    out.push(ends[1]);
}

#[derive(Clone, Copy)]
struct Items<'i> {
    entries: &'i [[u8; 4]],
    data: &'i [u8],
    /// Where the next item's data starts.
    offset: usize,
}

impl Items<'_> {
    /// Moves past an item, and gives its kind.
    fn advance(&mut self) -> u32 {
        let entry = u32::from_ne_bytes(*required(self.entries.split_off_first()));
        let number = (entry & JENTRY_OFFLENMASK) as usize;
        self.offset = if entry & JENTRY_HAS_OFF != 0 { number } else { self.offset + number };
        entry & JENTRY_TYPEMASK
    }

    fn after(mut self, count: usize) -> Self {
        for _ in 0..count {
            self.advance();
        }
        self
    }

    fn write_next(&mut self, out: &mut Buffer) {
        let (start, kind) = (self.offset, self.advance());
        let from = |start: usize| required(self.data.get(start..self.offset));
        let aligned = start.next_multiple_of(4);
        match kind {
            JENTRY_ISSTRING => write_string(out, from(start)),
            JENTRY_ISNUMERIC => {
                write_numeric(out, after_header(from(aligned)), BigNumbers::AsNumbers)
            }
            JENTRY_ISBOOL_FALSE => out.extend(b"false"),
            JENTRY_ISBOOL_TRUE => out.extend(b"true"),
            JENTRY_ISNULL => out.extend(b"null"),
            JENTRY_ISCONTAINER => write(out, from(aligned)),
            _ => error::damaged_value("jsonb"),
        }
    }
}
