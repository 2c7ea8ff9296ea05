//! One table's part of a round: its deletes and then its upserts, or `reset` and all of its rows.

use serde_json::json;
use syncfeed_cursor::{Position, RowPlace, Seen, Version, Versions};

use super::page::{Op, Page, Sink};
use super::place;
use super::spans::SpanWalk;
use super::view::{Source, View};
use super::visibility::Scout;
use crate::pg::{Lock, Scan, Test, Value, catalog};
use crate::tracking::history::{self, Cause, Record};
use crate::tracking::{self, Leaf, Owner, Table, write_object};

pub enum Outcome {
    Finished,
    /// The table was reset after this round's `to`, so the next round sends it in full.
    Deferred,
    /// The page is full. With no position, the table has not been started.
    Paused(Option<Position>),
}

pub struct Pass<'p, 'a, 's, S> {
    view: &'a View<'a>,
    from: &'p Seen,
    to: &'p Seen,
    since: Option<i64>,
    /// What `to` sees and `from` does not.
    new_versions: Versions,
    /// The same for tombstones, which can tell a transaction's own writes apart.
    new_tombstones: Versions,
    horizons: [Version; 2],
    history: &'p mut Scan<'a>,
    page: &'p mut Page<'s, S>,
}

/// Visits the resets and prune marks that are filed under these hashes, from a version on.
fn for_each_reset(
    source: &Source,
    owner_hashes: &[i64],
    scan: &mut Scan,
    lowest: Version,
    mut visit: impl FnMut(Version, Record),
) {
    let versions = Versions::starting_at(lowest);
    for &owner_hash in owner_hashes {
        let stream = history::stream(source.table.oid(), owner_hash, true);
        let mut walk = SpanWalk::new(&stream, &versions, None);
        while let Some(version) = walk.next(scan) {
            visit(version, Record(scan.row()));
        }
    }
}

/// Whether a client that has the rows stamped up to a time needs only those stamped later.
pub fn stamps_tell_all_since(view: &View, source: &Source, time: i64) -> bool {
    let mut complete = source.table.entry.config.time.as_ref().is_some_and(|stamp| stamp.ready);
    let mut scan = Scan::open(&view.history, &view.snapshot, Lock::Held);
    for_each_reset(
        source,
        &[0, view.user.reset_hash(source.owner)],
        &mut scan,
        Version::MIN,
        |_, record| complete &= !(record.has_cause(Cause::Rows) && record.time() > time),
    );
    complete
}

impl<'p, 'a, 's, S: Sink> Pass<'p, 'a, 's, S> {
    pub fn new(
        view: &'a View<'a>,
        from: &'p Seen,
        to: &'p Seen,
        since: Option<i64>,
        history: &'p mut Scan<'a>,
        page: &'p mut Page<'s, S>,
    ) -> Self {
        let new_tombstones =
            if since.is_some() { to.touched() } else { to.touched().without(&from.versions) };
        let (new_versions, horizons) =
            (to.versions.without(&from.versions), [from.horizon(), to.horizon()]);
        Self { view, from, to, since, new_versions, new_tombstones, horizons, history, page }
    }

    pub fn run(
        &mut self,
        source: &'a Source<'a>,
        is_covered: bool,
        position: Option<Position>,
    ) -> Outcome {
        let in_full_pass = matches!(position, Some(Position::Rows { full: true, .. }));
        let is_covered =
            is_covered && (self.since.is_none() || source.table.layout.stamp.is_some());
        // Most polls find the user's own history empty from both frontiers on, and read no more of it.
        let (lowest, is_plain) =
            (self.horizons[0].min(self.horizons[1]), is_covered && self.since.is_none());
        let is_quiet = is_plain
            && !self.new_tombstones.is_empty()
            && matches!(source.owner, Owner::Is { hash, .. } if !history::may_have_since(self.history, source.table.oid(), hash, lowest));
        let [from_missed, to_missed] =
            self.missed_resets(source, is_covered && !in_full_pass, is_quiet);
        if to_missed {
            return Outcome::Deferred;
        }
        let position = match position {
            Some(position) if in_full_pass => position,
            _ if from_missed || !is_covered => {
                if !self.page.admits(true) {
                    return Outcome::Paused(None);
                }
                self.send_reset(&source.table);
                Position::Rows { full: true, resume_at: None }
            }
            position => position.unwrap_or(Position::Tombstones { resume_at: None }),
        };
        let paused = match position {
            _ if matches!(source.owner, Owner::Nobody) => None,
            Position::Tombstones { .. } if is_quiet => self.send_upserts(source, false, None),
            Position::Tombstones { resume_at } => self
                .send_deletes(source, resume_at)
                .or_else(|| self.send_upserts(source, false, None)),
            Position::Rows { full, resume_at } => self.send_upserts(source, full, resume_at),
        };
        paused.map_or(Outcome::Finished, |position| Outcome::Paused(Some(position)))
    }

