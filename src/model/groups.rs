//! A `groups` function, as the catalogs have it now.

use pg::{Column, Kind, SetFunction, Type, names};

use super::{GroupsName, Name};
use crate::error::Fault;

/// What the id of a user or a group can be. `syncfeed.type_kind` says the same in SQL.
#[derive(PartialEq)]
enum IdKind {
    Text,
    Uuid,
    Integer,
}

fn id_kind(ty: Type) -> Option<IdKind> {
    match ty.kind() {
        Kind::Uuid => Some(IdKind::Uuid),
        _ if ty.is_integer() => Some(IdKind::Integer),
        _ => ty.is_string().then_some(IdKind::Text),
    }
}

impl GroupsName {
    pub fn of(function: &SetFunction) -> Self {
        let (schema, name) = function.schema_and_name();
        Self { name: Name { schema, name }, takes: names::of_base_type(function.argument) }
    }

    /// There are several only where overloads take domains over one type.
    pub fn candidates(&self) -> Vec<SetFunction> {
        let mut overloads = SetFunction::named(&self.name.schema, &self.name.name);
        overloads.retain(|function| names::of_base_type(function.argument) == self.takes);
        overloads
    }
}

pub struct GroupsFunction {
    /// The name that requests know.
    pub label: String,
    pub sql: SetFunction,
}

impl GroupsFunction {
    /// The function for this owner column, if it is still fit for that.
    pub fn find(name: &GroupsName, column: &Column) -> Result<Self, Fault> {
        let fault = |problem: &str| {
            let hint = "Put the function or the column back as it was, or name another function in CALL sync_track() or sync_share().";
            Fault::new(format!("its groups function {name} {problem}"), hint)
        };
        let mut candidates = name.candidates();
        let sql = candidates.pop().ok_or_else(|| fault("is missing"))?;
        if !candidates.is_empty() {
            Err(fault("has an overload for the same type"))
        } else if !sql.is_stable {
            Err(fault("is volatile"))
        } else if id_kind(column.ty).is_none_or(|kind| Some(kind) != id_kind(sql.result)) {
            Err(fault(&format!("returns another kind of id than column \"{}\" has", column.name)))
        } else {
            Ok(Self { label: name.to_string(), sql })
        }
    }
}
