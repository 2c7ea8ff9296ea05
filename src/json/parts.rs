//! Takes a device's JSON apart, one level at a time. Each part may be as large as the whole.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use pg::{heap, session};
use serde::de::{Deserializer as _, MapAccess, SeqAccess, Visitor};
use serde_json::Deserializer;
use serde_json::de::StrRead;
use serde_json::value::RawValue;

pub type Object<'j> = BTreeMap<Cow<'j, str>, &'j RawValue>;

/// `None` unless it is a string.
pub fn string(json: &RawValue) -> Option<Cow<'_, str>> {
    unquoted(json.get())
}

/// The same for its text. It is also `None` for half of a surrogate pair.
pub fn unquoted(raw: &str) -> Option<Cow<'_, str>> {
    if !raw.contains('\\') {
        return raw.strip_prefix('"')?.strip_suffix('"').map(Cow::Borrowed);
    }
    // serde unescapes into a buffer that grows by doubling, and then copies that.
    heap::require_room(raw.len() * 3);
    raw.starts_with('"').then(|| serde_json::from_str(raw).ok().map(Cow::Owned))?
}

/// `None` unless it is an array.
pub fn items(json: &str) -> Option<Vec<&RawValue>> {
    counted_items(json, |_| ())
}

/// The same, but `check` hears how many items there are so far, before each is kept.
pub fn counted_items(json: &str, check: fn(usize)) -> Option<Vec<&RawValue>> {
    starting_with('[', json)?.deserialize_seq(Items(check)).ok()
}

/// `None` unless it is an object. Of two members with one name, the later counts.
pub fn object(json: &str) -> Option<Object<'_>> {
    let mut members = Object::new();
    each_member(json, |name, value| _ = members.insert(name, value))?;
    Some(members)
}

/// The same, but it keeps none of them.
pub fn each_member<'j>(json: &'j str, visit: impl FnMut(Cow<'j, str>, &'j RawValue)) -> Option<()> {
    starting_with('{', json)?.deserialize_map(Members(visit)).ok()?
}

/// serde would copy a string that came in the place of an array or an object into its error.
fn starting_with(bracket: char, json: &str) -> Option<Deserializer<StrRead<'_>>> {
    json.trim_start().starts_with(bracket).then(|| Deserializer::from_str(json))
}

struct Items(fn(usize));

impl<'j> Visitor<'j> for Items {
    type Value = Vec<&'j RawValue>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'j>>(self, mut array: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = array.next_element()? {
            session::check_interrupts();
            self.0(items.len() + 1);
            heap::push(&mut items, item);
        }
        Ok(items)
    }
}

struct Members<F>(F);

impl<'j, F: FnMut(Cow<'j, str>, &'j RawValue)> Visitor<'j> for Members<F> {
    type Value = Option<()>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut object: A) -> Result<Self::Value, A::Error> {
        while let Some((name, value)) = object.next_entry()? {
            session::check_interrupts();
            let Some(name) = string(name) else { return Ok(None) };
            self.0(name, value);
        }
        Ok(Some(()))
    }
}
