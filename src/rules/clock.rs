//! Which of two writes is the later one.

use std::cmp::Ordering;

use pg::time::{self, DAY};
use pg::{Column, Kind, Value};

use crate::model::{Rule, Ties};

/// A merge rule's clock column.
#[derive(Clone, Copy)]
pub struct Clock<'a> {
    pub rule: &'a Rule,
    pub column: &'a Column,
}

impl Clock<'_> {
    /// How an incoming clock compares with the stored one. NULL is oldest.
    pub fn order(self, incoming: Option<Value>, stored: Option<Value>) -> Ordering {
        // A stored clock in the future, from before the rule, must not lock everybody out.
        let counts = |clock| !self.is_too_far_ahead(clock) || Value::same_image(stored, incoming);
        match (incoming, stored.filter(|&clock| counts(clock))) {
            (Some(incoming), Some(stored)) => incoming.compare(stored, self.column.collation),
            (incoming, stored) => incoming.is_some().cmp(&stored.is_some()),
        }
    }

    /// Whether the incoming write replaces the stored one. `row_wins` is what the row's rule says.
    pub fn wins(self, incoming: Option<Value>, stored: Option<Value>, row_wins: bool) -> bool {
        match (self.order(incoming, stored), self.rule.ties) {
            (Ordering::Equal, Ties::Incoming) => true,
            (Ordering::Equal, Ties::Row) => row_wins,
            (order, _) => order.is_gt(),
        }
    }

    /// A clock with no zone may hold UTC or local time, so it must be ahead in both. A date may be
    /// that of any place on earth.
    pub fn is_too_far_ahead(self, clock: Value) -> bool {
        let slack = if clock.ty().kind() == Kind::Date { DAY } else { 0 };
        let skew = self.rule.max_skew_microseconds;
        let is_ahead = |moment: i64| moment > (time::now() + slack).saturating_add(skew);
        time::utc_moment(clock).is_some_and(is_ahead)
            && time::local_moment(clock).is_some_and(is_ahead)
    }
}
