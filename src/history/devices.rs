//! `syncfeed.devices`: the last push of each device that numbers its pushes.
//!
//! A push locks its device's row first and updates it last, in the transaction of its changes. So a second
//! copy waits, and then finds the record of the first, or none if that failed or the server crashed.

use std::rc::Rc;

use pg::{Cache, Column, Index, Lock, Memory, Scan, Snapshot, Strength, Value, Watch};
use pg::{heap, session, time};

use crate::error;
use crate::model::{PrivateTable, Registry};

// Positions in the table, after those of its key.
const SEQUENCE: usize = 3;
const FINGERPRINT: usize = 4;
const PUSHED_AT: usize = 5;
const ANSWERS: usize = 6;

pub struct Record {
    /// Negative if the device has not pushed yet.
    pub sequence: i64,
    pub fingerprint: i64,
    pub answers: Option<String>,
}

struct Storage {
    columns: Vec<Column>,
    by_key: Index,
}

thread_local! {
    static STORAGE: Cache<Storage> = const { Cache::empty() };
}

impl Storage {
    fn locked() -> Rc<Self> {
        let oid = PrivateTable::DEVICES.find().unwrap_or_else(|| error::needs_update());
        pg::lock(oid, Lock::Write);
        let describe = |watch: &mut Watch| {
            watch.add(oid);
            let table = PrivateTable::DEVICES.open(Lock::Held);
            let columns = table.columns();
            let key = Vec::from_iter(&columns[..SEQUENCE]);
            let by_key =
                Index::all_on(&table).into_iter().find(|it| it.unique && it.leads_with(&key));
            Self { by_key: by_key.unwrap_or_else(|| error::no_devices_index()), columns }
        };
        STORAGE.with(|cache| cache.get(oid, describe))
    }
}

/// One device of one user, in one feed.
pub struct Device<'a> {
    memory: Memory<'a>,
    storage: Rc<Storage>,
    key: [Value<'a>; 3],
}

impl<'a> Device<'a> {
    pub fn new(memory: Memory<'a>, feed: &str, user: &str, name: &str) -> Self {
        session::require_writable("sync_push()");
        let key = [feed, user, name].map(|text| Value::text(memory, text));
        Self { memory, storage: Storage::locked(), key }
    }

    fn find<'s>(&'s self, at: &'s Snapshot) -> Option<Scan<'s>> {
        let mut scan = Scan::open(self.memory, &self.storage.by_key, at);
        scan.seek_equal(self.key.into_iter());
        scan.next_row()?;
        Some(scan)
    }

    /// Waits for any other push of the device, and keeps later ones waiting until the transaction ends.
    pub fn lock(&self) -> Record {
        loop {
            session::check_interrupts();
            let snapshot = Snapshot::take();
            let Some(mut scan) = self.find(&snapshot) else {
                Registry::current().run("SELECT syncfeed.add_device($1, $2, $3)", &self.key);
                continue;
            };
            if scan.lock(Strength::Update) {
                let row = scan.row();
                let number = |position| row.at(position).map_or(0, Value::as_int);
                let answers = row.at(ANSWERS).map(|answers| heap::owned(answers.as_str()));
                return Record {
                    sequence: number(SEQUENCE),
                    fingerprint: number(FINGERPRINT),
                    answers,
                };
            } else if Snapshot::is_fixed() {
                error::changed_since_snapshot("the device's record");
            }
        }
    }

    /// For a device that has been locked.
    pub fn store(&self, record: &Record) {
        let (snapshot, columns) = (Snapshot::take(), &self.storage.columns);
        // A trigger of the push may have called `sync_forget_user`.
        let Some(scan) = self.find(&snapshot) else { return };
        scan.update(&[
            (&columns[SEQUENCE], Some(Value::int8(record.sequence))),
            (&columns[FINGERPRINT], Some(Value::int8(record.fingerprint))),
            (&columns[PUSHED_AT], Some(Value::timestamptz(time::now()))),
            (&columns[ANSWERS], record.answers.as_ref().map(|it| Value::text(self.memory, it))),
        ]);
    }
}

pub fn forget_user(memory: Memory, feed: &str, user: &str) {
    let key = [feed, user].map(|text| Value::text(memory, text));
    Registry::current().run("DELETE FROM syncfeed.devices WHERE feed = $1 AND user_id = $2", &key);
}
