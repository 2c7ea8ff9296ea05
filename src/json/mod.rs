//! Reading what a device sends: the parts of its JSON, and the values in them.

mod parts;
pub mod values;

pub use parts::{Object, counted_items, object, string};
