//! Who asks: the user, the rights, and the scope of owners that reach her.

pub mod privacy;
pub mod rights;
mod scope;
mod user;

pub use scope::{Owner, Scope};
pub use user::{User, convert, find_function};
