//! A row's key in a cursor. It is encrypted where a page can end at a row that the user may not see:
//! under policies, or at a dead index entry.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use pg::{Memory, Value, catch, heap, literal, session};
use syncfeed_cursor::{DecodeError, MAX_LENGTH, PlaceKey};

use super::view::View;
use crate::error;
use crate::model::Layout;

const NONCE_BYTES: usize = 24;

fn cipher(view: &View) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new_from_slice(&view.registry.secret).unwrap_or_else(|_| error::no_secret())
}

pub fn key_of(view: &View, key: Vec<Value>, must_seal: bool) -> PlaceKey {
    let texts: Vec<String> = key.into_iter().map(literal::to_string).collect();
    let length: usize = texts.iter().map(String::len).sum();
    if length > MAX_LENGTH {
        error::cursor_too_long();
    }
    // It is escaped, sealed and encoded, each time into a copy.
    heap::require_room(length * 32);
    if !must_seal {
        return PlaceKey::Plain(texts);
    }
    let nonce = session::random_bytes::<NONCE_BYTES>();
    let plain = serde_json::to_vec(&texts).unwrap_or_default();
    let sealed = cipher(view).encrypt(&nonce.into(), &*plain);
    let sealed = sealed.unwrap_or_else(|_| error::cursor_too_long());
    PlaceKey::Sealed([&nonce, &*sealed].concat())
}

/// `None` unless there is a text for each column of the key.
pub fn parse_key<'m>(memory: Memory<'m>, texts: &[String], of: &Layout) -> Option<Vec<Value<'m>>> {
    let types = of.key.iter().map(|column| column.ty.without_domain());
    let values = texts.iter().zip(types).map(|(text, ty)| literal::parse(memory, text, ty, -1));
    (texts.len() == of.key.len()).then(|| values.collect())
}

/// The key comes from a device, so whatever is wrong with it is a damaged cursor.
pub fn values_of<'a>(view: &View<'a>, key: &PlaceKey, layout: &Layout) -> Vec<Value<'a>> {
    let texts = match key {
        PlaceKey::Plain(texts) => Some(texts.clone()),
        PlaceKey::Sealed(bytes) => bytes
            .split_first_chunk::<NONCE_BYTES>()
            .and_then(|(nonce, sealed)| cipher(view).decrypt(nonce.into(), sealed).ok())
            .and_then(|plain| serde_json::from_slice(&plain).ok()),
    };
    match catch(|| parse_key(view.user.memory, &texts?, layout)) {
        Ok(Some(values)) => values,
        Err(failure) if !error::is_bad_value(&failure) => failure.raise(),
        _ => error::bad_cursor(DecodeError::Damaged),
    }
}
