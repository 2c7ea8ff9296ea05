//! An HTTP server over pg_syncfeed. It verifies who is asking and relays the answer; every rule
//! stays in the database.

mod auth;
mod contacts;
mod database;
mod demo_page;
mod error;
mod events;
mod hub;
mod listener;
mod sync;
mod tables;

use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{get, post};
use tokio::net::TcpListener;

pub use auth::{issue_token, issue_token_until};
use error::ApiError;

#[derive(Clone)]
pub struct Config {
    /// A Postgres URL, or a string of `key=value` pairs.
    pub database_url: String,
    /// The HS256 key that tokens are signed with.
    pub jwt_secret: String,
    /// The `aud` that tokens must have. With none, a token that has one is meant for someone else.
    pub audience: Option<String>,
    /// The feeds that may be asked for. A token's `sub` must mean the same user in each of them.
    pub feeds: Vec<String>,
    /// Connections for requests. One more listens for notifications.
    pub pool_size: usize,
    pub max_body_bytes: usize,
    /// Whether to serve the two-device page at `/`.
    pub demo_page: bool,
}

impl Config {
    /// Serves the feed `default` only.
    pub fn new(database_url: impl Into<String>, jwt_secret: impl Into<String>) -> Self {
        Self {
            database_url: database_url.into(),
            jwt_secret: jwt_secret.into(),
            audience: None,
            feeds: vec![sync::DEFAULT_FEED.into()],
            pool_size: 10,
            max_body_bytes: 8 << 20,
            demo_page: false,
        }
    }
}

struct App {
    verifier: auth::Verifier,
    database: database::Database,
    hub: Arc<hub::Hub>,
    feeds: Vec<String>,
}

/// Serves until it is dropped. It fails at the start if the database cannot be reached, and rides
/// out any later outage.
pub async fn serve(listener: TcpListener, config: Config) -> anyhow::Result<()> {
    let endpoint = database::Endpoint::parse(&config.database_url)?;
    let notifications =
        listener::Listener::connect(&endpoint).await.context("cannot connect to the database")?;
    let app = Arc::new(App {
        verifier: auth::Verifier::new(&config.jwt_secret, config.audience.as_deref()),
        database: database::Database::new(endpoint.clone(), config.pool_size)?,
        hub: Arc::default(),
        feeds: config.feeds,
    });
    let routes = Router::new()
        .route("/api/sync", get(sync::pull).post(sync::push))
        .route("/api/events", get(events::stream))
        .route("/api/v1/contacts", get(contacts::list))
        .route("/api/v1/contacts/read", post(contacts::mark_read))
        .route("/api/v1/contacts/unread", post(contacts::mark_unread))
        .merge(if config.demo_page { demo_page::routes() } else { Router::new() })
        .fallback(async || ApiError::no_route())
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(DefaultBodyLimit::max(config.max_body_bytes))
        .layer(map_response(forbid_caching))
        .with_state(Arc::clone(&app));
    tokio::select! {
        served = axum::serve(listener, routes) => Ok(served?),
        never = notifications.relay_forever(&endpoint, &app.hub) => match never {},
    }
}

/// The same URL has another answer for each user, and after each write.
async fn forbid_caching(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