    /// Whether `from`, and whether `to`, missed a reset or may have missed a pruned tombstone.
    fn missed_resets(&mut self, source: &Source, from_matters: bool, is_quiet: bool) -> [bool; 2] {
        let (frontiers, horizons) = ([self.from, self.to], self.horizons);
        // A frontier that sees all that the snapshot does has missed nothing.
        let matters = [from_matters && *self.from != self.view.seen, *self.to != self.view.seen];
        let mut missed = [false; 2];
        if let Some(lowest) = (0..2).filter(|&side| matters[side]).map(|side| horizons[side]).min()
        {
            let hashes = [0, self.view.user.reset_hash(source.owner)];
            for_each_reset(
                source,
                &hashes[..if is_quiet { 1 } else { 2 }],
                self.history,
                lowest,
                |version, record| {
                    for side in (0..2).filter(|&side| matters[side]) {
                        missed[side] |= if record.has_cause(Cause::Pruned) {
                            version >= horizons[side]
                        } else {
                            !frontiers[side].write(version, record.sequence())
                        };
                    }
                },
            );
        }
        missed
    }

    fn send_reset(&mut self, table: &Table) {
        self.page.add(table, Op::Reset, |json| {
            let key: Vec<_> = table.layout.key.iter().map(|column| &column.name).collect();
            let columns = table.layout.published.iter().map(|column| json!({"name": column.name, "type": catalog::type_name(column.ty, column.typmod)}));
            json.data.set(&format!("{{\"key\":{},\"columns\":{}}}", json!(key), json!(columns.collect::<Vec<_>>())));
        });
    }

    fn send_deletes(
        &mut self,
        source: &'a Source<'a>,
        resume_at: Option<(Version, i64)>,
    ) -> Option<Position> {
        let stream = history::stream(source.table.oid(), source.owner.hash(), false);
        let sequence = resume_at.map(|(_, sequence)| Value::int8(sequence));
        let mut walk = SpanWalk::new(
            &stream,
            &self.new_tombstones,
            resume_at.map(|(version, _)| (version, sequence.as_slice())),
        );
        while let Some(version) = walk.next(self.history) {
            let record = Record(self.history.row());
            let sequence = record.sequence();
            let is_new = self.to.write(version, sequence)
                && (self.since.is_some() || !self.from.write(version, sequence));
            let key = is_new
                .then(|| self.page.scratch.run(|| deleted_key(self.view, source, &record)))
                .flatten();
            if !self.page.admits(key.is_some()) {
                return Some(Position::Tombstones { resume_at: Some((version, sequence)) });
            }
            if let Some(key) = key {
                self.page.add(&source.table, Op::Delete, |json| json.key.rewrite().extend(key));
            }
        }
        self.page.dead_entries += walk.dead_entries;
        None
    }

    /// A full pass sends every visible row but those that the next round is sure to send, which makes
    /// versions restored from another cluster harmless. Where there can be none, it need not look
    /// beyond `to`, and so does not walk the rows of open transactions.
    fn versions_of_full_pass(&self, table: &Table) -> Versions {
        if table.entry.config.stamped_in == Some(self.view.registry.database_id) {
            self.to.versions.clone()
        } else {
            Versions::all().without(&self.view.seen.versions.without(&self.to.versions))
        }
    }

