//! Per-user change feeds and read watermarks. docs/design.md says why the feed loses nothing.

mod capture;
mod check;
mod error;
mod feed;
mod install;
mod pg;
mod push;
mod reads;
mod settings;
#[cfg(feature = "pg_test")]
mod tests;
mod timestamps;
mod tracking;

#[cfg(all(test, feature = "pg_test"))]
use tests::pg_test;

pgrx::pg_module_magic!(name, version);

#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    settings::register();
    pg::Watch::register_callback();
    pg::ddl::register_callback();
}

pg::sql_functions! {
    syncfeed_changes_since => feed::changes_since,
    syncfeed_pull => feed::pull,
    syncfeed_cursor_from_time => feed::cursor_from_time,
    syncfeed_describe_cursor => feed::describe_cursor,
    syncfeed_push => push::push,
    syncfeed_mark_peer_read => reads::mark_peer_read,
    syncfeed_mark_peer_unread => reads::mark_peer_unread,
    syncfeed_rewind_read => reads::rewind_read,
    syncfeed_unread_counts => reads::unread_counts,
    syncfeed_check => check::check,
    syncfeed_resync => tracking::resets::resync,

    syncfeed_stamp => capture::stamp,
    syncfeed_after_write => capture::after_write,
    syncfeed_truncated => tracking::resets::truncated,
    syncfeed_ddl_starts => tracking::follow::ddl_starts,
    syncfeed_ddl_ends => tracking::follow::ddl_ends,
    syncfeed_config_changed => tracking::primitives::config_changed,
    syncfeed_skip_replicated => tracking::primitives::skip_replicated,

    syncfeed_save => tracking::store::save,
    syncfeed_forget => tracking::store::forget,
    syncfeed_backfill => timestamps::backfill,
    syncfeed_build_index => tracking::primitives::build_index,
    syncfeed_can_commit => tracking::primitives::can_commit,
    syncfeed_config => tracking::primitives::config,
    syncfeed_database_id => tracking::primitives::database_id,
    syncfeed_find_index => tracking::primitives::find_index,
    syncfeed_release => tracking::primitives::release,
    syncfeed_report_progress => tracking::primitives::report_progress,
    syncfeed_try_claim => tracking::primitives::try_claim,
}
