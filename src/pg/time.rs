//! Moments, as microseconds since 2000-01-01 UTC, to and from dates and timestamps.

use pgrx::pg_sys::{self, Oid, OidFunctionCall1Coll};

use crate::{Column, Kind, Type, Value};

/// What Postgres reads as a time that depends on when it is read.
pub const MOVING_WORDS: [&str; 4] = ["now", "today", "tomorrow", "yesterday"];

pub const DAY: i64 = 86_400_000_000;

/// 1970-01-01, from which other programs count.
pub const EPOCH: i64 = -10_957 * DAY;

pub fn now() -> i64 {
    // SAFETY: it reads the clock.
    unsafe { pg_sys::GetCurrentTimestamp() }
}

/// A moment as a date or timestamp type has it, in the connection's time zone.
pub fn local_value(moment: i64, ty: Type) -> Option<Value<'static>> {
    let cast = match ty.kind {
        Kind::Timestamptz => return Some(Value::timestamptz(moment)),
        Kind::Timestamp => pg_sys::F_TIMESTAMP_TIMESTAMPTZ,
        Kind::Date => pg_sys::F_DATE_TIMESTAMPTZ,
        _ => return None,
    };
    // SAFETY: the cast was picked by the type.
    let datum = unsafe { OidFunctionCall1Coll(cast.into(), Oid::INVALID, moment.into()) };
    Some(Value::scalar(datum, ty.base))
}

/// The moment that a date or timestamp stands for, in the connection's time zone.
pub fn local_moment(value: Value) -> Option<i64> {
    let cast = match value.ty.kind {
        Kind::Timestamp => pg_sys::F_TIMESTAMPTZ_TIMESTAMP,
        Kind::Date => pg_sys::F_TIMESTAMPTZ_DATE,
        _ => return utc_moment(value),
    };
    // SAFETY: the cast was picked by the type.
    Some(unsafe { OidFunctionCall1Coll(cast.into(), Oid::INVALID, value.datum) }.value() as i64)
}

/// The same as `local_value` in UTC, rounded down to the column's precision.
pub fn utc_value(moment: i64, column: &Column) -> Option<Value<'static>> {
    let digits = u32::try_from(column.typmod).map_or(6, |digits| digits.min(6));
    let number = match column.ty.kind {
        Kind::Timestamp | Kind::Timestamptz => moment - moment.rem_euclid(10_i64.pow(6 - digits)),
        Kind::Date => moment.div_euclid(DAY),
        _ => return None,
    };
    Some(Value::scalar(number, column.ty.base))
}

/// The same as `local_moment` in UTC.
pub fn utc_moment(value: Value) -> Option<i64> {
    match value.ty.kind {
        Kind::Timestamp | Kind::Timestamptz => Some(value.as_number()),
        Kind::Date => Some(value.as_number().saturating_mul(DAY)),
        _ => None,
    }
}

/// A timestamptz as the timestamp that a clock in UTC shows.
pub fn in_utc(moment: Value) -> Value<'static> {
    moment.expect(moment.ty.kind == Kind::Timestamptz, "a timestamptz");
    Value::scalar(moment.as_number(), pg_sys::TIMESTAMPOID)
}
