//! Children that were written before their parent could be seen.
//!
//! A parent's INSERT adopts the children that it sees, which are not those of an open transaction. A
//! foreign key is satisfied all the same if the parent is committed by the time of its check. So a
//! transaction looks for its orphans' parents once more, after those checks.

use std::cell::RefCell;

use pg::commit::{self, Task};
use pg::{Memory, Scratch, Value, heap, literal, session};
use rustc_hash::FxHashSet;

use super::tie::Tie;
use crate::model::{PrivateTable, Registry};

thread_local! {
    /// The text of each key that had no parent.
    static WANTED: RefCell<FxHashSet<(Tie, String)>> = RefCell::default();
}

pub fn note(tie: Tie, key: Value) {
    if !commit::can_schedule() {
        return;
    }
    let key = literal::to_string(key);
    WANTED.with_borrow_mut(|wanted| heap::insert(wanted, (tie, key)));
    commit::schedule(Task { before_commit: look_again, on_abort: || drop(WANTED.take()) });
}

fn look_again() {
    Memory::briefly(|memory| {
        let mut scratch = Scratch::new(memory);
        for (noted, key) in WANTED.take() {
            session::check_interrupts();
            if let Some(tie) = as_it_is_now(noted) {
                scratch.run(|memory| tie.mend(memory, Some(&key)));
            }
        }
    });
}

/// The transaction may since have untracked or dropped the table, or dropped the extension.
fn as_it_is_now(noted: Tie) -> Option<Tie> {
    PrivateTable::TRACKED.find()?;
    let registry = Registry::current();
    let child = registry.entry(noted.child.table)?;
    let mut ties =
        child.config.links.iter().filter_map(|link| Tie::new(&registry, child.oid, link).ok());
    ties.find(|tie| tie.child == noted.child)
}
