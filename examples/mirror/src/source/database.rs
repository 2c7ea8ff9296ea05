//! Pages straight from Postgres.

use std::env;
use std::error::Error;
use std::io;
use std::iter::successors;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use postgres::error::SqlState;
use postgres::types::{FromSqlOwned, ToSql, Type};
use postgres::{Client, Config};
use postgres_native_tls::MakeTlsConnector;

use super::tls::TlsOptions;
use super::{CONNECT_TIMEOUT, Failure, Request, Source};

const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);

const FETCH: &str = "
    SELECT sync_fetch($1, json_build_object('cursor', $2, 'page_size', $3, 'ops', ARRAY['retain'],
                                            'filter', $5::json, 'groups', $6::json), $4)::text";
/// For release 0.1.0 of the extension, which has no groups and no filters.
const PULL: &str = "SELECT sync_pull($1, $2, $3, feed => $4)::text";
const PULL_RESET: &str = "
    SELECT (SELECT sync_pull($1, NULL, 1, ARRAY[tbl], $2)::text
            FROM sync_tables WHERE feed = $2 AND table_name = $3 LIMIT 1)";

pub struct Database {
    config: Config,
    tls: MakeTlsConnector,
    client: Option<Client>,
    user: String,
    has_fetch: bool,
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
        Ok(Self { config, tls: tls.connector()?, client: None, user: user.into(), has_fetch: true })
    }

    /// Keeps the connection only if it worked, so that a retry can find a promoted standby.
    fn query<T: FromSqlOwned>(
        &mut self,
        sql: &str,
        parameters: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<T, postgres::Error> {
        let mut client = match self.client.take() {
            Some(client) => client,
            None => self.config.connect(self.tls.clone())?,
        };
        // An unnamed statement, which works through any pooler.
        let row = client.query_typed_one(sql, parameters)?;
        self.client = Some(client);
        row.try_get(0)
    }
}

impl Source for Database {
    fn user(&self) -> &str {
        &self.user
    }

    fn pull(&mut self, request: &Request) -> Result<String, Failure> {
        let user = self.user.clone();
        let parameters: [(&(dyn ToSql + Sync), Type); 6] = [
            (&user, Type::TEXT),
            (&request.cursor, Type::TEXT),
            (&request.page_size, Type::INT4),
            (&request.feed, Type::TEXT),
            (&request.filter, Type::TEXT),
            (&request.groups, Type::TEXT),
        ];
        let can_do_without = self.has_fetch && request.filter.or(request.groups).is_none();
        match self.query(if self.has_fetch { FETCH } else { PULL }, &parameters) {
            Err(error) if can_do_without && error.code() == Some(&SqlState::UNDEFINED_FUNCTION) => {
                self.has_fetch = false;
                self.pull(request)
            }
            answer => answer.map_err(failure),
        }
    }

    fn pull_reset(&mut self, feed: &str, table: &str) -> Result<Option<String>, Failure> {
        let user = self.user.clone();
        match self
            .query(PULL_RESET, &[(&user, Type::TEXT), (&feed, Type::TEXT), (&table, Type::TEXT)])
        {
            Err(error) if is_out_of_reach(&error) => Ok(None),
            answer => answer.map_err(failure),
        }
    }
}

/// The table has just been untracked or dropped, or the role may not look it up.
fn is_out_of_reach(error: &postgres::Error) -> bool {
    error.code().is_some_and(|state| {
        *state == SqlState::OBJECT_NOT_IN_PREREQUISITE_STATE || state.code().starts_with("42")
    })
}

fn failure(error: postgres::Error) -> Failure {
    Failure { transient: is_transient(&error), cause: explain(error) }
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
            Some("Is pg_syncfeed installed in this database, up to date, and on the search_path?")
        }
        _ => refusal.hint(),
    };
    let detail = refusal.detail().map(|detail| format!("\ndetail: {detail}")).unwrap_or_default();
    let hint = hint.map(|hint| format!("\nhint: {hint}")).unwrap_or_default();
    anyhow!("the database answered {}: {}{detail}{hint}", refusal.code().code(), refusal.message())
}
