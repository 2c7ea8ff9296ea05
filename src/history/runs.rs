//! The runs of the server that this database has been through. A run lasts from a start, a crash
//! recovery or a promotion to the next.
//!
//! A copy of the data directory repeats the original's timeline, positions and transaction ids, but
//! starts a run of its own. So a cursor names its run, and holds nothing that was lost if this
//! database had that run, up to the cursor's position. Nothing of ours is loaded when a server
//! starts, so a run is recorded by its first tracked write, read of a feed or `sync_check()`.

use std::hash::BuildHasher;
use std::rc::Rc;

use pg::wal::{self, WalPosition};
use pg::{Cache, Lock, Row, Value, Watch, wal_reader};
use rustc_hash::FxBuildHasher;
use syncfeed_cursor::RunId;

use crate::model::{PrivateTable, Registry};

const MOST_LOG_TO_READ: u64 = 64 << 20;

/// A row of `syncfeed.runs`.
#[derive(Clone, Copy)]
struct Run {
    number: i64,
    id: i64,
    timeline: u32,
    /// The run came at least this far.
    recorded_at: u64,
    /// How much of the run before it this database has.
    previous_ended_at: u64,
}

impl Run {
    fn read(row: Row) -> Self {
        let [number, id, timeline, recorded_at, previous_ended_at] =
            [0, 1, 2, 3, 4].map(|position| row.at(position).map_or(0, Value::as_int));
        let (recorded_at, previous_ended_at) = (recorded_at as u64, previous_ended_at as u64);
        Self { number, id, timeline: timeline as u32, recorded_at, previous_ended_at }
    }

    fn append(self) {
        let positions = (self.recorded_at as i64, self.previous_ended_at as i64);
        let row = [self.number, self.id, self.timeline.into(), positions.0, positions.1];
        let row = row.map(|number| Some(Value::int8(number)));
        // First, so that it never misses a run which others can see.
        let since_recovery = PrivateTable::RUNS_SINCE_RECOVERY.open(Lock::Write);
        since_recovery.append_for_good("table syncfeed.runs_since_recovery", [row[1]]);
        PrivateTable::RUNS.open(Lock::Write).append_for_good("table syncfeed.runs", row);
    }

    /// Where this run, the last on record, ended.
    fn end(self, now: WalPosition) -> u64 {
        if self.timeline != now.timeline {
            let mut timelines = wal::history(now.timeline).into_iter();
            return timelines.find(|it| it.timeline == self.timeline).map_or(0, |it| it.end);
        }
        if self.ended_cleanly() {
            return now.lsn;
        }
        // Only the log knows of the recoveries of runs that left no record.
        let is_short = now.lsn.saturating_sub(self.recorded_at) <= MOST_LOG_TO_READ;
        let search = || {
            now.flush();
            wal_reader::first_stop(self.recorded_at..now.lsn)
        };
        let in_log = is_short.then(search).flatten();
        in_log.or_else(wal::end_of_recovery).unwrap_or(self.recorded_at)
    }

    /// Recovery empties an unlogged table.
    fn ended_cleanly(self) -> bool {
        let since_recovery = PrivateTable::RUNS_SINCE_RECOVERY.open(Lock::Read);
        since_recovery
            .read_present_rows(|row| row.at(0).map(Value::as_int))
            .contains(&Some(self.id))
    }
}

/// What this database knows of a cursor's run.
pub enum Fate {
    Latest,
    EndedAt(u64),
    Unknown,
}

/// Oldest first. There are none before `ALTER EXTENSION UPDATE` has made their table.
#[derive(Default)]
pub struct Runs(Vec<Run>);

thread_local! {
    static RECORDED: Cache<Runs> = const { Cache::empty() };
}

impl Runs {
    /// On a primary, it records the present run if that is new. It comes before any tracked write.
    pub fn current(registry: &Registry) -> Rc<Self> {
        let Some(table) = registry.runs else { return Rc::default() };
        if wal::is_standby() {
            return Rc::new(Self::read());
        }
        let record = |watch: &mut Watch| {
            watch.add(table);
            Self::read().with_present()
        };
        RECORDED.with(|cache| cache.get(table, record))
    }

    /// Two connections can record one run. Either's record will do.
    fn read() -> Self {
        let mut runs = PrivateTable::RUNS.open(Lock::Read).read_present_rows(Run::read);
        runs.sort_by_key(|run| run.number);
        runs.dedup_by_key(|run| run.id);
        Self(runs)
    }

    fn with_present(mut self) -> Self {
        let (now, previous) = (wal::position(), self.0.last().copied());
        let id =
            FxBuildHasher.hash_one((wal::server_start(), wal::end_of_recovery(), now.timeline));
        if previous.is_none_or(|previous| previous.id != id as i64) {
            let run = Run {
                number: previous.map_or(0, |previous| previous.number.saturating_add(1)),
                id: id as i64,
                timeline: now.timeline,
                recorded_at: now.lsn,
                previous_ended_at: previous.map_or(0, |previous| previous.end(now)),
            };
            run.append();
            self.0.push(run);
        }
        self
    }

    /// The first run goes without a name, as do the cursors of release 0.1.0. That release's library
    /// can be loaded in no later run, and so meets no cursor that it cannot read.
    pub fn latest(&self) -> Option<RunId> {
        Some(self.0.get(1..)?.last()?.id.to_le_bytes())
    }

    pub fn fate_of(&self, run: Option<RunId>) -> Fate {
        let place = |id| self.0.iter().rposition(|run| run.id.to_le_bytes() == id);
        let Some(place) = run.map_or(Some(0), place) else { return Fate::Unknown };
        self.0.get(place + 1).map_or(Fate::Latest, |next| Fate::EndedAt(next.previous_ended_at))
    }
}
