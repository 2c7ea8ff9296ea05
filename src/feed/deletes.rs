//! Sending a table's tombstones.

use pg::{Buffer, Memory, Value};

use super::page::{Op, Page};
use super::place;
use super::window::Part;
use crate::caller::convert;
use crate::history::{Reader, Tombstone, Write};

/// Returns the first that the page had no room for.
pub fn send(part: Part, start: Option<Write>, from: &mut Reader, page: &mut Page) -> Option<Write> {
    let Part { window, source, .. } = part;
    from.take_tombstones(source.tombstones(), &window.tombstone_versions, start, |tombstone| {
        let read = |memory: Memory| deleted_key(memory, part, tombstone);
        let key = window.holds(tombstone).then(|| page.scratch.run(read)).flatten();
        let Some(key) = key else { return page.may_skip() };
        let has_room = page.has_room();
        if has_room {
            page.add(&source.table, Op::Delete, |_, change| change.key.rewrite().extend(&*key));
        }
        has_room
    })
}

/// The JSON of a tombstone's key, if the tombstone is this user's and the user has no such row now.
/// Version order is not commit order: 101 can delete a key that 100 then inserts again.
fn deleted_key(memory: Memory, part: Part, tombstone: &Tombstone) -> Option<Buffer> {
    // Another owner can have the same hash.
    if let Some(own) = part.source.scope.own() {
        let (owner, ty) = (tombstone.owner()?, own.value.ty());
        if owner != part.view.user.text && !own.is(convert(memory, &owner, ty, "owner")) {
            return None;
        }
    }
    let key = place::parse_key(memory, &tombstone.key()?, &part.source.table.layout)?;
    let json = part.source.table.layout.key_json(&key);
    (!is_live(memory, part, &key, &json)).then_some(json)
}

/// Keys that compare equal can be spelled differently, and a client knows a row by its spelling.
fn is_live(memory: Memory, part: Part, key: &[Value], json: &[u8]) -> bool {
    for leaf in &part.source.table.leaves {
        let (layout, mut scan) = (&leaf.layout, leaf.by_key.scan(memory, &part.view.snapshot, key));
        while let Some(row) = scan.next_row() {
            let is_held = part.source.scope.reaches(layout, &row) && !layout.is_deleted(&row);
            if is_held && *layout.key_json(&layout.key_of(&row)) == *json {
                return true;
            }
        }
    }
    false
}
