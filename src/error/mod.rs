//! The product's errors, each with its SQLSTATE, detail and hint. `pg::error` has the wrappers' own.

mod push;

use pg::SqlState::*;
pub use pg::error::{
    clip, internal, misused_trigger, nul_in_text, null_argument, other_declaration,
};
use pg::{Failure, errors};
pub use push::*;
use syncfeed_cursor::{DecodeError, MAX_LENGTH};

pub const MEND: &str =
    "Run the child's CALLs again, as the column definition of sync_tables has them.";

/// Something wrong with a tracked table, in the words of `sync_check`.
#[derive(Debug, Clone)]
pub struct Fault {
    pub problem: String,
    pub hint: String,
}

impl Fault {
    pub fn new(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { problem: problem.into(), hint: hint.into() }
    }

    pub fn raise(&self, table: &str) -> ! {
        unsyncable(table, &self.problem, &self.hint)
    }
}

errors! {
    // Arguments
    bad_page_size(size: i64, most: i64): ERRCODE_INVALID_PARAMETER_VALUE,
        "page_size {size} is out of range", "Pass a page_size from 1 to {most}.";
    no_tables_named(): ERRCODE_INVALID_PARAMETER_VALUE,
        "argument \"tables\" is an empty array", "Name at least one table, or pass NULL for all of the feed's.";
    negative_row_id(row_id: i64): ERRCODE_INVALID_PARAMETER_VALUE,
        "row_id {row_id} is negative", "Pass the id of the last message read, or 0 for none.";
    negative_margin(): ERRCODE_INVALID_PARAMETER_VALUE,
        "margin must not be negative", "Pass the longest time that a write transaction stays open.";

    // Cursors
    cursor_of_another_feed(feed: &str): ERRCODE_INVALID_PARAMETER_VALUE,
        "the cursor is not one of feed \"{feed}\"", "Keep one cursor for each feed, or pass NULL to start again.";
    cursor_of_another_user(): ERRCODE_INVALID_PARAMETER_VALUE,
        "the cursor belongs to another user", "Keep one cursor for each user, or pass NULL to start again.";
    cursor_too_long(): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "the next cursor would be longer than {MAX_LENGTH} characters", "Use another page_size, or shorten the table's keys.";
    standby_behind(): ERRCODE_T_R_SERIALIZATION_FAILURE,
        "this standby is behind the cursor", "Try again with the same cursor, here or on the primary.";
    incomplete_snapshot(): ERRCODE_T_R_SERIALIZATION_FAILURE,
        "the imported snapshot does not list the transactions that were open", "Try again in a transaction that takes its own snapshot.";
    rewritten_since_snapshot(table: &str): ERRCODE_T_R_SERIALIZATION_FAILURE,
        "table \"{table}\" was rewritten or replaced after this transaction took its snapshot", "Try again in a new transaction.";

    // Groups
    too_many_groups(function: &str, most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "with function {function}, the user has more than {most} groups",
        "Ask for fewer with the \"groups\" of sync_fetch, or share the rows by a column that has larger groups.";
    groups_function_reads_feed(): ERRCODE_INVALID_RECURSION,
        "a groups function must not read a feed", "Make it read the membership tables themselves.";
    function_in_use(function: &str, table: &str): ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
        "cannot drop function {function} because it gives the groups of table \"{table}\"",
        "Change it with CREATE OR REPLACE, or first name another function or run CALL sync_untrack() or sync_unshare().";
    function_made_volatile(function: &str, table: &str): ERRCODE_DATATYPE_MISMATCH,
        "function {function} gives the groups of table \"{table}\", so it must not be volatile", "Declare it STABLE.";

    // Parents
    own_ancestor(table: &str): ERRCODE_INVALID_RECURSION,
        "table \"{table}\" would be its own ancestor", "Take the owner from a table that does not take its own from this one.";
    unfit_parent_key(table: &str, problem: &str, hint: &str): ERRCODE_INVALID_FOREIGN_KEY,
        "table \"{table}\" cannot have this parent: {problem}", "{hint}";
    unlike_columns(mismatch: &str): ERRCODE_DATATYPE_MISMATCH,
        "{mismatch}", "Give both one type. Integers of any width go together, and so do text and varchar.";
    would_overwrite(table: &str, column: &str, parent: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "column \"{column}\" of table \"{table}\" has values that differ from those of its parent \"{parent}\"",
        "Name a new column as the owner. If the values are only stale copies, set them to NULL and run the same CALL again.";
    owner_does_not_fit(table: &str, column: &str): ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
        "column \"{column}\" of table \"{table}\" cannot hold the owner of the row's parent", "Give it the type of the parent's owner column.";
    move_was_skipped(table: &str, column: &str): ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
        "a trigger or a rule on table \"{table}\" kept a row from following its parent", "It must let an UPDATE of column \"{column}\" through.";
    link_is_unwatched(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" cannot follow its parent while pg_syncfeed's triggers on one of the two are off",
        "Run ALTER TABLE ... ENABLE TRIGGER, and then the same CALL again.";
    parent_in_use(parent: &str, child: &str): ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
        "cannot drop table \"{parent}\" because table \"{child}\" takes an owner from it",
        "Drop both in one command, or first run CALL sync_untrack() or sync_unshare() on \"{child}\".";
    link_would_break(problem: &str, child: &str): ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
        "table \"{child}\" could no longer follow its parent: {problem}", "First run CALL sync_untrack() or sync_unshare() on \"{child}\".";

    // Filters
    filter_too_long(most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "the filter is longer than {most} bytes", "Store its verdict in a column, and filter by that.";
    filter_changed_meanwhile(table: &str): ERRCODE_T_R_SERIALIZATION_FAILURE,
        "table \"{table}\" got another filter during this command", "Run the command again.";
    frozen_time(word: &str): ERRCODE_INVALID_OBJECT_DEFINITION,
        "'{word}' would be stored as the time of this call", "A row can come and go only when it is written. Give a fixed time, or a column that a job of yours sets.";
    temporary_object(): ERRCODE_INVALID_OBJECT_DEFINITION,
        "it uses a temporary function or type", "Create that in a permanent schema.";
    filter_changes_when_stored(): ERRCODE_FEATURE_NOT_SUPPORTED,
        "it has an operator that Postgres cannot write with its schema",
        "For a type from an extension, write IS DISTINCT FROM, NULLIF, CASE x WHEN and comparisons of rows with plain operators.";
    private_function(name: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "function syncfeed.{name} is only for pg_syncfeed's own statements", "The view sync_tables shows each table's filter.";

    // Requests
    bad_request(problem: &str, hint: &str): ERRCODE_INVALID_PARAMETER_VALUE, "{problem}", "{hint}";
    list_too_long(most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "an array in the request has more than {most} items", "Name fewer groups or values in it.";
    request_too_long(most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "the request is longer than {most} bytes", "Name fewer groups or values in it.";
    filter_on_unpublished_column(table: &str, column: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "table \"{table}\" does not publish column \"{column}\", so a request cannot filter by it",
        "Filter by a published column, or give the table a filter of its own in CALL sync_track().";
    moving_time(value: &str): ERRCODE_INVALID_DATETIME_FORMAT,
        "{value} is another time at each call", "Send a fixed time, such as \"2026-01-31T00:00:00Z\", and move it rarely.";

    // Tables and feeds
    unsyncable(table: &str, problem: &str, hint: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" cannot be synced: {problem}", "{hint}";
    empty_feed(feed: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "feed \"{feed}\" has no tables", "Feed names are case-sensitive. Add a table with CALL sync_track(), and see sync_tables.";
    not_tracked(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" is not tracked", "Run CALL sync_track() on it first.";
    not_in_feed(table: &str, feed: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" is not tracked in feed \"{feed}\"", "The view sync_tables lists each table's name and feed.";
    not_ready(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" is not ready: sync_track has not finished", "Wait for it, or if it was interrupted, run the same CALL again.";
    name_taken(table: &str, feed: &str): ERRCODE_DUPLICATE_TABLE,
        "feed \"{feed}\" already has a table that devices know as \"{table}\"", "Rename one of the two, or put it in another feed.";
    feed_is_full(feed: &str, most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "feed \"{feed}\" already has {most} tables", "Put this table in another feed, with feed => 'name'.";
    bad_config(table: &str, reason: &str): ERRCODE_INVALID_PARAMETER_VALUE,
        "invalid pg_syncfeed configuration of table \"{table}\": {reason}",
        "Change it only through the sync_ procedures. If a later version of pg_syncfeed wrote it, install that version and connect again.";
    column_in_use(table: &str, column: &str, cure: &str): ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
        "cannot drop column \"{column}\" of table \"{table}\" because pg_syncfeed needs it", "Run CALL {cure} first.";
    checks_pending(table: &str): ERRCODE_OBJECT_IN_USE,
        "table \"{table}\" cannot be backfilled while it has pending trigger events", "Run SET CONSTRAINTS ALL IMMEDIATE first, or commit.";
    must_stay_logged(table: &str): ERRCODE_WRONG_OBJECT_TYPE,
        "tracked table \"{table}\" must stay permanent, with no unlogged or foreign partition", "Run CALL sync_untrack() first.";

    // Access
    may_not_read(table: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for table \"{table}\"",
        "Grant USAGE on its schema, and SELECT on the table or on its published, owner, soft-delete, filtered and sync_version columns.";
    column_not_granted(table: &str, column: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for column \"{column}\" of table \"{table}\"",
        "Grant SELECT on it, or exclude it in CALL sync_track(). To leave the table out of this role's feed, revoke SELECT on sync_version.";
    may_not_write(table: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for table \"{table}\"", "Grant INSERT, UPDATE and DELETE on it.";
    may_read_no_table(feed: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for every table of feed \"{feed}\"", "Grant SELECT on the tables that this role should sync.";
    not_table_owner(table: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "must be owner of table \"{table}\"", "Run this as the table's owner.";
    not_extension_owner(): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "must be owner of extension pg_syncfeed", "Run this as the extension's owner, or name a table of your own.";
    no_identity(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" has row-level security, and no identity function is set",
        "Run CALL sync_set_identity() with a function that returns the current user's id.";
    not_current_user(): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "user_id is not the current user's id", "Under row-level security, pass what the identity function returns.";
    everyone_under_policies(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" goes to everyone, but its policies may hide rows from this role",
        "Give the role a policy FOR SELECT USING (true) and no restrictive one, or track the table with an owner.";
    missing_function(name: &str, cure: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "function {name} no longer exists", "Create it again, or name another with CALL {cure}.";
    refused_by_policy(table: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "a policy of table \"{table}\" does not allow this write", "Check the table's row-level security policies.";

    // Watermarks
    no_watermarks(): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "no table keeps read watermarks", "Run CALL sync_track_reads() first.";
    no_watermark(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" keeps no read watermark", "Run CALL sync_track_reads() on it first.";
    no_unread_flag(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" has no unread flag", "Run CALL sync_track_reads() with unread_flag => 'column'.";
    no_messages(table: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" has no messages table", "Run CALL sync_track_unread() first.";
    no_owner_of_messages(table: &str, peer: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table \"{table}\" has no owner column of user ids, and its peer \"{peer}\" names no group",
        "Run CALL sync_track_unread() again, with the table's column of groups as peer.";
    unknown_peer(table: &str, peer: &str): ERRCODE_NO_DATA_FOUND,
        "the user has no peer \"{peer}\" in table \"{table}\"", "Insert the peer's row first.";

    // Values
    wrong_json_type(found: &str, wanted: &str): ERRCODE_INVALID_TEXT_REPRESENTATION,
        "{found} is not a value of type {wanted}", "Send values as the feed gives them.";
    unclear_time(text: &str, problem: &str, example: &str): ERRCODE_INVALID_DATETIME_FORMAT,
        "\"{text}\" {problem}; write it like \"{example}\"", "Send dates and times in ISO 8601. One with no offset is in UTC.";
    half_surrogate_pair(): ERRCODE_INVALID_TEXT_REPRESENTATION,
        "a string has half of a surrogate pair", "Postgres refuses it. It comes of cutting a text in the middle of a character.";
    exponent_too_large(number: &str): ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
        "the exponent of \"{number}\" has more than three digits", "Write the number out, or store it as text.";
    json_too_deep(most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "the JSON is nested more than {most} levels deep", "Flatten it, or store it as text.";

    // A private schema that has been tampered with
    no_private_table(name: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "pg_syncfeed's table syncfeed.{name} does not exist", "Give the table and its schema their names back.";
    altered_private_table(name: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "pg_syncfeed's table syncfeed.{name} must keep its columns and its persistence", "Leave it as CREATE EXTENSION made it. An index of your own does no harm.";
    no_history_index(): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table syncfeed.history lacks its index", "Run REINDEX TABLE syncfeed.history, or create an index on (relid, owner_hash, is_reset, version, sequence).";
    no_devices_index(): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table syncfeed.devices lacks its index", "Run REINDEX TABLE syncfeed.devices, or give it a primary key on (feed, user_id, device).";
    no_secret(): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "table syncfeed.instance holds no usable secret", "Empty it, and run INSERT INTO syncfeed.instance DEFAULT VALUES. Devices then download all again.";
}

pub fn bad_cursor(reason: DecodeError) -> ! {
    let detail = match reason {
        DecodeError::TooLong => format!("It is longer than {MAX_LENGTH} characters."),
        DecodeError::Damaged => "It was cut short or changed.".to_owned(),
        DecodeError::UnknownFormat(format) => {
            format!("Its format, {format}, is newer than this version of pg_syncfeed.")
        }
    };
    Failure::new(ERRCODE_INVALID_PARAMETER_VALUE, "the cursor is damaged")
        .detail(detail)
        .hint("Pass a cursor exactly as it was given, or NULL to start again.")
        .raise()
}

/// Whether a type's input function refused its text, as opposed to being cancelled or out of memory.
pub fn is_bad_value(failure: &Failure) -> bool {
    // Cancelled, out of resources, rolled back, and a lock or an object that is not available.
    !failure.is_in_class(&["57", "53", "40", "55"])
}

pub fn unconvertible(failure: Failure, argument: &str, type_name: &str) -> ! {
    if !is_bad_value(&failure) {
        failure.raise();
    }
    let message = format!("{argument} is not a valid {type_name}");
    Failure::new(ERRCODE_INVALID_TEXT_REPRESENTATION, message)
        .detail(format!("Postgres says: {}.", failure.message))
        .hint(format!("Pass a {argument} that its column can hold."))
        .raise()
}

/// The words of the function's own error stay as they are.
pub fn in_groups_function(mut failure: Failure, function: &str) -> ! {
    if failure.is(ERRCODE_INSUFFICIENT_PRIVILEGE) {
        failure.hint.get_or_insert_with(|| {
            format!("The groups function {function} runs with the caller's rights. Grant what it needs, or make it SECURITY DEFINER.")
        });
    }
    failure.raise()
}

/// The position of a parser's error would be taken for one in the user's own statement, so it is left out.
pub fn in_filter(mut failure: Failure, table: &str) -> ! {
    if !is_bad_value(&failure) {
        failure.raise();
    }
    let hint = if failure.is(ERRCODE_SYNTAX_ERROR) {
        "Write one SQL condition, as it would follow WHERE, and without that word."
    } else if failure.is(ERRCODE_UNDEFINED_FUNCTION) {
        failure.hint = None;
        "Check the name and the types. A function that a filter calls runs with only pg_catalog on its search_path."
    } else {
        "A filter is an immutable condition on the row's own columns, and must not fail on any row."
    };
    let cause = failure.message.replace("index predicate", "filter");
    failure.reworded(format!("the filter of table \"{table}\": {cause}"), hint).raise()
}

pub fn filter_would_break(failure: Failure, table: &str) -> ! {
    if !is_bad_value(&failure) {
        failure.raise();
    }
    // What a tree names by number is reported so once it has been dropped.
    let is_dropped = failure.is(ERRCODE_INTERNAL_ERROR);
    let cause = if is_dropped {
        "It uses what would be dropped.".into()
    } else {
        format!("Postgres says: {}.", failure.message)
    };
    Failure::new(
        ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST,
        format!("the filter of table \"{table}\" would no longer work"),
    )
    .detail(cause)
    .hint("First run CALL sync_track() with another filter, or with none.")
    .raise()
}

pub fn in_request_filter(mut failure: Failure, table: &str, column: &str) -> ! {
    if is_bad_value(&failure) {
        let cause = clip(&failure.message);
        failure.message =
            format!("the filter on column \"{column}\" of table \"{table}\": {cause}");
        // Postgres's own hint for a bad time is about a setting, which does not apply here.
        if failure.is_in_class(&["22"]) && !failure.is(ERRCODE_INVALID_PARAMETER_VALUE) {
            failure.hint = Some("Send values as the feed gives them, and a time as a fixed one, such as \"2026-01-31T00:00:00Z\".".to_owned());
        }
    }
    failure.raise()
}

/// Postgres's own hint for a bad time is about a setting, which does not apply here.
pub fn in_time(mut failure: Failure, example: &str) -> ! {
    if failure.is_in_class(&["22"]) && failure.is_from_postgres() {
        failure.hint = Some(format!("Send it in ISO 8601, like \"{example}\"."));
    }
    failure.raise()
}

pub fn notice_reset(table: &str, reason: &str) {
    let message =
        format!("table \"{table}\" is reset, so devices will download it again: {reason}");
    Failure::new(ERRCODE_SUCCESSFUL_COMPLETION, message).notice();
}

fn warn(message: String, hint: &str) {
    Failure::new(ERRCODE_WARNING, message).hint(hint).warn();
}

pub fn warn_of_swap(table: &str) {
    let message =
        format!("table \"{table}\" is not tracked, but a tracked table used to have its name");
    warn(
        message,
        "sync_check() gives the CALLs that set the other up. If devices should not get this one, run CALL sync_untrack() on it.",
    );
}

pub fn warn_of_publication(table: &str, column: &str) {
    let message =
        format!("column \"{column}\" of table \"{table}\" was private, and now goes to devices");
    warn(
        message,
        "sync_track keeps no earlier option. To keep the column private, call it again with exclude or columns.",
    );
}

pub fn warn_of_unhidden_rows(table: &str, option: &str) {
    let message = format!(
        "table \"{table}\" no longer has a {option}, so the rows that it hid now go to devices"
    );
    warn(
        message,
        "sync_track keeps no earlier option. To keep the rows hidden, call it again with that one.",
    );
}

pub fn warn_of_strays(table: &str, column: &str) {
    let message = format!(
        "column \"{column}\" of table \"{table}\" no longer matches its parent, so the feed refuses the table"
    );
    warn(message, MEND);
}

pub fn warn_of_closing(tables: &[&str], reason: &str, hint: &str) {
    let names = Vec::from_iter(tables.iter().map(|table| format!("\"{table}\""))).join(", ");
    warn(format!("sync_push now refuses {names}, because {reason}"), hint);
}
