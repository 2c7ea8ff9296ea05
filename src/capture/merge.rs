//! Merge rules: the last writer wins, for the row and for each group of columns with its own clock.

use std::cell::{Cell, RefCell};
use std::cmp::Ordering;
use std::rc::Rc;

use super::draft::Draft;
use super::floor;
use super::target::Target;
use crate::error::Fault;
use crate::pg::{Column, DAY, Generated, Kind, Oid, Row, Value, catch, session, trigger_depth};
use crate::tracking::{Config, Layout, Rule, Ties};

pub struct Group {
    rule: Rule,
    clock: Column,
    /// With the clock.
    columns: Vec<Column>,
}

impl Group {
    pub fn new(rule: &Rule, config: &Config, layout: &Layout) -> Result<Self, Fault> {
        let governed = layout.all.iter().filter(|column| {
            column.generated == Generated::No && config.governs(rule, &column.name)
        });
        Ok(Self {
            rule: rule.clone(),
            clock: layout.column(&rule.clock)?,
            columns: governed.cloned().collect(),
        })
    }
}

/// Whether a write with the incoming clock replaces one with the stored clock. NULL is oldest.
pub fn clock_wins(
    rule: &Rule,
    clock: &Column,
    stored: Option<Value>,
    incoming: Option<Value>,
    row_wins: bool,
) -> bool {
    // A stored clock in the future, from before the rule, must not lock everybody out.
    let stored = stored.filter(|&stored| {
        !is_too_far_ahead(rule, stored) || Value::same_image(Some(stored), incoming)
    });
    let order = match (incoming, stored) {
        (Some(incoming), Some(stored)) => incoming.compare(stored, clock.collation),
        _ => incoming.is_some().cmp(&stored.is_some()),
    };
    match (order, rule.ties) {
        (Ordering::Equal, Ties::Incoming) => true,
        (Ordering::Equal, Ties::Row) => row_wins,
        _ => order.is_gt(),
    }
}

/// A clock with no zone may hold UTC or local time, so it must be ahead in both. A date may be that of
/// any place on earth.
fn is_too_far_ahead(rule: &Rule, clock: Value) -> bool {
    let slack = if clock.ty.kind == Kind::Date { DAY } else { 0 };
    let is_ahead =
        |time: i64| time > (session::now() + slack).saturating_add(rule.max_skew_microseconds);
    clock.as_utc_time().is_some_and(is_ahead) && clock.as_time().is_some_and(is_ahead)
}

/// What a push tells the trigger. An UPDATE alone cannot say that a clock is absent rather than unchanged.
pub struct Intent {
    pub table: Oid,
    /// The columns that the change has.
    pub columns: Vec<String>,
    /// A delete with no clock wins over any.
    pub unconditional: bool,
}

/// What the trigger tells the push.
#[derive(Default, Clone, Copy)]
pub struct Verdict {
    pub rejected_some: bool,
    pub changed_some: bool,
}

thread_local! {
    /// With the trigger depth of the statement that it is meant for.
    static INTENT: RefCell<Option<(Rc<Intent>, i32)>> = const { RefCell::new(None) };
    static VERDICT: Cell<Verdict> = Cell::default();
}

/// Runs the UPDATE of one pushed change.
pub fn with_intent<T>(intent: Rc<Intent>, update: impl FnOnce() -> T) -> (T, Verdict) {
    let outer = (INTENT.replace(Some((intent, trigger_depth() + 1))), VERDICT.take());
    let outcome = catch(update);
    INTENT.set(outer.0);
    let verdict = VERDICT.replace(outer.1);
    (outcome.unwrap_or_else(|failure| failure.raise()), verdict)
}

/// Applies the table's rules and its floor.
pub fn apply<'a>(target: &'a Target, old: Option<&Row<'a>>, draft: &mut Draft<'a>) {
    for group in &target.rules {
        let is_new = |clock: &Value| {
            old.is_none_or(|old| !Value::same_image(old.get(&group.clock), Some(*clock)))
        };
        if draft
            .get(&group.clock)
            .filter(is_new)
            .is_some_and(|clock| is_too_far_ahead(&group.rule, clock))
        {
            draft.set(&group.clock, Value::utc_time_for(session::now(), &group.clock));
        }
    }
    let Some(old) = old else { return };
    let intent = INTENT
        .with_borrow(Clone::clone)
        .filter(|(intent, depth)| intent.table == target.entry.oid && *depth == trigger_depth());
    let intent = intent.map(|(intent, _)| intent);
    let is_given = |column: &Column| {
        intent.as_ref().is_none_or(|intent| intent.columns.contains(&column.name))
    };
    // Undoing ON DELETE SET NULL or ON UPDATE CASCADE would leave a broken foreign key.
    let must_win = session::is_in_foreign_key_action()
        || intent.as_ref().is_some_and(|intent| intent.unconditional);
    let wins = |group: &Group, draft: &Draft, row_wins| {
        must_win
            || clock_wins(
                &group.rule,
                &group.clock,
                old.get(&group.clock),
                draft.get(&group.clock).filter(|_| is_given(&group.clock)),
                row_wins,
            )
    };

    let row_wins = target
        .rules
        .iter()
        .find(|group| group.rule.columns.is_none())
        .is_none_or(|group| wins(group, draft, true));
    let mut rejected_some = false;
    for group in target.rules.iter().filter(|group| group.columns.iter().any(is_given)) {
        if !wins(group, draft, row_wins) {
            rejected_some |= intent.is_some()
                && draft.differs_from(old, group.columns.iter().filter(|column| is_given(column)));
            group.columns.iter().for_each(|column| draft.set(column, old.get(column)));
        }
    }
    rejected_some |= floor::keep(target, old, draft).is_some_and(is_given);
    if intent.is_some() {
        let changed_some =
            draft.differs_from(old, target.layout.all.iter().filter(|column| is_given(column)));
        VERDICT.set(Verdict { rejected_some, changed_some });
    }
}
