//! The tables above a table: its parents, theirs, and so on.

use std::rc::Rc;

use super::{Entry, Link, LinkState, Registry};
use crate::error::{self, Fault};

impl Registry {
    pub fn parents_of<'r>(&'r self, child: &'r Entry) -> impl Iterator<Item = &'r Rc<Entry>> {
        child.config.links.iter().filter_map(|link| self.named(&link.parent.table))
    }

    /// The table, its parents, theirs, and so on.
    pub fn ancestry<'r>(&'r self, entry: &'r Entry) -> Vec<&'r Entry> {
        let (mut all, mut pending) = (Vec::<&Entry>::new(), vec![entry]);
        while let Some(next) = pending.pop() {
            if all.iter().all(|known| known.oid != next.oid) {
                all.push(next);
                pending.extend(self.parents_of(next).map(|parent| &**parent));
            }
        }
        all
    }

    pub fn parent_in(&self, link: &Link) -> Result<&Rc<Entry>, Fault> {
        self.named(&link.parent.table).ok_or_else(|| {
            let hint = "Restore the parent and track it, or run CALL sync_untrack() or sync_unshare() on its child.";
            Fault::new(format!("the parent table \"{}\" is missing or not tracked", link.parent.table), hint)
        })
    }

    /// Why a row of the table may have an old owner, if it may.
    pub(super) fn fault_in_ancestry(&self, entry: &Entry) -> Option<Fault> {
        let fault_in = |child: &Entry, link: &Link| {
            let Link { owner, parent, .. } = link;
            let doubt = || {
                Fault::new(
                    format!(
                        "column \"{owner}\" of \"{}\" may no longer match its parent \"{}\", since the triggers of one were off",
                        child.label, parent.table
                    ),
                    format!("Enable the triggers if they are still off. {}", error::MEND),
                )
            };
            self.parent_in(link).err().or((link.state == LinkState::Doubted).then(doubt))
        };
        let mut ancestry = self.ancestry(entry).into_iter();
        ancestry.find_map(|child| child.config.links.iter().find_map(|link| fault_in(child, link)))
    }
}
