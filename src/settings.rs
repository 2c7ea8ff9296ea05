//! The `syncfeed.*` settings.

use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting};

pub static MAX_PAGE_BYTES: GucSetting<i32> = GucSetting::<i32>::new(8 << 20);
pub static MAX_PUSH_BYTES: GucSetting<i32> = GucSetting::<i32>::new(256 << 20);
pub static RECORD_DELETES: GucSetting<bool> = GucSetting::<bool>::new(true);
pub static RESET_ON_DDL: GucSetting<bool> = GucSetting::<bool>::new(true);

pub fn register() {
    GucRegistry::define_int_guc(
        c"syncfeed.max_page_bytes",
        c"Ends a page once its keys and data are larger than this.",
        c"A page always has room for one row.",
        &MAX_PAGE_BYTES,
        1,
        512 << 20,
        GucContext::Userset,
        GucFlags::UNIT_BYTE,
    );
    GucRegistry::define_int_guc(
        c"syncfeed.max_push_bytes",
        c"Refuses a push whose answers are larger than this.",
        c"It counts the JSON of their rows.",
        &MAX_PUSH_BYTES,
        1,
        i32::MAX,
        GucContext::Userset,
        GucFlags::UNIT_BYTE,
    );
    GucRegistry::define_bool_guc(
        c"syncfeed.record_deletes",
        c"Tells devices about deleted rows.",
        c"Turn it off with SET LOCAL to archive rows and leave them on devices.",
        &RECORD_DELETES,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_bool_guc(
        c"syncfeed.reset_on_ddl",
        c"Makes devices download a table again when DDL changes its published rows.",
        c"Turn it off with SET LOCAL for a change that devices need not see.",
        &RESET_ON_DDL,
        GucContext::Userset,
        GucFlags::default(),
    );
    pg::session::reserve_setting_prefix(c"syncfeed");
}
