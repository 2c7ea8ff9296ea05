//! The type `json` takes text on which Postgres's own operators and its cast to jsonb then fail. One such
//! value in a row makes them fail on every page that has the row, for all of its readers.

use pg::{Scratch, Type, literal};

use super::parts::unquoted;
use super::tokens::{Token, Tokens};
use crate::error;

/// Postgres reads JSON by recursion, and a page wraps a value in further levels.
const MOST_LEVELS: usize = 1000;

pub fn require(json: &str) {
    let mut levels = 0_usize;
    for token in Tokens::of(json) {
        match token {
            Token::Open { .. } if levels == MOST_LEVELS => error::json_too_deep(MOST_LEVELS),
            Token::Open { .. } => levels += 1,
            Token::Close => levels = levels.saturating_sub(1),
            Token::String { raw, has_escape: true } => match unquoted(raw) {
                None => error::half_surrogate_pair(),
                Some(text) if text.contains('\0') => error::nul_in_text(),
                Some(_) => {}
            },
            Token::Word(word) => require_modest(word),
            Token::String { .. } => {}
        }
    }
}

/// For `jsonb`, which refuses the rest by itself.
pub fn require_modest_numbers(json: &str) {
    for token in Tokens::of(json) {
        if let Token::Word(word) = token {
            require_modest(word);
        }
    }
}

/// Postgres writes a number out in full, so `1e100000` would take 100 kB in every page. Any that a float
/// can hold is fine.
pub fn require_modest(number: &str) {
    let exponent = number.split_once(['e', 'E']).map(|(_, exponent)| exponent.trim());
    let digits =
        exponent.unwrap_or_default().trim_start_matches(['+', '-']).trim_start_matches('0');
    if digits.len() > 3 && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        error::exponent_too_large(&error::clip(number));
    } else if number.len() > 1000 {
        Scratch::once(|memory| _ = literal::parse(memory, number, Type::NUMERIC, -1));
    }
}
