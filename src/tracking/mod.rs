//! Which tables are tracked and how, and what keeps that true through DDL.

mod config;
pub mod follow;
pub mod history;
mod layout;
pub mod primitives;
mod registry;
pub mod resets;
mod shape;
pub mod store;
mod table;
mod user;

pub use config::{Config, Name, Rule, Ties, Unread};
pub use layout::{Layout, write_object};
pub use registry::{Entry, Registry};
pub use table::{Leaf, Table};
pub use user::{Owner, User, convert};

pub const VERSION_COLUMN: &str = "sync_version";

// Triggers fire in name order, and the stamp must come after the application's own.
pub const STAMP_TRIGGER: &str = "zzz_syncfeed_stamp";
pub const TRIGGERS: [&str; 3] = [STAMP_TRIGGER, "zzz_syncfeed_after", "zzz_syncfeed_truncate"];
