//! Every failure as `{"error", "code", "hint"}`, and the one map from SQLSTATEs to statuses.

use std::fmt;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use deadpool_postgres::PoolError;
use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    code: String,
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<Box<str>>,
    /// For the operator's log only, since it may describe the schema.
    #[serde(skip)]
    cause: Option<anyhow::Error>,
}

fn status_of(sqlstate: &str) -> StatusCode {
    let class = sqlstate.get(..2).unwrap_or_default();
    match (class, sqlstate) {
        // Bad values, broken constraints, limits, unknown columns, and a trigger's RAISE EXCEPTION.
        ("22" | "23" | "54", _) | (_, "42703" | "P0001") => StatusCode::BAD_REQUEST,
        (_, "42501") => StatusCode::FORBIDDEN,
        (_, "P0002") => StatusCode::NOT_FOUND,
        // A table or feed that is not tracked, or whose tracking needs repair.
        (_, "55000") => StatusCode::CONFLICT,
        // Lost connections, deadlocks, exhausted resources, shutdowns, timeouts, and a failover.
        ("08" | "40" | "53" | "57", _) | (_, "55P03" | "25006") => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

impl ApiError {
    fn new(code: &str, message: impl Into<String>) -> Self {
        Self {
            status: status_of(code),
            error: message.into(),
            code: code.into(),
            hint: None,
            detail: None,
            cause: None,
        }
    }

    fn with_hint(self, hint: &str) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// A function that an application's own code lacks does not count.
    pub fn lacks_function(&self, name: &str) -> bool {
        self.code == "42883" && self.to_string().contains(name)
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new("22023", message)
    }

    pub fn unauthorized(message: impl Into<String>) -> Self {
        Self { status: StatusCode::UNAUTHORIZED, ..Self::new("28000", message) }.with_hint(
            "Send \"Authorization: Bearer TOKEN\", with a JWT that has \"sub\" and \"exp\".",
        )
    }

    pub fn feed_not_served(feed: &str) -> Self {
        Self::new("42501", format!("feed \"{feed}\" is not served here"))
            .with_hint("Name it with --feed when starting the server.")
    }

    pub fn no_such_table(feed: &str, table: &str) -> Self {
        Self::new("55000", format!("feed \"{feed}\" has no table \"{table}\""))
            .with_hint("Spell it as the feed does, and repeat the parameter for each table.")
    }

    pub fn no_route() -> Self {
        Self {
            status: StatusCode::NOT_FOUND,
            ..Self::new("42704", "there is nothing at this path")
        }
    }

    pub fn wrong_method() -> Self {
        Self {
            status: StatusCode::METHOD_NOT_ALLOWED,
            ..Self::new("0A000", "this path does not take this method")
        }
    }

    pub fn unavailable(cause: impl Into<anyhow::Error>) -> Self {
        Self { cause: Some(cause.into()), ..Self::new("08006", "the database is unavailable") }
            .with_hint("Try again shortly.")
    }

    /// Not a 401, which could make an application sign its user out.
    pub fn keys_unavailable() -> Self {
        Self::new("08006", "the keys that verify tokens cannot be fetched")
            .with_hint("Try again shortly.")
    }

    fn internal(code: &str, cause: impl Into<anyhow::Error>) -> Self {
        Self { cause: Some(cause.into()), ..Self::new(code, "internal error") }
            .with_hint("The server's log has the cause.")
    }
}

/// For the log.
impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.error, self.code)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause:#}"))
    }
}

impl From<tokio_postgres::Error> for ApiError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else { return Self::unavailable(error) };
        let code = refusal.code().code();
        if status_of(code) == StatusCode::INTERNAL_SERVER_ERROR {
            return Self::internal(code, refusal.clone());
        }
        // A broken constraint may quote private columns in its DETAIL. A refused sequence has the last one there.
        let detail = refusal.detail().filter(|_| code == "22023").map(Into::into);
        Self {
            hint: refusal.hint().map(str::to_owned),
            detail,
            ..Self::new(code, refusal.message())
        }
    }
}

impl From<PoolError> for ApiError {
    fn from(error: PoolError) -> Self {
        Self::unavailable(error)
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<JsonRejection> for ApiError {
    fn from(rejection: JsonRejection) -> Self {
        match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Self { status, ..Self::new("54000", "the request's body is too large") }
                    .with_hint("Send fewer changes at a time.")
            }
            _ => Self::bad_request(rejection.body_text()),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.cause.is_some() {
            eprintln!("{self}");
        }
        let mut response = (self.status, Json(&self)).into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
