//! The connection pool, and the one way that a request runs SQL.

use std::time::Duration;

use anyhow::Context;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use deadpool_postgres::{Manager, Pool, Runtime};
use native_tls::TlsConnector;
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::Row;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};

use crate::auth::User;
use crate::error::ApiError;

const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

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

pub struct Database {
    pool: Pool,
}

impl Database {
    pub fn new(endpoint: Endpoint, pool_size: usize) -> anyhow::Result<Self> {
        let pool = Pool::builder(Manager::new(endpoint.postgres, endpoint.tls))
            .max_size(pool_size)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(CONNECTION_TIMEOUT))
            .create_timeout(Some(CONNECTION_TIMEOUT))
            .build()?;
        Ok(Self { pool })
    }

    /// Runs a query that gives one row, in a transaction of its own. `$1` is the user's id, and the
    /// arguments follow it as text, for the query to cast.
    pub async fn row(
        &self,
        user: &User,
        sql: &str,
        arguments: &[Option<&str>],
    ) -> Result<Row, ApiError> {
        let mut parameters: Vec<(&(dyn ToSql + Sync), Type)> = vec![(&user.id, Type::TEXT)];
        parameters.extend(arguments.iter().map(|argument| (argument as _, Type::TEXT)));

        let mut connection = self.pool.get().await?;
        let transaction = connection.transaction().await?;
        // Local to the transaction, so the connection's next user inherits nothing.
        let set_claims = "SELECT set_config('request.jwt.claims', $1, true)";
        transaction.query_typed(set_claims, &[(&user.claims.to_string(), Type::TEXT)]).await?;
        let row = transaction.query_typed_one(sql, &parameters).await?;
        transaction.commit().await?;
        Ok(row)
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

/// JSON as Postgres wrote it. It is sent on unparsed, so no number passes through a float.
pub struct JsonText(pub String);

impl IntoResponse for JsonText {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], self.0).into_response()
    }
}
