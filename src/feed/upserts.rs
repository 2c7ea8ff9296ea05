//! Sending a table's rows, partition by partition, in the order of the sync index.

use pg::json::write_object;
use pg::{Column, Generated, Lock, Row, Scan, Test, time};
use syncfeed_cursor::{RowPlace, Versions};

use super::page::{Op, Page};
use super::place;
use super::visibility::Scout;
use super::window::Part;
use crate::model::{Layout, Leaf, SpanWalk};

/// Sends the rows that changed, or with `full` all of them. Returns the place of the first that the
/// page had no room for.
pub fn send(part: Part, full: bool, start: Option<RowPlace>, page: &mut Page) -> Option<RowPlace> {
    let since = part.window.since.filter(|_| !full);
    let all = (full || since.is_some()).then(|| versions_of_full_pass(part));
    let rows = Rows { part, versions: all.as_ref().unwrap_or(&part.window.row_versions), since };
    if rows.versions.is_empty() {
        return None;
    }
    let first = start.as_ref().map_or(0, |place| place.partition);
    let mut leaves = part.source.table.leaves.iter().filter(|leaf| leaf.oid.to_u32() >= first);
    let start_in = |leaf: &Leaf| start.as_ref().filter(|_| leaf.oid.to_u32() == first);
    leaves.find_map(|leaf| rows.send(leaf, start_in(leaf), page))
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

/// The rows of a source that have one of these versions, less those stamped up to `since`.
struct Rows<'r, 'a> {
    part: Part<'r, 'a>,
    versions: &'r Versions,
    since: Option<i64>,
}

impl Rows<'_, '_> {
    fn send(&self, leaf: &Leaf, start: Option<&RowPlace>, page: &mut Page) -> Option<RowPlace> {
        let Self { part: Part { view, source, .. }, versions, .. } = *self;
        let (table, layout) = (&*source.table, &leaf.layout);
        let owner = source.scope.own().map(|own| (0, Test::Equal, own.value));
        let start = start.map(|place| {
            let key = place::values_of(view, &place.key, layout);
            (place.version, leaf.by_version.arrange(&key).copied().collect())
        });
        let new_walk = || SpanWalk::new(owner.as_slice(), versions, start.as_ref());
        if source.under_policies {
            // The planner will lock them all, and must not wait for one while our scan holds another.
            leaf.indexes.iter().for_each(|index| pg::lock(index.oid(), Lock::Read));
        }
        let mut scan = Scan::open(view.user.memory, &leaf.by_version.index, &view.snapshot);
        let new_scout = || Scout::new(view, table, leaf, new_walk());
        let (mut walk, mut scout) = (new_walk(), None);
        while let Some(version) = walk.next(&mut scan) {
            let row = scan.row();
            let is_allowed = !source.under_policies
                || scout.get_or_insert_with(new_scout).passes(scan.address());
            let is_due = is_allowed && !self.is_known(layout, &row) && !layout.is_deleted(&row);
            if is_due && page.has_room() {
                page.add(table, Op::Upsert, |memory, change| {
                    let value = |_, column: &Column| match column.generated {
                        Generated::Virtual => scan.compute(memory, column),
                        _ => row.get(column),
                    };
                    write_object(change.key.rewrite(), &layout.key, layout.numbers, value);
                    write_object(change.data.rewrite(), &layout.published, layout.numbers, value);
                });
            } else if is_due || !page.may_skip() {
                let key = place::key_of(view, &row, layout, source.under_policies);
                return Some(RowPlace { partition: leaf.oid.to_u32(), version, key });
            }
        }
        page.dead_entries += walk.dead_entries;
        None
    }

    /// Whether a timestamp client has the row already.
    fn is_known(&self, layout: &Layout, row: &Row) -> bool {
        let stamp = || time::utc_moment(row.get(layout.stamp.as_ref()?)?);
        self.since.is_some_and(|since| stamp().is_some_and(|stamp| stamp <= since))
    }
}
