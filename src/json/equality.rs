//! Whether two JSON texts say the same. A device parses what it gets and writes it again, with other
//! blanks, other escapes and its members in another order.

use std::iter::zip;

use pg::heap;
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::numbers::Decimal;
use super::parts::{items, object, unquoted};
use super::tokens::{Token, Tokens};

/// Each level reads all that is inside it once more. Deeper ones must be spelled alike.
const MOST_LEVELS: usize = 64;

/// Numbers are compared by value, as in jsonb.
pub fn are_equal(left: &str, right: &str) -> bool {
    are_equal_within(MOST_LEVELS, left, right)
}

fn are_equal_within(levels: usize, left: &str, right: &str) -> bool {
    let [left, right] = [left, right].map(str::trim_ascii);
    let inner = |(left, right): (&RawValue, &RawValue)| {
        are_equal_within(levels - 1, left.get(), right.get())
    };
    match (left.bytes().next(), right.bytes().next()) {
        _ if left == right => true,
        (Some(b'"'), Some(b'"')) => both(left, right, unquoted).is_some_and(|(l, r)| l == r),
        (Some(b'['), Some(b'[')) if levels > 0 => both(left, right, items)
            .is_some_and(|(l, r)| l.len() == r.len() && zip(l, r).all(inner)),
        (Some(b'{'), Some(b'{')) if levels > 0 => {
            both(left, right, object).is_some_and(|(l, r)| {
                l.keys().eq(r.keys()) && zip(l.into_values(), r.into_values()).all(inner)
            })
        }
        _ if let Some((l, r)) = both(left, right, |it| it.parse::<i64>().ok()) => l == r,
        _ => both(left, right, Decimal::parse).is_some_and(|(l, r)| l == r),
    }
}

fn both<'j, T>(left: &'j str, right: &'j str, read: fn(&'j str) -> Option<T>) -> Option<(T, T)> {
    Some((read(left)?, read(right)?))
}

/// An object or an array that is being hashed. The whole text counts as an array of one item.
#[derive(Default)]
struct Level {
    is_object: bool,
    hash: u64,
    /// The hash of a member's name, until its value is complete.
    name: Option<u64>,
}

impl Level {
    /// Members are summed, so that their order does not count.
    #[inline]
    fn add(&mut self, bytes: &[u8], kind: u64) {
        let hash = |seed: u64| xxh3_64_with_seed(bytes, seed.wrapping_add(kind));
        match self.name.take() {
            Some(name) => self.hash = self.hash.wrapping_add(hash(name)),
            None if self.is_object => self.name = Some(hash(0)),
            None => self.hash = hash(self.hash),
        }
    }
}

/// A hash that is blind to blanks, escapes and the order of members. It is stored, so it must not change.
/// It is not keyed, since whoever makes two collide only loses a push of her own.
pub fn fingerprint(json: &str) -> i64 {
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for token in Tokens::of(json) {
        match token {
            Token::Word(word) => level.add(word.as_bytes(), 1),
            Token::String { raw, has_escape: false } => {
                level.add(&raw.as_bytes()[1..raw.len() - 1], 2)
            }
            Token::String { raw, .. } => {
                level.add(unquoted(raw).unwrap_or(raw.into()).as_bytes(), 2)
            }
            Token::Open { is_object } => {
                let inner = Level { is_object, ..Level::default() };
                heap::push(&mut outer, std::mem::replace(&mut level, inner));
            }
            Token::Close => {
                let inner = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                level.add(&inner.hash.to_le_bytes(), 3 + u64::from(inner.is_object));
            }
        }
    }
    level.hash as i64
}
