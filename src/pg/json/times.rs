//! Dates and timestamps.

use pgrx::pg_sys;

use crate::time::DAY;
use crate::{Buffer, Kind, Value};

/// The years 1 to 9999, in days since 2000-01-01. Others have a longer form, or an era.
const USUAL_DAYS: std::ops::Range<i64> = -730_119..2_921_940;

#[inline]
fn days_and_microseconds(value: Value) -> (i64, i64) {
    match (value.ty.kind, value.as_number()) {
        (Kind::Date, days) => (days, 0),
        (_, moment) => (moment.div_euclid(DAY), moment.rem_euclid(DAY)),
    }
}

#[inline]
pub fn is_usual(value: Value) -> bool {
    USUAL_DAYS.contains(&days_and_microseconds(value).0)
}

/// The year, the month and the day.
fn date_of(days: i64) -> [u32; 3] {
    // Unguarded, because it is arithmetic that cannot raise.
    unsafe extern "C" {
        fn j2date(julian_day: i32, year: *mut i32, month: *mut i32, day: *mut i32);
    }
    let (mut year, mut month, mut day) = (0, 0, 0);
    let julian_day = days as i32 + pg_sys::POSTGRES_EPOCH_JDATE as i32;
    // SAFETY: it fills the three numbers.
    unsafe { j2date(julian_day, &mut year, &mut month, &mut day) };
    [year, month, day].map(|number| number as u32)
}

/// For a value that `is_usual`.
pub fn write(out: &mut Buffer, value: Value) {
    let (days, microseconds) = days_and_microseconds(value);
    let [year, month, day] = date_of(days);
    let (seconds, fraction) =
        ((microseconds / 1_000_000) as u32, (microseconds % 1_000_000) as u32);

    let mut text = *b"\"0000-00-00T00:00:00.000000";
    let mut put = |at: usize, number: u32| {
        (text[at], text[at + 1]) = (b'0' + (number / 10) as u8, b'0' + (number % 10) as u8);
    };
    put(1, year / 100);
    put(3, year % 100);
    put(6, month);
    put(9, day);
    put(12, seconds / 3600);
    put(15, seconds / 60 % 60);
    put(18, seconds % 60);
    put(21, fraction / 10_000);
    put(23, fraction / 100 % 100);
    put(25, fraction % 100);
    let length = match (value.ty.kind, fraction) {
        (Kind::Date, _) => 11,
        (_, 0) => 20,
        _ => text.len() - text.iter().rev().take_while(|&&digit| digit == b'0').count(),
    };
    out.extend_with_start_of(text, length);
    if value.ty.kind == Kind::Timestamptz {
        out.extend(b"+00:00");
    }
    out.push(b'"');
}
