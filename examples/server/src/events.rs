//! `/api/events`: a user's events, as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::State;
use axum::response::sse::{self, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;

use crate::App;
use crate::auth::User;
use crate::hub::Event;
use crate::subscription::Subscription;

pub async fn stream(
    State(app): State<Arc<App>>,
    user: User,
) -> Sse<impl Stream<Item = Result<sse::Event, Infallible>>> {
    let subscription = Subscription::open(&app, &user, app.config.feeds.clone()).await;
    let live = stream::unfold(subscription, |mut subscription| async {
        Some((subscription.next().await, subscription))
    });
    // Nothing is replayed, so each stream opens by telling its client to catch up.
    let events = stream::iter([Event::PULL])
        .chain(live)
        .take_until(tokio::time::sleep(user.time_left()))
        .take_until(app.stopping.clone().cancelled_owned());
    Sse::new(events.map(|event| Ok(encode(event)))).keep_alive(KeepAlive::default())
}

fn encode(event: Event) -> sse::Event {
    let (name, data) = match event {
        Event::FeedChanged { feed } => ("feed-changed", json!({"feed": feed})),
        Event::WatermarkAdvanced { peer, row_id } => {
            ("read-watermark-changed", json!({"peer": peer, "rowId": row_id}))
        }
    };
    sse::Event::default().event(name).data(data.to_string())
}
