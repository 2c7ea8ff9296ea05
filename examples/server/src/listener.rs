//! The one LISTEN connection, which turns the database's notifications into the hub's events.

use std::convert::Infallible;
use std::future::poll_fn;
use std::time::Duration;

use anyhow::{Context, bail};
use postgres_native_tls::TlsStream;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tokio_postgres::{AsyncMessage, Client, Connection, Notification, Socket};

use crate::contacts;
use crate::database::Endpoint;
use crate::hub::{Event, Hub, Topic};

const LISTEN: &str = "LISTEN sync_changed; LISTEN read_watermark_changed";
const CLOSED: &str = "the database closed the connection";
const PATIENCE: Duration = Duration::from_secs(10);
const HEARTBEAT: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(5);

pub struct Listener {
    client: Client,
    connection: Connection<Socket, TlsStream<Socket>>,
}

impl Listener {
    pub async fn connect(endpoint: &Endpoint) -> anyhow::Result<Self> {
        let Endpoint { mut postgres, tls } = endpoint.clone();
        postgres.application_name("syncfeed-server listener");
        let (client, mut connection) = timeout(PATIENCE, postgres.connect(tls)).await??;
        tokio::select! {
            listening = timeout(PATIENCE, client.batch_execute(LISTEN)) => listening??,
            _ = &mut connection => bail!(CLOSED),
        }
        Ok(Self { client, connection })
    }

    pub async fn relay_forever(mut self, endpoint: &Endpoint, hub: &Hub) -> Infallible {
        loop {
            let Err(error) = self.relay(hub).await;
            eprintln!("lost the LISTEN connection: {error:#}");
            hub.set_cut_off(true);
            self = Self::reconnect(endpoint).await;
            hub.set_cut_off(false);
            // Only now: a client that pulled any earlier could miss a commit that nobody was listening for.
            hub.send(Topic::Everyone, Event::PULL);
        }
    }

    async fn reconnect(endpoint: &Endpoint) -> Self {
        let mut pause = FIRST_RETRY;
        loop {
            sleep(pause).await;
            match Self::connect(endpoint).await {
                Ok(listener) => return listener,
                Err(error) => eprintln!("cannot reconnect to LISTEN: {error:#}"),
            }
            pause = SLOWEST_RETRY.min(pause * 2);
        }
    }

    async fn relay(self, hub: &Hub) -> anyhow::Result<Infallible> {
        tokio::select! {
            lost = receive(self.connection, hub) => lost,
            lost = heartbeat(&self.client) => lost,
        }
    }
}

/// A connection that only listens would never notice that the other end has vanished.
async fn heartbeat(client: &Client) -> anyhow::Result<Infallible> {
    loop {
        sleep(HEARTBEAT).await;
        timeout(PATIENCE, client.check_connection())
            .await
            .context("the database does not answer")??;
    }
}

async fn receive(
    mut connection: Connection<Socket, TlsStream<Socket>>,
    hub: &Hub,
) -> anyhow::Result<Infallible> {
    while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
        if let AsyncMessage::Notification(notification) = message? {
            publish(&notification, hub);
        }
    }
    bail!(CLOSED)
}

/// The fields of both channels. Postgres limits a payload's length, so `user` or `peer` may be left out.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    feed: Option<String>,
    table: Option<String>,
    user: Option<String>,
    group: Option<String>,
    peer: Option<Value>,
    row_id: Option<Value>,
}

impl Payload {
    fn addressed(self) -> (Topic, Event) {
        match self {
            Self {
                user: Some(user),
                table: Some(table),
                peer: Some(peer),
                row_id: Some(row_id),
                ..
            } if table == contacts::TABLE => {
                (Topic::user(&user), Event::WatermarkAdvanced { peer, row_id })
            }
            Self { user: Some(user), feed, .. } => {
                (Topic::user(&user), Event::FeedChanged { feed })
            }
            Self { group: Some(group), feed: Some(feed), .. } => {
                (Topic::group(&feed, &group), Event::FeedChanged { feed: Some(feed) })
            }
            // An event that cannot be addressed goes to all, and so must say nothing but "pull".
            Self { feed, .. } => (Topic::Everyone, Event::FeedChanged { feed }),
        }
    }
}

fn publish(notification: &Notification, hub: &Hub) {
    match serde_json::from_str(notification.payload()).map(Payload::addressed) {
        Ok((topic, event)) => hub.send(topic, event),
        Err(_) => eprintln!("ignored a malformed notification on {}", notification.channel()),
    }
}
