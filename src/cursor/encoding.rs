//! A cursor as text: URL-safe base64 of a format byte, the postcard encoding, and a CRC-32 of both.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::{Bookmark, Cursor, Filters, Memberships, RunId};

/// The newest. A cursor is written in the oldest format that can hold it.
pub const FORMAT: u8 = 3;

/// In characters. It leaves room for the most compressible key that fits an index entry.
pub const MAX_LENGTH: usize = 2 * 1024 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecodeError {
    TooLong,
    Damaged,
    UnknownFormat(u8),
}

pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}

/// Turns a format byte and its contents into a cursor's text.
pub fn wrap(mut bytes: Vec<u8>) -> String {
    bytes.extend(checksum(&bytes));
    URL_SAFE_NO_PAD.encode(bytes)
}

/// The format byte and contents of a cursor whose checksum holds.
pub fn unwrap(text: &str) -> Result<Vec<u8>, DecodeError> {
    if text.len() > MAX_LENGTH {
        return Err(DecodeError::TooLong);
    }
    let mut bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| DecodeError::Damaged)?;
    let (signed, _) = bytes
        .split_last_chunk()
        .filter(|(signed, sum)| checksum(signed) == **sum)
        .ok_or(DecodeError::Damaged)?;
    bytes.truncate(signed.len());
    Ok(bytes)
}

/// What later formats have in front of format 1's contents. Format 2 has only the run.
type Front = (Option<RunId>, Bookmark, Memberships, Filters);

fn take_front(format: u8, bytes: &[u8]) -> Result<(Front, &[u8]), DecodeError> {
    let only_run = |run| (run, Bookmark::default(), Memberships::default(), Filters::default());
    let taken = match format {
        1 => Some((only_run(None), bytes)),
        2 => bytes.split_first_chunk().map(|(run, rest)| (only_run(Some(*run)), rest)),
        3 => postcard::take_from_bytes(bytes).ok(),
        _ => return Err(DecodeError::UnknownFormat(format)),
    };
    taken.ok_or(DecodeError::Damaged)
}

impl Cursor {
    pub fn format(&self) -> u8 {
        let is_shared =
            !self.memberships.all().is_empty() || self.bookmark() != Bookmark::default();
        match self.origin.run {
            _ if is_shared || !self.filters.is_empty() => 3,
            Some(_) => 2,
            None => 1,
        }
    }

    fn bookmark(&self) -> Bookmark {
        self.round.as_ref().map(|round| round.bookmark).unwrap_or_default()
    }

    /// `None` past `MAX_LENGTH`.
    pub fn encode(&self) -> Option<String> {
        let mut bytes = Vec::with_capacity(128);
        bytes.push(self.format());
        if self.format() == 3 {
            let front = (self.origin.run, self.bookmark(), &self.memberships, &self.filters);
            bytes = postcard::to_extend(&front, bytes).ok()?;
        } else {
            bytes.extend(self.origin.run.iter().flatten());
        }
        let text = wrap(postcard::to_extend(self, bytes).ok()?);
        (text.len() <= MAX_LENGTH).then_some(text)
    }

    pub fn decode(text: &str) -> Result<Self, DecodeError> {
        let signed = unwrap(text)?;
        let (&format, rest) = signed.split_first().ok_or(DecodeError::Damaged)?;
        let ((run, bookmark, memberships, filters), contents) = take_front(format, rest)?;
        let mut cursor = match postcard::take_from_bytes::<Self>(contents) {
            Ok((cursor, [])) if cursor.is_well_formed() => cursor,
            _ => return Err(DecodeError::Damaged),
        };
        (cursor.origin.run, cursor.memberships, cursor.filters) = (run, memberships, filters);
        cursor.round.iter_mut().for_each(|round| round.bookmark = bookmark);
        Ok(cursor)
    }

    fn is_well_formed(&self) -> bool {
        self.from.is_well_formed()
            && self.round.as_ref().is_none_or(|round| round.to.is_well_formed())
    }
}

/// An ascending list as the steps between its items: a byte each for neighbouring ids, and a list
/// that is out of order cannot be written down.
pub(crate) mod ascending {
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub fn serialize<T: Copy + Into<i128>, S: Serializer>(
        items: &[T],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let mut previous = -1i128;
        let steps = items.iter().map(|&item| {
            let item: i128 = item.into();
            u64::try_from(item - std::mem::replace(&mut previous, item) - 1)
        });
        serializer.collect_seq(steps.collect::<Result<Vec<_>, _>>().map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, T: TryFrom<i128>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<T>, D::Error> {
        let mut item = -1i128;
        let items = Vec::<u64>::deserialize(deserializer)?.into_iter().map(|step| {
            item += i128::from(step) + 1;
            T::try_from(item).map_err(|_| de::Error::custom("id out of range"))
        });
        items.collect()
    }
}
