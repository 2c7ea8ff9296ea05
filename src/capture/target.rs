//! What the triggers need to know about the table or partition that they fire on.

use std::rc::Rc;

use pg::{Cache, Column, Oid, Relation, Row, Watch};

use crate::model::ColumnRole::{Ignored, Stamp};
use crate::model::{Entry, Layout, Registry, fires_after_stamp};
use crate::rules::{Draft, Rules};

pub struct Target {
    pub entry: Rc<Entry>,
    pub history: Oid,
    pub layout: Layout,
    pub rules: Rules,
    /// Whether no other trigger can change the row after ours.
    pub has_last_word: bool,
    /// The stored columns behind the key, the owners and a generated soft-delete column.
    pub identity: Vec<Column>,
    /// With `skip_unchanged`: the columns that must be unchanged for a write to go unstamped.
    compared: Option<Vec<Column>>,
}

thread_local! {
    static TARGETS: Cache<Option<Target>> = const { Cache::empty() };
}

impl Target {
    /// `None` for a table that has the triggers but no configuration, as after a schema-only restore.
    pub fn of(relation: &Relation) -> Rc<Option<Self>> {
        let describe = |watch: &mut Watch| Self::describe(relation, watch);
        TARGETS.with(|targets| targets.get(relation.oid(), describe))
    }

    fn describe(relation: &Relation, watch: &mut Watch) -> Option<Self> {
        let registry = Registry::current();
        watch.include(&registry.watch);
        watch.add(relation.oid());
        let (entry, history) = (Rc::clone(registry.containing(relation.oid())?), registry.history);
        let layout = Layout::required(relation, &entry);
        let rules = Rules::new(&entry, &layout).unwrap_or_else(|fault| fault.raise(&entry.label));
        let has_last_word = !relation.triggers().iter().any(fires_after_stamp);

        let generated = layout.soft_delete.iter().filter(|column| column.is_generated());
        let identity = layout.key.iter().chain(layout.audience.owners()).chain(generated);
        let identity = inputs(relation, &layout.all, identity.collect());
        let is_noticed = |column: &&Column| !entry.roles.has(&column.name, &[Ignored, Stamp]);
        let noticed = layout.published.iter().filter(is_noticed);
        let vital = layout.key.iter().chain(layout.audience_columns()).chain(&layout.watermark);
        let skips = entry.config.tracking.skip_unchanged && has_last_word;
        let compared = skips.then(|| inputs(relation, &layout.all, noticed.chain(vital).collect()));
        Some(Self { entry, history, layout, rules, has_last_word, identity, compared })
    }

    /// Whether devices need not hear of this update.
    pub fn may_skip(&self, old: &Row, draft: &Draft) -> bool {
        let Some(columns) = &self.compared else { return false };
        !columns.iter().any(|column| draft.changes(old, column))
    }
}

/// Generated columns are computed after BEFORE triggers, so their inputs stand in for them.
fn inputs(relation: &Relation, all: &[Column], columns: Vec<&Column>) -> Vec<Column> {
    let numbers: Vec<i16> = columns.iter().flat_map(|column| relation.inputs_of(column)).collect();
    all.iter().filter(|column| numbers.contains(&column.number)).cloned().collect()
}
