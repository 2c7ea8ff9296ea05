//! A page as the rows of `sync_changes_since`, or as the document of `sync_pull`.

use pg::{Buffer, Memory, ResultSet, TextBuffer, Value, json};

use super::page::{Ending, Json, Op, Sink};
use crate::model::Table;

/// It holds one row back, because only the last has the cursor.
pub struct Rows<'call> {
    result: ResultSet<'call>,
    table: TextBuffer,
    op: TextBuffer,
    held: Json,
}

impl<'call> Rows<'call> {
    pub fn new(result: ResultSet<'call>) -> Self {
        let (table, op, held) = Default::default();
        Self { result, table, op, held }
    }

    fn is_holding(&self) -> bool {
        !self.op.bytes().is_empty()
    }

    fn release(&mut self, cursor: Option<Value>, has_more: bool) {
        let Self { result, table, op, held } = self;
        let (key, data, more) = (held.key.as_json(), held.data.as_json(), Value::bool(has_more));
        result.push([table.as_text(), op.as_text(), key, data, cursor, Some(more)]);
    }

    pub fn finish(mut self, memory: Memory, ending: &Ending) {
        if let Some(cursor) = &ending.cursor {
            if !self.is_holding() {
                self.op.set("progress");
            }
            self.release(Some(Value::text(memory, cursor)), ending.has_more);
        }
    }
}

impl Sink for Rows<'_> {
    fn accept(&mut self, table: &Table, op: Op, json: &mut Json) {
        if self.is_holding() {
            self.release(None, true);
        }
        self.table.set(table.name());
        self.op.set(op.name());
        std::mem::swap(&mut self.held, json);
    }

    fn clear(&mut self) {
        self.result.clear();
        self.op.clear();
        self.table.clear();
        self.held = Json::default();
    }
}

pub struct Document(Buffer);

impl Document {
    pub fn new() -> Self {
        let mut text = Buffer::with_capacity(256);
        text.extend(b"{\"changes\":[");
        Self(text)
    }

    pub fn finish(mut self, cursor: &str, has_more: bool) -> Buffer {
        self.0.extend(b"],\"cursor\":");
        json::write_string(&mut self.0, cursor.as_bytes());
        self.0.extend(b",\"has_more\":");
        self.0.extend(if has_more { "true}" } else { "false}" });
        self.0
    }
}

impl Sink for Document {
    /// Postgres holds three copies of a document while it sends it, and those must leave some room
    /// within three times the setting.
    fn byte_limit(&self, setting: isize) -> isize {
        setting - setting / 16
    }

    fn accept(&mut self, table: &Table, op: Op, json: &mut Json) {
        let out = &mut self.0;
        if !out.ends_with(b"[") {
            out.push(b',');
        }
        out.extend(b"{\"table\":");
        json::write_string(out, table.name().as_bytes());
        out.extend(b",\"op\":\"");
        out.extend(op.name());
        let (key, data) = (json.key.bytes(), json.data.bytes());
        for (label, value) in [(b"\",\"key\":".as_slice(), key), (b",\"data\":", data)] {
            out.extend(label);
            out.extend(if value.is_empty() { b"null" } else { value });
        }
        out.push(b'}');
    }

    fn clear(&mut self) {
        *self = Self::new();
    }
}
