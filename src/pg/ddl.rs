//! Which relations a DDL command touched, learnt from the invalidations that it sent.

use std::cell::RefCell;

use pgrx::pg_sys::{self, EventTriggerData, NodeTag, Oid, XactEvent};
use rustc_hash::FxHashSet;

use crate::alter::Statement;
use crate::raw::node_as;
use crate::{Call, Predicate, allocator, error, session};

pub struct Meaning {
    pub predicate: Predicate,
    /// Of its functions.
    pub definitions: Vec<String>,
}

pub struct Command {
    /// The address of its parse tree.
    tree: usize,
    /// The command id at its start. A snapshot from before it shows the old catalog.
    pub first_command: u32,
    /// `None` if it may have touched any relation.
    pub touched: Option<FxHashSet<Oid>>,
    pub statement: Statement,
    /// What some predicates meant before it.
    pub predicates: Vec<Meaning>,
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

/// A CONCURRENTLY command spans transactions, and ends in one whose every write is its own.
unsafe extern "C-unwind" fn transaction_ends(event: XactEvent::Type, _: *mut std::ffi::c_void) {
    if allocator::is_exiting() {
        return;
    }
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

/// Whether it can rename, drop or redefine a function, an operator, a cast, a type or a collation.
fn may_change_meanings(tree: *const pg_sys::Node) -> bool {
    use NodeTag::*;
    use pg_sys::ObjectType::{
        OBJECT_INDEX, OBJECT_TABLE, OBJECT_TRIGGER, OBJECT_TYPE, OBJECT_VIEW,
    };
    // SAFETY: an event trigger is given the command's parse tree, and each struct is that of its tag.
    unsafe {
        match (*tree).type_ {
            T_DropStmt => {
                let drop = &*tree.cast::<pg_sys::DropStmt>();
                let is_everyday = [OBJECT_TABLE, OBJECT_INDEX, OBJECT_VIEW, OBJECT_TRIGGER]
                    .contains(&drop.removeType);
                !is_everyday || drop.behavior == pg_sys::DropBehavior::DROP_CASCADE
            }
            T_AlterTableStmt => (*tree.cast::<pg_sys::AlterTableStmt>()).objtype == OBJECT_TYPE,
            T_AlterEnumStmt => !(*tree.cast::<pg_sys::AlterEnumStmt>()).oldVal.is_null(),
            T_RenameStmt | T_AlterObjectSchemaStmt | T_DropOwnedStmt => true,
            T_CreateFunctionStmt | T_AlterFunctionStmt | T_CreateCastStmt => true,
            _ => false,
        }
    }
}

/// A publication of all tables invalidates every relation, and alters none.
fn is_about_publication(tree: *const pg_sys::Node) -> bool {
    // SAFETY: an event trigger is given the command's parse tree, and the struct is that of its tag.
    unsafe {
        let drop = node_as::<pg_sys::DropStmt>(tree, NodeTag::T_DropStmt);
        matches!((*tree).type_, NodeTag::T_CreatePublicationStmt | NodeTag::T_AlterPublicationStmt)
            || drop.is_some_and(|drop| drop.removeType == pg_sys::ObjectType::OBJECT_PUBLICATION)
    }
}

/// `predicates` are read only for a command that could change what they mean.
pub fn command_starts(call: &Call, predicates: impl FnOnce() -> Vec<Meaning>) {
    if is_about_publication(event(call).parsetree) {
        return;
    }
    let command = Command {
        predicates: may_change_meanings(event(call).parsetree).then(predicates).unwrap_or_default(),
        tree: event(call).parsetree as usize,
        first_command: session::command_id(),
        touched: Some(FxHashSet::default()),
        statement: Statement::default(),
    };
    RUNNING.with_borrow_mut(|running| {
        running.drain(..running.len().saturating_sub(MOST_COMMANDS));
        running.push(command);
    });
}

/// `None` for one that can alter no table, and for the command that created the event triggers.
pub fn command_ends(call: &Call) -> Option<Command> {
    let tree = event(call).parsetree;
    let command = RUNNING.with_borrow_mut(|running| {
        let depth = running.iter().rposition(|command| command.tree == tree as usize)?;
        running.drain(depth..).next()
    })?;
    // SAFETY: it is the tree of the command that has just been run.
    Some(Command { statement: unsafe { Statement::read(tree) }, ..command })
}
