//! Following what DDL does to the names in filters. A filter is stored as text, so Postgres neither
//! renames anything in it nor stops a DROP. A parsed one has numbers, and can be written down again.

use pg::ddl::{Command, Meaning};
use pg::{Lock, Predicate, catch, session};

use super::difference::Difference;
use super::filtering::stored_form;
use super::functions::is_stamped;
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

/// What the filters mean, before a command. Only a qualified name can be changed, and one that cannot be
/// read now is not this command's doing. Nor must a damaged configuration stop DROP EXTENSION.
pub fn meanings() -> Vec<Meaning> {
    let Ok(registry) = session::attempt(Registry::current) else { return Vec::new() };
    let meaning = |entry: &Entry| {
        let filter = entry.config.tracking.filter.as_ref().filter(|it| it.text.contains('.'))?;
        session::attempt(|| meaning_of(filter, entry)).ok()
    };
    registry.filtered.iter().filter_map(|entry| meaning(entry)).collect()
}

fn meaning_of(filter: &Filter, entry: &Entry) -> Meaning {
    let predicate = filter.read(entry.oid, entry.oid);
    let definitions = predicate.definitions();
    (predicate, definitions)
}

pub fn follow(command: &Command) {
    for (old, old_definitions) in &command.predicates {
        let registry = Registry::current();
        let Some(entry) = registry.entry(old.table) else { continue };
        let filter = entry.config.tracking.filter.as_ref();
        let Some(filter) = filter.filter(|filter| filter.text == old.source) else { continue };
        let is_as_before =
            |(new, definitions): Meaning| new.is_same(old) && definitions == *old_definitions;
        if session::attempt(|| meaning_of(filter, entry)).is_ok_and(is_as_before)
            || !is_stamped(entry)
        {
            continue;
        }
        // A reader must not pair the new names with its cached idea of the old ones.
        pg::lock(entry.oid, Lock::Exclusive);
        let new = catch(|| stored_form(old))
            .unwrap_or_else(|failure| error::filter_would_break(failure, &entry.label));
        if new == *filter {
            resets::after(&registry, entry, &[Event::FilterRedefined]);
        } else {
            let mut config = entry.config.clone();
            config.tracking.filter = Some(new);
            store::write(&registry, &Entry::new(entry.oid, entry.name.clone(), config));
        }
    }
}
