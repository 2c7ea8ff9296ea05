//! Hands events to the connected clients of each user. Publishing never waits: a client that falls
//! behind loses its oldest events, and is told to pull instead.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::sync::broadcast::{Receiver, Sender};

/// How far behind a client may fall before it loses events.
const BACKLOG: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// There may be something to pull: from this feed, or with `None` from any.
    FeedChanged {
        feed: Option<String>,
    },
    WatermarkAdvanced {
        peer: Value,
        row_id: Value,
    },
}

impl Event {
    /// Stands in for any events that a client may have missed.
    pub const PULL: Self = Self::FeedChanged { feed: None };
}

#[derive(Default)]
pub struct Hub {
    channels: Mutex<HashMap<String, Sender<Event>>>,
}

/// A token may spell a uuid in capitals, which Postgres does not.
fn channel_of(user: &str) -> String {
    uuid::Uuid::try_parse(user).map_or_else(|_| user.to_owned(), |id| id.to_string())
}

impl Hub {
    fn channels(&self) -> MutexGuard<'_, HashMap<String, Sender<Event>>> {
        self.channels.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn subscribe(self: &Arc<Self>, user: &str) -> Subscription {
        let user = channel_of(user);
        let receiver =
            self.channels().entry(user.clone()).or_insert_with(|| Sender::new(BACKLOG)).subscribe();
        Subscription { receiver, _cleanup: Cleanup { hub: Arc::clone(self), user } }
    }

    pub fn send(&self, user: &str, event: Event) {
        if let Some(channel) = self.channels().get(&channel_of(user)) {
            // It fails only when the last client has just left.
            let _ = channel.send(event);
        }
    }

    pub fn send_to_all(&self, event: &Event) {
        for channel in self.channels().values() {
            let _ = channel.send(event.clone());
        }
    }
}

pub struct Subscription {
    receiver: Receiver<Event>,
    // Fields are dropped in order, so by this one's turn the receiver no longer counts.
    _cleanup: Cleanup,
}

impl Subscription {
    pub async fn next(&mut self) -> Event {
        self.receiver.recv().await.unwrap_or(Event::PULL)
    }

    /// Waits for a hint that concerns this feed.
    pub async fn feed_changed(&mut self, wanted: &str) {
        loop {
            if let Event::FeedChanged { feed } = self.next().await
                && feed.is_none_or(|feed| feed == wanted)
            {
                return;
            }
        }
    }
}

/// Forgets a user when their last client leaves.
struct Cleanup {
    hub: Arc<Hub>,
    user: String,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let mut channels = self.hub.channels();
        if channels.get(&self.user).is_some_and(|channel| channel.receiver_count() == 0) {
            channels.remove(&self.user);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_tells_names_apart_but_not_uuids() {
        for (user, hears) in [("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", true), ("Alice", false)] {
            let hub = Arc::<Hub>::default();
            let subscription = hub.subscribe(user);
            hub.send(&user.to_lowercase(), Event::FeedChanged { feed: None });
            assert_eq!(!subscription.receiver.is_empty(), hears, "{user}");
        }
    }

    #[test]
    fn a_user_is_forgotten_when_their_last_client_leaves() {
        let hub = Arc::<Hub>::default();
        let (first, second) = (hub.subscribe("alice"), hub.subscribe("alice"));
        drop(first);
        assert!(hub.channels().contains_key("alice"));
        drop(second);
        assert!(hub.channels().is_empty());
    }
}
