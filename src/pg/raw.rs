//! Postgres's strings, lists, nodes and row descriptions, as Rust's.

use std::ffi::{CStr, CString, c_char};

use pgrx::pg_sys::{self, FormData_pg_attribute as Attribute, TupleDesc};

use crate::{error, heap};

/// Postgres's text holds no NUL, so only a JSON escape or a forged cursor can bring one.
pub fn c_string(text: &str) -> CString {
    heap::require_room(text.len() + 1);
    CString::new(text).unwrap_or_else(|_| error::nul_in_text())
}

/// Empty for NULL.
///
/// # Safety
/// `pointer` is NULL or a C string.
pub unsafe fn owned(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    heap::owned(heap::text(text.unwrap_or_default().to_bytes()))
}

/// # Safety
/// `list` is NULL or a list that outlives the slice.
unsafe fn cells<'a>(list: *const pg_sys::List) -> &'a [pg_sys::ListCell] {
    // SAFETY: a list has `length` elements.
    unsafe {
        let Some(list) = list.as_ref() else { return &[] };
        std::slice::from_raw_parts(list.elements, list.length as usize)
    }
}

/// # Safety
/// `list` is NULL or a list of oids.
pub unsafe fn oids(list: *const pg_sys::List) -> Vec<pg_sys::Oid> {
    // SAFETY: the caller's promise.
    unsafe { cells(list).iter().map(|cell| cell.oid_value).collect() }
}

/// # Safety
/// `list` is NULL or a list of pointers to `T`, all of which live for `'a`.
pub unsafe fn nodes<'a, T: 'a>(list: *const pg_sys::List) -> impl Iterator<Item = &'a T> {
    // SAFETY: the caller's promise.
    unsafe { cells(list).iter().map(|cell| &*cell.ptr_value.cast::<T>()) }
}

/// # Safety
/// `node` is NULL or a node that lives for `'a`, and `T` is the struct of nodes with this tag.
pub unsafe fn node_as<'a, T>(node: *const pg_sys::Node, tag: pg_sys::NodeTag) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { (node.as_ref()?.type_ == tag).then(|| &*node.cast()) }
}

/// # Safety
/// `description` is valid for `'a`.
pub unsafe fn attributes<'a>(description: TupleDesc) -> &'a [Attribute] {
    // SAFETY: there are `natts` attributes; since 18 they follow as many compact ones.
    unsafe {
        let count = (*description).natts as usize;
        #[cfg(not(feature = "pg18"))]
        let first = (*description).attrs.as_ptr();
        #[cfg(feature = "pg18")]
        let first = (*description).compact_attrs.as_ptr().add(count).cast::<Attribute>();
        std::slice::from_raw_parts(first, count)
    }
}

/// The length for a value's header. Postgres holds no value of 1 GB.
pub fn checked_length(bytes: usize) -> i32 {
    if bytes > (1 << 30) - 1024 {
        error::value_too_large();
    }
    bytes as i32
}

pub fn unwinding() -> bool {
    std::thread::panicking()
}