    fn send_upserts(
        &mut self,
        source: &'a Source<'a>,
        full: bool,
        resume_at: Option<RowPlace>,
    ) -> Option<Position> {
        let since = self.since.filter(|_| !full);
        let every_version =
            (full || since.is_some()).then(|| self.versions_of_full_pass(&source.table));
        let versions = every_version.as_ref().unwrap_or(&self.new_versions);
        if versions.is_empty() {
            return None;
        }
        let first_partition = resume_at.as_ref().map_or(0, |place| place.partition);
        let mut leaves =
            source.table.leaves.iter().filter(|leaf| leaf.oid.to_u32() >= first_partition);
        let paused = leaves.find_map(|leaf| {
            let start = resume_at.as_ref().filter(|place| place.partition == leaf.oid.to_u32());
            send_leaf(self.view, source, leaf, versions, since, start, self.page)
        });
        paused.map(|place| Position::Rows { full, resume_at: Some(place) })
    }
}

/// Returns the place of the first row that the page had no room for.
fn send_leaf(
    view: &View,
    source: &Source,
    leaf: &Leaf,
    versions: &Versions,
    since: Option<i64>,
    start: Option<&RowPlace>,
    page: &mut Page<impl Sink>,
) -> Option<RowPlace> {
    let (table, layout) = (&*source.table, &leaf.layout);
    let owner = source.owner.value().map(|value| (0, Test::Equal, value));
    let tail = start.map(|place| {
        let key = place::values_of(&place.key, layout, &view.registry);
        leaf.sync_key_order.iter().map(|&place| key[place]).collect::<Vec<_>>()
    });
    let new_walk = || {
        SpanWalk::new(
            owner.as_slice(),
            versions,
            start.map(|place| place.version).zip(tail.as_deref()),
        )
    };
    let (mut scan, mut walk, mut scout) =
        (Scan::open(&leaf.sync_index, &view.snapshot, Lock::Held), new_walk(), None);
    while let Some(version) = walk.next(&mut scan) {
        let row = scan.row();
        let allowed = !source.under_policies
            || scout
                .get_or_insert_with(|| Scout::new(table, leaf, &view.snapshot, new_walk()))
                .passes(scan.address());
        let is_known = since.is_some_and(|since| {
            layout
                .stamp
                .as_ref()
                .and_then(|stamp| row.get(stamp))
                .is_some_and(|stamp| stamp.as_int() <= since)
        });
        let sent = allowed && !is_known && !layout.is_deleted(&row);
        if !page.admits(sent) {
            let key = place::key_of(&row, layout, source.under_policies.then_some(&view.registry));
            return Some(RowPlace { partition: leaf.oid.to_u32(), version, key });
        }
        if sent {
            page.add(table, Op::Upsert, |json| {
                write_object(json.key.rewrite(), &layout.key, layout.numbers, |_, column| {
                    row.get(column)
                });
                write_object(
                    json.data.rewrite(),
                    &layout.published,
                    layout.numbers,
                    |_, column| scan.column(&row, column),
                );
            });
        }
    }
    page.dead_entries += walk.dead_entries;
    None
}

/// The JSON of a tombstone's key, if the tombstone is this user's and the user has no such row now.
/// Version order is not commit order: 101 can delete a key that 100 then inserts again.
fn deleted_key(view: &View, source: &Source, record: &Record) -> Option<Vec<u8>> {
    let layout = &source.table.layout;
    if let Some(column) = &layout.owner {
        let owner = record.owner()?;
        if owner != view.user.text
            && !source.owner.equals(tracking::convert(&owner, column.ty, "owner"), column)
        {
            return None;
        }
    }
    let key = place::parse_key(&record.key(), layout)?;
    let json = layout.key_json(&key);
    let is_live = source.table.leaves.iter().any(|leaf| {
        let mut scan = leaf.scan_key(&view.snapshot, &key);
        while let Some(row) = scan.next_row() {
            let stored: Vec<Value> =
                leaf.layout.key.iter().filter_map(|column| row.get(column)).collect();
            if source.owner.owns(&leaf.layout, &row)
                && !leaf.layout.is_deleted(&row)
                && layout.key_json(&stored) == json
            {
                return true;
            }
        }
        false
    });
    (!is_live).then_some(json)
}
