//! A page being filled, and the bounds on its size and on the work that goes into it.

use pg::{Memory, Scratch, TextBuffer, heap};

use crate::model::Table;
use crate::settings;

/// How many rows, tombstones and dead index entries a call examines without sending them, before it ends the page.
const MOST_SKIPPED: usize = 10_000;
/// From this much wasted work on, an empty poll moves the cursor past it.
const WORTH_PASSING: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Op {
    Upsert,
    Delete,
    Reset,
    Retain,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upsert => "upsert",
            Self::Delete => "delete",
            Self::Reset => "reset",
            Self::Retain => "retain",
        }
    }
}

/// A change's key and data. One that is not written is NULL.
#[derive(Default)]
pub struct Json {
    pub key: TextBuffer,
    pub data: TextBuffer,
}

/// How a page ends. With no cursor, there is nothing new and the client keeps its own.
pub struct Ending {
    pub cursor: Option<String>,
    pub has_more: bool,
}

pub trait Sink {
    fn byte_limit(&self, setting: isize) -> isize {
        setting
    }

    /// It may swap `json` for another.
    fn accept(&mut self, table: &Table, op: Op, json: &mut Json);

    /// Forgets all that it has accepted.
    fn clear(&mut self);
}

pub struct Page<'s> {
    sink: &'s mut dyn Sink,
    size: usize,
    rows: usize,
    bytes_left: isize,
    skipped: usize,
    json: Json,
    pub scratch: Scratch<'s>,
}

impl<'s> Page<'s> {
    pub fn new(memory: Memory<'s>, sink: &'s mut dyn Sink, size: usize) -> Self {
        let bytes_left = sink.byte_limit(settings::MAX_PAGE_BYTES.get() as isize);
        heap::keep_freed_memory();
        let (json, scratch) = (Json::default(), Scratch::new(memory));
        Self { sink, size, rows: 0, bytes_left, skipped: 0, json, scratch }
    }

    pub fn has_room(&self) -> bool {
        self.rows < self.size && self.bytes_left >= 0
    }

    /// Whether the call can afford to pass over one more row, tombstone or dead entry.
    pub fn may_skip(&mut self) -> bool {
        self.skipped += 1;
        self.skipped <= MOST_SKIPPED
    }

    pub fn add(&mut self, table: &Table, op: Op, write: impl FnOnce(Memory, &mut Json)) {
        self.json.key.clear();
        self.json.data.clear();
        self.scratch.run(|memory| write(memory, &mut self.json));
        self.rows += 1;
        const FRAMING: usize = r#"{"table":"","op":"upsert","key":,"data":},"#.len();
        let written = self.json.key.bytes().len() + self.json.data.bytes().len();
        self.bytes_left -= (FRAMING + table.name().len() + written) as isize;
        self.sink.accept(table, op, &mut self.json);
    }

    pub fn is_worth_a_cursor(&self) -> bool {
        self.rows > 0 || self.skipped >= WORTH_PASSING
    }
}
