//! Pages straight from Postgres.

use std::env;
use std::error::Error;
use std::io;
use std::iter::successors;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use postgres::error::SqlState;
use postgres::types::Type;
use postgres::{Client, Config};
use postgres_native_tls::MakeTlsConnector;

use super::tls::TlsOptions;
use super::{CONNECT_TIMEOUT, Failure, Request, Source};

const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

pub struct Database {
    config: Config,
    tls: MakeTlsConnector,
    client: Option<Client>,
    user: String,
}

impl Database {
    pub fn new(url: &str, user: &str) -> Result<Self> {
        let (url, tls) = TlsOptions::take_from(url)?;
        let mut config: Config = url.parse().context("the database URL is not valid")?;
        config.ssl_mode(tls.ssl_mode());
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        // The driver's two hours would leave a pull hanging that long on a dead network.
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE_IDLE));
        if config.get_application_name().is_none() {
            config.application_name(env!("CARGO_PKG_NAME"));
        }
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        Ok(Self { config, tls: tls.connector()?, client: None, user: user.into() })
    }

    /// Keeps the connection only if it worked, so that a retry can find a promoted standby.
    fn query(&mut self, request: &Request) -> Result<String, postgres::Error> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => self.config.connect(self.tls.clone())?,
        };
        // An unnamed statement, which works through any pooler.
        let row = client.query_typed_one(
            "SELECT sync_pull($1, $2, $3, feed => $4)::text",
            &[
                (&self.user, Type::TEXT),
                (&request.cursor, Type::TEXT),
                (&request.page_size, Type::INT4),
                (&request.feed, Type::TEXT),
            ],
        )?;
        self.client = Some(client);
        row.try_get(0)
    }
}

impl Source for Database {
    fn user(&self) -> &str {
        &self.user
    }

    fn pull(&mut self, request: &Request) -> Result<String, Failure> {
        self.query(request)
            .map_err(|error| Failure { transient: is_transient(&error), cause: explain(error) })
    }
}

fn is_transient(error: &postgres::Error) -> bool {
    match error.code() {
        // Connection, rollback, resources, and shutdown or cancellation.
        Some(state) => {
            matches!(state.code().get(..2), Some("08" | "40" | "53" | "57"))
                || *state == SqlState::LOCK_NOT_AVAILABLE
        }
        None => {
            error.is_closed()
                || successors(error.source(), |&cause| cause.source())
                    .any(<dyn Error>::is::<io::Error>)
        }
    }
}

fn explain(error: postgres::Error) -> anyhow::Error {
    let Some(refusal) = error.as_db_error() else {
        return anyhow!(error).context("cannot reach the database");
    };
    let hint = match *refusal.code() {
        SqlState::UNDEFINED_FUNCTION => {
            Some("Is pg_syncfeed installed in this database, and on the search_path?")
        }
        _ => refusal.hint(),
    };
    let detail = refusal.detail().map(|detail| format!("\ndetail: {detail}")).unwrap_or_default();
    let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    anyhow!("the database answered {}: {}{detail}{hint}", refusal.code().code(), refusal.message())
}
