//! Lets the pages of listed origins call the API.

use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::{HeaderValue, Method, Uri, header};
use tower_http::cors::CorsLayer;

use crate::parameters::WARNING;

pub fn allowing(origins: &[String]) -> anyhow::Result<CorsLayer> {
    let parse = |origin: &String| {
        as_browsers_send_it(origin)
            .with_context(|| format!("\"{origin}\" is not an origin such as https://app.example"))
    };
    Ok(CorsLayer::new()
        .allow_origin(origins.iter().map(parse).collect::<anyhow::Result<Vec<_>>>()?)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers([header::AUTHORIZATION, header::CONTENT_TYPE])
        .expose_headers([header::RETRY_AFTER, WARNING])
        .max_age(Duration::from_secs(2 * 60 * 60)))
}

/// Origins are compared byte for byte: in lower case, with no last slash and no default port.
fn as_browsers_send_it(origin: &str) -> anyhow::Result<HeaderValue> {
    ensure!(!origin.contains('*'), "list each origin, with no wildcard");
    let url: Uri = origin.to_lowercase().parse()?;
    let (scheme, host) = url.scheme_str().zip(url.host()).context("it has no scheme")?;
    ensure!(url.path() == "/" && url.query().is_none(), "it has a path");
    let spelling = match (scheme, url.port_u16()) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
        (_, Some(port)) => format!("{scheme}://{host}:{port}"),
    };
    Ok(spelling.parse()?)
}
