//! What one call reads: the caller's tables, locked, under one snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use pg::wal::{self, WalPosition};
use pg::{Index, Oid, Privilege, Snapshot, Watch, access, session};
use syncfeed_cursor::{
    Cursor, Filters, Frontier, Holder, Memberships, Round, Seen, TableId, checksum,
};

use super::consistency::matches_snapshot;
use super::origin;
use super::request::Request;
use super::source::Source;
use crate::caller::{Moment, User, UserGroups, rights};
use crate::error;
use crate::history::{self, Reader, Runs};
use crate::model::{Entry, Registry, Table};

pub struct View<'a> {
    pub user: &'a User<'a>,
    feed: &'a str,
    pub request: &'a Request<'a>,
    pub groups: UserGroups<'a>,
    pub registry: Rc<Registry>,
    pub runs: Rc<Runs>,
    /// Referenced tables first.
    pub sources: Vec<Source<'a>>,
    history: Rc<Index>,
    moment: Moment,
    pub frontier: Frontier,
    pub seen: Seen,
    pub wal: WalPosition,
}

/// A table that the caller may not read is left out, unless it was named.
fn readable_tables(registry: &Registry, feed: &str, named: Option<&[Oid]>) -> Vec<Rc<Table>> {
    let open = |entry: &Rc<Entry>| match &Table::try_open(entry.oid)? {
        Ok(table) if rights::may_read(table) => Some(Rc::clone(table)),
        Ok(table) if let Some(column) = rights::missing_column(table) => {
            error::column_not_granted(table.name(), &column.name)
        }
        Err(fault) if access::has_on_table(Privilege::Select, entry.oid) => {
            fault.raise(&entry.label)
        }
        _ => named.map(|_| error::may_not_read(&entry.label)),
    };
    let Some(named) = named else {
        return registry.require_feed(feed).iter().filter_map(open).collect();
    };
    let members = named.iter().map(|&table| registry.member(table, feed));
    let mut by_name = BTreeMap::new();
    by_name.extend(members.map(|entry| (&entry.name, entry)));
    by_name.into_values().filter_map(open).collect()
}

impl<'a> View<'a> {
    /// A rewritten table looks empty to an older snapshot, so the tables' locks come first. What can only be
    /// locked later is compared with the snapshot.
    pub fn open(user: &'a User<'a>, feed: &'a str, request: &'a Request) -> Self {
        loop {
            session::check_interrupts();
            let (changes, registry) = (Watch::changes(), Registry::current());
            // A primary records its run before the position that a cursor will hold.
            let recorded = (!wal::is_standby()).then(|| Runs::current(&registry));
            let history = history::index(registry.history);
            let tables = readable_tables(&registry, feed, request.tables.as_deref());
            if !registry.watch.is_fresh() {
                continue;
            }
            if tables.is_empty() {
                error::may_read_no_table(feed);
            }
            let tables = Table::referenced_first(tables);
            tables.iter().for_each(|table| table.require_health());
            let under_policies = Vec::from_iter(tables.iter().map(|table| user.authorize(table)));
            let moment = Moment::now();
            // A standby replays REINDEX CONCURRENTLY without waiting for readers, so an index that
            // we know may no longer be kept up.
            if Watch::changes() != changes {
                continue;
            }
            // Before the functions, which could write.
            let frontier = frontier_of(&moment.snapshot);
            let functions = tables.iter().flat_map(|table| table.functions.iter().flatten());
            let Some(groups) = UserGroups::ask(user, functions, &request.groups, &moment) else {
                continue;
            };
            let source = |(table, under_policies)| {
                Source::new(table, under_policies, user, &groups, request)
            };
            let sources = Vec::from_iter(tables.into_iter().zip(under_policies).map(source));
            if !sources.iter().all(|source| is_readable_at(source, &moment)) {
                continue;
            }
            return Self {
                sources,
                wal: wal::position(),
                runs: recorded.unwrap_or_else(|| Runs::current(&registry)),
                seen: frontier.seen_by(frontier.own()),
                moment,
                user,
                feed,
                request,
                groups,
                registry,
                history,
                frontier,
            };
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.moment.snapshot
    }

    /// Policies lock what they read only as they run, and a table that was rewritten by then looks empty.
    pub fn table_that_misled_policies(&self) -> Option<Oid> {
        let have_run = self.sources.iter().any(|source| source.policies.have_started());
        have_run.then(|| self.moment.rewritten_table())?
    }

    pub fn history(&self) -> Reader<'_> {
        Reader::open(self.user.memory, &self.history, self.snapshot())
    }

    /// A round that ends at the call's snapshot.
    pub fn latest_round(&self) -> Round {
        let (finished, since, position, bookmark) = Default::default();
        Round { to: self.frontier.clone(), finished, since, position, bookmark }
    }

    /// Those of these tables that this call reads. The rest drop out of its cursor.
    pub fn among(&self, tables: &[TableId]) -> Vec<TableId> {
        let read: BTreeSet<TableId> = self.sources.iter().map(Source::id).collect();
        tables.iter().copied().filter(|table| read.contains(table)).collect()
    }

    pub fn filters(&self) -> Filters {
        self.sources.iter().filter_map(|it| Some((it.id(), it.filter.as_ref()?.id))).collect()
    }

    fn holder(&self) -> Holder {
        let is_personal =
            |it: &&Source| it.scope.own().is_some() || it.table.layout.audience.has_groups();
        let hashes = self.sources.iter().filter(is_personal).map(|it| it.own_resets.owner_hash);
        let combined = BTreeSet::from_iter(hashes).into_iter().reduce(|all, hash| all ^ hash);
        let spelling = checksum(self.user.text.as_bytes());
        let owner = combined.map_or(spelling, |hash| checksum(&hash.to_le_bytes()));
        Holder { feed: checksum(self.feed.as_bytes()), spelling, owner }
    }

    pub fn require_holder(&self, cursor: &Cursor) {
        let Holder { feed, spelling, owner } = cursor.holder;
        if feed != checksum(self.feed.as_bytes()) {
            error::cursor_of_another_feed(self.feed);
        }
        if spelling != checksum(self.user.text.as_bytes()) && owner != self.holder().owner {
            error::cursor_of_another_user();
        }
    }

    /// Makes a cursor that survives a crash: ids whose WAL was lost would be used again.
    pub fn issue(
        &self,
        from: Frontier,
        covered: Vec<TableId>,
        memberships: Memberships,
        round: Option<Round>,
    ) -> String {
        self.wal.flush();
        let origin = origin::here(&self.registry, &self.runs, self.wal);
        let (holder, filters) = (self.holder(), self.filters());
        let mut cursor = Cursor { holder, origin, from, covered, round, memberships, filters };
        cursor.covered.sort_unstable();
        cursor.round.iter_mut().for_each(|round| round.finished.sort_unstable());
        cursor.encode().unwrap_or_else(|| error::cursor_too_long())
    }
}

/// Raises if one of its partitions needs repair.
fn is_readable_at(source: &Source, moment: &Moment) -> bool {
    source.partitions.iter().all(|partitions| {
        source.table.require_health_of(partitions);
        matches_snapshot(&source.table, partitions, moment)
    })
}

fn frontier_of(snapshot: &Snapshot) -> Frontier {
    if !snapshot.knows_open_transactions() {
        error::incomplete_snapshot();
    }
    let (bound, open) = snapshot.bound_and_open();
    Frontier::new(bound, open, history::own_writes())
}
