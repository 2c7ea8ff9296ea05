//! The `changes` argument: an array of changes, or an object that has one. It may come straight from a
//! device.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::error::{self, clip};
use crate::json::{self, Dates};

const MOST_CHANGES: usize = 10_000;
const LONGEST_DEVICE: usize = 200;

/// Which push of which device this is.
pub struct Number<'r> {
    pub device: Cow<'r, str>,
    pub sequence: i64,
}

pub struct Request<'r> {
    /// The array of changes, and its items.
    pub text: &'r str,
    pub items: Vec<&'r RawValue>,
    pub number: Option<Number<'r>>,
    pub is_atomic: bool,
    pub wants_rows: bool,
    /// The array form takes what release 0.1.0 took, less what that misread.
    pub is_strict: bool,
}

impl<'r> Request<'r> {
    pub fn parse(text: &'r str) -> Self {
        if !text.trim_start().starts_with('{') {
            return Self::of_array(text);
        }
        let [changes, device, sequence, atomic, rows] = members(text);
        let changes = changes.unwrap_or_else(|| error::malformed_push("\"changes\" is missing"));
        let number = match (device, sequence) {
            (Some(device), Some(sequence)) => Some(Number::parse(device, sequence)),
            (None, None) => None,
            _ => error::malformed_push("\"device\" and \"sequence\" must come together"),
        };
        let (is_atomic, wants_rows) = (flag(atomic, "atomic"), flag(rows, "rows"));
        Self { number, is_atomic, wants_rows, is_strict: true, ..Self::of_array(changes.get()) }
    }

    fn of_array(text: &'r str) -> Self {
        let require_within_limit = |count| {
            if count > MOST_CHANGES {
                error::too_many_changes(MOST_CHANGES);
            }
        };
        let items = json::counted_items(text, require_within_limit)
            .unwrap_or_else(|| error::malformed_push("changes must be a JSON array"));
        Self { text, items, number: None, is_atomic: true, wants_rows: true, is_strict: false }
    }

    pub fn dates(&self) -> Dates {
        if self.is_strict { Dates::Iso } else { Dates::Unambiguous }
    }
}

/// A member that is null counts as absent. One that comes twice could be half of a queue.
fn members(object: &str) -> [Option<&RawValue>; 5] {
    const NAMES: [&str; 5] = ["changes", "device", "sequence", "atomic", "rows"];
    let mut found = [None; NAMES.len()];
    let refuse = |name: &str, problem| -> ! {
        error::malformed_push(&format!("the push has {problem} member \"{}\"", clip(name)))
    };
    let keep = |name: Cow<str>, value| match NAMES.iter().position(|known| *known == name) {
        Some(place) if found[place].replace(value).is_none() => {}
        Some(_) => refuse(&name, "a second"),
        None => refuse(&name, "an unknown"),
    };
    json::each_member(object, keep)
        .unwrap_or_else(|| error::malformed_push("the push has a member whose name is no text"));
    found.map(|value| value.filter(|value: &&RawValue| value.get() != "null"))
}

fn wrong_form(name: &str, form: &str) -> ! {
    error::malformed_push(&format!("\"{name}\" must be {form}"))
}

/// It is true if absent.
fn flag(value: Option<&RawValue>, name: &str) -> bool {
    value.is_none_or(|it| it.get().parse().unwrap_or_else(|_| wrong_form(name, "true or false")))
}

impl<'r> Number<'r> {
    fn parse(device: &'r RawValue, sequence: &RawValue) -> Self {
        let is_a_name = |name: &Cow<str>| {
            (1..=LONGEST_DEVICE).contains(&name.chars().count()) && !name.contains('\0')
        };
        let refuse_device =
            || wrong_form("device", &format!("a string of 1 to {LONGEST_DEVICE} characters"));
        let sequence = json::whole_number(sequence.get()).filter(|&number| number >= 0);
        Self {
            device: json::string(device).filter(is_a_name).unwrap_or_else(refuse_device),
            sequence: sequence
                .unwrap_or_else(|| wrong_form("sequence", "a whole number from 0 to 2^63 - 1")),
        }
    }
}
