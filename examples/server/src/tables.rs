//! The `table` parameter of a pull: from the feed's names to the tables that `sync_pull` takes.

use crate::auth::User;
use crate::database::Database;
use crate::error::ApiError;

/// The feed's names are not quoted, so a cast to regclass would misread them.
const FIND: &str = "
    SELECT array_agg(DISTINCT tbl::oid)::text, min(name) FILTER (WHERE tbl IS NULL)
    FROM json_array_elements_text($3::json) name LEFT JOIN sync_tables ON table_name = name AND feed = $2";

/// The text of an array of their oids. With no names it is None, which means all tables.
pub async fn find(
    database: &Database,
    user: &User,
    feed: &str,
    names: &[&str],
) -> Result<Option<String>, ApiError> {
    if names.is_empty() {
        return Ok(None);
    }
    let names = serde_json::Value::from(names).to_string();
    let row = database.row(user, FIND, &[Some(feed), Some(&names)]).await?;
    match row.try_get(1)? {
        Some(unknown) => Err(ApiError::no_such_table(feed, unknown)),
        None => Ok(row.try_get(0)?),
    }
}
