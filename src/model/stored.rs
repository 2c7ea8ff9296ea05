//! A configuration's JSON, as `syncfeed.tracked` stores it.
//!
//! A key that is skipped, or given a default, can send rows to the wrong users. So what was read is
//! written out again, and must be what was stored.

use std::iter::zip;

use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::Config;

/// A configuration is written in the oldest that can hold it.
const FORMATS: [u64; 2] = [1, 2];

fn format_of(config: &Config) -> u64 {
    let has_new_option = config.tracking.filter.is_some()
        || !config.links.is_empty()
        || config.push.is_some()
        || config.rules.iter().any(|rule| rule.or_clock.is_some() || rule.unit.is_some());
    FORMATS[usize::from(has_new_option || config.tracking.audience.is_shared())]
}

/// Format 2 always has a list for its `owner`, on which release 0.1.0 fails. A new key alone would be
/// skipped, and that library would send channel 7 to user 7, or take a push to a read-only table.
fn sections_of(config: &Config) -> Json {
    let mut sections = json!(config);
    if format_of(config) == 2 {
        sections["tracking"]["owner"] = json!(config.tracking.audience.owners());
    }
    sections
}

pub fn encode(config: &Config) -> Json {
    let mut stored = sections_of(config);
    stored["format"] = format_of(config).into();
    stored
}

/// The error says what is wrong with it.
pub fn decode(text: &str) -> Result<Config, String> {
    from_sections(sections_in(text)?, sections_of)
}

/// As the procedures see it and change it: only a shared table has a list for its `owner`.
pub fn for_procedures(config: &Config) -> Json {
    json!(config)
}

/// `old`, with the sections that `patch` names replaced.
pub fn patched(old: Option<&Config>, patch: &str) -> Result<Config, String> {
    let blank = || json!({"stamped_in": null, "reads": null, "time": null, "rules": []});
    let mut sections =
        old.map_or_else(blank, for_procedures).as_object().cloned().unwrap_or_default();
    sections.extend(sections_in(patch)?);
    sections.retain(|name, section| name != "links" || *section != json!([]));
    if let Some(Json::Object(reads)) = sections.get_mut("reads") {
        let registered = old.and_then(|old| old.reads.as_ref()).map(|reads| reads.registered);
        reads.insert("registered".into(), registered.unwrap_or_else(pg::time::now).into());
    }
    from_sections(sections, for_procedures)
}

fn sections_in(text: &str) -> Result<Map<String, Json>, String> {
    // In a tree, two characters can take a map of their own.
    pg::heap::require_room(text.len() * 128);
    serde_json::from_str(text).map_err(|reason| reason.to_string())
}

fn from_sections(
    mut sections: Map<String, Json>,
    written: fn(&Config) -> Json,
) -> Result<Config, String> {
    // Release 0.1.0 writes format 1 without its number, and `syncfeed.unstore` removes "unread".
    if let Some(format) = sections.remove("format")
        && !FORMATS.iter().any(|known| format == *known)
    {
        return Err(format!("its format is {format}, and this version reads formats 1 and 2"));
    }
    sections.entry("unread").or_insert(Json::Null);
    let stored = Json::Object(sections);
    let config = Config::deserialize(&stored).map_err(|reason| reason.to_string())?;
    require_same((&stored, &written(&config)))?;
    Ok(config)
}

fn require_same((stored, understood): (&Json, &Json)) -> Result<(), String> {
    match (stored, understood) {
        (Json::Object(stored), Json::Object(understood)) => {
            if let Some(key) = stored.keys().find(|&key| !understood.contains_key(key)) {
                return Err(format!("unknown field `{key}`"));
            }
            let get = |key| stored.get(key).ok_or_else(|| format!("missing field `{key}`"));
            understood.iter().try_for_each(|(key, read)| require_same((get(key)?, read)))
        }
        (Json::Array(items), Json::Array(read)) => zip(items, read).try_for_each(require_same),
        _ if stored == understood => Ok(()),
        _ => Err(format!("unexpected value {stored}")),
    }
}
