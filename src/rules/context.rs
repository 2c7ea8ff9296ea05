//! What a push or a rewind tells the trigger about the one statement that it runs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use pg::{Column, Oid, finally, trigger_depth};

use crate::model::Table;

#[derive(Clone)]
pub enum WriteContext {
    Push(Rc<Intent>),
    /// The statement may lower a watermark.
    Rewind,
}

/// An UPDATE alone cannot say that a clock is absent rather than unchanged.
pub struct Intent {
    pub table: Rc<Table>,
    /// The numbers of that table's columns that the change has, whether or not it alters them.
    pub columns: Vec<i16>,
    /// The push has judged a delete by itself.
    pub unconditional: bool,
    /// The trigger's answer, if the write came as far as that.
    pub verdict: Cell<Option<Verdict>>,
}

impl Intent {
    /// The column may be a partition's.
    pub(super) fn has(&self, column: &Column) -> bool {
        self.table.layout.named(&column.name).is_some_and(|own| self.columns.contains(&own.number))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Whole,
    /// Some of what the push would alter lost to stored values.
    Part,
    /// All of it did. The row is left alone.
    Lost,
    /// The application's triggers have made the row what it was. It is left alone.
    Unchanged,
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
