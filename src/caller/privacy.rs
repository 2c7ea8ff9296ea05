//! Keeps unpublished columns out of errors. For a broken constraint, Postgres puts the row or the
//! clashing values in the DETAIL, and that may be a row of any table that the write cascaded to.

use pg::{Failure, catch, deferred};

use crate::model::Table;

/// Runs statements that write to these tables on a device's behalf.
pub fn writing_to<T>(tables: &[&Table], work: impl FnOnce() -> T) -> T {
    let has_secrets = tables.iter().any(|table| table.layout.has_unpublished_columns());
    let result = catch(work).unwrap_or_else(|mut failure| {
        if failure.is_in_class(&["23"]) && (has_secrets || is_about_another(&failure, tables)) {
            failure.detail = None;
        }
        failure.raise()
    });
    let mut leaves = tables.iter().flat_map(|table| &table.leaves);
    if has_secrets && leaves.any(|leaf| deferred::is_pending_on(leaf.oid)) {
        deferred::withhold_details();
    }
    result
}

fn is_about_another(failure: &Failure, tables: &[&Table]) -> bool {
    let Some((schema, name)) = failure.table.as_deref() else { return false };
    let roots = tables.iter().map(|table| &table.entry.name);
    let leaves = tables.iter().flat_map(|table| &table.leaves).map(|leaf| &leaf.name);
    !roots.chain(leaves).any(|own| own.schema == *schema && own.name == *name)
}
