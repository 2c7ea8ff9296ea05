//! Which of two writes is the later one.

use std::cmp::Ordering;

use pg::time::{self, DAY, EPOCH};
use pg::{Column, Kind, Memory, Value, literal};

use crate::error::Fault;
use crate::model::{Layout, Rule, Ties, Unit};

/// What a write says of a column: `None` if it leaves the column out, and `Some(None)` for NULL.
pub type Said<'v> = Option<Option<Value<'v>>>;

/// A merge rule, with the columns of its clocks.
pub struct Clocks {
    pub rule: Rule,
    first: Column,
    second: Option<Column>,
}

impl Clocks {
    pub fn new(rule: &Rule, layout: &Layout) -> Result<Self, Fault> {
        let second = rule.or_clock.as_ref().map(|name| layout.column(name)).transpose()?;
        Ok(Self { rule: rule.clone(), first: layout.column(&rule.clock)?, second })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        [&self.first].into_iter().chain(&self.second)
    }

    /// A write is newer if either clock is, and ties only if both do. One that leaves the first clock out
    /// counts as oldest by that, and one that leaves the second out is judged by the first alone.
    pub fn order<'v>(
        &self,
        incoming: impl Fn(&Column) -> Said<'v>,
        stored: impl Fn(&Column) -> Option<Value<'v>>,
    ) -> Ordering {
        let by_first =
            self.compare(&self.first, incoming(&self.first).flatten(), stored(&self.first));
        let by = |second| Some(self.compare(second, incoming(second)?, stored(second)));
        match self.second.as_ref().and_then(by) {
            Some(Ordering::Greater) => Ordering::Greater,
            Some(by_second) => by_first.then(by_second),
            None => by_first,
        }
    }

    /// Whether a write in this order replaces the stored one. `row_wins` is what the row's rule says.
    pub fn lets_win(&self, order: Ordering, row_wins: bool) -> bool {
        match (order, self.rule.ties) {
            (Ordering::Equal, Ties::Incoming) => true,
            (Ordering::Equal, Ties::Row) => row_wins,
            (order, _) => order.is_gt(),
        }
    }

    /// NULL is oldest.
    fn compare(&self, clock: &Column, incoming: Option<Value>, stored: Option<Value>) -> Ordering {
        // A stored clock in the future, from before the rule, must not lock everybody out.
        let counts = |time| !self.is_too_far_ahead(time) || Value::same_image(stored, incoming);
        match (incoming, stored.filter(|&time| counts(time))) {
            (Some(incoming), Some(stored)) => incoming.compare(stored, clock.collation),
            (incoming, stored) => incoming.is_some().cmp(&stored.is_some()),
        }
    }

    /// The present, if this value of a clock is from too far in the future.
    pub fn cap<'m>(&self, memory: Memory<'m>, clock: &Column, value: Value) -> Option<Value<'m>> {
        if !self.is_too_far_ahead(value) {
            return None;
        }
        let now = time::now();
        time::utc_value(now, clock).or_else(|| {
            let count = (now - EPOCH) / self.rule.unit? as i64;
            let typmod = clock.ty.base_typmod(clock.typmod);
            Some(literal::parse(memory, &count.to_string(), clock.ty.without_domain(), typmod))
        })
    }

    /// A clock with no zone may hold UTC or local time, so it must be ahead in both. A date may be
    /// that of any place on earth.
    fn is_too_far_ahead(&self, clock: Value) -> bool {
        let slack = if clock.ty().kind() == Kind::Date { DAY } else { 0 };
        let skew = self.rule.max_skew_microseconds;
        let is_ahead = |moment: i64| moment > (time::now() + slack).saturating_add(skew);
        match time::utc_moment(clock) {
            Some(in_utc) => is_ahead(in_utc) && time::local_moment(clock).is_some_and(is_ahead),
            None => {
                self.rule.unit.and_then(|unit| counted_moment(clock, unit)).is_some_and(is_ahead)
            }
        }
    }
}

/// `None` unless the clock is a number. Postgres sorts NaN above all others.
fn counted_moment(clock: Value, unit: Unit) -> Option<i64> {
    let microseconds = if clock.ty().is_integer() {
        clock.as_int().saturating_mul(unit as i64)
    } else {
        let count: f64 =
            clock.ty().is_precise_fraction().then(|| literal::print(clock))?.parse().ok()?;
        if count.is_nan() { i64::MAX } else { (count * unit as i64 as f64) as i64 }
    };
    Some(microseconds.saturating_add(EPOCH))
}
