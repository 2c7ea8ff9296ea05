//! `/api/sync`: pulling, long polling and pushing.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Query, State};
use serde::{Deserialize, Deserializer, de};
use serde_json::json;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use crate::App;
use crate::auth::User;
use crate::database::{Database, JsonText};
use crate::error::ApiError;
use crate::tables;

pub const DEFAULT_FEED: &str = "default";
const LONGEST_WAIT: Duration = Duration::from_secs(60);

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

const PUSH: &str = "
    SELECT json_build_object('results', coalesce(json_agg(
               json_build_object('table', table_name, 'key', key, 'outcome', outcome, 'data', data)
               ORDER BY ordinality), '[]'))::text
    FROM sync_push($1, $2::json, $3) WITH ORDINALITY";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SyncQuery {
    #[serde(deserialize_with = "unless_blank")]
    feed: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    cursor: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    page_size: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    wait: Option<u64>,
    #[serde(deserialize_with = "unless_blank")]
    cursor_from_time: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    since: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    filter: Option<String>,
    #[serde(deserialize_with = "unless_blank")]
    groups: Option<String>,
}

/// `?wait=` means the same as no `wait` at all.
fn unless_blank<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(field)?;
    (!text.is_empty()).then(|| text.parse().map_err(de::Error::custom)).transpose()
}

impl SyncQuery {
    /// Another feed may have another kind of owner, so that user 7 would be reading team 7's rows.
    fn served_feed(&self, app: &App) -> Result<&str, ApiError> {
        let feed = self.feed.as_deref().unwrap_or(DEFAULT_FEED);
        if app.feeds.iter().any(|served| served == feed) {
            Ok(feed)
        } else {
            Err(ApiError::feed_not_served(feed))
        }
    }
}

pub async fn pull(
    State(app): State<Arc<App>>,
    user: User,
    query: Result<Query<SyncQuery>, QueryRejection>,
    pairs: Result<Query<Vec<(String, String)>>, QueryRejection>,
) -> Result<JsonText, ApiError> {
    let (Query(query), Query(pairs)) = (query?, pairs?);
    let [names, ops] = ["table", "op"].map(|parameter| repeated(&pairs, parameter));
    let feed = query.served_feed(&app)?;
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

    let tables = tables::find(&app.database, &user, feed, &names).await?;
    let wait = Duration::from_secs(query.wait.unwrap_or(0)).min(LONGEST_WAIT).min(user.time_left());
    let deadline = Instant::now() + wait;
    let cursor = query.cursor.as_deref();
    let [ops, names] = [ops, names].map(|list| (!list.is_empty()).then(|| json!(list).to_string()));
    let arguments = [
        cursor,
        query.cursor_from_time.as_deref(),
        query.page_size.as_deref(),
        Some(feed),
        tables.as_deref(),
        ops.as_deref(),
        names.as_deref(),
        query.filter.as_deref(),
        query.groups.as_deref(),
    ];
    loop {
        // Before the pull, or a commit between the pull and the wait would wake nobody.
        let mut subscription = app.hub.subscribe(&user.id);
        let page = match is_narrowed {
            true => app.database.json(&user, FETCH, &arguments).await?,
            false => read_page(&app.database, &user, &arguments, ops.is_some()).await?,
        };
        if Instant::now() >= deadline || has_news(&page, cursor) {
            return Ok(page);
        }
        // The deadline leads to a last pull too, for the sake of tables that do not notify.
        let _ = timeout_at(deadline, subscription.feed_changed(feed)).await;
    }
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
            Err(error) if error.is_undefined_function() => {}
            answer => return answer,
        }
    }
    database.json(user, PULL, arguments).await
}

/// With nothing new, `sync_pull` hands back the cursor that it was given.
fn has_news(page: &JsonText, cursor: Option<&str>) -> bool {
    #[derive(Deserialize)]
    struct Page<'a> {
        cursor: Option<&'a str>,
    }
    !serde_json::from_str::<Page>(&page.0).is_ok_and(|page| page.cursor == cursor)
}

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
    query: Result<Query<SyncQuery>, QueryRejection>,
    body: Result<Json<Box<RawValue>>, JsonRejection>,
) -> Result<JsonText, ApiError> {
    let (Query(query), Json(body)) = (query?, body?);
    let arguments = [Some(push_argument(&body)?.get()), Some(query.served_feed(&app)?)];
    app.database.json(&user, PUSH, &arguments).await
}
