//! `syncfeed.history`: tombstones, resets and prune marks. Writers only ever append to it, and it
//! has no unique index, so no writer waits for another.

mod reader;
mod records;
pub mod resets;
mod writes;

pub use reader::{Reader, Write, index};
pub use records::{EVERYONE, Reset, Stream, Tombstone, add_tombstone};
pub use writes::{count_write, own_writes};
