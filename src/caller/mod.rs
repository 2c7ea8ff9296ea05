//! Who asks: the user, the rights, and the scope of owners that reach her.

mod feed_user;
mod groups;
mod membership;
mod moment;
pub mod privacy;
pub mod rights;
mod scope;
mod user;

pub use groups::Groups;
pub use membership::{MOST_GROUPS, UserGroups};
pub use moment::Moment;
pub use scope::{Owners, Scope};
pub use user::{Owner, User, convert, find_function};
