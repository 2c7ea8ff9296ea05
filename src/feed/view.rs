//! What one call reads: the caller's tables, locked, under one snapshot.

use std::rc::Rc;

use syncfeed_cursor::{Cursor, Frontier, Holder, Round, Seen, TableId, checksum};

use super::origin;
use crate::error;
use crate::pg::access::{self, Privilege};
use crate::pg::wal::{self, WalPosition};
use crate::pg::{self, Index, Lock, Oid, Snapshot, catalog, session};
use crate::tracking::{Owner, Registry, Table, User, history};

pub struct Source<'a> {
    pub table: Rc<Table>,
    pub owner: Owner<'a>,
    pub under_policies: bool,
}

impl Source<'_> {
    pub fn id(&self) -> TableId {
        self.table.oid().to_u32()
    }
}

pub struct View<'a> {
    pub user: &'a User<'a>,
    feed: &'a str,
    pub registry: Rc<Registry>,
    /// Referenced tables first.
    pub sources: Vec<Source<'a>>,
    pub history: Rc<Index>,
    pub snapshot: Snapshot,
    pub frontier: Frontier,
    pub seen: Seen,
    pub wal: WalPosition,
}

fn readable_tables(registry: &Registry, feed: &str, named: Option<&[Oid]>) -> Vec<Rc<Table>> {
    let mut entries: Vec<_> = match named {
        Some(named) => named.iter().map(|&table| registry.member(table, feed)).collect(),
        None => registry.feed(feed).iter().collect(),
    };
    if named.is_some() {
        entries.sort_by_key(|entry| &entry.name);
        entries.dedup_by_key(|entry| entry.oid);
    }
    if entries.is_empty() {
        error::empty_feed(feed);
    }
    let readable = entries.into_iter().filter_map(|entry| {
        match Table::try_open(entry.oid)? {
            Ok(table) if table.caller_may_read() => return Some(table),
            Err(fault) if access::has_on_table(Privilege::Select, entry.oid) => {
                fault.raise(&entry.label)
            }
            _ => {}
        }
        named.map(|_| error::may_not_read(&entry.label))
    });
    readable.collect()
}

impl<'a> View<'a> {
    /// A rewritten table looks empty to an older snapshot, so the locks come first.
    pub fn open(user: &'a User<'a>, feed: &'a str, named: Option<&[Oid]>) -> Self {
        loop {
            session::check_interrupts();
            let registry = Registry::current();
            let history = history::index(registry.history);
            let tables = readable_tables(&registry, feed, named);
            if !registry.watch.is_fresh() {
                continue;
            }
            if tables.is_empty() {
                error::may_read_no_table(feed);
            }
            let source = |table: Rc<Table>| {
                let under_policies = user.authorize(&table);
                table.require_health();
                Source { owner: user.owner_in(&table.layout), under_policies, table }
            };
            let sources: Vec<_> = Table::referenced_first(tables).into_iter().map(source).collect();
            let snapshot = Snapshot::take();
            if sources.iter().all(|source| matches_snapshot(&source.table, &snapshot)) {
                let ((bound, open), own) = (snapshot.bound_and_open(), history::own_writes());
                let frontier = Frontier::new(bound, open, own);
                let seen = frontier.seen_by(own);
                return Self {
                    user,
                    feed,
                    registry,
                    sources,
                    history,
                    snapshot,
                    frontier,
                    seen,
                    wal: wal::position(),
                };
            }
        }
    }

    fn holder(&self) -> Holder {
        let mut hashes: Vec<i64> = self
            .sources
            .iter()
            .filter_map(|source| source.owner.value().map(|_| source.owner.hash()))
            .collect();
        hashes.sort_unstable();
        hashes.dedup();
        let spelling = checksum(self.user.text.as_bytes());
        let owner = hashes
            .into_iter()
            .reduce(|all, hash| all ^ hash)
            .map_or(spelling, |hash| checksum(&hash.to_le_bytes()));
        Holder { feed: checksum(self.feed.as_bytes()), spelling, owner }
    }

    pub fn require_holder(&self, cursor: &Cursor) {
        if cursor.holder.feed != checksum(self.feed.as_bytes()) {
            error::cursor_of_another_feed(self.feed);
        }
        if cursor.holder.spelling != checksum(self.user.text.as_bytes())
            && cursor.holder.owner != self.holder().owner
        {
            error::cursor_of_another_user();
        }
    }

    /// Makes a cursor that survives a crash: ids whose WAL was lost would be used again.
    pub fn issue(
        &self,
        from: Frontier,
        mut covered: Vec<TableId>,
        mut round: Option<Round>,
    ) -> String {
        self.wal.flush();
        covered.sort_unstable();
        round.iter_mut().for_each(|round| round.finished.sort_unstable());
        let cursor = Cursor {
            holder: self.holder(),
            origin: origin::here(&self.registry, self.wal),
            from,
            covered,
            round,
        };
        cursor.encode().unwrap_or_else(|| error::cursor_too_long())
    }
}

/// Whether the snapshot's rows are all in the files that we are about to read. If not, the call
/// starts over, which cannot help a transaction that keeps its snapshot.
fn matches_snapshot(table: &Table, snapshot: &Snapshot) -> bool {
    // ATTACH PARTITION does not wait for readers, and its commit shows before its invalidation arrives.
    let children: Vec<Oid> = table
        .partitioned_members
        .iter()
        .flat_map(|&parent| catalog::children(parent, snapshot))
        .collect();
    let unknown = children.iter().copied().find(|child| !table.has_member(*child));
    if Snapshot::is_fixed() {
        let moved = table.leaves.iter().any(|leaf| {
            let file = catalog::file_at(leaf.oid, snapshot);
            let is_too_new = |index: &Index| {
                index.unsafe_for_old_snapshots
                    && catalog::file_at(index.oid, snapshot) != Some(index.file)
            };
            file.is_some_and(|file| {
                file != leaf.file || is_too_new(&leaf.sync_index) || is_too_new(&leaf.key_index)
            })
        });
        let existing = table.members.iter().filter(|&&member| {
            member != table.oid() && catalog::file_at(member, snapshot).is_some()
        });
        if moved || unknown.is_some() || existing.count() > children.len() {
            error::rewritten_since_snapshot(table.name());
        }
    }
    // The lock waits for the attaching transaction's last step, and takes in its invalidation.
    unknown.inspect(|&child| pg::lock(child, Lock::Read)).is_none()
}
