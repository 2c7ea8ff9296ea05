//! What the role that runs a call may do.

use pg::{Call, Column, Oid, Privilege, access, catalog, names};

use crate::error;
use crate::model::{Registry, Table};

pub fn may<'c>(table: &Table, right: Privilege, on: impl IntoIterator<Item = &'c Column>) -> bool {
    access::has(right, table.oid(), on.into_iter()) && access::may_use_schema(table.schema)
}

fn columns_read(table: &Table) -> impl Iterator<Item = &Column> {
    let layout = &table.layout;
    layout.published.iter().chain(layout.audience_columns()).chain([&layout.version])
}

/// Whether it may select all that the feed reads.
pub fn may_read(table: &Table) -> bool {
    may(table, Privilege::Select, columns_read(table))
}

/// A grant on `sync_version` has no use but the feed. So a role that has it, and lacks another
/// column, such as a new one, must be told so. Its devices would otherwise hear no more of the table.
pub fn missing_column(table: &Table) -> Option<&Column> {
    let is_granted = |column| may(table, Privilege::Select, [column]);
    let is_a_reader = is_granted(&table.layout.version);
    columns_read(table).find(|&column| is_a_reader && !is_granted(column))
}

/// It takes no lock, so that a role with no rights cannot hold a table up.
pub fn require_table_owner(table: Oid) {
    if !catalog::owner_of(table).is_some_and(access::acts_as) {
        error::not_table_owner(&names::of_relation(table));
    }
}

/// The call's first argument, which the caller must own.
pub fn owned_table(call: &Call, name: &str) -> Oid {
    let table = call.required(0, name).as_oid();
    require_table_owner(table);
    table
}

pub fn require_extension_owner(registry: &Registry) {
    if !access::acts_as(registry.extension_owner) {
        error::not_extension_owner();
    }
}
