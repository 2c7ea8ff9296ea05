//! The messages of a thread: how many are unread, and which is the newest.

use std::rc::Rc;

use pg::{Call, Column, Mode, Plan, Privilege, Reply, Row, Snapshot, Type, Value, literal, names};

use super::counter::{Counter, MessageColumns};
use super::threads::{Peer, Threads};
use crate::caller::rights;
use crate::error;
use crate::model::{Registry, Table, Unread};

/// One user's rows in the table of messages. In its SQL that table is `m`, and that of threads `t`.
struct Messages<'t, 'a> {
    threads: &'t Threads<'a>,
    unread: &'t Unread,
    table: Rc<Table>,
    owner: Option<Value<'a>>,
    under_policies: bool,
}

impl<'t, 'a> Messages<'t, 'a> {
    fn of(threads: &'t Threads<'a>) -> Self {
        let (registry, unread) = (Registry::current(), threads.table.entry.config.unread.as_ref());
        let found = unread.and_then(|unread| Some((unread, registry.named(&unread.messages)?)));
        let (unread, entry) = found.unwrap_or_else(|| error::no_messages(threads.table.name()));
        let table = Table::open(entry.oid);
        let under_policies = threads.user.authorize(&table);
        let owner = threads.user.scope_in(&table.layout).own().map(|own| own.value);
        Self { threads, unread, table, owner, under_policies }
    }

    fn owner_column(&self) -> &Column {
        let owner = self.table.layout.audience.first_owner();
        owner.unwrap_or_else(|| error::no_messages(self.threads.table.name()))
    }

    fn columns(&self) -> MessageColumns {
        let columns = MessageColumns::new(&self.table.layout, self.unread);
        columns.unwrap_or_else(|fault| fault.raise(self.table.name()))
    }

    /// Prepares a statement whose parameters are the owner of messages, that of threads, and a peer.
    /// It belongs to both tables, so it is kept with one, under a key that changes with the other.
    fn plan(&self, name: &[u8], sql: impl FnOnce() -> String) -> Rc<Plan> {
        self.table.plans.get(&[name, &self.threads.table.serial.to_le_bytes()].concat(), || {
            let threads = self.threads.columns();
            Plan::new(&sql(), [self.owner_column().ty, threads.owner.ty, threads.peer.ty])
        })
    }

    /// A peer of the watermark table, in the type that messages have. Narrowing an integer could overflow.
    fn converted(&self, peer: &str) -> String {
        match self.columns().peer.ty.without_domain() {
            ty if ty.is_integer() => names::cast(peer, Type::INT8),
            ty if ty == self.threads.columns().peer.ty => peer.to_owned(),
            ty => names::cast(peer, ty),
        }
    }

    /// `FROM ... WHERE ...` for the user's messages of the peer that `peer` gives.
    fn of_thread(&self, peer: &str) -> String {
        let (column, peer) = (self.columns().peer, self.converted(peer));
        let same_peer = if column.ty.is_integer() {
            let own = names::cast(&column.of("m"), column.ty.without_domain());
            format!("{own} OPERATOR(pg_catalog.=) {peer}")
        } else {
            names::equality(&column.of("m"), column.ty, &peer)
        };
        let (table, is_own) = (&self.table.sql_name, self.owner_column().equals_parameter("m", 1));
        format!("FROM {table} AS m WHERE {is_own} AND {same_peer}")
    }

    /// `FROM ... WHERE ...` for the user's threads.
    fn own_threads(&self) -> String {
        let is_own = self.threads.columns().owner.equals_parameter("t", 2);
        format!("FROM {} AS t WHERE {is_own}", self.threads.table.sql_name)
    }

    fn newest_sql(&self) -> String {
        // The stored spelling, since the two tables may compare peers differently.
        let peer = self.threads.columns().peer;
        let (threads, is_asked) = (self.own_threads(), peer.equals_parameter("t", 3));
        let stored = format!("(SELECT {} {threads} AND {is_asked} LIMIT 1)", peer.of("t"));
        format!("SELECT pg_catalog.max({}) {}", self.columns().id.of("m"), self.of_thread(&stored))
    }

    /// The user's threads: the peer, the watermark, and the count or else the peer to count with.
    fn threads_sql(&self, with_counts: bool) -> String {
        let columns = self.threads.columns();
        let (peer, is_live) = (columns.peer.of("t"), self.threads.table.layout.live_condition("t"));
        let mark = format!("COALESCE({}, 0)::pg_catalog.int8", columns.watermark.of("t"));
        let last = if with_counts { self.count_sql(&peer, &mark) } else { self.converted(&peer) };
        let threads = format!("{} AND {peer} IS NOT NULL AND {is_live}", self.own_threads());
        format!("SELECT {peer}, {mark}, {last} {threads} ORDER BY 1")
    }

    fn count_sql(&self, peer: &str, watermark: &str) -> String {
        let MessageColumns { id, inbound, .. } = self.columns();
        let is_unread = format!("{} OPERATOR(pg_catalog.>) {watermark}", id.of("m"));
        let is_inbound = inbound.map_or("true".to_owned(), |column| column.of("m"));
        let counted = [is_unread, is_inbound, self.table.layout.live_condition("m")].join(" AND ");
        format!("(SELECT pg_catalog.count(*) {} AND {counted})", self.of_thread(peer))
    }

    /// Whether the executor would have nothing to object to in a count.
    fn may_count_directly(&self) -> bool {
        let MessageColumns { peer, id, inbound } = &self.columns();
        let read = self.table.layout.audience_columns().chain([peer, id]).chain(inbound);
        !self.under_policies && rights::may(&self.table, Privilege::Select, read)
    }
}

/// With `clamp`, the id of the thread's newest message, or 0. A soft-deleted one counts: a client
/// may have read it.
pub fn newest_message(threads: &Threads, peer: Peer) -> Option<i64> {
    threads.table.entry.config.unread.as_ref().filter(|unread| unread.clamp)?;
    let messages = Messages::of(threads);
    let plan = messages.plan(b"newest", || messages.newest_sql());
    let arguments = [messages.owner, threads.owner, peer.value];
    plan.run(Mode::Statement, &arguments, |row| row.at(0).map_or(0, Value::as_int))
}

/// (user_id, tbl)
pub fn unread_counts(call: &Call) -> Reply<'_> {
    let (memory, mut result, threads) = (call.memory(), call.result_set(), Threads::open(call, 1));
    let (messages, snapshot) = (Messages::of(&threads), Snapshot::take());
    let open = |leaf| Counter::open(memory, leaf, messages.unread, &snapshot);
    let open_all = || messages.table.leaves.iter().map(open).collect();
    let mut counters: Option<Vec<Counter>> = messages.may_count_directly().then(open_all).flatten();
    let with_counts = counters.is_none();
    let plan = messages.plan(&[b'u', with_counts.into()], || messages.threads_sql(with_counts));
    let answer = |row: Row| {
        let count = counters.as_mut().map_or(row.at(2), |counters| {
            let (owner, peer) = (messages.owner, row.at(2).map(|peer| peer.copied(memory)));
            let above = row.at(1).map_or(0, Value::as_int);
            let counts = counters.iter_mut().filter_map(|leaf| leaf.count(owner?, peer?, above));
            Some(Value::int8(counts.sum()))
        });
        let peer = row.at(0).map(|peer| Value::text(memory, &literal::print(peer)));
        result.push([peer, row.at(1), count]);
    };
    let arguments = [messages.owner, threads.owner, None];
    snapshot.while_active(|| plan.run(Mode::ActiveSnapshot, &arguments, answer));
    Reply::NULL
}
