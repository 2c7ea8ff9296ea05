//! Sending a table's rows: for each owner column, partition by partition, in the order of its sync index.

use std::cell::OnceCell;

use pg::json::write_object;
use pg::{Column, Generated, Row, Scan, Test, time};
use syncfeed_cursor::{OwnerId, RowPlace, Standing, Version, Versions};

use super::page::{Op, Page};
use super::place;
use super::roster::{Owner, Roster};
use super::visibility::{self, Scout};
use super::window::Part;
use crate::model::{Layout, Leaf, SpanWalk, Table};

type Place = (OwnerId, RowPlace);

/// Sends the rows that changed and those of new groups, or with `full` all of them. Returns the place
/// of the first that the page had no room for.
pub fn send(
    part: Part,
    roster: &Roster,
    full: bool,
    start: Option<Place>,
    page: &mut Page,
) -> Option<Place> {
    let rows = Rows { part, roster, full, versions_of_full_pass: OnceCell::new() };
    let first = start.as_ref().map_or((0, 0), |(owner, at)| (owner.column.into(), at.partition));
    for column in first.0..part.source.scope.columns.len() {
        let owners = roster.in_column(column);
        if owners.iter().all(|&owner| rows.versions_of(owner).is_empty()) {
            continue;
        }
        for leaf in &part.source.table.leaves {
            let here = (column, leaf.oid.to_u32());
            let start = start.as_ref().filter(|_| here == first);
            let owners = start.map_or(owners, |&(owner, _)| roster.starting_at(owner, owners));
            if here >= first
                && let Some(pause) = rows.send_leaf(leaf, owners, start, page)
            {
                return Some(pause);
            }
        }
    }
    None
}

/// Adds the row that the scan is on: all of it for an upsert, and its key for a delete.
pub fn add(page: &mut Page, table: &Table, op: Op, leaf: &Leaf, scan: &Scan) {
    let (layout, row) = (&leaf.layout, scan.row());
    page.add(table, op, |memory, change| {
        let value = |_, column: &Column| match column.generated {
            Generated::Virtual => scan.value(memory, column),
            _ => row.get(column),
        };
        write_object(change.key.rewrite(), &layout.key, layout.numbers, value);
        if op == Op::Upsert {
            write_object(change.data.rewrite(), &layout.published, layout.numbers, value);
        }
    });
}

/// A full pass sends every visible row but those that the next round is sure to send, which makes
/// versions restored from another cluster harmless. Where there can be none, it need not look
/// beyond `to`, and so does not walk the rows of open transactions.
fn versions_of_full_pass(Part { view, window, source }: Part) -> Versions {
    let up_to = &window.to.seen.versions;
    if source.table.entry.config.stamped_in == Some(view.registry.database_id) {
        return up_to.clone();
    }
    Versions::all().without(&view.seen.versions.without(up_to))
}

struct Rows<'r, 'a> {
    part: Part<'r, 'a>,
    roster: &'r Roster<'r>,
    full: bool,
    versions_of_full_pass: OnceCell<Versions>,
}

impl<'r> Rows<'r, '_> {
    fn sends_all_of(&self, owner: Owner) -> bool {
        self.full || owner.standing == Standing::New
    }

    fn versions_of(&self, owner: Owner) -> &Versions {
        if self.sends_all_of(owner) || self.part.window.since.is_some() {
            return self.versions_of_full_pass.get_or_init(|| versions_of_full_pass(self.part));
        }
        &self.part.window.row_versions
    }

    /// The owners are of one column.
    fn send_leaf(
        &self,
        leaf: &'r Leaf,
        owners: &[Owner],
        start: Option<&Place>,
        page: &mut Page,
    ) -> Option<Place> {
        let (view, index) = (self.part.view, &leaf.by_version[owners.first()?.column].index);
        visibility::lock_indexes(self.part, leaf);
        let mut scan = Scan::open(view.user.memory, index, &view.snapshot);
        owners.iter().find_map(|&owner| {
            let id = self.roster.id_of(owner);
            let start = start.filter(|(first, _)| *first == id).map(|(_, place)| place);
            Some((id, self.send_owner(leaf, &mut scan, owner, start, page)?))
        })
    }

    fn send_owner(
        &self,
        leaf: &'r Leaf,
        scan: &mut Scan<'r>,
        owner: Owner,
        start: Option<&RowPlace>,
        page: &mut Page,
    ) -> Option<RowPlace> {
        let Part { view, source, .. } = self.part;
        let (layout, by_version) = (&leaf.layout, &leaf.by_version[owner.column]);
        let prefix = self.roster.value_of(owner).map(|value| (0, Test::Equal, value));
        let start = start.map(|place| {
            let key = place::values_of(view, &place.key, layout);
            (place.version, by_version.arrange(&key).copied().collect())
        });
        let new_walk = || SpanWalk::new(prefix.as_slice(), self.versions_of(owner), start.as_ref());
        let new_scout = || Scout::new(self.part, leaf, &by_version.index, new_walk());
        let (mut walk, mut scout) = (new_walk(), None);
        while let Some(version) = walk.next(scan) {
            let row = scan.row();
            let is_allowed = !source.under_policies
                || scout.get_or_insert_with(new_scout).passes(scan.address());
            let is_news = is_allowed && !self.is_known(owner, layout, &row);
            let op = is_news.then(|| self.op_for(owner, version, layout, scan, page)).flatten();
            if let Some(op) = op.filter(|_| page.has_room()) {
                add(page, &source.table, op, leaf, scan);
            } else if op.is_some() || !page.may_skip() {
                let key = place::key_of(view, &row, layout, source.under_policies);
                return Some(RowPlace { partition: leaf.oid.to_u32(), version, key });
            }
        }
        page.dead_entries += walk.dead_entries;
        None
    }

    /// What the client is told of the row that the scan is on, if anything.
    fn op_for(
        &self,
        owner: Owner,
        version: Version,
        layout: &Layout,
        scan: &Scan,
        page: &mut Page,
    ) -> Option<Op> {
        let Part { window, source, .. } = self.part;
        if layout.is_deleted(&scan.row()) {
            return None;
        }
        if source.is_wanted(&mut page.scratch, layout, scan) {
            return Some(Op::Upsert);
        }
        // Nothing records whether the filter passed the row before this change.
        let may_be_held = !self.full && self.roster.needs_tombstones(owner);
        (may_be_held && window.row_versions.contains(version)).then_some(Op::Delete)
    }

    /// Whether the client has the row already: from an earlier owner column, or by its timestamp.
    fn is_known(&self, owner: Owner, layout: &Layout, row: &Row) -> bool {
        let since = self.part.window.since.filter(|_| !self.sends_all_of(owner));
        let stamp = || time::utc_moment(row.get(layout.stamp.as_ref()?)?);
        // A policy that follows the groups may have hidden it until the user joined this one.
        let was_hidden =
            self.part.source.under_policies && !self.full && owner.standing == Standing::New;
        since.is_some_and(|since| stamp().is_some_and(|stamp| stamp <= since))
            || !was_hidden && self.roster.reaches(layout, row, owner.column)
    }
}
