//! Where pages come from.

mod database;
mod server;
mod tls;

use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::options::Options;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Request<'a> {
    pub feed: &'a str,
    pub cursor: Option<&'a str>,
    pub page_size: i32,
    /// How long the source may hold its answer while there is nothing new.
    pub wait: Duration,
    /// The members of these names in a request to `sync_fetch`, as JSON.
    pub filter: Option<&'a str>,
    pub groups: Option<&'a str>,
}

pub struct Failure {
    pub cause: anyhow::Error,
    /// Whether the same request may succeed later.
    pub transient: bool,
}

pub trait Source {
    fn user(&self) -> &str;

    /// One page, as the JSON of `sync_pull`.
    fn pull(&mut self, request: &Request) -> Result<String, Failure>;

    /// The first page of a download of this table alone, which is just its reset. None if the
    /// source will not give that table, as when it has been renamed since the last page.
    fn pull_reset(&mut self, feed: &str, table: &str) -> Result<Option<String>, Failure>;
}

/// Checks the options, but does not connect yet: connecting is retried like any pull.
pub fn open(options: &Options) -> Result<Box<dyn Source>> {
    let url = options.source.as_str();
    match url.split_once("://") {
        Some(("postgres" | "postgresql", _)) => {
            let user = options
                .user
                .as_deref()
                .context("a database needs --user, to say whose rows to mirror")?;
            Ok(Box::new(database::Database::new(url, user)?))
        }
        Some(("http" | "https", _)) => {
            let token = options
                .token
                .as_deref()
                .context("a sync server needs a JWT, in SYNCFEED_TOKEN or --token")?;
            let server = server::Server::new(url, token.trim())?;
            if let Some(user) = options.user.as_deref().filter(|user| *user != server.user()) {
                bail!("the token is for the user {:?}, not {user:?}", server.user());
            }
            Ok(Box::new(server))
        }
        _ => bail!("the source must start with postgresql://, http:// or https://"),
    }
}
