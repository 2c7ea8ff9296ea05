//! The row that is about to be written, with the trigger's edits so far.

use pg::{Column, Field, Row, Value};

pub struct Draft<'a> {
    incoming: Row<'a>,
    pub edits: Vec<Field<'a>>,
}

impl<'a> Draft<'a> {
    pub fn new(incoming: Row<'a>) -> Self {
        Self { incoming, edits: Vec::new() }
    }

    pub fn get(&self, column: &Column) -> Option<Value<'a>> {
        let edit = self.edits.iter().rfind(|(edited, _)| *edited == column);
        edit.map_or_else(|| self.incoming.get(column), |&(_, value)| value)
    }

    pub fn set(&mut self, column: &'a Column, value: Option<Value<'a>>) {
        self.edits.push((column, value));
    }

    /// It compares bytes: clients tell `Bob` from `bob`, and 1.0 from 1.00.
    pub fn changes(&self, old: &Row, column: &Column) -> bool {
        !Value::same_image(old.get(column), self.get(column))
    }
}
