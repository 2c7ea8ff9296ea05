//! Keeping a child's copy of its parent's owner right. docs/design.md has the races.
//!
//! A child's write looks its parent up, and a parent's move updates its children. The two meet at the
//! parent's row lock, so one of them always sees what the other did.

mod audit;
mod end;
mod lookup;
mod moves;
pub mod orphans;
mod tie;

pub use audit::Among;
pub use lookup::{Guard, admitted};
pub use tie::Tie;
