//! What keeps the configuration true: storing it, following DDL, and the tools of an operator.

mod affected;
mod backfill;
mod check;
mod difference;
pub mod filter_calls;
mod filters;
mod follow;
mod forget_user;
mod functions;
pub mod link_calls;
mod links;
mod locks;
mod members;
pub mod primitives;
mod resync;
mod retyping;
mod shape;
mod store;

pub use backfill::{backfill, fill_owner};
pub use check::{check, is_refused};
pub use follow::{ddl_ends, ddl_starts};
pub use forget_user::forget_user;
pub use resync::resync;
pub use store::{forget, save};
