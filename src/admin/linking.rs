//! What the procedures ask about a link to a parent, and the checks that `save` repeats.

use pg::{Call, Oid, Reply, Value, heap, literal, names, session, spi};

use crate::caller::rights::{self, owned_table};
use crate::error;
use crate::model::{Entry, Link, Registry};
use crate::parents::{Among, Tie};

/// Raises unless the caller may give the table this link, and it can be kept.
pub fn require_possible(registry: &Registry, child: Oid, link: &Link) -> Tie {
    let label = names::of_relation(child);
    let parent = registry.parent_in(link).unwrap_or_else(|fault| fault.raise(&label));
    // The child shows who owns the parent's rows, and makes the parent's writers work for it.
    rights::require_table_owner(parent.oid);
    if registry.ancestry(parent).iter().any(|ancestor| ancestor.oid == child) {
        error::own_ancestor(&label);
    }
    let tie = Tie::new(registry, child, link).unwrap_or_else(|fault| fault.raise(&label));
    if let Some(fault) = tie.lost_key() {
        error::unfit_parent_key(&label, &fault.problem, &fault.hint);
    }
    if let Some(mismatch) = tie.mismatch() {
        error::unlike_columns(&mismatch);
    }
    tie
}

/// For a configuration that is about to be stored.
pub fn require_acceptable(registry: &Registry, old: Option<&Entry>, new: &Entry) {
    let is_known = |link: &&Link| old.is_some_and(|old| old.config.links.contains(link));
    for link in new.config.links.iter().filter(|link| !is_known(link)) {
        require_possible(registry, new.oid, link);
    }
}

/// `syncfeed.check_link(tbl, link, is_adopted)`
pub fn check_link(call: &Call) -> Reply<'_> {
    let (child, text) = (owned_table(call, "tbl"), literal::print(call.required(1, "link")));
    let label = names::of_relation(child);
    heap::require_room(text.len() * 8);
    let link: Link = serde_json::from_str(&text)
        .unwrap_or_else(|reason| error::bad_config(&label, &reason.to_string()));
    let tie = require_possible(&Registry::current(), child, &link);
    let is_adopted = call.required(2, "is_adopted").as_bool();
    if is_adopted && tie.has_stray(Among::Owned) {
        error::would_overwrite(&label, &link.owner, &link.parent.table.to_string());
    }
    Reply::NULL
}

/// The link that the arguments (tbl, owner) name.
fn named_tie(call: &Call) -> Tie {
    let registry = Registry::current();
    let entry = registry.require(owned_table(call, "tbl"));
    Tie::required(&registry, entry, entry.require_link(&call.required(1, "owner").as_str()))
}

/// `syncfeed.keys_of_strays(tbl, owner, only_owned)`
pub fn keys_of_strays(call: &Call) -> Reply<'_> {
    let mut result = call.result_set();
    let among = if call.required(2, "only_owned").as_bool() { Among::Owned } else { Among::All };
    for key in named_tie(call).keys_of_strays(among) {
        result.push([key.map(|key| Value::text(call.memory(), &key))]);
    }
    Reply::NULL
}

/// `syncfeed.mend(tbl, owner, key)`
pub fn mend(call: &Call) -> Reply<'_> {
    session::require_writable("sync_track()");
    let (tie, key) = (named_tie(call), call.argument(2).map(Value::as_str));
    spi::with_triggers_at_end(|| tie.mend(call.memory(), key.as_deref()));
    Reply::NULL
}
