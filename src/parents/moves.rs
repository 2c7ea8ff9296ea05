//! Giving children the owner that their parent has now.
//!
//! It is an UPDATE, run as ON UPDATE CASCADE is. So the children are stamped, leave tombstones and move
//! their own children as after any write, and the application's triggers and constraints see it.

use pg::{Memory, Mode, Plan, Snapshot, Type, Value, access, literal, names};

use super::end::End;
use super::lookup::Guard;
use super::tie::{Tie, are_same};
use crate::error;

impl Tie {
    /// For a parent's key that this transaction has moved, inserted or deleted. AFTER triggers must be
    /// collected, as they are in a trigger.
    pub fn move_children(&self, memory: Memory, key: Value) {
        let child = self.child.open_for(Some(key));
        let Some(key) = key.recast(child.key().ty) else { return };
        // The child's statement triggers must not fire for a parent that has no child to move.
        if has_child(memory, &child, Some(key), |_| true) {
            let owner = self.find_owner(memory, key, child.owner(), Guard::NoLock).flatten();
            let is_due = |held: Option<Value>| {
                !self.is_settled || held.is_none() || !are_same(child.owner(), held, owner)
            };
            if has_child(memory, &child, Some(key), is_due) {
                self.reassign(memory, &child, Some(key), owner);
            }
        }
    }

    /// The same for the children that hold a key with this text, or none, whoever wrote them.
    pub fn mend(&self, memory: Memory, key: Option<&str>) {
        let child = self.child.open();
        let key = key.map(|key| literal::parse(memory, key, child.key().ty.without_domain(), -1));
        let owner =
            key.and_then(|key| self.find_owner(memory, key, child.owner(), Guard::ShareKey)?);
        if has_child(memory, &child, key, |held| !are_same(child.owner(), held, owner)) {
            self.reassign(memory, &child, key, owner);
        }
    }

    fn reassign(&self, memory: Memory, child: &End, key: Option<Value>, owner: Option<Value>) {
        self.update(child, key, owner);
        // A child with no owner may have been committed just now, and goes to nobody.
        let is_old = |held: Option<Value>| held.is_some() && !are_same(child.owner(), held, owner);
        if has_child(memory, child, key, is_old) {
            error::move_was_skipped(&names::of_relation(self.child.table), &child.owner().name);
        }
    }

    /// A writer that looks a child's owner up may be about to give it the one from before this move. So
    /// such children are locked even if they look right: those with no owner, and all of an unsettled link.
    fn update(&self, child: &End, key: Option<Value>, owner: Option<Value>) {
        let (reference, copy, table) = (child.key(), child.owner(), &child.storage.sql_name);
        let prepare = || {
            let has_key = match key {
                Some(_) => reference.equals_parameter("t", 2),
                None => format!("{} IS NULL AND {} IS NOT NULL", reference.of("t"), copy.of("t")),
            };
            let differs = format!("($3 OR ({}) IS NOT TRUE)", copy.equals_parameter("t", 1));
            let sql = format!(
                "UPDATE {table} AS t SET {} = $1 WHERE {has_key} AND {differs}",
                copy.quoted()
            );
            Plan::adaptive(&sql, [copy.ty, reference.ty, Type::BOOL])
        };
        let name = [reference.number, copy.number, key.is_some().into()].map(i16::to_le_bytes);
        access::as_key_action(child.storage.role, || {
            let plan = child.storage.plans.get(name.as_flattened(), prepare);
            plan.run(Mode::Cascade, &[owner, key, Some(Value::bool(!self.is_settled))], |_| ());
        });
    }
}

/// Whether a child with this key has an owner that `is_sought`, whatever the isolation level.
fn has_child(
    memory: Memory,
    child: &End,
    key: Option<Value>,
    is_sought: impl Fn(Option<Value>) -> bool,
) -> bool {
    let snapshot = Snapshot::present();
    child.leaves().any(|leaf| leaf.has_row(memory, &snapshot, key, &is_sought))
}
