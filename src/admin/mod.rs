//! What keeps the configuration true: storing it, following DDL, and the tools of an operator.

mod backfill;
mod check;
mod difference;
mod follow;
pub mod primitives;
mod resync;
mod shape;
mod store;

pub use backfill::backfill;
pub use check::check;
pub use follow::{ddl_ends, ddl_starts};
pub use resync::resync;
pub use store::{forget, save};
