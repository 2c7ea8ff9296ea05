//! What a tracked table is: its configuration, its columns and their roles, and the cache of these.

mod ancestry;
mod audience;
mod closed;
mod config;
mod filter;
mod groups;
mod layout;
mod leaf;
mod link;
mod members;
mod name;
mod private;
mod rank;
mod registry;
mod roles;
mod spans;
pub mod stored;
mod table;

pub use audience::{Audience, GroupsName, OwnerColumn};
pub use closed::ClosedTables;
pub use config::{Config, PushRule, Rule, Ties, Unit, Unread, Write};
pub use filter::{Filter, RowFilter};
pub use groups::GroupsFunction;
pub use layout::Layout;
pub use leaf::{AFTER_TRIGGER, KeyedIndex, Leaf, STAMP_TRIGGER, TRACK_AGAIN, TRIGGERS};
pub use leaf::{fires_after_stamp, trigger_faults};
pub use link::{Link, LinkState};
pub use members::{Description, Members, SelectedLeaf, Selection, Sought};
pub use name::Name;
pub use private::PrivateTable;
pub use rank::Rank;
pub use registry::{Entry, Registry};
pub use roles::{ColumnRole, Roles, VERSION_COLUMN};
pub use spans::{SpanWalk, Step};
pub use table::{Partitions, Table};
