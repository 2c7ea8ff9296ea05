//! The messages of a thread: how many are unread, and which is the newest.

use std::rc::Rc;

use pg::{Call, Mode, Plan, Privilege, Reply, Row, Snapshot, Type, Value, literal, names};

use super::counter::{Counter, MessageColumns, Reader};
use super::threads::{Peer, Threads};
use crate::caller::{Groups, Moment, UserGroups, rights};
use crate::error;
use crate::model::{Layout, Partitions, Registry, Table, Unread};

/// One user's rows in the table of messages. In its SQL that table is `m`, and that of threads `t`.
struct Messages<'t, 'a> {
    threads: &'t Threads<'a>,
    unread: &'t Unread,
    table: Rc<Table>,
    /// Those that can hold her messages.
    partitions: Partitions,
    /// The place of the owner column that says which messages are hers.
    owner: usize,
    columns: MessageColumns,
    reader: Reader<'a>,
    under_policies: bool,
}

impl<'t, 'a> Messages<'t, 'a> {
    fn of(threads: &'t Threads<'a>) -> Self {
        let (registry, unread) = (Registry::current(), threads.table.entry.config.unread.as_ref());
        let found = unread.and_then(|unread| Some((unread, registry.named(&unread.messages)?)));
        let (unread, entry) = found.unwrap_or_else(|| error::no_messages(threads.table.name()));
        let (table, user) = (Table::open(entry.oid), &threads.user);
        let has_groups = table.layout.audience.has_groups();
        if has_groups {
            table.require_health();
        }
        let under_policies = user.authorize(&table);
        let owner = unread.owner_in(&table.entry.config.tracking.audience);
        let owner =
            owner.unwrap_or_else(|| error::no_owner_of_messages(table.name(), &unread.peer));
        let columns = MessageColumns::new(&table.layout, unread, owner);
        let columns = columns.unwrap_or_else(|fault| fault.raise(table.name()));
        let [as_owner, sender] =
            [&columns.owner, &columns.sender].map(|it| user.as_owner(it.as_ref()?));
        let reader = Reader { owner: as_owner.map(|her| her.value), sender };
        let partitions = table.partitions_of(columns.owner.as_ref(), reader.owner.as_slice());
        if has_groups {
            table.require_health_of(&partitions);
        }
        Self { threads, unread, table, partitions, owner, columns, reader, under_policies }
    }

    /// A snapshot, and where the peers are groups, those that the user has under it.
    fn moment(&self) -> (Snapshot, Option<Rc<Groups<'a>>>) {
        let (user, function) = (&self.threads.user, &self.table.functions[self.owner]);
        loop {
            let moment = Moment::now();
            if let Some(groups) = UserGroups::ask(user, function, &[], &moment) {
                let as_peers = |function| groups.in_column(user, function, &self.columns.peer);
                return (moment.snapshot, function.as_deref().map(as_peers));
            }
        }
    }

    /// Whether the user may have messages of a peer, which is in the type that `converted` gives.
    fn is_hers(&self, groups: Option<&Groups>, peer: Option<Value>) -> bool {
        let peer = peer.and_then(|peer| self.columns.as_peer(peer));
        groups.is_none_or(|groups| peer.is_some_and(|peer| groups.places_of(peer).next().is_some()))
    }

    /// Runs a statement whose parameters are the owner of messages, that of threads, a peer and a sender.
    /// It belongs to both tables, so it is kept with one, under a key that changes with the other.
    fn run<T>(
        &self,
        (name, sql): (&[u8], &dyn Fn() -> String),
        snapshot: &Snapshot,
        peer: Option<Value>,
        read: impl FnMut(Row) -> T,
    ) -> Option<T> {
        let has_own_partition = self.partitions.branches.iter().any(|it| it.is_exact);
        let plan = self.table.plans.get(
            &[name, &[has_own_partition.into()], &self.threads.table.serial.to_le_bytes()].concat(),
            || {
                let (threads, MessageColumns { owner, sender, .. }) =
                    (self.threads.columns(), &self.columns);
                let [owner, sender] =
                    [owner, sender].map(|it| it.as_ref().map_or(Type::TEXT, |it| it.ty));
                let parameters = [owner, threads.owner.ty, threads.peer.ty, sender];
                match has_own_partition {
                    true => self.table.plan_lookup(&sql(), parameters),
                    false => Plan::new(&sql(), parameters),
                }
            },
        );
        let Reader { owner, sender } = self.reader;
        let arguments = [owner, self.threads.owner, peer, sender.map(|her| her.value)];
        snapshot.while_active(|| plan.run(Mode::ActiveSnapshot, &arguments, read))
    }

    /// A peer of the watermark table, in the type that messages have. Narrowing an integer could overflow.
    fn converted(&self, peer: &str) -> String {
        match self.columns.peer.ty.without_domain() {
            ty if ty.is_integer() => names::cast(peer, Type::INT8),
            ty if ty == self.threads.columns().peer.ty => peer.to_owned(),
            ty => names::cast(peer, ty),
        }
    }

