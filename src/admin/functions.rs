//! Following what DDL does to `groups` functions. A configuration knows them by name, so Postgres
//! records no dependency that would stop a DROP.

use std::rc::Rc;

use pg::ddl::Command;
use pg::{Lock, Mode, Oid, Relation, SetFunction, Snapshot, Value};

use super::affected::Catalogs;
use super::store;
use crate::error;
use crate::model::{Entry, GroupsName, Registry, STAMP_TRIGGER};

/// It runs no SQL while each function is there, and stable.
pub fn follow(command: &Command) {
    let registry = Registry::current();
    for (name, tables) in &registry.functions {
        if name.candidates().iter().any(|function| function.is_stable) {
            continue;
        }
        // One that was unfit before is not this command's doing.
        let Some(oid) = find_stable(&registry, name, &Catalogs::around(command).before) else {
            continue;
        };
        match SetFunction::of(oid) {
            Some(function) if function.is_stable => {
                rename(name, &GroupsName::of(&function), tables)
            }
            Some(_) => error::function_made_volatile(&name.to_string(), &tables[0].label),
            None if let Some(table) = tables.iter().find(|table| has_stamp_trigger(table)) => {
                error::function_in_use(&name.to_string(), &table.label)
            }
            None => {}
        }
    }
}

fn find_stable(registry: &Registry, name: &GroupsName, at: &Snapshot) -> Option<Oid> {
    let found = pg::Memory::briefly(|memory| {
        let parts = [&name.name.schema, &name.name.name, &name.takes];
        let arguments = parts.map(|part| Value::text(memory, part));
        let sql = "SELECT syncfeed.stable_function($1, $2, $3)";
        at.while_active(|| registry.execute(Mode::ActiveSnapshot, sql, &arguments))
    });
    Some(found?.parse::<u32>().ok()?.into())
}

/// `pg_restore --clean` drops triggers first, and then may come to what a table needs before the table.
pub fn has_stamp_trigger(table: &Entry) -> bool {
    let triggers = Relation::try_open(table.oid, Lock::Read).map(|table| table.triggers());
    triggers.into_iter().flatten().any(|trigger| trigger.name == STAMP_TRIGGER)
}

fn rename(old: &GroupsName, new: &GroupsName, tables: &[Rc<Entry>]) {
    for table in tables {
        store::edit(table.oid, |config| {
            config.functions_mut().filter(|name| *name == old).for_each(|name| *name = new.clone());
        });
    }
}
