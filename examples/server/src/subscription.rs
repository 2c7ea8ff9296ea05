//! The events that concern one client: its user's, her groups', and everyone's.
//!
//! A group's notification does not name its members, so each subscription asks `sync_groups` and
//! follows those groups. A join is announced only to the user who joins. On such an event the groups
//! are asked for again *before* the client hears of it: whatever the new group's notifications said
//! in between, the client's pull comes later and finds it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::App;
use crate::auth::User;
use crate::error::ApiError;
use crate::hub::{Event, Inbox, Message, Topic};

const GROUPS: &str = "SELECT ARRAY(SELECT group_id FROM sync_groups($1, $2))";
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
        subscription.look_up_groups().await;
        subscription
    }

    pub async fn next(&mut self) -> Event {
        loop {
            let message = timeout_at(self.next_lookup, self.inbox.next()).await.ok();
            let is_in_doubt = message.as_deref().is_none_or(|it| self.may_change_groups(it));
            if is_in_doubt && self.look_up_groups().await {
                let only_feed = self.feeds.first().filter(|_| self.feeds.len() == 1);
                return Event::FeedChanged { feed: only_feed.cloned() };
            }
            if let Some(message) = message.filter(|message| self.is_wanted(&message.event)) {
                return message.event.clone();
            }
        }
    }

    fn may_change_groups(&self, message: &Message) -> bool {
        let is_about_rows = matches!(message.event, Event::FeedChanged { .. });
        let is_for_a_group = matches!(message.topic, Topic::Group { .. });
        is_about_rows && !is_for_a_group && message.sent_at >= self.last_lookup
    }

    fn is_wanted(&self, event: &Event) -> bool {
        !matches!(event, Event::FeedChanged { feed: Some(feed) } if !self.feeds.contains(feed))
    }

    /// Whether they have changed. A feed that fails keeps the groups that it had.
    async fn look_up_groups(&mut self) -> bool {
        self.last_lookup = Instant::now();
        let mut pause = self.app.config.groups_max_age;
        let mut topics = HashSet::from([Topic::Everyone, Topic::user(&self.user.id)]);
        for feed in &self.feeds {
            match self.groups_in(feed).await {
                Ok(groups) => topics.extend(groups.iter().map(|group| Topic::group(feed, group))),
                // Release 0.1.0 of the extension has no groups.
                Err(error) if error.is_undefined_function() => {}
                Err(error) => {
                    error.log();
                    pause = pause.min(PAUSE_AFTER_FAILURE);
                    let is_of_feed =
                        |it: &&Topic| matches!(it, Topic::Group { feed: of, .. } if of == feed);
                    topics.extend(self.inbox.topics().iter().filter(is_of_feed).cloned());
                }
            }
        }
        self.next_lookup = Instant::now() + pause;
        let have_changed = topics != *self.inbox.topics();
        self.inbox.follow(topics);
        have_changed
    }

    async fn groups_in(&self, feed: &str) -> Result<Vec<String>, ApiError> {
        Ok(self.app.database.row(&self.user, GROUPS, &[Some(feed)]).await?.try_get(0)?)
    }
}
