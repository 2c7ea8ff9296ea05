//! Every route with its query parameters, and what is done to every answer.

use std::sync::Arc;

use anyhow::anyhow;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use crate::error::ApiError;
use crate::{App, contacts, cors, demo_page, events, marks, parameters, pull, push};

type Route = MethodRouter<Arc<App>>;

pub fn all(app: &Arc<App>) -> anyhow::Result<Router> {
    let config = &app.config;
    let routes = Router::new()
        .route("/api/sync", taking(pull::PARAMETERS, get(pull::pull)))
        .route("/api/sync", taking(&["feed"], post(push::push)))
        .route("/api/sync/fetch", taking(&["feed", "wait"], post(pull::fetch)))
        .route("/api/sync/read", taking(&["feed"], post(marks::read)))
        .route("/api/sync/unread", taking(&["feed"], post(marks::unread)))
        .route("/api/events", taking(&[], get(events::stream)))
        .route("/api/v1/contacts", taking(&[], get(contacts::list)))
        .route("/api/v1/contacts/read", taking(&[], post(contacts::mark_read)))
        .route("/api/v1/contacts/unread", taking(&[], post(contacts::mark_unread)))
        .route("/health", get(health))
        .merge(if config.demo_page { demo_page::routes() } else { Router::new() })
        .fallback(async || ApiError::no_route())
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(DefaultBodyLimit::max(config.max_body_bytes))
        .layer(map_response(forbid_caching))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .with_state(Arc::clone(app));
    Ok(match config.allowed_origins.as_slice() {
        [] => routes,
        origins => routes.layer(cors::allowing(origins)?),
    })
}

fn taking(known: &'static [&'static str], route: Route) -> Route {
    route.route_layer(from_fn_with_state(known, parameters::warn_of_unknown))
}

/// It runs no query, so it needs no token, and a busy pool does not get a working server restarted.
async fn health(State(app): State<Arc<App>>) -> Result<Json<Value>, ApiError> {
    match app.hub.is_cut_off() {
        true => Err(ApiError::unavailable(anyhow!("the LISTEN connection is down"))),
        false => Ok(Json(json!({"status": "ok"}))),
    }
}

/// The same URL has another answer for each user, and after each write.
async fn forbid_caching(mut response: Response) -> Response {
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
