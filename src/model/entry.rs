//! A row of `syncfeed.tracked`.

use pg::Oid;

use super::{Config, Name, Roles};

pub struct Entry {
    pub oid: Oid,
    pub name: Name,
    /// The name that clients know.
    pub label: String,
    pub config: Config,
    pub roles: Roles,
}

impl Entry {
    pub fn new(oid: Oid, name: Name, mut config: Config) -> Self {
        Self { oid, label: name.to_string(), name, roles: Roles::of(&mut config), config }
    }
}
