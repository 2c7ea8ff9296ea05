//! What a write may do: merge rules, and the floor under a watermark.

mod clock;
mod context;
mod draft;
mod merge;

pub use clock::{Clocks, Said};
pub use context::{Intent, Verdict, WriteContext};
pub use draft::Draft;
pub use merge::Rules;
