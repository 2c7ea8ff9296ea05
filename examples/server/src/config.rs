//! What an operator decides.

use std::time::Duration;

pub const DEFAULT_FEED: &str = "default";

#[derive(Clone)]
pub struct Config {
    /// A Postgres URL, or a string of `key=value` pairs.
    pub database_url: String,
    /// The key of HS256 tokens. If it is empty, they are refused.
    pub jwt_secret: String,
    /// Where the keys of RS256 and ES256 tokens are published.
    pub jwks_url: Option<String>,
    /// How long those keys are used before they are fetched again.
    pub jwks_max_age: Duration,
    /// The `iss` that tokens must have.
    pub issuer: Option<String>,
    /// The `aud` that tokens must have. With none, a token that has one is meant for someone else.
    pub audience: Option<String>,
    /// The web origins whose pages may call the API.
    pub allowed_origins: Vec<String>,
    /// The feeds that may be asked for. A token's `sub` must mean the same user in each of them.
    pub feeds: Vec<String>,
    /// Connections for requests. One more listens for notifications.
    pub pool_size: usize,
    /// With none, the role's own setting holds if it has one, and else 30 seconds.
    pub statement_timeout: Option<Duration>,
    /// How long a waiting client's groups are trusted when no notification tells of a change.
    pub groups_max_age: Duration,
    /// How long a shutdown waits for the requests that are under way.
    pub shutdown_grace: Duration,
    pub max_body_bytes: usize,
    /// Whether to serve the demo page at `/`.
    pub demo_page: bool,
}

impl Config {
    /// Serves the feed `default` only.
    pub fn new(database_url: impl Into<String>, jwt_secret: impl Into<String>) -> Self {
        Self {
            database_url: database_url.into(),
            jwt_secret: jwt_secret.into(),
            jwks_url: None,
            jwks_max_age: Duration::from_secs(5 * 60),
            issuer: None,
            audience: None,
            allowed_origins: Vec::new(),
            feeds: vec![DEFAULT_FEED.into()],
            pool_size: 10,
            statement_timeout: None,
            groups_max_age: Duration::from_secs(60),
            shutdown_grace: Duration::from_secs(20),
            max_body_bytes: 8 << 20,
            demo_page: false,
        }
    }
}
