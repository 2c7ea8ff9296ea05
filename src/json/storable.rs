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
            Token::Word(word) if may_overflow(word) => {
                Scratch::once(|memory| _ = literal::parse(memory, word, Type::NUMERIC, -1));
            }
            _ => {}
        }
    }
}

fn may_overflow(word: &str) -> bool {
    word.len() > 1000 || word.split_once(['e', 'E']).is_some_and(|(_, exponent)| exponent.len() > 3)
}
