//! Texts, uuids and enum labels.

use std::ffi::CStr;

use pgrx::pg_sys;

use crate::{Buffer, Value, error};

const BLOCK: usize = size_of::<u128>();

pub fn write_string(out: &mut Buffer, text: &[u8]) {
    out.push(b'"');
    let mut rest = text;
    while let Some(&block) = rest.first_chunk() {
        if let Some(place) = first_to_escape(block) {
            out.extend_with_start_of(block, place);
            write_escaped(out, block[place]);
            rest = &rest[place + 1..];
        } else {
            out.extend(block);
            rest = &rest[BLOCK..];
        }
    }
    let ends_plainly = match text.last_chunk() {
        Some(&block) => first_to_escape(block).is_none(),
        None => !text.iter().any(|&byte| byte < b' ' || byte == b'"' || byte == b'\\'),
    };
    if ends_plainly {
        out.extend(rest);
    } else {
        rest.iter().for_each(|&byte| write_escaped(out, byte));
    }
    out.push(b'"');
}

/// The place of the first control character, quote or backslash. It tests all the bytes at once.
#[inline]
fn first_to_escape(block: [u8; BLOCK]) -> Option<usize> {
    let (bytes, in_each) = (u128::from_le_bytes(block), |byte| u128::from_le_bytes([byte; BLOCK]));
    // A byte below the bound borrows, which sets its top bit. A borrow disturbs only later bytes.
    let below = |bytes: u128, bound| bytes.wrapping_sub(in_each(bound));
    let equal = |byte| below(bytes ^ in_each(byte), 1);
    let marks = (below(bytes, b' ') | equal(b'"') | equal(b'\\')) & !bytes & in_each(0x80);
    (marks != 0).then(|| marks.trailing_zeros() as usize / 8)
}

fn write_escaped(out: &mut Buffer, byte: u8) {
    let letter = match byte {
        b'"' | b'\\' => byte,
        b' '.. => return out.push(byte),
        b'\x08' => b'b',
        b'\x0c' => b'f',
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        _ => {
            let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
            return out.extend([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)]);
        }
    };
    out.extend([b'\\', letter]);
}

pub fn write_uuid(out: &mut Buffer, value: Value) {
    let mut quoted = [b'"'; uuid::fmt::Hyphenated::LENGTH + 2];
    value.as_uuid().hyphenated().encode_lower(&mut quoted[1..]);
    out.extend(quoted);
}

/// The value is of an enum.
pub fn write_label(out: &mut Buffer, value: Value) {
    let cache = pg_sys::SysCacheIdentifier::ENUMOID as _;
    // SAFETY: the cache's key is an oid, and its rows are pg_enum's until they are released.
    unsafe {
        let tuple = pg_sys::SearchSysCache1(cache, value.datum);
        if tuple.is_null() {
            error::internal("an enum's value has no label");
        }
        let row = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_enum>(tuple);
        write_string(out, CStr::from_ptr(row.enumlabel.data.as_ptr()).to_bytes());
        pg_sys::ReleaseSysCache(tuple);
    }
}
