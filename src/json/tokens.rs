//! The tokens of valid JSON, in one pass and with no memory, however deeply it nests.

use pg::session;

pub enum Token<'j> {
    /// Of an object or an array.
    Open {
        is_object: bool,
    },
    Close,
    /// With its quotes.
    String {
        raw: &'j str,
        has_escape: bool,
    },
    /// A number, true, false or null.
    Word(&'j str),
}

pub struct Tokens<'j> {
    json: &'j str,
    at: usize,
    next_check: usize,
}

impl<'j> Tokens<'j> {
    pub fn of(json: &'j str) -> Self {
        Self { json, at: 0, next_check: 0 }
    }

    #[inline]
    fn string(&mut self, start: usize) -> Option<Token<'j>> {
        let (bytes, mut has_escape) = (self.json.as_bytes(), false);
        loop {
            self.at += memchr::memchr2(b'"', b'\\', bytes.get(self.at..)?)? + 1;
            if bytes[self.at - 1] == b'"' {
                return Some(Token::String { raw: self.json.get(start..self.at)?, has_escape });
            }
            (self.at, has_escape) = (self.at + 1, true);
        }
    }

    #[inline]
    fn word(&mut self, start: usize) -> Option<Token<'j>> {
        let ends = |byte: &u8| *byte <= b' ' || matches!(byte, b',' | b']' | b'}');
        let rest = self.json.as_bytes().get(self.at..)?;
        self.at += rest.iter().position(ends).unwrap_or(rest.len());
        self.json.get(start..self.at).map(Token::Word)
    }
}

impl<'j> Iterator for Tokens<'j> {
    type Item = Token<'j>;

    #[inline]
    fn next(&mut self) -> Option<Token<'j>> {
        if self.at >= self.next_check {
            session::check_interrupts();
            self.next_check = self.at + (64 << 10);
        }
        loop {
            let (start, byte) = (self.at, *self.json.as_bytes().get(self.at)?);
            self.at += 1;
            return match byte {
                b',' | b':' | ..=b' ' => continue,
                b'{' | b'[' => Some(Token::Open { is_object: byte == b'{' }),
                b'}' | b']' => Some(Token::Close),
                b'"' => self.string(start),
                _ => self.word(start),
            };
        }
    }
}
