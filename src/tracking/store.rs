//! Changing a table's configuration. The procedures run with their caller's rights, and come here
//! for the one step that needs more.

use serde_json::{Map, Value as Json};

use super::history::{self, Cause};
use super::{Config, Entry, Layout, Name, Registry, resets};
use crate::pg::spi::Mode;
use crate::pg::{Call, Lock, Oid, Relation, Reply, Value, access, catalog, literal, session};
use crate::{error, settings};

const MOST_TABLES_IN_A_FEED: usize = 1000;

/// It takes no lock, so that a role with no rights cannot hold a table up.
pub fn require_owner(table: Oid) {
    if !catalog::relation_owner(table).is_some_and(access::acts_as) {
        error::not_table_owner(&catalog::relation_name(table));
    }
}

pub(super) fn write(registry: &Registry, table: Oid, config: &Config) {
    let config = serde_json::to_string(config).unwrap_or_default();
    let arguments = [Value::oid(table), Value::text(&config)];
    registry.execute(Mode::Statement, "SELECT syncfeed.store($1, $2::jsonb)", &arguments);
    session::next_command();
}

pub(super) fn remove(registry: &Registry, table: Oid) {
    registry.execute(Mode::Statement, "SELECT syncfeed.unstore($1)", &[Value::oid(table)]);
    session::next_command();
}

fn patched(old: Option<&Config>, patch: &str) -> serde_json::Result<Config> {
    let mut sections: Map<String, Json> =
        old.map_or(Ok(Map::new()), |old| serde_json::from_value(serde_json::to_value(old)?))?;
    sections.extend(serde_json::from_str::<Map<_, _>>(patch)?);
    let mut config: Config = serde_json::from_value(sections.into())?;
    if let Some(reads) = &mut config.reads {
        reads.registered =
            old.and_then(|old| old.reads.as_ref()).map_or_else(session::now, |old| old.registered);
    }
    Ok(config)
}

/// `syncfeed.save(tbl, patch)`: replaces the sections that the patch names.
pub fn save(call: &Call) -> Reply {
    let table = call.required(0, "tbl").as_oid();
    require_owner(table);
    let relation = Relation::open(table, Lock::Read);
    let registry = Registry::current();
    let old = registry.entry(table).map(|entry| &entry.config);
    let config = patched(old, &literal::print(call.required(1, "patch")))
        .unwrap_or_else(|reason| error::bad_config(&reason.to_string()));
    if old == Some(&config) {
        return Reply::VOID;
    }
    let name = Name { schema: catalog::schema_name(relation.schema()), name: relation.name() };
    let entry = Entry { oid: table, label: name.to_string(), name, config };
    let config = &entry.config;
    if config.tracking.key.is_empty()
        || !relation.is_permanent_table()
        || (old.is_none() && Relation::lineage(table).len() > 1)
    {
        error::bad_config("it needs a key, and a permanent table that is no partition");
    }
    if let Some(unread) = config
        .unread
        .as_ref()
        .filter(|&unread| old.and_then(|old| old.unread.as_ref()) != Some(unread))
    {
        require_owner(
            registry
                .named(&unread.messages)
                .unwrap_or_else(|| error::not_tracked(&unread.messages.to_string()))
                .oid,
        );
    }
    let feed = &config.tracking.feed;
    if registry
        .entries()
        .iter()
        .filter(|other| other.oid != table && other.config.tracking.feed == *feed)
        .count()
        >= MOST_TABLES_IN_A_FEED
    {
        error::feed_is_full(feed, MOST_TABLES_IN_A_FEED);
    }
    let layout = Layout::new(&relation, config).unwrap_or_else(|fault| fault.raise(&entry.label));
    write(&registry, table, config);

    match old.filter(|old| old.ready) {
        // A cursor may still cover the table from an earlier time of tracking.
        None => {
            resets::discard_tombstones(&registry, table);
            history::add_reset(registry.history, table, 0, Cause::Form);
            resets::notify_change(&entry, None);
        }
        Some(old) => {
            let (before, after) = (&old.tracking, &config.tracking);
            let identity_changed = (&before.key, &before.owner) != (&after.key, &after.owner);
            let audience_changed = identity_changed
                || (&before.feed, &before.soft_delete) != (&after.feed, &after.soft_delete);
            let form_changed = before != after
                || layout
                    .all
                    .iter()
                    .any(|column| old.publishes(&column.name) != config.publishes(&column.name));
            if identity_changed {
                resets::discard_tombstones(&registry, table);
            }
            if audience_changed || (form_changed && settings::RESET_ON_DDL.get()) {
                let cause = if audience_changed { Cause::Rows } else { Cause::Form };
                resets::reset(&registry, &entry, cause, "its options changed");
            }
        }
    }
    Reply::VOID
}

/// `syncfeed.forget(tbl)`. Its history stays for `sync_prune`, since the caller holds a strong lock.
pub fn forget(call: &Call) -> Reply {
    let table = call.required(0, "tbl").as_oid();
    require_owner(table);
    remove(&Registry::current(), table);
    Reply::VOID
}
