//! What has happened so far. The disturber paces itself by this, so a slow machine gets the same test.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Writer,
    Pusher,
    Reader,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Writer, Self::Pusher, Self::Reader];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A client made its first connection.
    Started,
    Committed,
    Pushed,
    Compared,
    StoppedInMidRound,
    /// A client got 57014.
    Cancelled(Role),
    /// A client got 57P01.
    Terminated(Role),
    /// A prune removed tombstones.
    Pruned,
    Vacuumed,
    Rewritten,
    /// The server went through crash recovery.
    Recovered,
}

#[derive(Default)]
pub struct Progress {
    counts: Mutex<BTreeMap<Event, usize>>,
    is_stopped: AtomicBool,
}

/// Ends the run when a thread fails, so that no other waits for it.
pub struct StopOnDrop<'a>(&'a Progress);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

impl Progress {
    pub fn record(&self, event: Event) {
        *self.counts.lock().unwrap().entry(event).or_default() += 1;
    }

    pub fn count(&self, event: Event) -> usize {
        self.counts.lock().unwrap().get(&event).copied().unwrap_or_default()
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }

    pub fn stop_on_drop(&self) -> StopOnDrop<'_> {
        StopOnDrop(self)
    }

    /// Polls until the condition holds, or the run is stopped.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        syncfeed_tests::wait_until(what, || self.is_stopped() || condition());
    }
}

impl fmt::Display for Progress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.counts.lock().unwrap())
    }
}