    /// `FROM ... WHERE ...` for the user's messages of the peer that `peer` gives.
    fn of_thread(&self, peer: &str) -> String {
        let (column, peer) = (&self.columns.peer, self.converted(peer));
        let same_peer = if column.ty.is_integer() {
            let own = names::cast(&column.of("m"), column.ty.without_domain());
            format!("{own} OPERATOR(pg_catalog.=) {peer}")
        } else {
            names::equality(&column.of("m"), column.ty, &peer)
        };
        let is_own =
            self.columns.owner.as_ref().map_or("true".into(), |it| it.equals_parameter("m", 1));
        format!("FROM {} AS m WHERE {is_own} AND {same_peer}", self.table.sql_name)
    }

    /// `FROM ... WHERE ...` for the user's threads.
    fn own_threads(&self) -> String {
        let is_own = self.threads.columns().owner.equals_parameter("t", 2);
        format!("FROM {} AS t WHERE {is_own}", self.threads.table.sql_name)
    }

    /// The peer as messages have it, and its newest message.
    fn newest_sql(&self) -> String {
        // The stored spelling, since the two tables may compare peers differently.
        let peer = self.threads.columns().peer;
        let (threads, is_asked) = (self.own_threads(), peer.equals_parameter("t", 3));
        let stored = format!("(SELECT {} {threads} AND {is_asked} LIMIT 1)", peer.of("t"));
        let (id, messages) = (self.columns.id.of("m"), self.of_thread(&stored));
        format!("SELECT {}, pg_catalog.max({id}) {messages}", self.converted(&stored))
    }

    /// The user's threads: the peer, the watermark, the peer as messages have it, and the count or NULL.
    fn threads_sql(&self, with_counts: bool) -> String {
        let columns = self.threads.columns();
        let (peer, is_live) = (columns.peer.of("t"), self.threads.table.layout.live_condition("t"));
        let mark = format!("COALESCE({}, 0)::pg_catalog.int8", columns.watermark.of("t"));
        let count = if with_counts { self.count_sql(&peer, &mark) } else { "NULL".to_owned() };
        let threads = format!("{} AND {peer} IS NOT NULL AND {is_live}", self.own_threads());
        format!("SELECT {peer}, {mark}, {}, {count} {threads} ORDER BY 1", self.converted(&peer))
    }

    fn count_sql(&self, peer: &str, watermark: &str) -> String {
        let MessageColumns { id, inbound, sender, .. } = &self.columns;
        let is_unread = format!("{} OPERATOR(pg_catalog.>) {watermark}", id.of("m"));
        let mut tests = vec![is_unread, self.table.layout.live_condition("m")];
        tests.extend(inbound.as_ref().map(|column| column.of("m")));
        tests.extend(
            sender.as_ref().map(|it| format!("({}) IS NOT TRUE", it.equals_parameter("m", 4))),
        );
        format!("(SELECT pg_catalog.count(*) {} AND {})", self.of_thread(peer), tests.join(" AND "))
    }

    /// One for each partition. `None` if an index is missing, or the executor might object to a count.
    fn counters<'c>(&'c self, snapshot: &'c Snapshot) -> Option<Vec<Counter<'c>>> {
        let MessageColumns { peer, id, inbound, sender, .. } = &self.columns;
        let read =
            self.table.layout.audience_columns().chain([peer, id]).chain(inbound).chain(sender);
        if self.under_policies || !rights::may(&self.table, Privilege::Select, read) {
            return None;
        }
        let columns = |layout: &Layout| MessageColumns::new(layout, self.unread, self.owner).ok();
        let (memory, leaves) = (self.threads.user.memory, self.partitions.all_leaves());
        leaves.map(|leaf| Counter::open(memory, leaf, columns(&leaf.layout)?, snapshot)).collect()
    }
}

/// With `clamp`, the id of the thread's newest message, or 0. A soft-deleted one counts: a client
/// may have read it.
pub fn newest_message(threads: &Threads, peer: Peer) -> Option<i64> {
    threads.table.entry.config.unread.as_ref().filter(|unread| unread.clamp)?;
    let messages = Messages::of(threads);
    let (snapshot, groups) = messages.moment();
    let newest = |row: Row| {
        row.at(1)
            .filter(|_| messages.is_hers(groups.as_deref(), row.at(0)))
            .map_or(0, Value::as_int)
    };
    messages.run((b"newest", &|| messages.newest_sql()), &snapshot, peer.value, newest)
}

/// (user_id, tbl)
pub fn unread_counts(call: &Call) -> Reply<'_> {
    let (memory, mut result, threads) = (call.memory(), call.result_set(), Threads::open(call, 1));
    let messages = Messages::of(&threads);
    let (snapshot, groups) = messages.moment();
    let mut counters = messages.counters(&snapshot);
    let with_counts = counters.is_none();
    let answer = |row: Row| {
        let count = match &mut counters {
            _ if !messages.is_hers(groups.as_deref(), row.at(2)) => 0,
            None => row.at(3).map_or(0, Value::as_int),
            Some(counters) => {
                let peer = row.at(2).map(|peer| peer.copied(memory));
                let above = row.at(1).map_or(0, Value::as_int);
                counters
                    .iter_mut()
                    .filter_map(|leaf| leaf.count(messages.reader, peer?, above))
                    .sum()
            }
        };
        let peer = row.at(0).map(|peer| Value::text(memory, &literal::print(peer)));
        result.push([peer, row.at(1), Some(Value::int8(count))]);
    };
    let name = [b'u', with_counts.into()];
    messages.run((&name, &|| messages.threads_sql(with_counts)), &snapshot, None, answer);
    Reply::NULL
}
