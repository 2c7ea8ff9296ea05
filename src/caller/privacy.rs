//! Keeps what a device may not read out of errors. For a broken constraint, Postgres puts the row or the
//! clashing values in the DETAIL, and that may be a row of any table that the write cascaded to.

use std::cell::RefCell;

use pg::{Failure, Oid, SqlState, catch, deferred};

use crate::model::{Partitions, Table};

/// A table, and those of its partitions that a write is meant for.
pub type Written<'w> = (&'w Table, &'w Partitions);

thread_local! {
    /// During a device's write: the partitions that it has reached, and that have secrets.
    static REACHED: RefCell<Option<Vec<Oid>>> = const { RefCell::new(None) };
}

/// For the triggers of a table that has secrets.
pub fn note_write(leaf: Oid) {
    REACHED.with_borrow_mut(|reached| {
        if let Some(reached) = reached.as_mut().filter(|reached| !reached.contains(&leaf)) {
            reached.push(leaf);
        }
    });
}

/// Runs statements that write to these tables on a device's behalf.
pub fn writing_to<T>(tables: &[Written], work: impl FnOnce() -> T) -> T {
    let outer = REACHED.replace(Some(Vec::new()));
    let outcome = catch(work);
    let reached = REACHED.replace(outer).unwrap_or_default();
    let result = outcome.unwrap_or_else(|mut failure| {
        let has_secrets = tables.iter().any(|(table, _)| table.layout.has_secrets());
        // An exclusion constraint shows the row that is in the way, which may be anybody's.
        let may_tell = has_secrets
            || is_about_another(&failure, tables)
            || failure.is(SqlState::ERRCODE_EXCLUSION_VIOLATION);
        if failure.is_in_class(&["23"]) && may_tell {
            failure.detail = None;
        }
        failure.raise()
    });
    let leaves = tables.iter().flat_map(|(_, partitions)| partitions.all_leaves());
    let excluding =
        leaves.filter(|leaf| leaf.indexes.iter().any(|it| it.excludes && it.deferrable));
    if reached.into_iter().chain(excluding.map(|leaf| leaf.oid)).any(deferred::is_pending_on) {
        deferred::withhold_details();
    }
    result
}

fn is_about_another(failure: &Failure, tables: &[Written]) -> bool {
    let Some((schema, name)) = failure.table.as_deref() else { return false };
    let roots = tables.iter().map(|(table, _)| &table.entry.name);
    let leaves =
        tables.iter().flat_map(|(_, partitions)| partitions.all_leaves()).map(|leaf| &leaf.name);
    !roots.chain(leaves).any(|own| own.schema == *schema && own.name == *name)
}
