//! The `user_id` argument: what it is in each owner column, and whether the caller may use it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use super::{Layout, Registry, Table};
use crate::error;
use crate::pg::catalog::{self, Function};
use crate::pg::{Column, Kind, Oid, Row, Type, Value, access, catch, literal};

/// Converts an argument to a column's type. `None` for an integer that only a wider column can hold.
pub fn convert<'a>(text: &str, ty: Type, argument: &str) -> Option<Value<'a>> {
    let parse = |ty: Type| {
        catch(|| literal::parse(text, ty, -1)).unwrap_or_else(|failure| {
            error::unconvertible(failure, argument, &catalog::type_name(ty, -1))
        })
    };
    if ty.is_integer() {
        Value::integer(parse(Value::int8(0).ty).as_int(), ty)
    } else {
        Some(parse(ty.without_domain()))
    }
}

/// Whose rows of a table a call is about.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Everyone,
    /// The owner column cannot hold the id.
    Nobody,
    Is {
        value: Value<'a>,
        hash: i64,
    },
}

impl<'a> Owner<'a> {
    pub fn value(self) -> Option<Value<'a>> {
        if let Self::Is { value, .. } = self { Some(value) } else { None }
    }

    /// What the owner's history is filed under.
    pub fn hash(self) -> i64 {
        if let Self::Is { hash, .. } = self { hash } else { 0 }
    }

    pub fn equals(self, other: Option<Value>, column: &Column) -> bool {
        self.value()
            .zip(other)
            .is_some_and(|(own, other)| own.compare(other, column.collation).is_eq())
    }

    pub fn owns(self, layout: &Layout, row: &Row) -> bool {
        layout.owner.as_ref().is_none_or(|column| self.equals(row.get(column), column))
    }
}

pub struct User<'a> {
    pub text: Cow<'a, str>,
    /// A feed's tables nearly always share their owner type, so the last conversion is kept.
    converted: Cell<Option<(Oid, Oid, Owner<'a>)>>,
    identity: OnceCell<Option<String>>,
}

impl<'a> User<'a> {
    pub fn new(argument: Value<'a>) -> Self {
        Self {
            text: literal::print(argument),
            converted: Cell::new(None),
            identity: OnceCell::new(),
        }
    }

    pub fn owner_in(&self, layout: &Layout) -> Owner<'a> {
        let Some(column) = &layout.owner else { return Owner::Everyone };
        if let Some((.., owner)) = self
            .converted
            .get()
            .filter(|&(ty, collation, _)| (ty, collation) == (column.ty.base, column.collation))
        {
            return owner;
        }
        let owner = convert(&self.text, column.ty, "user_id")
            .map_or(Owner::Nobody, |value| Owner::Is { value, hash: value.hash(column.collation) });
        self.converted.set(Some((column.ty.base, column.collation, owner)));
        owner
    }

    /// Whether the id is of the column's kind.
    pub fn fits(&self, column: &Column) -> bool {
        match column.ty.kind {
            Kind::Uuid => uuid::Uuid::try_parse(&self.text).is_ok(),
            _ => !column.ty.is_integer() || self.text.trim().parse::<i64>().is_ok(),
        }
    }

    /// What the resets of this user alone are filed under. With no owner column to say which ids are
    /// equal, letter case is ignored.
    pub fn reset_hash(&self, owner: Owner) -> i64 {
        match owner {
            Owner::Is { hash, .. } => hash,
            _ => i32::from_le_bytes(syncfeed_cursor::checksum(self.text.to_lowercase().as_bytes()))
                .into(),
        }
    }

    /// Whether policies apply to the caller. Tombstones cannot pass through them, so the caller must
    /// then be this user.
    pub fn authorize(&self, table: &Table) -> bool {
        if !access::policies_apply(table.oid()) {
            return false;
        }
        let column = table
            .layout
            .owner
            .as_ref()
            .unwrap_or_else(|| error::everyone_under_policies(table.name()));
        let identity = self.identity.get_or_init(|| {
            let registry = Registry::current();
            let name =
                registry.identity.as_ref().unwrap_or_else(|| error::no_identity(table.name()));
            let function = Function::find(&name.schema, &name.name, false);
            let function = function.unwrap_or_else(|| {
                error::missing_function(&name.to_string(), "sync_set_identity()")
            });
            function.call("").map(|id| literal::print(id).into_owned())
        });
        // A setting that was once set and then left reads as empty text, which means nobody.
        let is_caller = identity.as_deref().filter(|id| !id.is_empty()).is_some_and(|id| {
            id == self.text
                || self
                    .owner_in(&table.layout)
                    .equals(convert(id, column.ty, "the identity function's result"), column)
        });
        if !is_caller {
            error::not_current_user();
        }
        true
    }
}
