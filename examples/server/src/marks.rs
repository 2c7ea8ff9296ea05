//! `/api/sync/read` and `/api/sync/unread`: read state, in any table of a served feed.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::User;
use crate::database::{JsonText, Statement};
use crate::error::ApiError;
use crate::parameters::Feed;
use crate::{App, tables};

const READ: &str = "SELECT to_json(mark)::text FROM mark_peer_read($1, $2, $4::bigint, ($3::oid[])[1]::regclass) mark";

const UNREAD: &str =
    "SELECT json_build_object('changed', mark_peer_unread($1, $2, ($3::oid[])[1]::regclass))::text";

/// An empty push takes the sequence, so a copy of this request that comes after a later one is refused.
const TAKE_SEQUENCE: &str = "SELECT FROM sync_push($1, $2::json, $3)";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mark {
    table: String,
    peer: Value,
    row_id: Option<Value>,
    device: Option<String>,
    sequence: Option<i64>,
}

/// Ids come as the feed spells them, which is as strings under `numbers_as_text`.
fn text_of(id: Option<&Value>, name: &str) -> Result<String, ApiError> {
    match id {
        Some(Value::String(text)) => Ok(text.clone()),
        Some(Value::Number(number)) => Ok(number.to_string()),
        _ => Err(ApiError::bad_request(format!("\"{name}\" must be a string or a number"))),
    }
}

pub async fn read(
    State(app): State<Arc<App>>,
    user: User,
    Feed(feed): Feed,
    body: Result<Json<Mark>, JsonRejection>,
) -> Result<JsonText, ApiError> {
    let Json(mark) = body?;
    let row_id = text_of(mark.row_id.as_ref(), "row_id")?;
    mark.run(&app, &user, &feed, READ, Some(&row_id)).await
}

pub async fn unread(
    State(app): State<Arc<App>>,
    user: User,
    Feed(feed): Feed,
    body: Result<Json<Mark>, JsonRejection>,
) -> Result<JsonText, ApiError> {
    let Json(mark) = body?;
    if mark.row_id.is_some() {
        return Err(ApiError::bad_request("marking unread takes no \"row_id\""));
    }
    mark.run(&app, &user, &feed, UNREAD, None).await
}

impl Mark {
    async fn run(
        &self,
        app: &App,
        user: &User,
        feed: &str,
        sql: &str,
        row_id: Option<&str>,
    ) -> Result<JsonText, ApiError> {
        let peer = text_of(Some(&self.peer), "peer")?;
        let table = tables::find(&app.database, user, feed, &[&self.table]).await?;
        let marking = Statement { sql, arguments: &[Some(&peer), table.as_deref(), row_id] };

        let push =
            json!({"device": self.device, "sequence": self.sequence, "changes": []}).to_string();
        let ordering = Statement { sql: TAKE_SEQUENCE, arguments: &[Some(&push), Some(feed)] };
        let is_ordered = self.device.is_some() || self.sequence.is_some();
        let row = app.database.row_after(user, is_ordered.then_some(ordering), marking).await?;
        Ok(JsonText(row.try_get(0)?))
    }
}
