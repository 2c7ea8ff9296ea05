//! One user's rows in a watermark table, and the statements that find the row of one peer.

use std::rc::Rc;

use crate::error;
use crate::pg::access::Privilege;
use crate::pg::catalog::Function;
use crate::pg::spi::{Mode, Plan};
use crate::pg::{Call, Column, Lock, Row, Scan, Snapshot, Test, Value, literal, session};
use crate::tracking::{Registry, Table, User, convert};

pub struct Thread {
    /// As stored.
    pub peer: String,
    pub watermark: i64,
    pub is_flagged: bool,
}

impl Thread {
    fn new(peer: Option<Value>, watermark: Option<Value>, flag: Option<Value>) -> Self {
        Self {
            peer: peer.map(|peer| literal::print(peer).into_owned()).unwrap_or_default(),
            watermark: watermark.map_or(0, Value::as_int),
            is_flagged: flag.is_some_and(Value::as_bool),
        }
    }

    pub fn read(row: Row) -> Self {
        Self::new(row.at(0), row.at(1), row.at(2))
    }
}

#[derive(Clone, Copy)]
pub struct Peer<'a> {
    argument: Value<'a>,
    /// Normalized, in the column's type. `None` matches no row.
    pub value: Option<Value<'a>>,
}

pub struct Threads<'a> {
    pub table: Rc<Table>,
    pub user: User<'a>,
    pub owner: Option<Value<'a>>,
    under_policies: bool,
}

impl<'a> Threads<'a> {
    /// `user_id` is the call's first argument.
    pub fn open(call: &'a Call, table_argument: usize) -> Self {
        let user = User::new(call.required(0, "user_id"));
        let named = call.argument(table_argument).map(Value::as_oid);
        let table = Table::open(
            named
                .or_else(|| Registry::current().default_reads)
                .unwrap_or_else(|| error::no_watermarks()),
        );
        let (under_policies, owner) =
            (user.authorize(&table), user.owner_in(&table.layout).value());
        let threads = Self { table, user, owner, under_policies };
        if !threads.table.caller_may(
            Privilege::Select,
            threads.columns().into_iter().chain(&threads.table.layout.soft_delete),
        ) {
            error::may_not_read(threads.table.name());
        }
        threads
    }

    /// The owner, the peer and the watermark.
    pub fn columns(&self) -> [&Column; 3] {
        let layout = &self.table.layout;
        [&layout.owner, &layout.peer, &layout.watermark]
            .map(|column| column.as_ref().unwrap_or_else(|| error::no_watermark(self.table.name())))
    }

    pub fn peer(&self, argument: Value<'a>) -> Peer<'a> {
        let mut text = Some(literal::print(argument));
        if let Some(name) =
            self.table.entry.config.reads.as_ref().and_then(|reads| reads.normalizer.as_ref())
        {
            let function = Function::find(&name.schema, &name.name, true);
            let function = function.unwrap_or_else(|| {
                error::missing_function(&name.to_string(), "sync_track_reads()")
            });
            text = text.and_then(|text| function.call(&text)).map(literal::print);
        }
        Peer { argument, value: text.and_then(|text| convert(&text, self.columns()[1].ty, "peer")) }
    }

    pub fn unknown(&self, peer: Peer) -> ! {
        error::unknown_peer(self.table.name(), &literal::print(peer.argument))
    }

    /// Prepares a statement with the parameters (owner, peer, row id), given the condition that picks
    /// the peer's row and the list that `Thread::read` takes.
    fn plan(&self, name: &[u8], sql: impl FnOnce(&str, &str) -> String) -> Rc<Plan> {
        self.table.plans.get(name, || {
            let ([owner, peer, watermark], layout) = (self.columns(), &self.table.layout);
            let condition = format!(
                "{} AND {} AND {}",
                Table::equals("t", owner, 1),
                Table::equals("t", peer, 2),
                layout.live_condition("t")
            );
            let flag = layout
                .unread_flag
                .as_ref()
                .map_or("false".to_owned(), |flag| format!("t.{}", flag.quoted()));
            let list = format!("t.{}, t.{}, {flag}", peer.quoted(), watermark.quoted());
            Plan::new(&sql(&condition, &list), [owner.ty, peer.ty, Value::int8(0).ty])
        })
    }

    /// `clauses` gives the assignments, and a further condition.
    pub fn update(&self, name: &[u8], clauses: impl FnOnce() -> (String, String)) -> Rc<Plan> {
        self.plan(name, |condition, list| {
            let (assignments, further) = clauses();
            format!(
                "UPDATE {} AS t SET {assignments} WHERE {condition} AND {further} RETURNING {list}",
                self.table.sql_name
            )
        })
    }

    fn query(&self, peer: Peer, locking: &str) -> Option<Thread> {
        let sql = |condition: &str, list: &str| {
            format!("SELECT {list} FROM {} AS t WHERE {condition} {locking}", self.table.sql_name)
        };
        self.plan(locking.as_bytes(), sql).row(
            Mode::Statement,
            &[self.owner, peer.value, None],
            Thread::read,
        )
    }

    pub fn select(&self, peer: Peer) -> Thread {
        self.query(peer, "LIMIT 1").unwrap_or_else(|| self.unknown(peer))
    }

    pub fn lock(&self, peer: Peer) -> Option<Thread> {
        self.query(peer, "FOR NO KEY UPDATE")
    }

    /// For after an UPDATE that should have found its row: a policy refuses by finding none.
    pub fn require_update_policy(&self, peer: Peer) {
        if self.under_policies && self.lock(peer).is_none() {
            error::refused_by_policy(self.table.name());
        }
    }

    /// The peer's row, if a unique index finds it and the executor would have nothing to object to.
    pub fn peek(&self, peer: Peer) -> Option<Thread> {
        let ([leaf], [owner, peer_column, watermark]) =
            (self.table.leaves.as_slice(), self.columns())
        else {
            return None;
        };
        let flag = self.table.layout.unread_flag.as_ref();
        let may_write =
            self.table.caller_may(Privilege::Update, flag.into_iter().chain([watermark]))
                && self.table.caller_may(Privilege::Select, flag);
        if leaf.oid != self.table.oid()
            || self.under_policies
            || !may_write
            || session::is_read_only()
        {
            return None;
        }
        let mut unique = leaf
            .indexes
            .iter()
            .filter(|index| index.scannable && index.unique && index.is_natural());
        let (index, places) = unique.find_map(|index| {
            Some((
                index,
                index
                    .places_in(&[owner, peer_column])
                    .filter(|places| places.contains(&0) && places.contains(&1))?,
            ))
        })?;
        let values = [self.owner?, peer.value?];
        let snapshot = Snapshot::take();
        let mut scan = Scan::open(index, &snapshot, Lock::Held);
        scan.seek(
            places
                .iter()
                .enumerate()
                .map(|(position, &place)| (position, Test::Equal, values[place])),
        );
        let row = scan.next_row().filter(|row| !leaf.layout.is_deleted(row))?;
        Some(Thread::new(
            row.get(peer_column),
            row.get(watermark),
            flag.and_then(|flag| row.get(flag)),
        ))
    }
}
