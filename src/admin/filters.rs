//! Following what DDL does to the names in filters. A filter is stored as text, so Postgres neither
//! renames anything in it nor stops a DROP. A parsed one has numbers, and can be written down again.

use pg::ddl::{Command, Meaning};
use pg::{Lock, Predicate, catch, session};

use super::difference::Difference;
use super::filter_calls::stored_form;
use super::functions::has_stamp_trigger;
use super::store;
use crate::error;
use crate::history::resets::{self, Event};
use crate::model::{Entry, Filter, Registry};

/// The filter, if the command renamed or retyped one of its columns. It raises if it no longer fits them.
pub fn with_new_columns(change: &Difference) -> Option<Filter> {
    let Entry { oid, label, config, .. } = change.entry;
    let is_changed = |name: &String| change.retypes(name) || change.new_name(name) != Some(name);
    let old = config.tracking.filter.as_ref().filter(|it| it.columns.iter().any(is_changed))?;
    let renaming = |name: String| change.new_name(&name).unwrap_or(&name).to_owned();
    let rewrite =
        || stored_form(&Predicate::stored(*oid, &old.text, Filter::role_for(*oid), &renaming));
    Some(catch(rewrite).unwrap_or_else(|failure| error::filter_would_break(failure, label)))
}

/// What the filters mean, before a command. One that cannot be read now is not this command's doing.
/// Nor must a damaged configuration stop DROP EXTENSION.
pub fn meanings() -> Vec<Meaning> {
    let Ok(registry) = session::attempt(Registry::current) else { return Vec::new() };
    let meaning = |entry: &Entry| {
        let filter = entry.config.tracking.filter.as_ref().filter(|it| !it.is_built_in)?;
        session::attempt(|| meaning_of(filter, entry)).ok()
    };
    registry.filtered.iter().filter_map(|entry| meaning(entry)).collect()
}

fn meaning_of(filter: &Filter, entry: &Entry) -> Meaning {
    let predicate = filter.read(entry.oid, entry.oid);
    Meaning { definitions: predicate.definitions(), predicate }
}

pub fn follow(command: &Command) {
    for old in &command.predicates {
        let registry = Registry::current();
        let Some(entry) = registry.entry(old.predicate.table) else { continue };
        // A column's new name is in the text already.
        let filter = entry.config.tracking.filter.as_ref();
        let Some(filter) = filter.filter(|filter| filter.text == old.predicate.source) else {
            continue;
        };
        let is_as_before = |new: Meaning| {
            new.predicate.is_same(&old.predicate) && new.definitions == old.definitions
        };
        if !session::attempt(|| meaning_of(filter, entry)).is_ok_and(is_as_before)
            && has_stamp_trigger(entry)
        {
            rewrite(entry, filter, &old.predicate);
        }
    }
}

fn rewrite(entry: &Entry, old: &Filter, meant: &Predicate) {
    // A reader must not pair the new names with its cached idea of the old ones.
    pg::lock(entry.oid, Lock::Exclusive);
    let new = catch(|| stored_form(meant))
        .unwrap_or_else(|failure| error::filter_would_break(failure, &entry.label));
    store::edit(entry.oid, |config| match &mut config.tracking.filter {
        Some(filter) if filter == old => *filter = new.clone(),
        _ => error::filter_changed_meanwhile(&entry.label),
    });
    if new == *old {
        resets::after(&Registry::current(), entry, &[Event::FilterRedefined]);
    }
}
