//! Pages from a sync server's `GET /api/sync`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use super::{CONNECT_TIMEOUT, Failure, Request, Source};

/// For one page, beyond the time that the server is asked to wait.
const PULL_TIMEOUT: Duration = Duration::from_secs(300);
/// Postgres cannot build a longer value.
const MAX_ANSWER_BYTES: u64 = 1 << 30;

pub struct Server {
    agent: Agent,
    endpoint: Uri,
    authorization: String,
    user: String,
}

type Answer = (StatusCode, String);

#[derive(Deserialize)]
struct Refusal {
    error: String,
    hint: Option<String>,
}

impl Server {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        ensure!(!url.contains(['?', '#']), "the server's URL cannot have a query or a fragment");
        let base = url.trim_end_matches('/').trim_end_matches("/api/sync");
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .http_status_as_error(false)
            // A redirect would drop the token, and look like a 401.
            .max_redirects(0)
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            agent: config.build().into(),
            endpoint: format!("{base}/api/sync")
                .parse()
                .context("the server's URL is not valid")?,
            authorization: format!("Bearer {token}"),
            user: subject(token).context("the token is not a JWT with a user in `sub`")?,
        })
    }

    fn get(&self, request: &Request, table: Option<&str>) -> Result<Answer, ureq::Error> {
        let mut response = (self.agent.get(&self.endpoint))
            .header("Authorization", &self.authorization)
            .query("feed", request.feed)
            .query("page_size", request.page_size.to_string())
            .query("wait", request.wait.as_secs().to_string())
            .query("cursor", request.cursor.unwrap_or_default())
            .query("op", "retain")
            .query_pairs(request.filter.map(|filter| ("filter", filter)))
            .query_pairs(request.groups.map(|groups| ("groups", groups)))
            .query_pairs(table.map(|table| ("table", table)))
            .config()
            .timeout_global(Some(request.wait + PULL_TIMEOUT))
            .build()
            .call()?;
        let body = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string()?;
        Ok((response.status(), body))
    }
}

impl Source for Server {
    fn user(&self) -> &str {
        &self.user
    }

    fn pull(&mut self, request: &Request) -> Result<String, Failure> {
        page_in(self.get(request, None))
    }

    fn pull_reset(&mut self, feed: &str, table: &str) -> Result<Option<String>, Failure> {
        let request = Request {
            feed,
            cursor: None,
            page_size: 1,
            wait: Duration::ZERO,
            filter: None,
            groups: None,
        };
        match self.get(&request, Some(table)) {
            // It refuses the table, or the parameter itself.
            Ok((status, _)) if matches!(status.as_u16(), 400 | 403 | 404 | 409 | 422) => Ok(None),
            answer => page_in(answer).map(Some),
        }
    }
}

fn page_in(answer: Result<Answer, ureq::Error>) -> Result<String, Failure> {
    use ureq::Error::{ConnectionFailed, HostNotFound, Io, Timeout};
    match answer {
        Ok((StatusCode::OK, page)) => Ok(page),
        Ok((status, body)) => Err(Failure {
            transient: matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            cause: explain(status, &body),
        }),
        Err(error) => Err(Failure {
            transient: matches!(error, Io(_) | Timeout(_) | HostNotFound | ConnectionFailed),
            cause: anyhow!("cannot reach the server: {error}"),
        }),
    }
}

fn explain(status: StatusCode, body: &str) -> anyhow::Error {
    match serde_json::from_str(body) {
        Ok(Refusal { error, hint: Some(hint) }) => {
            anyhow!("the server answered {status}: {error}\nhint: {hint}")
        }
        Ok(Refusal { error, hint: None }) => anyhow!("the server answered {status}: {error}"),
        Err(_) => anyhow!("the server answered {status}"),
    }
}

/// Only labels the file. It is the server that verifies the token.
fn subject(token: &str) -> Option<String> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    match serde_json::from_slice::<Value>(&claims).ok()?.get("sub")? {
        Value::String(user) => Some(user.clone()),
        Value::Number(user) => Some(user.to_string()),
        _ => None,
    }
}
