//! What a push or a rewind tells the trigger about the one statement that it runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pg::{Oid, finally, trigger_depth};

#[derive(Clone)]
pub enum WriteContext {
    Push(Rc<Intent>),
    /// The statement may lower a watermark.
    Rewind,
}

/// An UPDATE alone cannot say that a clock is absent rather than unchanged.
pub struct Intent {
    /// The columns that the change has.
    pub columns: Vec<String>,
    /// A delete with no clock wins over any.
    pub unconditional: bool,
    /// The trigger's answer.
    pub verdict: Cell<Verdict>,
}

#[derive(Default, Clone, Copy)]
pub struct Verdict {
    pub rejected_some: bool,
    pub changed_some: bool,
}

/// A table and a trigger depth. The application's own triggers write at greater ones.
type Addressee = (Oid, i32);

thread_local! {
    static CURRENT: RefCell<Option<(Addressee, WriteContext)>> = const { RefCell::new(None) };
}

impl WriteContext {
    pub fn around<T>(self, table: Oid, statement: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(Some(((table, trigger_depth() + 1), self)));
        finally(statement, || CURRENT.set(outer))
    }

    /// That of the statement for which a trigger on this table is firing.
    pub(super) fn current(table: Oid) -> Option<Self> {
        let (addressee, context) = CURRENT.with_borrow(Clone::clone)?;
        (addressee == (table, trigger_depth())).then_some(context)
    }
}
