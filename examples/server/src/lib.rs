//! An HTTP server over pg_syncfeed. It verifies who is asking and relays the answer; every rule
//! stays in the database.

mod auth;
mod config;
mod contacts;
mod cors;
mod database;
mod demo_page;
mod error;
mod events;
mod hub;
mod jwks;
mod lease;
mod listener;
mod long_poll;
mod marks;
mod parameters;
mod pull;
mod push;
mod routes;
mod subscription;
mod tables;

use std::sync::Arc;

use anyhow::Context;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

pub use auth::{issue_token, issue_token_until};
pub use config::Config;

struct App {
    config: Config,
    verifier: auth::Verifier,
    database: database::Database,
    hub: Arc<hub::Hub>,
    /// Lookups of groups may use a quarter of the pool, so that many streams cannot crowd out requests.
    group_lookups: Semaphore,
    /// Ends event streams and long polls, which would otherwise hold up a shutdown.
    stopping: CancellationToken,
}

/// Serves until it is dropped. It fails at the start if the database or the published keys cannot
/// be reached, and rides out any later outage.
pub async fn serve(listener: TcpListener, config: Config) -> anyhow::Result<()> {
    serve_until(listener, config, std::future::pending()).await
}

/// The same, until `stop` resolves. It then takes no more requests, and finishes those that it has.
pub async fn serve_until(
    listener: TcpListener,
    config: Config,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let endpoint = database::Endpoint::parse(&config.database_url)?;
    let notifications =
        listener::Listener::connect(&endpoint).await.context("cannot connect to the database")?;
    let app = Arc::new(App {
        verifier: auth::Verifier::new(&config).await?,
        database: database::Database::new(endpoint.clone(), &config)?,
        hub: Arc::default(),
        group_lookups: Semaphore::new(config.pool_size.div_ceil(4)),
        stopping: CancellationToken::new(),
        config,
    });
    // Events and the ends of compressed answers are small writes, which Nagle's algorithm would hold back.
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let serving = axum::serve(listener, routes::all(&app)?)
        .with_graceful_shutdown(app.stopping.clone().cancelled_owned());
    let out_of_patience = async {
        stop.await;
        app.stopping.cancel();
        tokio::time::sleep(app.config.shutdown_grace).await;
        eprintln!("stopping with requests unanswered");
    };
    tokio::select! {
        served = serving => served?,
        () = out_of_patience => {}
        never = notifications.relay_forever(&endpoint, &app.hub) => match never {},
    }
    app.database.close().await;
    Ok(())
}
