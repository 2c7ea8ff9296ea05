//! The changes of a column's type that are known to leave every value's JSON as it was.

use pg::alter::Using;
use pg::json::BigNumbers;
use pg::{Kind, Type};

/// A type under any domain, and its modifier, if it has one.
#[derive(Clone, Copy, PartialEq)]
pub struct Declared {
    ty: Type,
    modifier: Option<i32>,
    longest_value: i32,
}

/// A varchar's and a numeric's modifier count their header.
const HEADER: i32 = 4;
const LONGEST_LABEL: i32 = pgrx::pg_sys::NAMEDATALEN as i32 - 1;
const MICROSECOND_DIGITS: i32 = 6;

impl Declared {
    /// `None` if the type has been dropped.
    pub fn new(ty: u32, typmod: i32) -> Option<Self> {
        Some(Self::of(Type::find(ty.into())?, typmod))
    }

    fn of(ty: Type, typmod: i32) -> Self {
        let modifier = Some(ty.base_typmod(typmod)).filter(|&modifier| modifier >= 0);
        Self { ty: ty.without_domain(), modifier, longest_value: i32::MAX }
    }

    pub fn ty(self) -> Type {
        self.ty
    }

    fn element(self) -> Option<Self> {
        let element = self.ty.element().filter(|_| !self.ty.is_vector())?;
        Some(Self::of(element, self.modifier.unwrap_or(-1)))
    }

    /// For a number: whether it is sent as text, and how many decimals it has, if that is fixed.
    fn as_number(self, numbers: BigNumbers) -> Option<(bool, Option<i32>)> {
        let as_text = numbers == BigNumbers::AsText;
        match self.ty.kind() {
            Kind::Int2 | Kind::Int4 => Some((false, Some(0))),
            Kind::Int8 => Some((as_text, Some(0))),
            Kind::Numeric => Some((as_text, self.modifier.map(|it| (it - HEADER) & 0x7ff))),
            _ => None,
        }
    }

    /// Whether a cast to it keeps a text as it is, or else fails.
    fn holds_text(self) -> bool {
        (self.ty.is_stored_as_text() || self.ty.is_enum()) && !self.ty.has_cast_function(Type::JSON)
    }

    /// The most characters that a varchar takes.
    pub fn bound_of_text(self) -> Option<i32> {
        self.modifier.filter(|_| self.ty.is_stored_as_text()).map(|modifier| modifier - HEADER)
    }

    /// The same type, in a column that is known to have no longer text.
    pub fn no_longer_than(self, characters: i32) -> Self {
        Self { longest_value: characters, ..self }
    }

    fn longest_text(self) -> i32 {
        let by_type = match self.ty.kind() {
            Kind::Uuid => uuid::fmt::Hyphenated::LENGTH as i32,
            _ if self.ty.is_enum() => LONGEST_LABEL,
            _ => self.bound_of_text().unwrap_or(i32::MAX),
        };
        by_type.min(self.longest_value)
    }
}

/// Whether converting a column from `old` to `new` in this way keeps its JSON.
pub fn keeps_json(old: Declared, new: Declared, using: &Using, numbers: BigNumbers) -> bool {
    let Using::Casts(casts) = using else { return false };
    let stops = casts.iter().map(|&(ty, typmod)| Declared::of(Type::of(ty), typmod));
    let path: Vec<Declared> = [old].into_iter().chain(stops).chain([new]).collect();
    // Each type on the way must hold the old values as they are, and the last must show them alike.
    path.iter().all(|&stop| holds(stop, old, BigNumbers::AsNumbers))
        && holds(new, old, numbers)
        && !path.windows(2).any(|step| may_run_users_function(step[0], step[1]))
}

/// A cast that cannot keep a value must fail for it, rather than round it or cut it.
fn holds(new: Declared, old: Declared, numbers: BigNumbers) -> bool {
    if let (Some(old), Some(new)) = (old.element(), new.element()) {
        return holds(new, old, numbers);
    }
    if let (Some(old), Some((as_text, decimals))) = (old.as_number(numbers), new.as_number(numbers))
    {
        return old.0 == as_text && (decimals.is_none() || decimals == old.1);
    }
    if (old.holds_text() || old.ty.kind() == Kind::Uuid) && new.holds_text() {
        // An enum cuts no text: it refuses one that is none of its labels.
        return new.ty.is_enum() || old.longest_text() <= new.longest_text();
    }
    old.ty == new.ty && keeps_precision(old, new)
}

/// Among the types that `holds` accepts, Postgres has cast functions only between numbers.
fn may_run_users_function(from: Declared, to: Declared) -> bool {
    let is_number = from.as_number(BigNumbers::AsNumbers).is_some();
    let elements = from.element().zip(to.element());
    !is_number && from.ty.has_cast_function(to.ty)
        || elements.is_some_and(|(from, to)| may_run_users_function(from, to))
}

fn keeps_precision(old: Declared, new: Declared) -> bool {
    let is_timestamp = matches!(old.ty.kind(), Kind::Timestamp | Kind::Timestamptz);
    let has_more_digits = |digits| digits >= old.modifier.unwrap_or(MICROSECOND_DIGITS);
    old == new || new.modifier.is_none_or(|digits| is_timestamp && has_more_digits(digits))
}
