//! The row that is about to be written, with the trigger's edits so far.

use crate::pg::{Column, Row, Value};

pub struct Draft<'a> {
    incoming: Row<'a>,
    pub edits: Vec<(&'a Column, Option<Value<'a>>)>,
}

impl<'a> Draft<'a> {
    pub fn new(incoming: Row<'a>) -> Self {
        Self { incoming, edits: Vec::new() }
    }

    #[inline]
    pub fn get(&self, column: &Column) -> Option<Value<'a>> {
        let edit = self.edits.iter().rfind(|(edited, _)| edited.number == column.number);
        edit.map_or_else(|| self.incoming.get(column), |&(_, value)| value)
    }

    pub fn set(&mut self, column: &'a Column, value: Option<Value<'a>>) {
        self.edits.push((column, value));
    }

    /// It compares bytes: clients tell `Bob` from `bob`, and 1.0 from 1.00.
    #[inline]
    pub fn differs_from<'c>(
        &self,
        old: &Row,
        columns: impl IntoIterator<Item = &'c Column>,
    ) -> bool {
        columns.into_iter().any(|column| !Value::same_image(old.get(column), self.get(column)))
    }
}
