//! `sync_resync(tbl, user_id)`

use pg::{Call, Lock, Relation, Reply, Value, session};

use crate::caller::{User, rights};
use crate::history::resets;
use crate::model::{Layout, Registry};

pub fn resync(call: &Call) -> Reply<'_> {
    session::require_writable("sync_resync()");
    let table = call.argument(0).map(Value::as_oid);
    let user = call.argument(1).map(|id| User::new(call.memory(), id));
    table.into_iter().for_each(rights::require_table_owner);
    let registry = Registry::current();
    if table.is_none() {
        rights::require_extension_owner(&registry);
        if user.is_none() {
            resets::disown_all_cursors(&registry);
        }
    }
    let mut count = 0;
    for entry in table.map_or_else(|| registry.entries(), |it| vec![registry.require(it).clone()]) {
        let mut only = None;
        if let Some(user) = &user {
            let layout = Layout::required(&Relation::open(entry.oid, Lock::Read), &entry);
            // Among all tables, those of other feeds may have ids of another kind.
            if table.is_none() && layout.audience.user_column().is_some_and(|it| !user.fits(it)) {
                continue;
            }
            only = Some((&*user.text, user.reset_hash(&layout)));
        }
        resets::on_request(&registry, &entry, only);
        count += 1;
    }
    call.reply(Value::int4(count))
}
