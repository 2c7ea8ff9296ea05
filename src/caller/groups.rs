//! The groups that one function gives a user, as values of one type.

use std::cell::OnceCell;
use std::rc::Rc;

use pg::{Column, Memory, Oid, Type, Value, heap, literal, session};
use syncfeed_cursor::{FunctionId, GroupId};

use super::convert;
use crate::model::GroupsFunction;

pub struct Groups<'a> {
    pub function: Rc<GroupsFunction>,
    /// Ascending.
    pub ids: Vec<GroupId>,
    /// In the order of `ids`.
    pub values: Vec<Value<'a>>,
    ty: Type,
    collation: Oid,
    /// Most polls need neither of these.
    hashes: OnceCell<Vec<i64>>,
    places_by_hash: OnceCell<Vec<usize>>,
}

impl<'a> Groups<'a> {
    /// The values are of the function's own type.
    pub fn new(function: Rc<GroupsFunction>, mut groups: Vec<(GroupId, Value<'a>)>) -> Self {
        groups.sort_unstable_by_key(|&(id, _)| id);
        let ty = function.sql.result;
        Self::of_type(function, &groups, ty, ty.collation())
    }

    fn of_type(
        function: Rc<GroupsFunction>,
        groups: &[(GroupId, Value<'a>)],
        ty: Type,
        collation: Oid,
    ) -> Self {
        let ids = heap::collect(groups.iter().map(|&(id, _)| id));
        let values = heap::collect(groups.iter().map(|&(_, value)| value));
        let (ty, hashes, places_by_hash) = (ty.without_domain(), OnceCell::new(), OnceCell::new());
        Self { function, ids, values, ty, collation, hashes, places_by_hash }
    }

    pub fn function_id(&self) -> FunctionId {
        self.function.sql.oid.to_u32()
    }

    /// Whether these values can be compared with the column's as they are.
    pub fn suit(&self, column: &Column) -> bool {
        (self.ty, self.collation) == (column.ty.without_domain(), column.collation)
    }

    /// The same groups as the column has them, less those that are too large for it.
    pub fn converted(&self, memory: Memory<'a>, to: &Column) -> Self {
        let as_in_column = |(&id, &value): (&GroupId, &Value<'a>)| {
            session::check_interrupts();
            let by_text =
                || convert(memory, self.ty.unpadded(&literal::print(value)), to.ty, "group");
            let converted = match to.ty.is_integer() {
                true => Value::integer(value.as_int(), to.ty),
                false => value.relabelled(to.ty).or_else(by_text),
            };
            Some((id, converted?))
        };
        let groups = heap::collect(self.ids.iter().zip(&self.values).filter_map(as_in_column));
        Self::of_type(Rc::clone(&self.function), &groups, to.ty, to.collation)
    }

    /// In the order of `ids`.
    pub fn hashes(&self) -> &[i64] {
        let hash = |value: &Value| value.hash(self.collation);
        self.hashes.get_or_init(|| heap::collect(self.values.iter().map(hash)))
    }

    /// The places of the groups that equal a value. Under citext there can be several.
    pub fn places_of(&self, value: Value) -> impl Iterator<Item = usize> {
        let (hashes, hash) = (self.hashes(), value.hash(self.collation));
        let places = self.places_by_hash.get_or_init(|| {
            let mut places = heap::collect(0..hashes.len());
            places.sort_unstable_by_key(|&place| hashes[place]);
            places
        });
        let first = places.partition_point(|&place| hashes[place] < hash);
        let alike = places[first..].iter().copied().take_while(move |&place| hashes[place] == hash);
        alike.filter(move |&place| self.values[place].equals(Some(value), self.collation))
    }
}
