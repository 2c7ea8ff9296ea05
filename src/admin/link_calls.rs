//! What the procedures ask about a link to a parent, and the checks that `save` repeats.

use std::rc::Rc;

use pg::{Call, Lock, Oid, Reply, Value, heap, literal, names, session, spi};

use crate::caller::rights::{self, owned_table};
use crate::error;
use crate::model::{Entry, Link, LinkState, Registry};
use crate::parents::{Among, Tie};

/// Raises unless the caller may give the table this link, and it can be kept.
fn require_possible(child: Oid, link: &Link) -> Tie {
    let label = names::of_relation(child);
    let parent_in = |registry: &Registry| {
        Rc::clone(registry.parent_in(link).unwrap_or_else(|fault| fault.raise(&label)))
    };
    // The child shows who owns the parent's rows, and makes the parent's writers work for it.
    let oid = parent_in(&Registry::current()).oid;
    rights::require_table_owner(oid);
    // Whoever untracks or unshares the parent looks for children under a lock that waits for this one.
    pg::lock(oid, Lock::Read);
    let registry = &*Registry::current();
    let parent = &parent_in(registry);
    if parent.oid != oid
        || parent.config.tracking.audience.columns().all(|it| *it != link.parent.owner)
    {
        error::bad_config(&label, "its parent no longer has the owner column that it copies");
    }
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
pub fn require_acceptable(old: Option<&Entry>, new: &Entry) {
    let is_known = |link: &&Link| old.is_some_and(|old| old.config.links.contains(link));
    for link in new.config.links.iter().filter(|link| !is_known(link)) {
        let tie = require_possible(new.oid, link);
        if link.state == LinkState::Ready && !tie.is_watched() {
            error::link_is_unwatched(&new.label);
        }
    }
}

/// `syncfeed.links_to(tbl)`: (child, the column that it copies), as last committed.
pub fn links_to(call: &Call) -> Reply<'_> {
    let (mut result, registry) = (call.result_set(), Registry::current());
    let parent = registry.entry(call.required(0, "tbl").as_oid());
    for (child, link) in parent.iter().flat_map(|parent| registry.children_of(&parent.name)) {
        result.push(
            [Value::oid(child.oid), Value::text(call.memory(), &link.parent.owner)].map(Some),
        );
    }
    Reply::NULL
}

/// `syncfeed.check_link(tbl, link, is_adopted)`
pub fn check_link(call: &Call) -> Reply<'_> {
    let (child, text) = (owned_table(call, "tbl"), literal::print(call.required(1, "link")));
    let label = names::of_relation(child);
    heap::require_room(text.len() * 8);
    let link: Link = serde_json::from_str(&text)
        .unwrap_or_else(|reason| error::bad_config(&label, &reason.to_string()));
    let tie = require_possible(child, &link);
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

/// `syncfeed.keys_of_strays(tbl, owner)`
pub fn keys_of_strays(call: &Call) -> Reply<'_> {
    let mut result = call.result_set();
    for key in named_tie(call).keys_of_strays(Among::All) {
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
