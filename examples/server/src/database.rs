//! The connection pool, and the one way that a request runs SQL.

use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use deadpool_postgres::{Manager, Pool, Runtime};
use native_tls::TlsConnector;
use postgres_native_tls::MakeTlsConnector;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Config;
use crate::auth::User;
use crate::error::ApiError;
use crate::lease::Lease;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSING_TIMEOUT: Duration = Duration::from_secs(3);

/// Both are local to the transaction, so the connection's next user inherits nothing.
const SET_UP: &str = "
    SELECT set_config('request.jwt.claims', $1, true),
           set_config('statement_timeout', coalesce($2, nullif(current_setting('statement_timeout'), '0'), '30s'), true)";

/// Where the database is, and how to reach it.
#[derive(Clone)]
pub struct Endpoint {
    pub postgres: tokio_postgres::Config,
    pub tls: MakeTlsConnector,
}

impl Endpoint {
    pub fn parse(url: &str) -> anyhow::Result<Self> {
        let mut postgres: tokio_postgres::Config =
            url.parse().context("the database URL is not valid")?;
        // Certificates are always verified, so the default mode would fail on a self-signed local server.
        if postgres.get_ssl_mode() == SslMode::Prefer {
            postgres.ssl_mode(SslMode::Disable);
        }
        Ok(Self { postgres, tls: MakeTlsConnector::new(TlsConnector::new()?) })
    }
}

/// SQL in which `$1` is the user's id. The arguments follow it as text, for the SQL to cast.
pub struct Statement<'a> {
    pub sql: &'a str,
    pub arguments: &'a [Option<&'a str>],
}

pub struct Database {
    pool: Pool,
    tls: MakeTlsConnector,
    statement_timeout: Option<String>,
    leases: TaskTracker,
    closing: CancellationToken,
}

impl Database {
    pub fn new(endpoint: Endpoint, config: &Config) -> anyhow::Result<Self> {
        let pool = Pool::builder(Manager::new(endpoint.postgres, endpoint.tls.clone()))
            .max_size(config.pool_size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(CONNECTION_TIMEOUT))
            .create_timeout(Some(CONNECTION_TIMEOUT))
            .build()?;
        let statement_timeout = config.statement_timeout.map(|it| it.as_millis().to_string());
        let (leases, closing) = (TaskTracker::new(), CancellationToken::new());
        Ok(Self { pool, tls: endpoint.tls, statement_timeout, leases, closing })
    }

    /// Cancels the queries that are running, which would otherwise outlive the server with their locks.
    pub async fn close(&self) {
        self.closing.cancel();
        self.leases.close();
        let _ = timeout(CLOSING_TIMEOUT, self.leases.wait()).await;
    }

    /// Runs the statements in one transaction, and gives the one row of `last`.
    pub async fn row_after(
        &self,
        user: &User,
        first: Option<Statement<'_>>,
        last: Statement<'_>,
    ) -> Result<Row, ApiError> {
        let transaction = async {
            let connection = self.pool.get().await?;
            let mut lease = Lease::new(connection, self.tls.clone(), self.leases.token());
            let row = self.begin_and_run(lease.connection(), user, first, last).await;
            match row {
                Ok(_) => lease.commit().await?,
                // The first error is the one to tell of.
                Err(_) => drop(lease.roll_back().await),
            }
            Ok(row?)
        };
        let outcome = self.closing.run_until_cancelled(transaction).await;
        outcome.unwrap_or_else(|| Err(ApiError::unavailable(anyhow!("the server is stopping"))))
    }

    async fn begin_and_run(
        &self,
        connection: &Client,
        user: &User,
        first: Option<Statement<'_>>,
        last: Statement<'_>,
    ) -> Result<Row, tokio_postgres::Error> {
        connection.batch_execute("BEGIN").await?;
        let claims = user.claims.to_string();
        let settings = [(&claims as _, Type::TEXT), (&self.statement_timeout as _, Type::TEXT)];
        connection.query_typed(SET_UP, &settings).await?;
        if let Some(first) = first {
            connection.query_typed(first.sql, &parameters(user, first.arguments)).await?;
        }
        connection.query_typed_one(last.sql, &parameters(user, last.arguments)).await
    }

    /// Runs a query that gives one row, in a transaction of its own.
    pub async fn row(
        &self,
        user: &User,
        sql: &str,
        arguments: &[Option<&str>],
    ) -> Result<Row, ApiError> {
        self.row_after(user, None, Statement { sql, arguments }).await
    }

    /// The same, for a query that gives one JSON value as text.
    pub async fn json(
        &self,
        user: &User,
        sql: &str,
        arguments: &[Option<&str>],
    ) -> Result<JsonText, ApiError> {
        Ok(JsonText(self.row(user, sql, arguments).await?.try_get(0)?))
    }
}

fn parameters<'a>(
    user: &'a User,
    arguments: &'a [Option<&str>],
) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    let mut parameters: Vec<(&(dyn ToSql + Sync), Type)> = vec![(&user.id, Type::TEXT)];
    parameters.extend(arguments.iter().map(|argument| (argument as _, Type::TEXT)));
    parameters
}

/// JSON as Postgres wrote it. It is sent on unparsed, so no number passes through a float.
pub struct JsonText(pub String);

impl IntoResponse for JsonText {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}
