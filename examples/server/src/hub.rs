//! Hands each event to the clients that follow its topic. Publishing never waits: a client that
//! falls behind loses its oldest events, and is told to pull instead.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tokio::sync::broadcast::{self, Receiver, Sender};
use tokio::time::Instant;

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

/// Whom an event is for.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Topic {
    Everyone,
    User(String),
    Group { feed: String, group: String },
}

impl Topic {
    /// A token may spell a uuid in capitals, which Postgres does not.
    pub fn user(id: &str) -> Self {
        Self::User(uuid::Uuid::try_parse(id).map_or_else(|_| id.to_owned(), |id| id.to_string()))
    }

    /// In a `citext` or `char(n)` column, a row and a membership can spell one group in two ways.
    pub fn group(feed: &str, group: &str) -> Self {
        Self::Group { feed: feed.into(), group: group.trim_end_matches(' ').to_lowercase() }
    }
}

pub struct Message {
    pub topic: Topic,
    pub event: Event,
    pub sent_at: Instant,
}

impl Message {
    fn new(topic: Topic, event: Event) -> Arc<Self> {
        Arc::new(Self { topic, event, sent_at: Instant::now() })
    }
}

/// For each topic, its inboxes by their numbers.
type Followers = HashMap<Topic, HashMap<u64, Sender<Arc<Message>>>>;

#[derive(Default)]
pub struct Hub {
    followers: Mutex<Followers>,
    inboxes_made: AtomicU64,
    is_cut_off: AtomicBool,
}

impl Hub {
    fn followers(&self) -> MutexGuard<'_, Followers> {
        self.followers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn send(&self, topic: Topic, event: Event) {
        let message = Message::new(topic, event);
        for inbox in self.followers().get(&message.topic).into_iter().flat_map(HashMap::values) {
            // It cannot fail: an inbox stops following before its receiver goes.
            let _ = inbox.send(Arc::clone(&message));
        }
    }

    /// Whether the database's notifications fail to reach it.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Ordering::Relaxed)
    }

    pub fn set_cut_off(&self, is_cut_off: bool) {
        self.is_cut_off.store(is_cut_off, Ordering::Relaxed);
    }
}

/// The events of one client.
pub struct Inbox {
    hub: Arc<Hub>,
    number: u64,
    topics: HashSet<Topic>,
    sender: Sender<Arc<Message>>,
    receiver: Receiver<Arc<Message>>,
}

impl Inbox {
    pub fn new(hub: &Arc<Hub>) -> Self {
        let (sender, receiver) = broadcast::channel(BACKLOG);
        let number = hub.inboxes_made.fetch_add(1, Ordering::Relaxed);
        Self { hub: Arc::clone(hub), number, topics: HashSet::new(), sender, receiver }
    }

    pub fn topics(&self) -> &HashSet<Topic> {
        &self.topics
    }

    /// From now on it follows these topics, and no others.
    pub fn follow(&mut self, topics: HashSet<Topic>) {
        let mut followers = self.hub.followers();
        for gained in topics.difference(&self.topics) {
            followers.entry(gained.clone()).or_default().insert(self.number, self.sender.clone());
        }
        for lost in self.topics.difference(&topics) {
            let Some(inboxes) = followers.get_mut(lost) else { continue };
            inboxes.remove(&self.number);
            if inboxes.is_empty() {
                followers.remove(lost);
            }
        }
        self.topics = topics;
    }

    pub async fn next(&mut self) -> Arc<Message> {
        loop {
            match self.receiver.recv().await {
                Ok(message) if self.topics.contains(&message.topic) => return message,
                Ok(_no_longer_followed) => {}
                Err(_fell_behind) => return Message::new(Topic::Everyone, Event::PULL),
            }
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.follow(HashSet::new());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inbox_of(hub: &Arc<Hub>, user: &str) -> Inbox {
        let mut inbox = Inbox::new(hub);
        inbox.follow([Topic::user(user)].into());
        inbox
    }

    #[test]
    fn letter_case_tells_names_apart_but_not_uuids() {
        for (user, hears) in [("A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", true), ("Alice", false)] {
            let hub = Arc::<Hub>::default();
            let inbox = inbox_of(&hub, user);
            hub.send(Topic::user(&user.to_lowercase()), Event::PULL);
            assert_eq!(!inbox.receiver.is_empty(), hears, "{user}");
        }
    }

    #[test]
    fn a_user_is_forgotten_when_their_last_client_leaves() {
        let hub = Arc::<Hub>::default();
        let (first, second) = (inbox_of(&hub, "alice"), inbox_of(&hub, "alice"));
        drop(first);
        assert!(hub.followers().contains_key(&Topic::user("alice")));
        drop(second);
        assert!(hub.followers().is_empty());
    }
}
