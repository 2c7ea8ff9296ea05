//! `sync_forget_user(user_id, feed)`

use pg::{Call, Lock, Relation, Reply, session};

use crate::caller::{User, rights};
use crate::error;
use crate::history::{devices, resets};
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
    devices::forget_user(call.memory(), &feed, &user.spelling_in(&feed));
    let mut spellings = vec![user.text.clone()];
    for entry in entries {
        session::check_interrupts();
        let layout = Layout::required(&Relation::open(entry.oid, Lock::Read), &entry);
        // A group's tombstones are not hers, though its id may be the same.
        for (place, owner) in layout.audience.owners().iter().enumerate() {
            if owner.groups.is_none()
                && let Some(her) = user.as_owner(&owner.column)
            {
                resets::discard_tombstones_of(
                    &registry,
                    &entry,
                    layout.owner_hash(place, her.hash),
                );
                spellings.push(pg::literal::print(her.value));
            }
        }
        resets::on_request(&registry, &entry, Some((&user.text, user.reset_hash(&layout))));
    }
    spellings.sort();
    spellings.dedup();
    spellings.iter().for_each(|user| resets::discard_leftovers_of(&registry, user));
    Reply::NULL
}
