//! `/api/v1/contacts`: read state, over the `contacts` table of schema.sql.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};

use crate::App;
use crate::auth::User;
use crate::database::JsonText;
use crate::error::ApiError;

pub const TABLE: &str = "contacts";

const LIST: &str = "
    SELECT coalesce(json_agg(json_build_object(
               'peer', counts.peer, 'name', contacts.name, 'lastReadRowId', counts.last_read_row_id,
               'unread', counts.unread, 'markedUnread', contacts.marked_unread) ORDER BY counts.peer), '[]')::text
    FROM sync_unread_counts($1, 'contacts'::regclass) counts
    JOIN contacts ON contacts.user_id = $1 AND contacts.peer = counts.peer";

const MARK_READ: &str = "SELECT advanced, peer, last_read_row_id FROM mark_peer_read($1, $2, $3::bigint, 'contacts'::regclass)";

const MARK_UNREAD: &str = "SELECT mark_peer_unread($1, $2, 'contacts'::regclass)";

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Watermark {
    peer: String,
    row_id: i64,
}

#[derive(Deserialize)]
pub struct Thread {
    peer: String,
}

pub async fn list(State(app): State<Arc<App>>, user: User) -> Result<JsonText, ApiError> {
    app.database.json(&user, LIST, &[]).await
}

pub async fn mark_read(
    State(app): State<Arc<App>>,
    user: User,
    body: Result<Json<Watermark>, JsonRejection>,
) -> Result<Response, ApiError> {
    let Json(asked) = body?;
    let row = app
        .database
        .row(&user, MARK_READ, &[Some(&asked.peer), Some(&asked.row_id.to_string())])
        .await?;
    if !row.try_get::<_, bool>("advanced")? {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(Json(Watermark { peer: row.try_get("peer")?, row_id: row.try_get("last_read_row_id")? })
        .into_response())
}

pub async fn mark_unread(
    State(app): State<Arc<App>>,
    user: User,
    body: Result<Json<Thread>, JsonRejection>,
) -> Result<StatusCode, ApiError> {
    let Json(thread) = body?;
    app.database.row(&user, MARK_UNREAD, &[Some(&thread.peer)]).await?;
    Ok(StatusCode::NO_CONTENT)
}
