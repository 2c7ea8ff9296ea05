//! Holds a pull back until it has news. It has no database connection while it waits.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::{Instant, sleep_until};

use crate::App;
use crate::auth::User;
use crate::database::JsonText;
use crate::error::ApiError;
use crate::subscription::Subscription;

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct LongPoll<'a> {
    pub app: &'a Arc<App>,
    pub user: &'a User,
    pub feed: &'a str,
    pub cursor: Option<&'a str>,
    pub wait: Duration,
}

impl LongPoll<'_> {
    pub async fn answer<Reading: Future<Output = Result<JsonText, ApiError>>>(
        self,
        read: impl Fn() -> Reading,
    ) -> Result<JsonText, ApiError> {
        let Self { app, user, feed, cursor, wait } = self;
        if wait.is_zero() {
            return read().await;
        }
        let deadline = Instant::now() + wait.min(LONGEST_WAIT).min(user.time_left());
        // Before the pull, or a commit between the pull and the wait would wake nobody.
        let mut subscription = Subscription::open(app, user, vec![feed.into()]).await;
        loop {
            let page = read().await?;
            // With nothing new, a pull hands back the cursor that it was given.
            if Instant::now() >= deadline || cursor_in(&page.0).as_deref() != cursor {
                return Ok(page);
            }
            tokio::select! {
                _ = subscription.next() => {}
                // The deadline leads to a last pull too, for the sake of tables that do not notify.
                () = sleep_until(deadline) => {}
                () = app.stopping.cancelled() => return Ok(page),
            }
        }
    }
}

/// The cursor of a page or of a request.
pub fn cursor_in(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Document {
        cursor: Option<String>,
    }
    serde_json::from_str::<Document>(json).ok()?.cursor
}
