//! The messages of a thread: how many are unread, and which is the newest.

use std::rc::Rc;

use super::counter::Counter;
use super::threads::{Peer, Threads};
use crate::error;
use crate::pg::spi::{Mode, Plan};
use crate::pg::{Call, Column, Reply, Snapshot, Value, catalog, literal};
use crate::tracking::{Registry, Table};

struct Messages {
    table: Rc<Table>,
    owner: Column,
    peer: Column,
    id: Column,
    inbound: Option<Column>,
}

impl Messages {
    /// And whether policies apply to the caller.
    fn table_of(threads: &Threads) -> (Rc<Table>, bool) {
        let (registry, unread) = (Registry::current(), threads.table.entry.config.unread.as_ref());
        let entry = unread
            .and_then(|unread| registry.named(&unread.messages))
            .unwrap_or_else(|| error::no_messages(threads.table.name()));
        let table = Table::open(entry.oid);
        let under_policies = threads.user.authorize(&table);
        (table, under_policies)
    }

    /// Prepares a statement on the messages. It belongs to both tables, so it is kept with one, under
    /// a key that changes when the other is described anew.
    fn plan(
        threads: &Threads,
        table: &Rc<Table>,
        name: &[u8],
        prepare: impl FnOnce(&Self) -> Plan,
    ) -> Rc<Plan> {
        table.plans.get(&[name, &threads.table.serial.to_le_bytes()].concat(), || {
            let column = |name: &String| {
                table.layout.column(name).unwrap_or_else(|fault| fault.raise(table.name()))
            };
            let (Some(unread), Some(owner)) =
                (&threads.table.entry.config.unread, table.layout.owner.clone())
            else {
                error::no_messages(threads.table.name())
            };
            prepare(&Self {
                table: Rc::clone(table),
                owner,
                peer: column(&unread.peer),
                id: column(&unread.id),
                inbound: unread.inbound.as_ref().map(column),
            })
        })
    }

    /// A peer of the watermark table, in the type that messages have. Narrowing an integer could overflow.
    fn converted(&self, threads: &Threads, peer: &str) -> String {
        if self.peer.ty.is_integer() {
            catalog::cast(peer, Value::int8(0).ty)
        } else if threads.columns()[1].ty.oid == self.peer.ty.base {
            peer.to_owned()
        } else {
            catalog::cast(peer, self.peer.ty.without_domain())
        }
    }

    /// `FROM ... WHERE ...` for the messages of the owner in $1 and of the peer that `peer` gives.
    fn of_thread(&self, threads: &Threads, peer: &str) -> String {
        let (own, peer) = (format!("m.{}", self.peer.quoted()), self.converted(threads, peer));
        let same_peer = if self.peer.ty.is_integer() {
            format!(
                "{} OPERATOR(pg_catalog.=) {peer}",
                catalog::cast(&own, self.peer.ty.without_domain())
            )
        } else {
            catalog::equality(&own, self.peer.ty, &peer)
        };
        format!(
            "FROM {} AS m WHERE {} AND {same_peer}",
            self.table.sql_name,
            Table::equals("m", &self.owner, 1)
        )
    }
}

/// With `clamp`, the id of the thread's newest message, or 0. A soft-deleted one counts: a client
/// may have read it.
pub fn newest_message(threads: &Threads, peer: Peer) -> Option<i64> {
    threads.table.entry.config.unread.as_ref().filter(|unread| unread.clamp)?;
    let (table, _) = Messages::table_of(threads);
    let plan = Messages::plan(threads, &table, b"newest", |messages| {
        let [owner, stored_peer, _] = threads.columns();
        // The stored spelling, since the two tables may compare peers differently.
        let peer = format!(
            "(SELECT t.{} FROM {} AS t WHERE {} AND {} LIMIT 1)",
            stored_peer.quoted(),
            threads.table.sql_name,
            Table::equals("t", owner, 2),
            Table::equals("t", stored_peer, 3)
        );
        let sql = format!(
            "SELECT pg_catalog.max(m.{}) {}",
            messages.id.quoted(),
            messages.of_thread(threads, &peer)
        );
        Plan::new(&sql, [messages.owner.ty, owner.ty, stored_peer.ty])
    });
    let arguments = [threads.user.owner_in(&table.layout).value(), threads.owner, peer.value];
    plan.row(Mode::Statement, &arguments, |row| row.at(0).map_or(0, Value::as_int))
}

/// The user's threads: the peer, the watermark, and the count, or else the peer to count with.
fn threads_plan(threads: &Threads, table: &Rc<Table>, with_counts: bool) -> Rc<Plan> {
    Messages::plan(threads, table, if with_counts { b"counts" } else { b"peers" }, |messages| {
        let [owner, peer, watermark] = threads.columns();
        let (peer, watermark) = (
            format!("t.{}", peer.quoted()),
            format!("COALESCE(t.{}, 0)::pg_catalog.int8", watermark.quoted()),
        );
        let inbound = messages
            .inbound
            .as_ref()
            .map_or("true".to_owned(), |column| format!("m.{}", column.quoted()));
        let last = if with_counts {
            format!(
                "(SELECT pg_catalog.count(*) {} AND m.{} OPERATOR(pg_catalog.>) {watermark} AND {inbound} AND {})",
                messages.of_thread(threads, &peer),
                messages.id.quoted(),
                table.layout.live_condition("m"),
            )
        } else {
            messages.converted(threads, &peer)
        };
        let sql = format!(
            "SELECT {peer}, {watermark}, {last} FROM {} AS t WHERE {} AND {peer} IS NOT NULL AND {} ORDER BY 1",
            threads.table.sql_name,
            Table::equals("t", owner, 2),
            threads.table.layout.live_condition("t"),
        );
        Plan::new(&sql, [messages.owner.ty, owner.ty])
    })
}

/// (user_id, tbl)
pub fn unread_counts(call: &Call) -> Reply {
    let (mut result, threads) = (call.result_set(), Threads::open(call, 1));
    let (table, under_policies) = Messages::table_of(&threads);
    let (owner, snapshot) = (threads.user.owner_in(&table.layout).value(), Snapshot::take());
    let unread = threads.table.entry.config.unread.as_ref().filter(|_| !under_policies);
    let mut counters = unread.and_then(|unread| Counter::for_each_leaf(&table, unread, &snapshot));
    let plan = threads_plan(&threads, &table, counters.is_none());
    snapshot.while_active(|| {
        plan.run(Mode::ActiveSnapshot, &[owner, threads.owner], |row| {
            let count = counters.as_mut().map_or(row.at(2), |counters| {
                let (peer, watermark) =
                    (row.at(2).map(Value::copied), row.at(1).map_or(0, Value::as_int));
                let counts = counters
                    .iter_mut()
                    .filter_map(|counter| counter.count(owner?, peer?, watermark));
                Some(Value::int8(counts.sum()))
            });
            result.push([
                row.at(0).map(|peer| Value::text(&literal::print(peer))),
                row.at(1),
                count,
            ]);
        })
    });
    Reply::VOID
}
