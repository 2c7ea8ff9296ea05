//! A page being filled, and the bounds on its size and on the work that goes into it.

use crate::pg::TextBuffer;
use crate::pg::session::Scratch;
use crate::settings;
use crate::tracking::Table;

/// How many rows and tombstones a call examines without sending them, before it ends the page.
const MOST_SKIPPED: usize = 10_000;
/// From this much wasted work on, an empty poll moves the cursor past it.
const WORTH_PASSING: usize = 1000;

#[derive(Clone, Copy)]
pub enum Op {
    Upsert,
    Delete,
    Reset,
}

impl Op {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upsert => "upsert",
            Self::Delete => "delete",
            Self::Reset => "reset",
        }
    }
}

/// A change's key and data. One that is not written is NULL.
#[derive(Default)]
pub struct Json {
    pub key: TextBuffer,
    pub data: TextBuffer,
}

pub trait Sink {
    fn byte_limit(setting: isize) -> isize {
        setting
    }

    /// It may swap `json` for another.
    fn accept(&mut self, table: &Table, op: Op, json: &mut Json);
}

pub struct Page<'s, S> {
    sink: &'s mut S,
    size: usize,
    rows: usize,
    bytes_left: isize,
    skipped: usize,
    /// Index entries of rows that the snapshot does not see, such as those of an aborted bulk write.
    pub dead_entries: usize,
    json: Json,
    pub scratch: Scratch,
}

impl<'s, S: Sink> Page<'s, S> {
    pub fn new(sink: &'s mut S, size: usize) -> Self {
        let bytes_left = S::byte_limit(settings::MAX_PAGE_BYTES.get() as isize);
        Self {
            sink,
            size,
            rows: 0,
            bytes_left,
            skipped: 0,
            dead_entries: 0,
            json: Json::default(),
            scratch: Scratch::default(),
        }
    }

    /// Whether the page can get past one more change, which is either sent or skipped.
    #[inline]
    pub fn admits(&mut self, sent: bool) -> bool {
        if sent {
            return self.rows < self.size && self.bytes_left >= 0;
        }
        self.skipped += 1;
        self.skipped <= MOST_SKIPPED
    }

    #[inline]
    pub fn add(&mut self, table: &Table, op: Op, write: impl FnOnce(&mut Json)) {
        self.json.key.clear();
        self.json.data.clear();
        self.scratch.run(|| write(&mut self.json));
        self.rows += 1;
        const FRAMING: usize = r#"{"table":"","op":"upsert","key":,"data":},"#.len();
        self.bytes_left -= (FRAMING
            + table.name().len()
            + self.json.key.bytes().len()
            + self.json.data.bytes().len()) as isize;
        self.sink.accept(table, op, &mut self.json);
    }

    pub fn is_worth_a_cursor(&self) -> bool {
        self.rows > 0 || self.skipped + self.dead_entries >= WORTH_PASSING
    }
}
