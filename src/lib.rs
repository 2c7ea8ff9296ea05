//! Per-user change feeds and read watermarks. docs/design.md says why the feed loses nothing,
//! and which of these modules may use which.

#![forbid(unsafe_code)]

mod admin;
mod caller;
mod capture;
mod error;
mod feed;
mod history;
mod install;
mod json;
mod model;
mod notify;
mod parents;
mod push;
mod reads;
mod rules;
mod settings;
#[cfg(feature = "pg_test")]
mod tests;

#[cfg(all(test, feature = "pg_test"))]
use tests::pg_test;

pgrx::pg_module_magic!(name, version);

// The program that drives the `#[pg_test]` functions is no backend.
#[cfg(not(test))]
#[global_allocator]
static ALLOCATOR: pg::Allocator = pg::Allocator;

#[pgrx::pg_guard]
pub extern "C-unwind" fn _PG_init() {
    settings::register();
    pg::Watch::register_callbacks();
    pg::ddl::register_callback();
    pg::commit::register_callback();
}

pg::sql_functions! {
    syncfeed_changes_since => feed::changes_since,
    syncfeed_pull => feed::pull,
    syncfeed_fetch => feed::fetch,
    syncfeed_groups => feed::groups,
    syncfeed_cursor_from_time => feed::cursor_from_time,
    syncfeed_describe_cursor => feed::describe_cursor,
    syncfeed_push => push::push,
    syncfeed_mark_peer_read => reads::mark_peer_read,
    syncfeed_mark_peer_unread => reads::mark_peer_unread,
    syncfeed_rewind_read => reads::rewind_read,
    syncfeed_unread_counts => reads::unread_counts,
    syncfeed_check => admin::check,
    syncfeed_forget_user => admin::forget_user,
    syncfeed_resync => admin::resync,

    syncfeed_stamp => capture::stamp,
    syncfeed_after_write => capture::after_write,
    syncfeed_truncated => capture::truncated,
    syncfeed_ddl_starts => admin::ddl_starts,
    syncfeed_ddl_ends => admin::ddl_ends,
    syncfeed_config_changed => admin::primitives::config_changed,
    syncfeed_skip_replicated => admin::primitives::skip_replicated,

    syncfeed_save => admin::save,
    syncfeed_forget => admin::forget,
    syncfeed_backfill => admin::backfill,
    syncfeed_fill_owner => admin::fill_owner,
    syncfeed_check_link => admin::link_calls::check_link,
    syncfeed_keys_of_strays => admin::link_calls::keys_of_strays,
    syncfeed_links_to => admin::link_calls::links_to,
    syncfeed_mend => admin::link_calls::mend,
    syncfeed_parse_filter => admin::filter_calls::parse_filter,
    syncfeed_try_filter => admin::filter_calls::try_filter,
    syncfeed_passes_filter => admin::filter_calls::passes_filter,
    syncfeed_is_refused => admin::is_refused,
    syncfeed_build_index => admin::primitives::build_index,
    syncfeed_can_commit => admin::primitives::can_commit,
    syncfeed_config => admin::primitives::config,
    syncfeed_database_id => admin::primitives::database_id,
    syncfeed_find_index => admin::primitives::find_index,
    syncfeed_prune_blocks => admin::primitives::prune_blocks,
    syncfeed_record_run => admin::primitives::record_run,
    syncfeed_release => admin::primitives::release,
    syncfeed_report_progress => admin::primitives::report_progress,
    syncfeed_try_claim => admin::primitives::try_claim,
}
