//! What one DDL command did to a tracked table, worked out from its shapes and its clauses. Whatever
//! is not known to be harmless is an event. It changes nothing.

use pg::alter::{Clause, Using};
use pg::json::BigNumbers;
use pg::{Generated, Kind, Lock, Memory, Relation, Row, Scratch, Snapshot, Type, Value};

use super::retyping::{Declared, keeps_json};
use super::shape::{ColumnShape, Member, Shape};
use crate::history::resets::Event;
use crate::model::ColumnRole::{Filtered, Key, Owner, Share, SoftDelete, Version};
use crate::model::{Entry, Roles};

pub struct Difference<'a> {
    /// As it was before the command.
    pub entry: &'a Entry,
    pub before: Shape,
    pub after: Shape,
    pub clauses: &'a [Clause],
    /// The snapshot that `before` was read with.
    pub old_catalogs: &'a Snapshot,
}

impl Difference<'_> {
    /// A column's name after the command; `None` if it was dropped.
    pub fn new_name<'n>(&'n self, name: &'n str) -> Option<&'n str> {
        match self.before.named(name) {
            Some(old) => self.after.column(old.number).map(|new| new.name.as_str()),
            None => Some(name),
        }
    }

    fn was_rewritten(&self, new: &Member) -> bool {
        self.before.member(new.oid).is_some_and(|old| old.file != new.file)
    }

    fn was_any_rewritten(&self) -> bool {
        self.after.members.iter().any(|member| self.was_rewritten(member))
    }

    /// Whether the command may have changed rows in a way that we do not know of.
    pub fn is_unexplained(&self) -> bool {
        self.clauses.contains(&Clause::Unknown)
            || self.clauses.is_empty() && self.was_any_rewritten()
    }

    /// Whether a member's writes were noticed before and are not now; or with `on`, the reverse.
    pub fn turns_triggers(&self, on: bool) -> bool {
        let was_otherwise =
            |new: &Member| self.before.member(new.oid).is_some_and(|old| old.is_stamped() != on);
        self.after.members.iter().any(|new| new.is_stamped() == on && was_otherwise(new))
    }

    pub fn changes_name_or_columns(&self) -> bool {
        self.before.name != self.after.name || self.before.columns != self.after.columns
    }

    pub fn retypes(&self, name: &str) -> bool {
        self.using(name).is_some()
    }

    pub fn retypes_any_column(&self) -> bool {
        self.clauses.iter().any(|clause| matches!(clause, Clause::Retype { .. }))
    }

    /// What happened to the columns that devices can tell of. `roles` go by their new names.
    pub fn column_events(&self, roles: &Roles) -> Vec<Event<'_>> {
        let Self { entry, before, after, .. } = self;
        let change = |old| self.change_of(old, roles).map(|what| (&old.name, what));
        let added = after.columns.iter().filter(|new| before.column(new.number).is_none());
        let filled = added.filter(|new| roles.publishes(&new.name) && self.was_filled(&new.name));
        let filled = filled.map(|new| (&new.name, "added with a value"));
        let places_rows = |name| entry.roles.has(name, &[Key, Owner, Share, SoftDelete]);
        let moves_rows = |name| {
            places_rows(name) && self.has_new_values(name) || entry.roles.has(name, &[Filtered])
        };
        let all = before.columns.iter().filter_map(change).chain(filled);
        all.map(|(name, what)| Event::Column { name, what, moves_rows: moves_rows(name) }).collect()
    }

    fn change_of(&self, old: &ColumnShape, new_roles: &Roles) -> Option<&'static str> {
        let (roles, name) = (&self.entry.roles, &old.name);
        let Some(new) = self.after.column(old.number) else {
            return roles.publishes(name).then_some("dropped");
        };
        if new.name != *name && (roles.publishes(name) || new_roles.publishes(&new.name)) {
            return Some("renamed");
        }
        if roles.has(name, &[Filtered]) && !compares_alike(old, new) {
            return Some("retyped");
        }
        if roles.publishes(name) || roles.has(name, &[Owner, Share, Version, Filtered]) {
            return self.change_of_values(old, new);
        }
        // Only whether it is NULL, 0 or true counts, and no cast changes that.
        let is_computed =
            self.is_recomputed(old, new) || self.using(name) == Some(&Using::Expression);
        (roles.has(name, &[SoftDelete]) && is_computed).then_some("recomputed")
    }

    fn change_of_values(&self, old: &ColumnShape, new: &ColumnShape) -> Option<&'static str> {
        if self.is_recomputed(old, new) {
            Some("recomputed")
        } else if old.ty == new.ty && old.parts_changed_to(new) {
            Some("changed through its type")
        } else {
            (!self.is_retyped_harmlessly(old, new, self.entry.numbers())).then_some("retyped")
        }
    }

    /// Whether the column may now hold other values, and not only show them differently.
    pub fn has_new_values(&self, name: &str) -> bool {
        let old = self.before.named(name);
        let pair = old.and_then(|old| Some((old, self.after.column(old.number)?)));
        pair.is_some_and(|(old, new)| {
            self.is_recomputed(old, new)
                || self.was_any_rewritten()
                    && !self.is_retyped_harmlessly(old, new, BigNumbers::AsNumbers)
        })
    }

    /// `None` if no clause retypes the column.
    fn using(&self, name: &str) -> Option<&Using> {
        let usings = self.clauses.iter().filter_map(|clause| match clause {
            Clause::Retype { column, using } if column == name => Some(using),
            _ => None,
        });
        usings.reduce(|_, _| &Using::Expression)
    }

    /// The same expression gives other values once a function in it has been replaced.
    fn is_recomputed(&self, old: &ColumnShape, new: &ColumnShape) -> bool {
        let has_new_expression = new.expression.is_some() && new.expression != old.expression;
        self.clauses.contains(&Clause::SetExpression { column: old.name.clone() })
            || has_new_expression && self.using(&old.name).is_none()
    }

    fn is_retyped_harmlessly(
        &self,
        old: &ColumnShape,
        new: &ColumnShape,
        numbers: BigNumbers,
    ) -> bool {
        let Some(using) = self.using(&old.name) else {
            return (old.ty, old.typmod) == (new.ty, new.typmod);
        };
        let Some((from, to)) = old.declared().zip(new.declared()) else { return false };
        let has_same_bytes = !self.was_any_rewritten() && old.expression.is_none();
        let keeps_json_of = |from| keeps_json(from, to, using, numbers);
        // A text that was cut to fit has just the length of the bound.
        let nothing_was_cut = |bound| {
            keeps_json_of(from.no_longer_than(bound)) && !self.has_text_of_length(&new.name, bound)
        };
        has_same_bytes && from.ty() == to.ty()
            || keeps_json_of(from)
            || to.bound_of_text().is_some_and(nothing_was_cut)
    }

    /// Only a rewrite makes a varchar narrower, and this search costs less than that did.
    fn has_text_of_length(&self, name: &str, characters: i32) -> bool {
        self.after.members.iter().any(|member| {
            let table = Relation::open(member.oid.into(), Lock::Read);
            // A half-detached partition was not retyped.
            let column = table.column(name).filter(|column| column.ty.is_stored_as_text());
            let Some(column) = column else { return true };
            let search = |memory: Memory| {
                let mut scratch = Scratch::new(memory);
                let mut length =
                    |row: Row| scratch.run(|_| row.get(&column).map(Value::characters));
                table.find_in_rows(|row| length(row).filter(|&length| length >= characters))
            };
            column.generated == Generated::Virtual || Memory::briefly(search).is_some()
        })
    }

    /// Whether a new column has a value in any row. Only a rewrite can make the search a long one.
    fn was_filled(&self, name: &str) -> bool {
        self.after.members.iter().any(|member| {
            let table = Relation::open(member.oid.into(), Lock::Read);
            let Some(column) = table.column(name) else { return false };
            let is_virtual = column.generated == Generated::Virtual;
            let has_value = |row: Row| (is_virtual || row.get(&column).is_some()).then_some(());
            (is_virtual || column.fills_older_rows || self.was_rewritten(member))
                && table.find_in_rows(has_value).is_some()
        })
    }

    /// Whether the text that tombstones and cursors keep of the key or the owner has lost its meaning.
    pub fn retypes_identity(&self) -> bool {
        let Self { entry, before, after, .. } = self;
        let identity =
            before.columns.iter().filter(|old| entry.roles.has(&old.name, &[Key, Owner, Share]));
        let mut pairs = identity.filter_map(|old| Some((old, after.column(old.number)?)));
        pairs.any(|(old, new)| !text_survives(old, new))
    }
}

/// Whether the text of every old value still reads as a value, which sorts and hashes the same.
fn text_survives(old: &ColumnShape, new: &ColumnShape) -> bool {
    let is_alike = |(from, to): (Type, Type)| match (from.kind(), to.kind()) {
        (Kind::Int2, Kind::Int4) | (Kind::Int2 | Kind::Int4, Kind::Int8) => true,
        (Kind::Text, Kind::Text) if from.is_stored_as_text() && to.is_stored_as_text() => true,
        _ => from == to,
    };
    let types = old.declared().map(Declared::ty).zip(new.declared().map(Declared::ty));
    types.is_some_and(is_alike) && old.collation == new.collation && !old.parts_changed_to(new)
}

/// Whether a condition on the same values has the same result. Under citext, say, it need not.
fn compares_alike(old: &ColumnShape, new: &ColumnShape) -> bool {
    (old.ty, old.collation) == (new.ty, new.collation) || text_survives(old, new)
}
