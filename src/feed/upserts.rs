//! Sending a table's rows: for each owner column, partition by partition, in the order of its sync index.

use std::cell::OnceCell;

use pg::json::write_object;
use pg::{Bound, Column, Generated, Row, Scan, Test, time};
use syncfeed_cursor::{OwnerId, RowPlace, Standing, Version, Versions};

use super::page::{Op, Page};
use super::place;
use super::roster::{Owner, Roster};
use super::window::Part;
use crate::model::{Layout, Leaf, SelectedLeaf, SpanWalk, Step, Table};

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
        for SelectedLeaf { oid, leaf, rows: held } in &part.source.partitions[column].leaves {
            let here = (column, oid.to_u32());
            let start = start.as_ref().filter(|_| here == first);
            let held = held.as_ref().map(|indexes| roster.among(column, indexes));
            let owners = held.as_deref().unwrap_or(owners);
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
        let Part { view, source, .. } = self.part;
        let index = &leaf.by_version[owners.first()?.column].index;
        let open = || Scan::open(view.user.memory, index, view.snapshot()).showing_dead();
        let mut owners = owners;
        if source.policies.are_unprepared() {
            owners = &owners[self.first_with_entries(open(), owners)?..];
            source.policies.prepare(view.snapshot());
        }
        let mut scan = open();
        owners.iter().find_map(|&owner| {
            let id = self.roster.id_of(owner);
            let start = start.filter(|(first, _)| *first == id).map(|(_, place)| place);
            Some((id, self.send_owner(leaf, &mut scan, owner, start, page)?))
        })
    }

    fn prefix_of(&self, owner: Owner) -> Option<Bound<'r>> {
        self.roster.value_of(owner).map(|value| (0, Test::Equal, value))
    }

    fn first_with_entries(&self, mut scan: Scan<'r>, owners: &[Owner]) -> Option<usize> {
        owners.iter().position(|&owner| {
            let prefix = self.prefix_of(owner);
            SpanWalk::new(prefix.as_slice(), self.versions_of(owner), None)
                .next(&mut scan)
                .is_some()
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
        let prefix = self.prefix_of(owner);
        let start = start.map(|place| {
            let key = place::values_of(view, &place.key, layout);
            (place.version, by_version.arrange(&key).copied().collect())
        });
        let mut walk = SpanWalk::new(prefix.as_slice(), self.versions_of(owner), start.as_ref());
        let (version, key) = loop {
            match walk.next(scan)? {
                Step::Row(version) if !self.take(leaf, scan, owner, version, page) => {
                    let key = layout.key_of(&scan.row());
                    break (version, place::key_of(view, key, source.policies.apply()));
                }
                Step::Dead(version) if !page.may_skip() => {
                    let owner = self.roster.value_of(owner);
                    if let Some(key) = by_version.key_at(scan, layout.key.len(), owner) {
                        break (version, place::key_of(view, key, true));
                    }
                }
                _ => {}
            }
        };
        Some(RowPlace { partition: leaf.oid.to_u32(), version, key })
    }

    /// Sends the row that the scan is on, or passes over it. Returns false if the page can do neither.
    fn take(
        &self,
        leaf: &Leaf,
        scan: &Scan,
        owner: Owner,
        version: Version,
        page: &mut Page,
    ) -> bool {
        let (source, layout) = (self.part.source, &leaf.layout);
        let is_news = source.policies.allow(scan) && !self.is_known(owner, layout, &scan.row());
        match is_news.then(|| self.op_for(owner, version, layout, scan, page)).flatten() {
            None => page.may_skip(),
            Some(_) if !page.has_room() => false,
            Some(op) => {
                add(page, &source.table, op, leaf, scan);
                true
            }
        }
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
            self.part.source.policies.apply() && !self.full && owner.standing == Standing::New;
        since.is_some_and(|since| stamp().is_some_and(|stamp| stamp <= since))
            || !was_hidden && self.roster.reaches(layout, row, owner.column)
    }
}
