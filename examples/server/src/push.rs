//! `POST /api/sync`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use serde_json::value::RawValue;

use crate::App;
use crate::auth::User;
use crate::database::JsonText;
use crate::error::ApiError;
use crate::parameters::Feed;

const PUSH: &str = "
    SELECT json_build_object('results', coalesce(json_agg(
               json_build_object('table', table_name, 'key', key, 'outcome', outcome, 'data', data)
               ORDER BY ordinality), '[]'))::text
    FROM sync_push($1, $2::json, $3) WITH ORDINALITY";

/// Those that only the object form of `sync_push` has.
const PUSH_OPTIONS: [&str; 4] = ["device", "sequence", "atomic", "rows"];

/// What `sync_push` gets. With no option that is the array alone, which is read as release 0.1.0 read it.
/// An option in another letter case goes along too, and is refused there.
fn push_argument(body: &RawValue) -> Result<&RawValue, ApiError> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(body.get()).unwrap_or_default();
    let changes = members.get("changes").copied();
    let changes = changes
        .ok_or_else(|| ApiError::bad_request("the body must be an object with \"changes\""))?;
    let is_option = |name: &String| PUSH_OPTIONS.iter().any(|it| name.eq_ignore_ascii_case(it));
    Ok(if members.keys().any(is_option) { body } else { changes })
}

pub async fn push(
    State(app): State<Arc<App>>,
    user: User,
    Feed(feed): Feed,
    body: Result<Json<Box<RawValue>>, JsonRejection>,
) -> Result<JsonText, ApiError> {
    let Json(body) = body?;
    app.database.json(&user, PUSH, &[Some(push_argument(&body)?.get()), Some(&feed)]).await
}
