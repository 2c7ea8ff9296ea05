//! Which tracked tables a DDL command may have changed. It runs no SQL, and mostly finds none.

use pg::ddl::Command;
use pg::{Lock, Oid, Snapshot, catalog, dependents, names};

use crate::error;
use crate::model::{Name, PrivateTable, Registry};

/// The catalogs with and without a command's own writes. Both see the same transactions of others.
pub struct Catalogs {
    pub before: Snapshot,
    pub after: Snapshot,
}

impl Catalogs {
    pub fn around(command: &Command) -> Self {
        let after = Snapshot::latest();
        Self { before: after.before(command.first_command), after }
    }
}

/// Ascending.
pub fn tracked_tables(registry: &Registry, command: &Command) -> Vec<Oid> {
    let Some(touched) = &command.touched else {
        return registry.entries().iter().map(|it| it.oid).collect();
    };
    let catalogs = Catalogs::around(command);

    // A table holds values of a type, and no change to the type touches the table.
    let mut types = dependents::recast_to_json(&catalogs.before, &catalogs.after);
    types.extend(touched.iter().filter_map(|&it| catalog::row_type_at(it, &catalogs.before)));
    types.extend(command.statement.relabelled);
    let holders = dependents::relations_holding(types, &catalogs.before);

    let tracked = |&relation| Some(registry.containing(relation)?.oid);
    let mut tables: Vec<Oid> = touched.union(&holders).filter_map(tracked).collect();
    if let Some((schema, _)) = &command.statement.renamed_schema {
        tables.extend(registry.in_schema(schema).map(|it| it.oid));
    }
    tables.sort_by_key(|table| table.to_u32());
    tables.dedup();
    tables
}

/// Raises if the command left one of the extension's own tables in a form that the library cannot use.
pub fn require_private_tables_intact(command: &Command) {
    let is_touched = |oid| command.touched.as_ref().is_some_and(|touched| touched.contains(&oid));
    for table in PrivateTable::ALL.into_iter().filter(|it| it.find().is_some_and(is_touched)) {
        table.open(Lock::Read);
    }
}

/// Warns of a table that has just taken a name under which devices know another.
pub fn warn_of_swaps(registry: &Registry, command: &Command) {
    if registry.former_names.is_empty() {
        return;
    }
    if let Some((_, schema)) = &command.statement.renamed_schema {
        let is_taken = |name: &&Name| {
            name.schema == *schema && catalog::find_table(schema, &name.name).is_some()
        };
        registry
            .former_names
            .keys()
            .filter(is_taken)
            .for_each(|name| error::warn_of_swap(&name.to_string()));
    }
    let catalogs = Catalogs::around(command);
    for &table in command.touched.iter().flatten() {
        let name_at = |snapshot| catalog::table_name_at(table, snapshot);
        let new_name =
            name_at(&catalogs.after).filter(|new| Some(new) != name_at(&catalogs.before).as_ref());
        let Some((schema, name)) = new_name else { continue };
        let name = Name { schema: names::of_schema(schema), name };
        if registry.former_names.contains_key(&name) {
            error::warn_of_swap(&name.to_string());
        }
    }
}
