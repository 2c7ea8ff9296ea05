//! What the triggers need to know about the table or partition that they fire on.

use std::rc::Rc;

use pg::{Cache, Column, Generated, Oid, Relation, Row, Trigger, Watch};

use super::family::Family;
use crate::history::Runs;
use crate::model::ColumnRole::{Ignored, Stamp};
use crate::model::{Entry, Layout, Registry, fires_after_stamp};
use crate::rules::{Draft, Rules};

pub struct Target {
    pub entry: Rc<Entry>,
    pub history: Oid,
    pub layout: Layout,
    pub rules: Rules,
    pub family: Family,
    /// Whether no other trigger can change the row after ours.
    pub has_last_word: bool,
    /// The key, the owners, and what decides on a delete but cannot be judged before the write.
    pub identity: Compared,
    /// The owner columns that children copy, if there are any.
    inherited: Option<Compared>,
    /// With `skip_unchanged`: the columns that must be unchanged for a write to go unstamped.
    compared: Option<Compared>,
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
        Runs::current(&registry);
        let layout = Layout::required(relation, &entry);
        let rules = Rules::new(&entry, &layout).unwrap_or_else(|fault| fault.raise(&entry.label));
        let has_last_word = !relation.triggers().iter().any(fires_after_stamp);

        let family = Family::new(&registry, &entry, &layout)
            .unwrap_or_else(|fault| fault.raise(&entry.label));
        let inherited = Vec::from_iter(family.inherited());
        let inherited =
            (!inherited.is_empty()).then(|| Compared::new(relation, &layout.all, inherited));
        if layout.filter.is_some() {
            watch.add(entry.oid);
            watch.add_functions();
        }

        let unjudged = layout.deleting_columns().filter(|_| !can_judge_drafts(&layout));
        let identity = layout.key.iter().chain(layout.audience.columns()).chain(unjudged);
        let identity = Compared::new(relation, &layout.all, identity.collect());
        let is_noticed = |column: &&Column| !entry.roles.has(&column.name, &[Ignored, Stamp]);
        let noticed = layout.published.iter().filter(is_noticed);
        let vital = layout.key.iter().chain(layout.audience_columns()).chain(&layout.watermark);
        let skips = entry.config.tracking.skip_unchanged && has_last_word;
        let compared =
            skips.then(|| Compared::new(relation, &layout.all, noticed.chain(vital).collect()));
        Some(Self {
            entry,
            history,
            layout,
            rules,
            family,
            has_last_word,
            identity,
            inherited,
            compared,
        })
    }

    /// Whether the row that is about to be written is known to count as deleted.
    pub fn is_deleted(&self, draft: &Draft) -> bool {
        can_judge_drafts(&self.layout) && self.layout.is_deleted_with(|column| draft.get(column))
    }

    pub fn may_move_children(&self, trigger: &Trigger, old: &Row, draft: &Draft) -> bool {
        let may_change =
            |owners: &Compared| !self.has_last_word || owners.change(trigger, old, draft);
        self.inherited.as_ref().is_some_and(may_change)
    }

    /// Whether devices need not hear of this update.
    pub fn may_skip(&self, trigger: &Trigger, old: &Row, draft: &Draft) -> bool {
        self.compared.as_ref().is_some_and(|columns| !columns.change(trigger, old, draft))
    }
}

/// A generated column has no new value yet.
fn can_judge_drafts(layout: &Layout) -> bool {
    !layout.deleting_columns().any(Column::is_generated)
}

/// Columns that an update may change. Generated ones are computed after BEFORE triggers, so their
/// inputs stand in for them.
pub struct Compared {
    inputs: Vec<Column>,
    generated: Vec<Column>,
}

impl Compared {
    fn new(relation: &Relation, all: &[Column], columns: Vec<&Column>) -> Self {
        let numbers: Vec<i16> =
            columns.iter().flat_map(|column| relation.inputs_of(column)).collect();
        let inputs = all.iter().filter(|column| numbers.contains(&column.number));
        let is_stored = |column: &&Column| column.generated == Generated::Stored;
        let generated = all.iter().filter(is_stored).filter(|column| columns.contains(column));
        Self { inputs: inputs.cloned().collect(), generated: generated.cloned().collect() }
    }

    pub fn change(&self, trigger: &Trigger, old: &Row, draft: &Draft) -> bool {
        self.inputs.iter().any(|column| draft.changes(old, column))
            || self.generated.iter().any(|column| trigger.recomputes(column))
    }
}
