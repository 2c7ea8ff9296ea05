//! The errors that the wrappers raise.

use std::borrow::Cow;

/// As much of a name or a value as a message quotes.
pub fn clip(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(200) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// Defines `fn name(arguments) -> !` for each `name(arguments): SQLSTATE, message, hint;`.
#[macro_export]
macro_rules! errors {
    ($($name:ident($($argument:ident: $type:ty),*): $state:ident, $message:literal, $hint:literal;)*) => {$(
        #[cold]
        pub fn $name($($argument: $type),*) -> ! {
            $crate::Failure::new($crate::SqlState::$state, format!($message)).hint(format!($hint)).raise()
        }
    )*};
}

errors! {
    internal(cause: &str): ERRCODE_INTERNAL_ERROR,
        "internal error in pg_syncfeed: {cause}", "Please report this, with the statement that caused it.";
    other_declaration(what: &str): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "{what} is not declared as pg_syncfeed's library expects", "Run ALTER EXTENSION pg_syncfeed UPDATE, and undo any change to its objects.";
    null_argument(name: &str): ERRCODE_NULL_VALUE_NOT_ALLOWED,
        "argument \"{name}\" must not be null", "Pass a value for it.";
    nul_in_text(): ERRCODE_UNTRANSLATABLE_CHARACTER,
        "text must not contain the character U+0000", "Postgres cannot store it; remove it, or use bytea.";
    value_too_large(): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "the JSON of a row or a page exceeds 1 GB", "Lower syncfeed.max_page_bytes, or stop publishing the large column.";
    damaged_value(ty: &str): ERRCODE_DATA_CORRUPTED,
        "a stored {ty} is damaged", "Check the table with pg_amcheck, and write the row again.";
    out_of_memory(bytes: usize): ERRCODE_OUT_OF_MEMORY,
        "out of memory: pg_syncfeed could not get {bytes} bytes", "Lower syncfeed.max_page_bytes, send a smaller push, or give the server more memory.";
    unordered_type(name: &str): ERRCODE_DATATYPE_MISMATCH,
        "type {name} has no ordering", "Use a column whose type has a default btree operator class.";
    may_not_execute(function: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for function {function}", "Grant EXECUTE on it to this role.";
    may_not_call(function: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied for function {function}", "Grant EXECUTE on it, and USAGE on its schema, to this role.";
    no_worker_slot(): ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
        "no background worker slot is free for the index build",
        "Run the same CALL again later, raise max_worker_processes, or run it inside a transaction block, where it blocks writes.";
    worker_vanished(): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "the index build's worker ended before it finished", "See the server log, then run the same CALL again.";
    cannot_commit(): ERRCODE_INVALID_TRANSACTION_TERMINATION,
        "an online index build cannot run inside a transaction block", "Use the sync_ procedures.";
    misused_trigger(): ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED,
        "a pg_syncfeed trigger function was not fired as it must be", "Let CALL sync_track() create the triggers.";
    not_one_expression(): ERRCODE_SYNTAX_ERROR,
        "it is more than one expression", "Write only what would follow WHERE, with no semicolon and no further clause.";
    not_own_column(name: &str): ERRCODE_UNDEFINED_COLUMN,
        "\"{name}\" is not the name of one of the table's own columns", "A filter cannot read another table. Put a text in single quotes, and a name with capitals in double quotes.";
    virtual_column(name: &str): ERRCODE_INVALID_PARAMETER_VALUE,
        "column \"{name}\" is a virtual generated column", "Use the expression that computes it.";
    not_immutable(): ERRCODE_INVALID_OBJECT_DEFINITION,
        "its functions and casts must be IMMUTABLE",
        "A row can come and go only when it is written. So a filter cannot use now(), read a table, or cast an enum or a time to another type.";
    no_randomness(): ERRCODE_INTERNAL_ERROR,
        "could not generate random bytes", "Check the server's source of randomness.";
}
