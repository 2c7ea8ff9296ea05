//! Dates and times as text. Postgres reads many forms, and some of them not as they were meant.

use pg::{Kind, Type};

use crate::error::{self, clip};

/// Which texts are taken for a date or a time.
#[derive(Clone, Copy, PartialEq)]
pub enum Dates {
    /// Those of ISO 8601, and whatever the feed gives.
    Iso,
    /// All that Postgres reads, less those that it may misread.
    Unambiguous,
}

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// How a value of this type is written in ISO 8601. `None` if it is no date or time.
pub fn example(ty: Type) -> Option<&'static str> {
    match ty.kind() {
        Kind::Date => Some("2024-12-31"),
        Kind::Timestamp | Kind::Timestamptz => Some("2024-12-31T10:00:00+02:00"),
        Kind::Other if ty.is_time_of_day() => Some("10:00:00"),
        _ => None,
    }
}

impl Dates {
    /// Raises unless the text may be read as this type, which may be an array or a range of times.
    pub fn check(self, text: &str, ty: Type) {
        let inner = ty.innermost();
        let Some(example) = example(inner) else { return };
        let is_list = inner != ty;
        if !is_list && iso_problem(text, ty, false).is_none() {
            return;
        }
        // An array's literal may start with its bounds.
        let items = text.split_once('=').filter(|_| is_list).map_or(text, |(_, items)| items);
        let is_no_time =
            |item: &str| ["", "null", "empty"].iter().any(|it| item.eq_ignore_ascii_case(it));
        for item in items.split(|letter| is_list && "[](){},\"\\".contains(letter)).map(str::trim) {
            pg::session::check_interrupts();
            let problem = match self {
                _ if is_list && is_no_time(item) => None,
                Self::Iso => iso_problem(item, inner, is_list),
                Self::Unambiguous => ambiguity(item),
            };
            problem.inspect(|problem| error::unclear_time(&clip(item), problem, example));
        }
    }
}

fn iso_problem(text: &str, ty: Type, is_in_list: bool) -> Option<&'static str> {
    const NOT_ISO: Option<&str> = Some("is not in ISO 8601");
    if ["infinity", "-infinity"].iter().any(|it| text.eq_ignore_ascii_case(it)) {
        return None;
    }
    let text = text.strip_suffix(" BC").unwrap_or(text);
    let (date, time) = match text.split_once(['T', 't', ' ']) {
        _ if ty.is_time_of_day() => (None, Some(text)),
        Some((date, time)) => (Some(date), Some(time)),
        None => (Some(text), None),
    };
    if date.is_some_and(|date| !is_iso_date(date)) {
        return NOT_ISO;
    }
    let time = time?;
    let (clock, offset) = time.split_at(time.find(['Z', 'z', '+', '-']).unwrap_or(time.len()));
    let is_zero = |digits: &str| !digits.contains(|digit| matches!(digit, '1'..='9'));
    // Postgres drops an offset that the type cannot hold. A timestamp on its own is converted instead.
    let drops_offset = !ty.has_time_zone() && (is_in_list || ty.is_time_of_day());
    if !is_iso_clock(clock) || !is_iso_offset(offset) {
        NOT_ISO
    } else if ty.kind() == Kind::Date && !is_zero(clock) {
        Some("has a time of day, so its date depends on the zone")
    } else {
        (drops_offset && !is_zero(offset)).then_some("has an offset that its column cannot hold")
    }
}

/// In a shape, 9 stands for any digit.
fn has_shape(text: &str, shapes: &[&str]) -> bool {
    let fits = |(byte, wanted): (u8, u8)| byte == wanted || wanted == b'9' && byte.is_ascii_digit();
    shapes
        .iter()
        .any(|shape| shape.len() == text.len() && text.bytes().zip(shape.bytes()).all(fits))
}

fn is_iso_date(text: &str) -> bool {
    has_shape(text, &["9999-99-99", "99999999", "99999-99-99", "999999-99-99", "9999999-99-99"])
}

fn is_iso_clock(text: &str) -> bool {
    match text.split_once('.') {
        Some((seconds, fraction)) => {
            has_shape(seconds, &["99:99:99", "999999"]) && is_number(fraction)
        }
        None => has_shape(text, &["99:99:99", "99:99", "999999", "9999"]),
    }
}

fn is_iso_offset(text: &str) -> bool {
    match text.strip_prefix(['+', '-']) {
        Some(offset) => has_shape(offset, &["99:99", "99", "9999", "99:99:99"]),
        None => has_shape(text, &["", "Z", "z"]),
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn ambiguity(text: &str) -> Option<&'static str> {
    // Postgres refuses a text this long by itself.
    if text.len() > 1000 {
        None
    } else if is_number(text) && text.len() > "20241231".len() {
        Some("is a count, and no time")
    } else if has_posix_offset(text) {
        Some("is ambiguous, since Postgres gives an offset after a name the opposite sign")
    } else {
        has_unclear_order(text).then_some("is ambiguous, since the day or the month may come first")
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphabetic())
}

fn is_month(word: &str) -> bool {
    word.get(..3).is_some_and(|start| MONTHS.iter().any(|it| start.eq_ignore_ascii_case(it)))
}

/// As in `UTC+2`, but neither `3-Feb-2024` nor the zone that is really named `Etc/GMT+2`.
fn has_posix_offset(text: &str) -> bool {
    text.match_indices(['+', '-']).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + 1..]);
        let name = words(before).last().unwrap_or_default();
        let is_zone = name.len() >= 3 && !is_month(name) && !before.contains("Etc/");
        is_zone && after.trim_start_matches(['0', ':']).starts_with(|it: char| it.is_ascii_digit())
    })
}

/// As in `3.2.2024`, where either of the first two numbers could be the month.
fn has_unclear_order(text: &str) -> bool {
    let outside_the_time = text.split([' ', 'T', ',']).filter(|part| !part.contains(':'));
    let parts = outside_the_time.flat_map(|part| part.split(['.', '/', '-']));
    let mut months = parts.filter(|part| is_number(part)).map(|number| {
        number.parse::<u8>().ok().filter(|month| number.len() <= 2 && (1..=12).contains(month))
    });
    let (Some(Some(first)), Some(Some(second))) = (months.next(), months.next()) else {
        return false;
    };
    first != second && !words(text).any(is_month)
}
