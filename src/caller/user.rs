//! The `user_id` argument: what it is in each owner column, and whether the caller may use it.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};

use pg::{
    Column, Function, Kind, Lock, Memory, Oid, Relation, Type, Value, catch, heap, literal, names,
    row_security,
};

use crate::error;
use crate::model::{Layout, Name, Registry, Table};

/// Converts an argument to a column's type. `None` for an integer that only a wider column can hold,
/// and for a text that the type would cut, and so take for another.
pub fn convert<'m>(memory: Memory<'m>, text: &str, ty: Type, argument: &str) -> Option<Value<'m>> {
    if ty.would_cut(text) {
        return None;
    }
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

/// The user, as an owner column has her.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub value: Value<'a>,
    collation: Oid,
    pub hash: i64,
}

impl Owner<'_> {
    pub fn is(&self, other: Option<Value>) -> bool {
        self.value.equals(other, self.collation)
    }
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

    /// The same user, for values that need not last as long as the call.
    pub fn within<'m>(&self, memory: Memory<'m>) -> User<'m> {
        User::new(memory, Value::text(memory, &self.text))
    }

    /// The one in a call's first argument.
    pub fn of(call: &'a pg::Call) -> Self {
        Self::new(call.memory(), call.required(0, "user_id"))
    }

    /// `None` if it is too large for the type.
    pub fn as_type(&self, ty: Type) -> Option<Value<'a>> {
        convert(self.memory, &self.text, ty, "user_id")
    }

    /// `None` if the column cannot hold her id.
    pub fn as_owner(&self, column: &Column) -> Option<Owner<'a>> {
        self.compared_as(column.ty, column.collation)
    }

    pub(super) fn compared_as(&self, ty: Type, collation: Oid) -> Option<Owner<'a>> {
        let ty = ty.without_domain();
        let is_alike = |last: &Owner| last.value.ty() == ty && last.collation == collation;
        self.converted.get().filter(is_alike).or_else(|| {
            let value = self.as_type(ty)?;
            self.converted.set(Some(Owner { value, collation, hash: value.hash(collation) }));
            self.converted.get()
        })
    }

    /// The user, if the table's first owner column holds her id.
    pub fn own(&self, layout: &Layout) -> Option<Owner<'a>> {
        self.as_owner(layout.audience.user_column()?)
    }

    /// Whether the id is of the column's kind.
    pub fn fits(&self, column: &Column) -> bool {
        match column.ty.kind() {
            Kind::Uuid => uuid::Uuid::try_parse(&self.text).is_ok(),
            _ => !column.ty.is_integer() || self.text.trim().parse::<i64>().is_ok(),
        }
    }

    /// What the resets of this user alone are filed under. With no column to say which ids are equal,
    /// all that may be get one hash.
    pub fn reset_hash(&self, layout: &Layout) -> i64 {
        if let Some(own) = self.own(layout) {
            return own.hash;
        }
        heap::require_room(self.text.len() * 2);
        let plain = layout.audience.has_groups().then(|| self.plain_spelling()).flatten();
        let spelling = plain.unwrap_or_else(|| self.text.to_lowercase());
        i32::from_le_bytes(syncfeed_cursor::checksum(spelling.as_bytes())).into()
    }

    /// The usual spelling of an id that is a number or a uuid.
    fn plain_spelling(&self) -> Option<String> {
        let number = self.text.trim().parse::<i64>().map(|number| number.to_string());
        number.or_else(|_| uuid::Uuid::try_parse(&self.text).map(|id| id.to_string())).ok()
    }

    /// Whether policies can hide rows from the caller. Tombstones cannot pass through them, so the
    /// caller must then be this user.
    pub fn authorize(&self, table: &Table) -> bool {
        if !row_security::policies_apply(table.oid()) {
            return false;
        }
        let Some(first) = table.layout.audience.columns().next() else {
            if !row_security::policies_pass_all(&Relation::open(table.oid(), Lock::Held)) {
                error::everyone_under_policies(table.name());
            }
            return false;
        };
        let (ty, collation) = match table.functions.first() {
            Some(Some(function)) => (function.sql.argument, function.sql.argument.collation()),
            _ => (first.ty, first.collation),
        };
        self.require_identity(table.name(), ty, collation);
        true
    }

    /// Raises unless the caller is this user. `table` is the one whose policies ask for that.
    pub(super) fn require_identity(&self, table: &str, ty: Type, collation: Oid) {
        let is_this_user = |id: &str| {
            let as_value = || convert(self.memory, id, ty, "the identity function's result");
            id == self.text || self.compared_as(ty, collation).is_some_and(|own| own.is(as_value()))
        };
        // A setting that was once set and then left reads as empty text, which means nobody.
        if !self.caller_id(table).is_some_and(|id| !id.is_empty() && is_this_user(id)) {
            error::not_current_user();
        }
    }

    /// What the identity function returns.
    fn caller_id(&self, table: &str) -> Option<&str> {
        let ask = || {
            let name = Registry::current().identity.clone();
            let name = name.unwrap_or_else(|| error::no_identity(table));
            let id = find_function(&name, false, "sync_set_identity()").call(self.memory, "");
            id.map(literal::to_string)
        };
        self.identity.get_or_init(ask).as_deref()
    }
}
