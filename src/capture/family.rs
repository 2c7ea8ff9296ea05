//! What a write means for the row's parents and for its children.

use pg::{Column, Memory, Row, Value};

use crate::error::Fault;
use crate::model::{Entry, Layout, Registry};
use crate::parents::{self, Guard, Tie, orphans};
use crate::rules::Draft;

/// A link, and its columns in the table or partition that is written.
struct Side {
    tie: Tie,
    key: Column,
    owner: Column,
}

pub struct Family {
    parents: Vec<Side>,
    children: Vec<Side>,
}

impl Family {
    pub fn new(registry: &Registry, entry: &Entry, layout: &Layout) -> Result<Self, Fault> {
        let side = |tie: Result<Tie, Fault>, key: &str, owner: &str| {
            Ok(Side { tie: tie?, key: layout.column(key)?, owner: layout.column(owner)? })
        };
        let parents =
            entry.config.links.iter().map(|link| {
                side(Tie::new(registry, entry.oid, link), &link.reference, &link.owner)
            });
        let children = registry.children_of(&entry.name).map(|(child, link)| {
            side(Tie::new(registry, child.oid, link), &link.parent.key, &link.parent.owner)
        });
        Ok(Self {
            parents: parents.collect::<Result<_, Fault>>()?,
            children: children.collect::<Result<_, Fault>>()?,
        })
    }

    /// The owner columns that children copy.
    pub fn inherited(&self) -> impl Iterator<Item = &Column> {
        self.children.iter().map(|side| &side.owner)
    }

    /// Whatever the writer put there, each copied column gets its parent's owner.
    pub fn copy_owners<'a>(&'a self, memory: Memory<'a>, old: Option<Row>, draft: &mut Draft<'a>) {
        for Side { tie, key, owner } in &self.parents {
            let staying = old.filter(|old| !draft.changes(old, key));
            let guard = match staying {
                None => Guard::ShareKey,
                // It may have been an orphan, which a move has passed by. To wait could be a deadlock.
                Some(old) if old.get(owner).is_none() => Guard::ShareKeyIfFree,
                Some(old) if tie.is_settled && !draft.changes(&old, owner) => continue,
                // A move will come to it, and wait for our lock on it.
                Some(_) => Guard::NoLock,
            };
            let wanted = draft.get(key);
            let found = wanted.and_then(|key| tie.find_owner(memory, key, owner, guard));
            if let (Some(key), None, Guard::ShareKey) = (wanted, found, guard) {
                orphans::note(*tie, key);
            }
            draft.set(owner, parents::admitted(memory, found.flatten(), owner));
        }
    }

    /// After a write: moves the children of a key that has gained, changed or lost its owner.
    pub fn move_children(&self, memory: Memory, old: Option<Row>, new: Option<Row>) {
        for Side { tie, key, owner } in &self.children {
            let stays = |column| {
                Value::same_image(
                    old.and_then(|it| it.get(column)),
                    new.and_then(|it| it.get(column)),
                )
            };
            let keeps_key = stays(key);
            if keeps_key && stays(owner) {
                continue;
            }
            let owned = [old, new].into_iter().flatten().filter(|row| row.get(owner).is_some());
            let keys = owned.filter_map(|row| row.get(key)).take(if keeps_key { 1 } else { 2 });
            keys.for_each(|key| tie.move_children(memory, key));
        }
    }
}
