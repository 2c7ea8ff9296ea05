//! The query parameters that several routes take, and the warning about those that a route does not.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{FromRequestParts, Query, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use serde::{Deserialize, Deserializer, de};

use crate::App;
use crate::config::DEFAULT_FEED;
use crate::error::ApiError;

pub const WARNING: HeaderName = HeaderName::from_static("syncfeed-warning");

/// Proxies refuse an answer with long headers.
const LONGEST_WARNING: usize = 500;

/// `?wait=` means the same as no `wait` at all.
pub fn unless_blank<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(field)?;
    (!text.is_empty()).then(|| text.parse().map_err(de::Error::custom)).transpose()
}

/// A feed that is served. Another may have another kind of owner, so that user 7 would be reading team 7's rows.
pub struct Feed(pub String);

impl FromRequestParts<Arc<App>> for Feed {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Given {
            #[serde(default, deserialize_with = "unless_blank")]
            feed: Option<String>,
        }
        let Query(Given { feed }) = Query::try_from_uri(&request.uri)?;
        let feed = feed.unwrap_or_else(|| DEFAULT_FEED.into());
        match app.config.feeds.contains(&feed) {
            true => Ok(Self(feed)),
            false => Err(ApiError::feed_not_served(&feed)),
        }
    }
}

/// How long a pull may wait for news.
pub struct Wait(pub Duration);

impl FromRequestParts<Arc<App>> for Wait {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &Arc<App>) -> Result<Self, ApiError> {
        #[derive(Deserialize)]
        struct Given {
            #[serde(default, deserialize_with = "unless_blank")]
            wait: Option<u64>,
        }
        let Query(Given { wait }) = Query::try_from_uri(&request.uri)?;
        Ok(Self(Duration::from_secs(wait.unwrap_or(0))))
    }
}

/// An error would break the clients of release 0.1.0, which let them send any parameter.
pub async fn warn_of_unknown(
    State(known): State<&'static [&'static str]>,
    Query(given): Query<Vec<(String, String)>>,
    request: Request,
    next: Next,
) -> Response {
    let unknown = given.iter().filter(|(name, _)| !known.contains(&name.as_str()));
    let names: Vec<String> = unknown.map(|(name, _)| name.escape_default().to_string()).collect();
    let mut response = next.run(request).await;
    if !names.is_empty() {
        let mut warning = format!("unknown parameters were ignored: {}", names.join(", "));
        warning.truncate(LONGEST_WARNING);
        response.headers_mut().extend(HeaderValue::try_from(warning).map(|value| (WARNING, value)));
    }
    response
}
