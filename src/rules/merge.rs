//! The last writer wins, for the row and for each set of columns with its own clock. A watermark
//! never goes back.

use pg::{Column, Oid, Row, Value, session, time};

use super::{Clock, Draft, Intent, Verdict, WriteContext};
use crate::error::Fault;
use crate::model::{Entry, Layout, Rule};

struct MergeRule {
    rule: Rule,
    clock: Column,
    /// With the clock.
    columns: Vec<Column>,
}

impl MergeRule {
    fn new(rule: &Rule, entry: &Entry, layout: &Layout) -> Result<Self, Fault> {
        let written = layout.all.iter().filter(|column| !column.is_generated());
        let columns = written.filter(|column| entry.roles.governs(rule, &column.name));
        let clock = layout.column(&rule.clock)?;
        Ok(Self { rule: rule.clone(), clock, columns: columns.cloned().collect() })
    }

    fn clock(&self) -> Clock<'_> {
        Clock { rule: &self.rule, column: &self.clock }
    }

    /// A new clock from too far in the future becomes the present.
    fn cap_clock<'a>(&'a self, old: Option<&Row>, draft: &mut Draft<'a>) {
        let is_new = old.is_none_or(|old| draft.changes(old, &self.clock));
        if is_new && draft.get(&self.clock).is_some_and(|new| self.clock().is_too_far_ahead(new)) {
            draft.set(&self.clock, time::utc_value(time::now(), &self.clock));
        }
    }
}

/// All that holds for the writes to one physical table.
pub struct Rules {
    table: Oid,
    merge: Vec<MergeRule>,
}

impl Rules {
    pub fn new(entry: &Entry, layout: &Layout) -> Result<Self, Fault> {
        let merge = entry.config.rules.iter().map(|rule| MergeRule::new(rule, entry, layout));
        Ok(Self { table: entry.oid, merge: merge.collect::<Result<_, _>>()? })
    }

    /// Puts the stored values back wherever the write loses, and tells a push what came of it.
    pub fn apply<'a>(&'a self, layout: &'a Layout, old: Option<Row<'a>>, draft: &mut Draft<'a>) {
        // On a subscriber the publisher has already decided, and may have rewound a watermark.
        if self.merge.is_empty() && layout.watermark.is_none() || session::is_replication_worker() {
            return;
        }
        self.merge.iter().for_each(|rule| rule.cap_clock(old.as_ref(), draft));
        let Some(old) = old else { return };
        let context = WriteContext::current(self.table);
        let intent =
            if let Some(WriteContext::Push(intent)) = &context { Some(&**intent) } else { None };
        let mut update = Update { old, draft, intent, rejected_some: false };

        update.undo_losers(&self.merge);
        if let Some(watermark) = &layout.watermark
            && !matches!(context, Some(WriteContext::Rewind))
        {
            update.keep_floor(watermark);
        }
        if let Some(intent) = intent {
            let changed_some = update.is_pushed_change(&layout.all);
            intent.verdict.set(Verdict { rejected_some: update.rejected_some, changed_some });
        }
    }
}

/// An UPDATE of one row, while it is judged.
struct Update<'u, 'a> {
    old: Row<'a>,
    draft: &'u mut Draft<'a>,
    intent: Option<&'u Intent>,
    rejected_some: bool,
}

impl<'a> Update<'_, 'a> {
    /// Plain SQL gives every column.
    fn gives(&self, column: &Column) -> bool {
        self.intent.is_none_or(|intent| intent.columns.contains(&column.name))
    }

    /// Whether this is a push that, as the draft stands, changes one of the columns.
    fn is_pushed_change(&self, columns: &[Column]) -> bool {
        let changes = |column| self.gives(column) && self.draft.changes(&self.old, column);
        self.intent.is_some() && columns.iter().any(changes)
    }

    fn wins(&self, rule: &MergeRule, row_wins: bool) -> bool {
        let incoming = self.draft.get(&rule.clock).filter(|_| self.gives(&rule.clock));
        rule.clock().wins(incoming, self.old.get(&rule.clock), row_wins)
    }

    fn undo_losers(&mut self, rules: &'a [MergeRule]) {
        let is_forced = self.intent.is_some_and(|intent| intent.unconditional);
        // Undoing ON DELETE SET NULL or ON UPDATE CASCADE would leave a broken foreign key.
        if session::is_in_foreign_key_action() || is_forced {
            return;
        }
        let row_rule = rules.iter().find(|rule| rule.rule.columns.is_none());
        let row_wins = row_rule.is_none_or(|rule| self.wins(rule, true));
        for rule in rules {
            if rule.columns.iter().any(|column| self.gives(column)) && !self.wins(rule, row_wins) {
                self.rejected_some |= self.is_pushed_change(&rule.columns);
                rule.columns.iter().for_each(|column| self.draft.set(column, self.old.get(column)));
            }
        }
    }

    fn keep_floor(&mut self, watermark: &'a Column) {
        let stored = self.old.get(watermark);
        if self.draft.get(watermark).map(Value::as_int) < stored.map(Value::as_int) {
            self.rejected_some |= self.gives(watermark);
            self.draft.set(watermark, stored);
        }
    }
}
