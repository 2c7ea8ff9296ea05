//! `sync_forget_user(user_id, feed)`

use pg::{Call, Lock, Relation, Reply, session};

use crate::caller::{User, rights};
use crate::error;
use crate::history::resets;
use crate::model::{Layout, Registry};

pub fn forget_user(call: &Call) -> Reply<'_> {
    session::require_writable("sync_forget_user()");
    let registry = Registry::current();
    rights::require_extension_owner(&registry);
    let (user, feed) = (User::of(call), call.required(1, "feed").as_str());
    let mut entries = registry.entries();
    entries.retain(|entry| entry.config.tracking.feed == feed);
    if entries.is_empty() {
        error::empty_feed(&error::clip(&feed));
    }
    let mut spellings = vec![user.text.clone()];
    for entry in entries {
        session::check_interrupts();
        let scope =
            user.scope_in(&Layout::required(&Relation::open(entry.oid, Lock::Read), &entry));
        if scope.is_empty() {
            continue;
        }
        let hash = user.reset_hash(&scope);
        if let Some(own) = scope.own() {
            resets::discard_tombstones_of(&registry, &entry, hash);
            spellings.push(pg::literal::print(own.value));
        }
        resets::on_request(&registry, &entry, Some((&user.text, hash)));
    }
    spellings.sort();
    spellings.dedup();
    spellings.iter().for_each(|user| resets::discard_leftovers_of(&registry, user));
    Reply::NULL
}
