//! The errors of `sync_push`, and how any other error comes to name its change.

use pg::SqlState::*;
use pg::error::clip;
use pg::{Failure, catch, errors};

errors! {
    // The whole push
    too_many_changes(most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "a push takes at most {most} changes", "Send them in several calls.";
    answers_too_large(most: usize): ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        "the answers to this push are larger than {most} bytes",
        "Nothing was written. Send fewer changes at a time, or \"rows\": false, or raise syncfeed.max_push_bytes.";
    malformed_push(problem: &str): ERRCODE_INVALID_PARAMETER_VALUE,
        "{problem}", "Send an array of changes, or {{\"changes\": [...], \"device\": \"name\", \"sequence\": 1, \"atomic\": false, \"rows\": false}}.";
    may_write_no_table(feed: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "permission denied to write to any table of feed \"{feed}\"", "Grant INSERT, UPDATE and DELETE on the tables that devices write.";
    changed_since_snapshot(what: &str): ERRCODE_T_R_SERIALIZATION_FAILURE,
        "{what} was changed after this transaction took its snapshot", "Send the same push again, in a new transaction.";
    push_unsettled(): ERRCODE_T_R_SERIALIZATION_FAILURE,
        "changes that passed a trial kept failing when they were written", "Send the same push again. If that does not help, look for a trigger that acts differently each time.";
    needs_update(): ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        "this database has no table syncfeed.devices for the records of pushes", "Run ALTER EXTENSION pg_syncfeed UPDATE.";

    // One change
    malformed_change(problem: &str): ERRCODE_INVALID_PARAMETER_VALUE,
        "{problem}", "A change has \"table\", \"op\", \"key\", \"data\" and \"expect\", in lower case. Its op is upsert, insert, update or delete.";
    unknown_column(table: &str): ERRCODE_UNDEFINED_COLUMN,
        "table \"{table}\" has no such column", "Names are case-sensitive; the table's reset row lists them.";
    unpublished_column(table: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "table \"{table}\" does not publish this column", "Leave it out.";
    read_only_table(table: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "table \"{table}\" goes to everyone, and takes no pushes", "Write it with SQL on the server.";
    closed_table(table: &str, reason: &str, hint: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "table \"{table}\" takes no pushes, because {reason}", "{hint}";
    op_not_allowed(table: &str, op: &str): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "devices may not {op} rows of table \"{table}\"", "The ops of CALL sync_allow_push() say what they may do.";
    row_of_another_user(): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "the row is not this user's", "A push writes only the user's own rows, and those of her groups that sync_allow_push() lets her write.";
    row_of_another_author(): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "only its author may change this row", "The author of CALL sync_allow_push() names the column that says who that is.";
    row_came_or_went(): ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION,
        "a trigger made or removed a row that a change of the same push had looked for", "Send the changes in separate pushes.";
    parent_of_another_user(): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "the row's parent is missing, or is not this user's", "Push a row only under a parent that the user may write to.";
    group_of_others(): ERRCODE_INSUFFICIENT_PRIVILEGE,
        "it names no group that this user may write to", "Name a group that she has before the push, or that the push gives her.";
}

/// `last` is the sequence on record.
pub fn wrong_sequence(sequence: i64, last: i64) -> ! {
    let problem = if sequence < last { "is too low" } else { "was used for other changes" };
    Failure::new(ERRCODE_INVALID_PARAMETER_VALUE, format!("sequence {sequence} {problem}"))
        .detail(format!("The last sequence of this device is {last}."))
        .hint("Repeat a push unchanged, and give each new one a higher sequence. A device that has lost count takes a new name.")
        .raise()
}

/// Runs `work`, and notes in any error which field of a change it is about.
pub fn in_field<T>(name: &str, work: impl FnOnce() -> T) -> T {
    catch(work).unwrap_or_else(|mut failure| {
        failure.column.get_or_insert_with(|| clip(name).into());
        failure.raise()
    })
}

/// Whether it says nothing against a change: a retry may cure it, or it is the server's own trouble.
pub fn is_no_fault_of_a_change(failure: &Failure) -> bool {
    let others = [
        ERRCODE_LOCK_NOT_AVAILABLE,
        ERRCODE_READ_ONLY_SQL_TRANSACTION,
        ERRCODE_DATA_CORRUPTED,
        ERRCODE_INDEX_CORRUPTED,
    ];
    failure.is_in_class(&["40", "53", "57", "58"]) || others.into_iter().any(|it| failure.is(it))
}

/// Postgres quotes a value whole. The end of its text is kept too, since that may have the cause.
fn abridge(text: &mut String) {
    let head = text.char_indices().nth(140).filter(|_| text.chars().nth(200).is_some());
    if let (Some((head, _)), Some((tail, _))) = (head, text.char_indices().nth_back(56)) {
        *text = format!("{}...{}", &text[..head], &text[tail..]);
    }
}

/// Names the change that an error is about, counted from 1. The words of an application's own error
/// stay as they are.
pub fn about_change(mut failure: Failure, position: usize) -> Failure {
    let field = failure.column.take();
    let in_field = field.as_ref().map(|name| format!(", field \"{name}\"")).unwrap_or_default();
    let place = format!("change {}{in_field}", position + 1);
    // Bad data, a broken constraint, a refusal, and a limit.
    if field.is_none() && !failure.is_in_class(&["22", "23", "42", "54"]) {
        failure.detail.get_or_insert_with(|| format!("It happened at {place} of the push."));
        return failure;
    }
    if failure.is_from_postgres() {
        // These name tables and constraints, and quote no value.
        if !failure.is_in_class(&["23", "42"]) || field.is_some() {
            abridge(&mut failure.message);
        }
        failure.detail.iter_mut().chain(&mut failure.hint).for_each(abridge);
    }
    failure.message = format!("{place}: {}", failure.message);
    let hint = "Nothing was written. Correct or drop this change, and push again.";
    failure.hint.get_or_insert_with(|| hint.to_owned());
    failure
}
