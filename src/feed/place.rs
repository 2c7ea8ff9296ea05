//! A row's key in a cursor. Under policies it is encrypted, because a page can end at a hidden row.

use chacha20poly1305::aead::Aead;
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use syncfeed_cursor::{DecodeError, PlaceKey};

use crate::error;
use crate::pg::{Row, Value, catch, literal, session};
use crate::tracking::{Layout, Registry};

const NONCE_BYTES: usize = 24;

fn cipher(registry: &Registry) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new_from_slice(&registry.secret)
        .unwrap_or_else(|_| error::mismatched_install())
}

pub fn key_of(row: &Row, layout: &Layout, seal_with: Option<&Registry>) -> PlaceKey {
    let texts: Vec<String> = layout
        .key
        .iter()
        .filter_map(|column| row.get(column))
        .map(|value| literal::print(value).into_owned())
        .collect();
    let Some(registry) = seal_with else { return PlaceKey::Plain(texts) };
    let (nonce, plain) =
        (session::random_bytes::<NONCE_BYTES>(), serde_json::to_vec(&texts).unwrap_or_default());
    let sealed = cipher(registry)
        .encrypt(&nonce.into(), &*plain)
        .unwrap_or_else(|_| error::cursor_too_long());
    PlaceKey::Sealed([&nonce, &*sealed].concat())
}

/// `None` unless there is a text for each column of the key.
pub fn parse_key<'a>(texts: &[String], layout: &Layout) -> Option<Vec<Value<'a>>> {
    let values = texts
        .iter()
        .zip(&layout.key)
        .map(|(text, column)| literal::parse(text, column.ty.without_domain(), -1));
    (texts.len() == layout.key.len()).then(|| values.collect())
}

/// The key comes from a device, so whatever is wrong with it is a damaged cursor.
pub fn values_of<'a>(key: &PlaceKey, layout: &Layout, registry: &Registry) -> Vec<Value<'a>> {
    let texts = match key {
        PlaceKey::Plain(texts) => Some(texts.clone()),
        PlaceKey::Sealed(bytes) => bytes
            .split_first_chunk::<NONCE_BYTES>()
            .and_then(|(nonce, sealed)| cipher(registry).decrypt(nonce.into(), sealed).ok())
            .and_then(|plain| serde_json::from_slice(&plain).ok()),
    };
    match catch(|| parse_key(&texts?, layout)) {
        Ok(Some(values)) => values,
        Err(failure) if !error::is_bad_value(&failure) => failure.raise(),
        _ => error::bad_cursor(DecodeError::Damaged),
    }
}
