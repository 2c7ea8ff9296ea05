//! One user's rows in a watermark table, and the statements that find the row of one peer.

use std::rc::Rc;

use pg::{Call, Column, Row, Scan, Snapshot, Type, Value, literal, session};
use pg::{Mode, Privilege};

use crate::caller::{User, convert, find_function, privacy, rights};
use crate::error;
use crate::model::{Layout, Partitions, Registry, Table};

pub struct Thread {
    /// As stored.
    pub peer: String,
    pub watermark: i64,
    pub is_flagged: bool,
}

impl Thread {
    fn new(peer: Option<Value>, watermark: Option<Value>, flag: Option<Value>) -> Self {
        Self {
            peer: peer.map(literal::to_string).unwrap_or_default(),
            watermark: watermark.map_or(0, Value::as_int),
            is_flagged: flag.is_some_and(Value::as_bool),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Peer<'a> {
    argument: Value<'a>,
    /// Normalized, in the column's type. `None` matches no row.
    pub value: Option<Value<'a>>,
}

/// Of two updates that race, the second waits for the row, and then tests its condition again.
#[derive(Clone, Copy)]
pub enum Statement {
    Select,
    Lock,
    Advance,
    Rewind,
    SetFlag,
    ClearFlag,
}

pub struct ThreadColumns<'t> {
    pub owner: &'t Column,
    pub peer: &'t Column,
    pub watermark: &'t Column,
    flag: Option<&'t Column>,
}

pub struct Threads<'a> {
    pub table: Rc<Table>,
    /// Those that can hold her threads.
    partitions: Partitions,
    pub user: User<'a>,
    pub owner: Option<Value<'a>>,
    under_policies: bool,
}

impl<'a> Threads<'a> {
    /// `user_id` is the call's first argument.
    pub fn open(call: &'a Call, table_argument: usize) -> Self {
        let (user, named) = (User::of(call), call.argument(table_argument).map(Value::as_oid));
        let table = named.or_else(|| Registry::current().default_reads);
        let table = Table::open(table.unwrap_or_else(|| error::no_watermarks()));
        let under_policies = user.authorize(&table);
        let owner = user.own(&table.layout).map(|own| own.value);
        let partitions = table.partitions_of(table.layout.audience.user_column(), owner.as_slice());
        let threads = Self { table, partitions, user, owner, under_policies };
        let ThreadColumns { owner, peer, watermark, .. } = threads.columns();
        let read =
            [owner, peer, watermark].into_iter().chain(threads.table.layout.deleting_columns());
        if !rights::may(&threads.table, Privilege::Select, read) {
            error::may_not_read(threads.table.name());
        }
        threads
    }

