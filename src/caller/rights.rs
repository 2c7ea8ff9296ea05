//! What the role that runs a call may do.

use pg::{Column, Oid, Privilege, access, catalog, names};

use crate::error;
use crate::model::{Registry, Table};

pub fn may<'c>(table: &Table, right: Privilege, on: impl IntoIterator<Item = &'c Column>) -> bool {
    access::has(right, table.oid(), on.into_iter()) && access::may_use_schema(table.schema)
}

/// Whether it may select all that the feed reads.
pub fn may_read(table: &Table) -> bool {
    let layout = &table.layout;
    let columns = layout.published.iter().chain(layout.audience_columns()).chain([&layout.version]);
    may(table, Privilege::Select, columns)
}

/// It takes no lock, so that a role with no rights cannot hold a table up.
pub fn require_table_owner(table: Oid) {
    if !catalog::owner_of(table).is_some_and(access::acts_as) {
        error::not_table_owner(&names::of_relation(table));
    }
}

pub fn require_extension_owner(registry: &Registry) {
    if !access::acts_as(registry.extension_owner) {
        error::not_extension_owner();
    }
}
