//! The last writer wins, for the row and for each set of columns with its own clock. A watermark
//! never goes back.

use pg::{Column, Memory, Oid, Row, Value, session};

use super::{Clocks, Draft, Intent, Verdict, WriteContext};
use crate::error::Fault;
use crate::model::{Entry, Layout, Rule};

struct MergeRule {
    clocks: Clocks,
    /// With the clocks.
    columns: Vec<Column>,
}

impl MergeRule {
    fn new(rule: &Rule, entry: &Entry, layout: &Layout) -> Result<Self, Fault> {
        let written = layout.all.iter().filter(|column| !column.is_generated());
        let columns = written.filter(|column| entry.roles.governs(rule, &column.name));
        Ok(Self { clocks: Clocks::new(rule, layout)?, columns: columns.cloned().collect() })
    }

    /// A new clock from too far in the future becomes the present.
    fn cap_clocks<'a>(&'a self, memory: Memory<'a>, old: Option<&Row>, draft: &mut Draft<'a>) {
        for clock in self.clocks.columns() {
            let new = draft.get(clock).filter(|_| old.is_none_or(|old| draft.changes(old, clock)));
            if let Some(present) = new.and_then(|new| self.clocks.cap(memory, clock, new)) {
                draft.set(clock, Some(present));
            }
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

    /// Puts the stored values back wherever the write loses, and tells a push what came of it. False if
    /// that push should leave the row alone.
    pub fn apply<'a>(
        &'a self,
        memory: Memory<'a>,
        layout: &'a Layout,
        old: Option<Row<'a>>,
        draft: &mut Draft<'a>,
    ) -> bool {
        let has_rules = !self.merge.is_empty() || layout.watermark.is_some();
        // On a subscriber the publisher has already decided, and may have rewound a watermark.
        if has_rules && session::is_replication_worker() {
            return true;
        }
        self.merge.iter().for_each(|rule| rule.cap_clocks(memory, old.as_ref(), draft));
        let Some(old) = old else { return true };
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
        let Some(intent) = intent else { return true };
        let verdict = update.verdict(&layout.all);
        intent.verdict.set(Some(verdict));
        matches!(verdict, Verdict::Whole | Verdict::Part)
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
        self.intent.is_none_or(|intent| intent.has(column))
    }

    /// Whether this is a push that, as the draft stands, changes one of the columns.
    fn is_pushed_change(&self, columns: &[Column]) -> bool {
        let changes = |column| self.draft.changes(&self.old, column) && self.gives(column);
        self.intent.is_some() && columns.iter().any(changes)
    }

    fn verdict(&self, all: &[Column]) -> Verdict {
        let changes =
            |column: &Column| !column.is_generated() && self.draft.changes(&self.old, column);
        match self.rejected_some {
            true if self.is_pushed_change(all) => Verdict::Part,
            true => Verdict::Lost,
            false if all.iter().any(changes) => Verdict::Whole,
            false => Verdict::Unchanged,
        }
    }

    fn wins(&self, MergeRule { clocks, .. }: &MergeRule, row_wins: bool) -> bool {
        let incoming = |clock: &Column| self.gives(clock).then(|| self.draft.get(clock));
        clocks.lets_win(clocks.order(incoming, |clock| self.old.get(clock)), row_wins)
    }

    fn undo_losers(&mut self, rules: &'a [MergeRule]) {
        let is_forced = self.intent.is_some_and(|intent| intent.unconditional);
        // Undoing ON DELETE SET NULL or ON UPDATE CASCADE would leave a broken foreign key.
        if rules.is_empty() || session::is_in_foreign_key_action() || is_forced {
            return;
        }
        let row_rule = rules.iter().find(|rule| rule.clocks.rule.columns.is_none());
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
