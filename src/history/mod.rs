//! `syncfeed.history`: tombstones, resets and prune marks. Writers only ever append to it, and it
//! has no unique index, so no writer waits for another. Also the history of the server's runs, and of
//! each device's pushes.

pub mod devices;
mod reader;
mod records;
pub mod resets;
mod runs;
mod writes;

pub use reader::{Reader, Write, index};
pub use records::{EVERYONE, Reset, Stream, Tombstone, add_tombstone};
pub use runs::{Fate, Runs};
pub use writes::{count_write, own_writes};
