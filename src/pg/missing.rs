//! What Postgres exports and pgrx does not bind.

use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, Datum, List, Oid, ParseState};

/// Binds functions so that an error in them becomes an unwind, as pgrx does for its own.
macro_rules! guarded {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[allow(non_snake_case)]
        pub unsafe fn $name($($argument: $type),*) $(-> $result)? {
            unsafe extern "C-unwind" {
                fn $name($($argument: $type),*) $(-> $result)?;
            }
            // SAFETY: the closure holds nothing to drop; the arguments are the caller's concern.
            unsafe { pg_sys::ffi::pg_guard_ffi_boundary(|| $name($($argument),*)) }
        }
    )*};
}

guarded! {
    fn Async_Notify(channel: *const c_char, payload: *const c_char);
    fn datum_image_eq(left: Datum, right: Datum, by_value: bool, length: c_int) -> bool;
    fn datumCopy(value: Datum, by_value: bool, length: c_int) -> Datum;
    fn datumGetSize(value: Datum, by_value: bool, length: c_int) -> usize;
    fn get_partition_ancestors(relation: Oid) -> *mut List;
    fn pq_check_connection() -> bool;
    fn readTimeLineHistory(timeline: u32) -> *mut List;
    fn RelationGetPartitionKey(relation: pg_sys::Relation) -> *mut PartitionKey;
    fn setup_parse_fixed_parameters(state: *mut ParseState, types: *const Oid, count: c_int);
}

unsafe extern "C" {
    pub static mut bytea_output: c_int;
    pub static max_prepared_xacts: c_int;
}
pub const BYTEA_OUTPUT_HEX: c_int = 1;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct TimeLineHistoryEntry {
    pub timeline: u32,
    pub begin: u64,
    pub end: u64,
}

/// The first fields of `PartitionKeyData`. Each array has an item for each part of the key.
#[repr(C)]
pub struct PartitionKey {
    #[cfg(feature = "pg15")]
    pub strategy: u8,
    #[cfg(not(feature = "pg15"))]
    pub strategy: u32,
    pub width: i16,
    /// 0 for an expression.
    pub column_numbers: *mut i16,
    _expressions: *mut List,
    pub families: *mut Oid,
    _input_types: *mut Oid,
    pub functions: *mut pg_sys::FmgrInfo,
    pub collations: *mut Oid,
}
