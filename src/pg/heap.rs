//! Whatever can be large on Rust's heap asks first, through these functions, and gets an error if there
//! is no room. `allocator` looks after the rest.

use std::borrow::Cow;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{allocator, error};

/// The allocator's reserve covers many requests of this size.
const SMALL: usize = 64 << 10;

/// Raises if the allocator has spent its reserve.
#[inline]
pub(crate) fn require_reserve() {
    if !allocator::has_reserve() {
        error::out_of_memory(allocator::RESERVE_BYTES);
    }
}

/// `Vec::reserve`, with an error if there is no room.
pub fn reserve<T>(items: &mut Vec<T>, more: usize) {
    if !allocator::try_reserve(items, more) {
        allocator::release_reserve();
        error::out_of_memory(items.len().saturating_add(more).saturating_mul(size_of::<T>()));
    }
}

pub fn push<T>(items: &mut Vec<T>, item: T) {
    require_reserve();
    if items.len() == items.capacity() {
        reserve(items, 1);
    }
    items.push(item);
}

/// `HashSet::insert`, with an error if there is no room.
pub fn insert<T: Eq + Hash>(items: &mut FxHashSet<T>, item: T) -> bool {
    if items.len() == items.capacity() {
        // It doubles, and is never full.
        require_room(items.len() * (size_of::<T>() + 1) * 3);
    }
    items.insert(item)
}

/// `HashMap::insert`, with an error if there is no room.
pub fn put<K: Eq + Hash, V>(items: &mut FxHashMap<K, V>, key: K, value: V) {
    if items.len() == items.capacity() {
        require_room(items.len() * (size_of::<(K, V)>() + 1) * 3);
    }
    items.insert(key, value);
}

pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let (items, mut all) = (items.into_iter(), Vec::new());
    reserve(&mut all, items.size_hint().0);
    items.for_each(|item| push(&mut all, item));
    all
}

/// Raises unless this much can be had. It goes before a step that cannot ask for itself.
#[inline]
pub fn require_room(bytes: usize) {
    if bytes > SMALL {
        let mut trial = Vec::<u8>::new();
        reserve(&mut trial, bytes);
        std::hint::black_box(trial);
    }
}

/// `Cow::into_owned`, with an error if there is no room.
pub fn owned(text: Cow<str>) -> String {
    if let Cow::Borrowed(text) = text {
        require_room(text.len());
    }
    text.into_owned()
}

/// `String::from_utf8_lossy`, with an error if there is no room.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        // A replacement takes three bytes, in a string that grows by doubling.
        require_room(bytes.len() * 6);
        String::from_utf8_lossy(bytes)
    })
}

/// Has the connection keep the memory of one page for the next, which would otherwise fault it all in again.
///
/// glibc holds on to up to twice the size of the largest block that a process has freed, so this is what any
/// query with such a block would do. An operator's own `MALLOC_TRIM_THRESHOLD_` still takes precedence.
pub fn keep_freed_memory() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let mut block = Vec::<u8>::new();
        allocator::try_reserve(&mut block, 8 << 20);
        std::hint::black_box(block);
    });
}
