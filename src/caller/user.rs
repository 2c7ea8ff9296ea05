//! The `user_id` argument: what it is in each owner column, and whether the caller may use it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use pg::{
    Column, Function, Kind, Lock, Memory, Relation, Type, Value, catch, heap, literal, names,
    row_security,
};

use super::{Owner, Scope};
use crate::error;
use crate::model::{Audience, Layout, Name, Registry, Table};

/// Converts an argument to a column's type. `None` for an integer that only a wider column can hold.
pub fn convert<'m>(memory: Memory<'m>, text: &str, ty: Type, argument: &str) -> Option<Value<'m>> {
    let read_as = if ty.is_integer() { Type::INT8 } else { ty.without_domain() };
    let value = catch(|| literal::parse(memory, text, read_as, -1)).unwrap_or_else(|cause| {
        error::unconvertible(cause, argument, &names::of_type(read_as, -1))
    });
    if ty.is_integer() { Value::integer(value.as_int(), ty) } else { Some(value) }
}

/// A function that the configuration names. `cure` is the call that names another.
pub fn find_function(name: &Name, takes_text: bool, cure: &str) -> Function {
    Function::find(&name.schema, &name.name, takes_text)
        .unwrap_or_else(|| error::missing_function(&name.to_string(), cure))
}

pub struct User<'a> {
    pub text: Cow<'a, str>,
    pub memory: Memory<'a>,
    /// A feed's tables nearly always share their owner type, so the last conversion is kept.
    converted: Cell<Option<Owner<'a>>>,
    identity: OnceCell<Option<String>>,
}

impl<'a> User<'a> {
    pub fn new(memory: Memory<'a>, id: Value<'a>) -> Self {
        let (converted, identity) = Default::default();
        Self { text: literal::print(id), memory, converted, identity }
    }

    /// The one in a call's first argument.
    pub fn of(call: &'a pg::Call) -> Self {
        Self::new(call.memory(), call.required(0, "user_id"))
    }

    pub fn scope_in(&self, layout: &Layout) -> Scope<'a> {
        let Audience::Owners(columns) = &layout.audience else { return Scope::Everything };
        let owners = columns.iter().enumerate().filter_map(|column| self.as_owner(column));
        Scope::Owners(owners.collect())
    }

    fn as_owner(&self, (place, column): (usize, &Column)) -> Option<Owner<'a>> {
        let (ty, collation) = (column.ty.without_domain(), column.collation);
        let is_alike = |last: &Owner| last.value.ty() == ty && last.collation == collation;
        if let Some(last) = self.converted.get().filter(is_alike) {
            return Some(Owner { place, ..last });
        }
        let value = convert(self.memory, &self.text, ty, "user_id")?;
        self.converted.set(Some(Owner { place, value, collation, hash: value.hash(collation) }));
        self.converted.get()
    }

    /// Whether the id is of the column's kind.
    pub fn fits(&self, column: &Column) -> bool {
        match column.ty.kind() {
            Kind::Uuid => uuid::Uuid::try_parse(&self.text).is_ok(),
            _ => !column.ty.is_integer() || self.text.trim().parse::<i64>().is_ok(),
        }
    }

    /// What the resets of this user alone are filed under. With no owner column to say which ids are
    /// equal, letter case is ignored.
    pub fn reset_hash(&self, scope: &Scope) -> i64 {
        let spelling = || {
            heap::require_room(self.text.len() * 2);
            syncfeed_cursor::checksum(self.text.to_lowercase().as_bytes())
        };
        scope.own().map_or_else(|| i32::from_le_bytes(spelling()).into(), |own| own.hash)
    }

    /// Whether policies can hide rows from the caller. Tombstones cannot pass through them, so the
    /// caller must then be this user.
    pub fn authorize(&self, table: &Table) -> bool {
        if !row_security::policies_apply(table.oid()) {
            return false;
        }
        let Some(column) = table.layout.audience.first_owner() else {
            if !row_security::policies_pass_all(&Relation::open(table.oid(), Lock::Held)) {
                error::everyone_under_policies(table.name());
            }
            return false;
        };
        let is_this_user = |id: &str| {
            let as_value = || convert(self.memory, id, column.ty, "the identity function's result");
            id == self.text || self.as_owner((0, column)).is_some_and(|own| own.is(as_value()))
        };
        // A setting that was once set and then left reads as empty text, which means nobody.
        if !self.caller_id(table).is_some_and(|id| !id.is_empty() && is_this_user(id)) {
            error::not_current_user();
        }
        true
    }

    /// What the identity function returns. `table` is the one that needs it.
    fn caller_id(&self, table: &Table) -> Option<&str> {
        let ask = || {
            let name = Registry::current().identity.clone();
            let name = name.unwrap_or_else(|| error::no_identity(table.name()));
            let id = find_function(&name, false, "sync_set_identity()").call(self.memory, "");
            id.map(literal::to_string)
        };
        self.identity.get_or_init(ask).as_deref()
    }
}
