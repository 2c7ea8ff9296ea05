//! The events that concern one client: its user's, her groups', and everyone's.
//!
//! A group's notification does not name its members, so each subscription asks `sync_groups` and
//! follows those groups. A join is announced only to the user who joins. On such an event the groups
//! are asked for again *before* the client hears of it: whatever the new group's notifications said
//! in between, the client's pull comes later and finds it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout, timeout_at};

use crate::App;
use crate::auth::User;
use crate::hub::{Event, Inbox, Message, Topic};

const GROUPS: &str = "SELECT ARRAY(SELECT group_id FROM sync_groups($1, $2))";
/// The client's events wait with it.
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

pub struct Subscription {
    app: Arc<App>,
    user: User,
    feeds: Vec<String>,
    inbox: Inbox,
    last_lookup: Instant,
    /// A change of membership need not send any notification.
    next_lookup: Instant,
}

impl Subscription {
    pub async fn open(app: &Arc<App>, user: &User, feeds: Vec<String>) -> Self {
        let mut inbox = Inbox::new(&app.hub);
        inbox.follow([Topic::Everyone, Topic::user(&user.id)].into());
        let (app, user, now) = (Arc::clone(app), user.clone(), Instant::now());
        let mut subscription = Self { app, user, feeds, inbox, last_lookup: now, next_lookup: now };
        subscription.refresh_groups().await;
        subscription
    }

    pub async fn next(&mut self) -> Event {
        loop {
            let (event, is_refresh_due) =
                match timeout_at(self.next_lookup, self.inbox.next()).await {
                    Ok(message) => (Some(message.event.clone()), self.may_tell_of_a_join(&message)),
                    Err(_elapsed) => (None, true),
                };
            if is_refresh_due {
                let have_groups_changed = self.refresh_groups().await;
                if have_groups_changed {
                    let only_feed = self.feeds.first().filter(|_| self.feeds.len() == 1);
                    return Event::FeedChanged { feed: only_feed.cloned() };
                }
            }
            if let Some(event) = event.filter(|event| self.is_wanted(event)) {
                return event;
            }
        }
    }

    /// A change to the user's own rows may be a join, and so may any events that were lost.
    fn may_tell_of_a_join(&self, Message { topic, event, sent_at }: &Message) -> bool {
        let is_of_own_rows = matches!((topic, event), (Topic::User(_), Event::FeedChanged { .. }));
        (is_of_own_rows || *event == Event::PULL) && *sent_at >= self.last_lookup
    }

    fn is_wanted(&self, event: &Event) -> bool {
        !matches!(event, Event::FeedChanged { feed: Some(feed) } if !self.feeds.contains(feed))
    }

    /// Follows the user's groups as they are now, and says whether that is a change.
    async fn refresh_groups(&mut self) -> bool {
        self.last_lookup = Instant::now();
        let mut pause = self.app.config.groups_max_age;
        let mut topics = HashSet::from([Topic::Everyone, Topic::user(&self.user.id)]);
        for feed in &self.feeds {
            if let Some(groups) = self.look_up(feed).await {
                topics.extend(groups.iter().map(|group| Topic::group(feed, group)));
            } else {
                // It keeps the groups that it had there. The next try wakes the client if they were wrong.
                let is_of_feed =
                    |it: &&Topic| matches!(it, Topic::Group { feed: of, .. } if of == feed);
                topics.extend(self.inbox.topics().iter().filter(is_of_feed).cloned());
                pause = pause.min(PAUSE_AFTER_FAILURE);
            }
        }
        self.next_lookup = Instant::now() + pause;
        let have_changed = topics != *self.inbox.topics();
        self.inbox.follow(topics);
        have_changed
    }

    /// None if it fails, or if too many other lookups are under way.
    async fn look_up(&self, feed: &str) -> Option<Vec<String>> {
        let _turn = timeout(LONGEST_WAIT_FOR_TURN, self.app.group_lookups.acquire()).await.ok()?;
        match self.app.database.row(&self.user, GROUPS, &[Some(feed)]).await {
            Ok(row) => row.try_get(0).ok(),
            // Release 0.1.0 of the extension has no groups.
            Err(error) if error.lacks_function("sync_groups") => Some(Vec::new()),
            Err(error) => {
                eprintln!("cannot look up a user's groups in feed \"{feed}\": {error}");
                None
            }
        }
    }
}
