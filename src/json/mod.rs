//! Reading what a device sends: the parts of its JSON, and the values in them.

mod equality;
mod numbers;
mod parts;
mod storable;
mod times;
mod tokens;
pub mod values;

pub use equality::{are_equal, fingerprint};
pub use numbers::whole_number;
pub use parts::{Object, counted_items, each_member, object, string};
pub use times::Dates;