    pub fn columns(&self) -> ThreadColumns<'_> {
        let Layout { audience, peer, watermark, unread_flag, .. } = &self.table.layout;
        let [owner, peer, watermark] = [audience.user_column(), peer.as_ref(), watermark.as_ref()]
            .map(|column| column.unwrap_or_else(|| error::no_watermark(self.table.name())));
        ThreadColumns { owner, peer, watermark, flag: unread_flag.as_ref() }
    }

    pub fn peer(&self, argument: Value<'a>) -> Peer<'a> {
        let (memory, reads) = (self.user.memory, self.table.entry.config.reads.as_ref());
        let mut text = Some(literal::print(argument));
        if let Some(name) = reads.and_then(|reads| reads.normalizer.as_ref()) {
            let normalizer = find_function(name, true, "sync_track_reads()");
            text = text.and_then(|text| normalizer.call(memory, &text)).map(literal::print);
        }
        let value = text.and_then(|text| convert(memory, &text, self.columns().peer.ty, "peer"));
        Peer { argument, value }
    }

    pub fn unknown(&self, peer: Peer) -> ! {
        error::unknown_peer(self.table.name(), &error::clip(&literal::print(peer.argument)))
    }

    /// The peer's row, as the statement leaves it; `None` if its condition does not hold.
    pub fn run(&self, statement: Statement, peer: Peer, row_id: i64) -> Option<Thread> {
        let plan = self.table.plans.get(&[b't', statement as u8], || {
            let ThreadColumns { owner, peer, .. } = self.columns();
            self.table.plan_lookup(&self.sql(statement), [owner.ty, peer.ty, Type::INT8])
        });
        let read = |row: Row| Thread::new(row.at(0), row.at(1), row.at(2));
        let arguments = [self.owner, peer.value, Some(Value::int8(row_id))];
        privacy::writing_to(&[(&self.table, &self.partitions)], || {
            plan.run(Mode::Statement, &arguments, read)
        })
    }

    /// The parameters are the owner, the peer and a row id.
    fn sql(&self, statement: Statement) -> String {
        let ThreadColumns { owner, peer, watermark, flag } = self.columns();
        let (is_own, is_peer) = (owner.equals_parameter("t", 1), peer.equals_parameter("t", 2));
        let condition = [is_own, is_peer, self.table.layout.live_condition("t")].join(" AND ");
        let and_clear = flag.map(|flag| format!(", {} = false", flag.quoted())).unwrap_or_default();
        // With no flag column, no thread is flagged, and neither flag statement is run.
        let (mark, flag) = (watermark.quoted(), flag.map_or("false".into(), Column::quoted));
        let (table, list) = (&self.table.sql_name, format!("{}, {mark}, {flag}", peer.quoted()));
        let select = |ending| format!("SELECT {list} FROM {table} AS t WHERE {condition} {ending}");
        let is = |test| format!("COALESCE({mark}, 0) OPERATOR(pg_catalog.{test}) $3");
        let (set, only_if) = match statement {
            Statement::Select => return select("LIMIT 1"),
            Statement::Lock => return select("FOR NO KEY UPDATE"),
            Statement::Advance => (format!("{mark} = $3{and_clear}"), is("<")),
            Statement::Rewind => (format!("{mark} = $3"), is(">")),
            Statement::SetFlag => (format!("{flag} = true"), format!("{flag} IS NOT TRUE")),
            Statement::ClearFlag => (format!("{flag} = false"), format!("{flag} AND {}", is("<="))),
        };
        format!("UPDATE {table} AS t SET {set} WHERE {condition} AND {only_if} RETURNING {list}")
    }

    pub fn select(&self, peer: Peer) -> Thread {
        self.run(Statement::Select, peer, 0).unwrap_or_else(|| self.unknown(peer))
    }

    pub fn lock(&self, peer: Peer) -> Option<Thread> {
        self.run(Statement::Lock, peer, 0)
    }

    /// For after an UPDATE that should have found its row: a policy refuses by finding none.
    pub fn require_update_policy(&self, peer: Peer) {
        if self.under_policies && self.lock(peer).is_none() {
            error::refused_by_policy(self.table.name());
        }
    }

    /// Whether the executor would have nothing to object to in an update.
    fn may_update(&self) -> bool {
        let ThreadColumns { watermark, flag, .. } = self.columns();
        !self.under_policies
            && !session::is_read_only()
            && rights::may(&self.table, Privilege::Update, flag.into_iter().chain([watermark]))
            && rights::may(&self.table, Privilege::Select, flag)
    }

    /// The peer's row, if a unique index finds it and no rights stand in the way.
    pub fn peek(&self, peer: Peer) -> Option<Thread> {
        let can_peek = !self.table.is_partitioned() && self.may_update();
        let leaf = self.partitions.all_leaves().next().filter(|_| can_peek)?;
        let columns = self.columns();
        let (pair, swapped) = ([columns.owner, columns.peer], [columns.peer, columns.owner]);
        let mut unique = leaf.indexes.iter().filter(|index| index.unique && index.width() == 2);
        let index = unique.find(|index| index.leads_with(&pair) || index.leads_with(&swapped))?;
        let (values, snapshot) = ([self.owner?, peer.value?], Snapshot::take());
        let mut scan = Scan::open(self.user.memory, index, &snapshot);
        scan.seek_equal(index.places_in(&pair)?.into_iter().map(|place| values[place]));
        let row = scan.next_row().filter(|row| !leaf.layout.is_deleted(row))?;
        let flag = columns.flag.and_then(|flag| row.get(flag));
        Some(Thread::new(row.get(columns.peer), row.get(columns.watermark), flag))
    }
}
