//! Sending a table's tombstones.
//!
//! A tombstone alone does not mean `delete`. Version order is not commit order: 101 can delete a key
//! that 100 then inserts again. And the row may have moved to another of the user's owners. So each
//! key is looked up.

use pg::{Memory, Row, Scan, Scratch, Value};
use syncfeed_cursor::OwnerId;

use super::page::{Op, Page};
use super::roster::{Owner, Roster};
use super::window::Part;
use super::{place, upserts};
use crate::caller::{Owners, convert};
use crate::history::{Reader, Tombstone, Write};
use crate::model::{Layout, Leaf};

/// Sends those of these owners. Returns the first that the page had no room for.
pub fn send(
    part: Part,
    roster: &Roster,
    owners: &[Owner],
    start: Option<(OwnerId, Write)>,
    history: &mut Reader,
    page: &mut Page,
) -> Option<(OwnerId, Write)> {
    let (window, mut scratch) = (part.window, Scratch::new(part.view.user.memory));
    owners.iter().find_map(|&owner| {
        let (id, deletes) = (roster.id_of(owner), Deletes { part, roster, owner });
        let start = start.filter(|&(first, _)| first == id).map(|(_, write)| write);
        let take = |tombstone: Option<&Tombstone>| match tombstone.filter(|it| window.holds(it)) {
            Some(tombstone) => scratch.run(|memory| deletes.take(memory, tombstone, page)),
            None => page.may_skip(),
        };
        let versions = &window.tombstone_versions;
        Some((id, history.take_tombstones(roster.stream_of(owner), versions, start, take)?))
    })
}

/// What has become of a tombstone's row.
enum Fate<'s> {
    Gone,
    /// It has this owner again, so that owner's upserts have it, in this round or a later one.
    Stays,
    /// It reaches the user through another owner, perhaps under a version that this round does not
    /// cover. The client's copy has the old owner, and the next `retain` would judge it by that.
    Moved(&'s Leaf, Scan<'s>),
}

/// The tombstones of one owner.
struct Deletes<'d, 'a> {
    part: Part<'d, 'a>,
    roster: &'d Roster<'d>,
    owner: Owner,
}

impl Deletes<'_, '_> {
    /// Returns false if the page can take no more.
    fn take(&self, memory: Memory, tombstone: &Tombstone, page: &mut Page) -> bool {
        let table = &self.part.source.table;
        let Some(key) = self.key_of(memory, tombstone) else { return page.may_skip() };
        let json = table.layout.key_json(&key);
        match self.fate(memory, &key, &json) {
            Fate::Stays => return page.may_skip(),
            _ if !page.has_room() => return false,
            Fate::Gone => page.add(table, Op::Delete, |_, to| to.key.rewrite().extend(&*json)),
            Fate::Moved(leaf, scan) => {
                let is_wanted = self.part.source.is_wanted(&mut page.scratch, &leaf.layout, &scan);
                upserts::add(
                    page,
                    table,
                    if is_wanted { Op::Upsert } else { Op::Delete },
                    leaf,
                    &scan,
                );
            }
        }
        true
    }

    /// `None` if the tombstone is of another owner, which has the same hash.
    fn key_of<'m>(&self, memory: Memory<'m>, tombstone: &Tombstone) -> Option<Vec<Value<'m>>> {
        if let Some(value) = self.roster.value_of(self.owner) {
            let (Part { view, source, .. }, stored) = (self.part, tombstone.owner()?);
            let is_user = matches!(source.scope.columns[self.owner.column], Owners::User(_));
            if !is_user || stored != view.user.text {
                let stored = convert(memory, &stored, value.ty(), "owner")?;
                self.roster.is(self.owner, stored).then_some(())?;
            }
        }
        place::parse_key(memory, &tombstone.key()?, &self.part.source.table.layout)
    }

    /// Keys that compare equal can be spelled differently, and a client knows a row by its spelling.
    fn fate<'s>(&'s self, memory: Memory<'s>, key: &[Value<'s>], json: &[u8]) -> Fate<'s> {
        let Part { view, source, .. } = self.part;
        // Only with several owners can a row have moved, and need the policies' verdict.
        if self.roster.all().len() > 1 {
            source.policies.prepare(view.snapshot());
        }
        for leaf in source.leaves_with(key) {
            let (layout, mut scan) = (&leaf.layout, leaf.by_key.scan(memory, view.snapshot(), key));
            while let Some(row) = scan.next_row() {
                if layout.is_deleted(&row) || *layout.key_json(&layout.key_of(&row)) != *json {
                    continue;
                }
                if self.has_this_owner(layout, &row) {
                    return Fate::Stays;
                }
                let is_hers = self.roster.reaches(layout, &row, usize::MAX);
                if is_hers && source.policies.allow(&scan) {
                    return Fate::Moved(leaf, scan);
                }
            }
        }
        Fate::Gone
    }

    fn has_this_owner(&self, layout: &Layout, row: &Row) -> bool {
        let column = layout.audience.columns().nth(self.owner.column);
        column.is_none_or(|it| row.get(it).is_some_and(|value| self.roster.is(self.owner, value)))
    }
}
