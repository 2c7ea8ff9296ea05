//! A user as a whole feed knows her, for what is kept apart from any table. It locks none of them.

use pg::{Oid, Type, access, catalog, literal, row_security};

use super::{User, convert};
use crate::error::{self, clip};
use crate::model::{Entry, Registry};

/// The type and the collation by which a table tells users apart. `None` for one that goes to everyone.
fn id_type(table: &Entry) -> Option<(Type, Oid)> {
    let first = table.config.tracking.audience.owners().first()?;
    match &first.groups {
        Some(name) => name.candidates().pop().map(|it| (it.argument, it.argument.collation())),
        None => catalog::column_type(table.oid, &first.column),
    }
}

impl User<'_> {
    /// Raises unless the caller may write to some table of the feed, and under policies is this user.
    pub fn require_writer(&self, feed: &str) {
        let (registry, mut may_write_any) = (Registry::current(), false);
        let tables = registry.require_feed(feed).iter();
        let owned = tables.filter(|table| !table.config.tracking.audience.is_everyone());
        for table in owned.filter(|table| access::may_write(table.oid)) {
            may_write_any = true;
            if row_security::is_subject_to_policies(table.oid) {
                let (ty, collation) =
                    id_type(table).unwrap_or((Type::TEXT, Type::TEXT.collation()));
                self.require_identity(&table.label, ty, collation);
            }
        }
        if !may_write_any {
            error::may_write_no_table(&clip(feed));
        }
    }

    /// One spelling for the ids that all of the feed's tables take for hers, such as a uuid in capitals.
    pub fn spelling_in(&self, feed: &str) -> String {
        let registry = Registry::current();
        let types = || registry.feed(feed).iter().filter_map(|table| id_type(table));
        let first = types().next().map(|(ty, _)| if ty.is_integer() { Type::INT8 } else { ty });
        if let Some(id) = first.filter(|ty| !ty.is_string()).and_then(|ty| self.as_type(ty)) {
            return literal::to_string(id);
        }
        pg::heap::require_room(self.text.len() * 2);
        let plain = self.text.trim_end_matches(' ').to_lowercase();
        let takes_for_her = |(ty, collation): (Type, Oid)| {
            let her = self.compared_as(ty, collation);
            her.is_some_and(|her| her.is(convert(self.memory, &plain, ty, "user_id")))
        };
        if plain == self.text || types().all(takes_for_her) { plain } else { self.text.to_string() }
    }
}
