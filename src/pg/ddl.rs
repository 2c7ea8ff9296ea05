//! Which relations a DDL command touched, learnt from the invalidations that it sent.

use std::cell::RefCell;

use pgrx::pg_sys::{self, AlterTableStmt, EventTriggerData, NodeTag, Oid, XactEvent};
use rustc_hash::FxHashSet;

use crate::raw::{nodes, owned};
use crate::{Call, error, session};

pub struct Command {
    statement: usize,
    /// The command id at its start. A snapshot from before it shows the old catalog.
    pub first_command: u32,
    /// `None` if it may have touched any relation.
    pub touched: Option<FxHashSet<Oid>>,
    /// The columns in its ALTER COLUMN TYPE clauses, whose USING leaves no trace in the catalogs.
    pub retyped: Vec<String>,
}

// A command whose error is caught never ends. These bound what is left behind by such.
const MOST_COMMANDS: usize = 32;
const MOST_RELATIONS: usize = 4096;

thread_local! {
    static RUNNING: RefCell<Vec<Command>> = const { RefCell::new(Vec::new()) };
}

pub(crate) fn note_change(relation: Option<Oid>) {
    RUNNING.with_borrow_mut(|running| {
        for command in running {
            match (&mut command.touched, relation) {
                (Some(touched), Some(relation)) if touched.len() < MOST_RELATIONS => {
                    touched.insert(relation);
                }
                (touched, _) => *touched = None,
            }
        }
    });
}

fn event(call: &Call) -> &EventTriggerData {
    // SAFETY: the struct of that tag.
    unsafe { call.context(NodeTag::T_EventTriggerData) }.unwrap_or_else(|| error::misused_trigger())
}

fn retyped_columns(event: &EventTriggerData) -> Vec<String> {
    use pg_sys::{AlterTableCmd, AlterTableType::AT_AlterColumnType};
    // SAFETY: the tag says what the statement is, and its list holds its clauses.
    unsafe {
        if (*event.parsetree).type_ != NodeTag::T_AlterTableStmt {
            return Vec::new();
        }
        let clauses = nodes::<AlterTableCmd>((*event.parsetree.cast::<AlterTableStmt>()).cmds);
        let retyping = clauses.filter(|clause| clause.subtype == AT_AlterColumnType);
        retyping.map(|clause| owned(clause.name)).collect()
    }
}

/// A CONCURRENTLY command spans transactions, and ends in one whose every write is its own.
unsafe extern "C-unwind" fn transaction_ends(event: XactEvent::Type, _: *mut std::ffi::c_void) {
    RUNNING.with_borrow_mut(|running| match event {
        XactEvent::XACT_EVENT_COMMIT => running.iter_mut().for_each(|each| each.first_command = 0),
        XactEvent::XACT_EVENT_ABORT => running.clear(),
        _ => {}
    });
}

pub fn register_callback() {
    // SAFETY: the callback calls nothing of Postgres's, and the library is never unloaded.
    unsafe { pg_sys::RegisterXactCallback(Some(transaction_ends), std::ptr::null_mut()) }
}

pub fn command_starts(call: &Call) {
    use pg_sys::CommandTag::{CMDTAG_ALTER_SCHEMA, CMDTAG_ALTER_TYPE, CMDTAG_DROP_TYPE};
    let event = event(call);
    // These change how rows look, or what a table is called, and invalidate no table.
    let indirect = matches!(event.tag, CMDTAG_ALTER_TYPE | CMDTAG_DROP_TYPE | CMDTAG_ALTER_SCHEMA);
    let command = Command {
        statement: event.parsetree as usize,
        first_command: session::command_id(),
        touched: (!indirect).then(FxHashSet::default),
        retyped: retyped_columns(event),
    };
    RUNNING.with_borrow_mut(|running| {
        running.drain(..running.len().saturating_sub(MOST_COMMANDS));
        running.push(command);
    });
}

/// `None` for the command that created the event triggers.
pub fn command_ends(call: &Call) -> Option<Command> {
    let statement = event(call).parsetree as usize;
    RUNNING.with_borrow_mut(|running| {
        let depth = running.iter().rposition(|command| command.statement == statement)?;
        running.drain(depth..).next()
    })
}
