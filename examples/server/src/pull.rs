//! `GET /api/sync`, whose request is in the URL, and `POST /api/sync/fetch`, whose request is its body.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::auth::User;
use crate::database::{Database, JsonText};
use crate::error::ApiError;
use crate::long_poll::{LongPoll, cursor_in};
use crate::parameters::{Feed, Wait, unless_blank};
use crate::{App, tables};

pub const PARAMETERS: &[&str] = &[
    "feed",
    "wait",
    "cursor",
    "page_size",
    "cursor_from_time",
    "since",
    "table",
    "op",
    "filter",
    "groups",
];

const PULL: &str = "
    SELECT sync_pull($1, CASE WHEN $3 IS NULL THEN $2 ELSE sync_cursor_from_time($1, $3::timestamptz, tables, $5) END,
                     coalesce($4::int, 1000), tables, $5)::text
    FROM CAST($6::oid[] AS regclass[]) tables";

/// The same, for a client that asks for more than `sync_pull` can give.
const FETCH: &str = "
    SELECT sync_fetch($1, json_build_object(
        'cursor', CASE WHEN $3 IS NULL THEN $2 ELSE sync_cursor_from_time($1, $3::timestamptz, $6::oid[]::regclass[], $5) END,
        'page_size', $4::int, 'ops', $7::json, 'tables', $8::json, 'filter', $9::json, 'groups', $10::json), $5)::text";

/// What the application answered before it had a feed. Such a client knows nothing of pages or
/// tombstones, so it gets everything at once, soft-deleted rows included.
const PULL_SINCE: &str = "
    SELECT json_build_object('books', coalesce(json_agg(book ORDER BY synced_at), '[]'))::text
    FROM (SELECT id, title, page, updated_at, status, status_at, deleted, synced_at
          FROM books WHERE user_id = $1 AND synced_at > $2::timestamptz) book";

const FETCH_AS_ASKED: &str = "SELECT sync_fetch($1, $2::json, $3)::text";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PullQuery {
    #[serde(deserialize_with = "unless_blank")]
    cursor: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    page_size: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    cursor_from_time: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    since: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    filter: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    groups: Option<String>,
}

pub async fn fetch(
    State(app): State<Arc<App>>,
    user: User,
    Feed(feed): Feed,
    Wait(wait): Wait,
    body: Result<Json<Box<RawValue>>, JsonRejection>,
) -> Result<JsonText, ApiError> {
    let Json(request) = body?;
    let (arguments, cursor) = ([Some(request.get()), Some(&*feed)], cursor_in(request.get()));
    let poll = LongPoll { app: &app, user: &user, feed: &feed, cursor: cursor.as_deref(), wait };
    poll.answer(|| app.database.json(&user, FETCH_AS_ASKED, &arguments)).await
}

pub async fn pull(
    State(app): State<Arc<App>>,
    user: User,
    Feed(feed): Feed,
    Wait(wait): Wait,
    query: Result<Query<PullQuery>, QueryRejection>,
    pairs: Result<Query<Vec<(String, String)>>, QueryRejection>,
) -> Result<JsonText, ApiError> {
    let (Query(query), Query(pairs)) = (query?, pairs?);
    let [names, ops] = ["table", "op"].map(|parameter| repeated(&pairs, parameter));
    if [&query.cursor, &query.cursor_from_time, &query.since].into_iter().flatten().count() > 1 {
        return Err(ApiError::bad_request("give only one of cursor, cursor_from_time and since"));
    }
    let is_narrowed = query.filter.is_some() || query.groups.is_some();
    if query.since.is_some() {
        if !names.is_empty() || is_narrowed {
            return Err(ApiError::bad_request(
                "table, filter and groups cannot be given with since",
            ));
        }
        return app.database.json(&user, PULL_SINCE, &[query.since.as_deref()]).await;
    }

    let tables = tables::find(&app.database, &user, &feed, &names).await?;
    let cursor = query.cursor.as_deref();
    let [ops, names] = [ops, names].map(|list| (!list.is_empty()).then(|| json!(list).to_string()));
    let arguments = [
        cursor,
        query.cursor_from_time.as_deref(),
        query.page_size.as_deref(),
        Some(&feed),
        tables.as_deref(),
        ops.as_deref(),
        names.as_deref(),
        query.filter.as_deref(),
        query.groups.as_deref(),
    ];
    let read = || async {
        match is_narrowed {
            true => app.database.json(&user, FETCH, &arguments).await,
            false => read_page(&app.database, &user, &arguments, ops.is_some()).await,
        }
    };
    LongPoll { app: &app, user: &user, feed: &feed, cursor, wait }.answer(read).await
}

/// A parameter is repeated, because any separator could be part of a name.
fn repeated<'q>(query: &'q [(String, String)], parameter: &str) -> Vec<&'q str> {
    let given = query.iter().filter(|(name, value)| name == parameter && !value.is_empty());
    given.map(|(_, value)| value.as_str()).collect()
}

/// Release 0.1.0 of the extension has no `sync_fetch`, and no op that would need it.
async fn read_page(
    database: &Database,
    user: &User,
    arguments: &[Option<&str>],
    has_ops: bool,
) -> Result<JsonText, ApiError> {
    if has_ops {
        match database.json(user, FETCH, arguments).await {
            Err(error) if error.lacks_function("sync_fetch") => {}
            answer => return answer,
        }
    }
    database.json(user, PULL, arguments).await
}
