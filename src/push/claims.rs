//! Rows that a push puts in a group which the user did not have before it.
//!
//! The push may give her that group, as when a trigger makes her a member of the board that she creates.
//! That is not known until its triggers have fired. So such a row is written on a claim, and the push is
//! undone if the claim proves unfounded.

use std::cell::RefCell;

use pg::{Failure, Scratch, Value, catch, heap, literal};
use rustc_hash::FxHashSet;

use super::batch::Batch;
use super::destination::Destination;
use super::standing::Standing;
use crate::error::{self, in_field};

#[derive(Clone, Copy)]
pub struct Claim<'a> {
    /// The index of its change, and the place of the owner column.
    pub change: usize,
    place: usize,
    group: Value<'a>,
}

impl Claim<'_> {
    fn destination<'b>(&self, batch: &'b Batch) -> &'b Destination<'b> {
        batch.destination_of(&batch.changes[self.change])
    }

    pub fn refuse(&self, batch: &Batch) -> ! {
        refuse_owner(self.destination(batch), self.place)
    }

    pub fn refusal(&self, batch: &Batch) -> Option<Failure> {
        catch(|| self.refuse(batch)).err()
    }

    /// Whether its row is the group itself, so that an error about it can tell of no other row there.
    pub fn founds_its_group(&self, batch: &Batch) -> bool {
        let layout = &self.destination(batch).table.layout;
        layout.key.iter().eq([&layout.audience.owners()[self.place].column])
    }

    fn identity(&self, batch: &Batch) -> (usize, usize, String) {
        (batch.changes[self.change].destination, self.place, literal::to_string(self.group))
    }
}

pub struct Claims<'a> {
    batch: &'a Batch<'a>,
    pub open: RefCell<Vec<Claim<'a>>>,
    /// Those that held at some check. A push may go on to delete the board that it has made.
    granted: FxHashSet<(usize, usize, String)>,
}

impl<'a> Claims<'a> {
    pub fn new(batch: &'a Batch<'a>) -> Self {
        Self { batch, open: RefCell::default(), granted: FxHashSet::default() }
    }

    pub fn note(&self, change: usize, place: usize, group: Value) {
        let mut open = self.open.borrow_mut();
        let is_repeat = |last: &Claim| {
            (last.change, last.place) == (change, place)
                && Value::same_image(Some(last.group), Some(group))
        };
        if !open.last().is_some_and(is_repeat) {
            heap::push(&mut open, Claim { change, place, group: group.copied(self.batch.memory) });
        }
    }

    /// Leaves open only those that the user's groups do not bear out now, and never have.
    pub fn check(&mut self) {
        let (batch, open, granted) = (self.batch, self.open.get_mut(), &mut self.granted);
        open.retain(|claim| !granted.contains(&claim.identity(batch)));
        if open.is_empty() {
            return;
        }
        Scratch::once(|memory| {
            let user = batch.user.within(memory);
            let now = Standing::now(&user, &batch.destinations);
            let holds =
                |it: &mut Claim| now.may_write_to(it.destination(batch), it.place, it.group);
            granted.extend(open.extract_if(.., holds).map(|claim| claim.identity(batch)));
        });
    }
}

/// For a row whose owner column at this place holds what is not the user's.
pub fn refuse_owner(to: &Destination, place: usize) -> ! {
    let owner = &to.table.layout.audience.owners()[place];
    match to.table.entry.config.link_of(&owner.column.name) {
        Some(link) => in_field(&link.reference, || error::parent_of_another_user()),
        None if owner.groups.is_some() => in_field(&owner.column.name, || error::group_of_others()),
        None => error::row_of_another_user(),
    }
}
