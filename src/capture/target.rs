//! What the triggers need to know about the table or partition that they fire on.

use std::rc::Rc;

use super::merge::Group;
use crate::error::Fault;
use crate::pg::{Cache, Column, Generated, Oid, Relation};
use crate::tracking::{Entry, Layout, Registry, STAMP_TRIGGER};

pub struct Target {
    pub entry: Rc<Entry>,
    pub history: Oid,
    pub layout: Layout,
    /// Whether no other trigger can change the row after ours.
    pub has_last_word: bool,
    /// The stored columns behind the key, the owner and a generated soft-delete column.
    pub identity: Vec<Column>,
    /// With `skip_unchanged`: the columns that must be unchanged for a write to go unstamped.
    pub compared: Option<Vec<Column>>,
    pub rules: Vec<Group>,
}

thread_local! {
    static TARGETS: Cache<Option<Target>> = const { Cache::new() };
}

impl Target {
    /// `None` for a table that has the triggers but no configuration, as after a schema-only restore.
    #[inline]
    pub fn of(relation: &Relation) -> Rc<Option<Self>> {
        TARGETS.with(|targets| {
            targets.get(relation.oid(), |watch| {
                let registry = Registry::current();
                watch.include(&registry.watch);
                watch.add(relation.oid());
                let entry = registry.containing(relation.oid())?;
                Some(
                    Self::describe(relation, entry, registry.history)
                        .unwrap_or_else(|fault| fault.raise(&entry.label)),
                )
            })
        })
    }

    fn describe(relation: &Relation, entry: &Rc<Entry>, history: Oid) -> Result<Self, Fault> {
        let (config, layout) = (&entry.config, Layout::new(relation, &entry.config)?);
        // Generated columns are computed after BEFORE triggers, so their inputs stand in for them.
        let inputs = |columns: Vec<&Column>| {
            let numbers: Vec<i16> =
                columns.into_iter().flat_map(|column| relation.inputs_of(column)).collect();
            layout
                .all
                .iter()
                .filter(|column| numbers.contains(&column.number))
                .cloned()
                .collect::<Vec<_>>()
        };
        let identity = || layout.key.iter().chain(&layout.owner);
        let is_stamp = |column: &Column| {
            layout.stamp.as_ref().is_some_and(|stamp| stamp.number == column.number)
        };
        let noticed = layout
            .published
            .iter()
            .filter(|column| !config.tracking.ignore.contains(&column.name) && !is_stamp(column));
        let has_last_word = !relation
            .triggers()
            .iter()
            .any(|trigger| trigger.changes_rows && trigger.name.as_str() > STAMP_TRIGGER);
        Ok(Self {
            entry: Rc::clone(entry),
            history,
            has_last_word,
            identity: inputs(
                identity()
                    .chain(
                        layout
                            .soft_delete
                            .iter()
                            .filter(|column| column.generated != Generated::No),
                    )
                    .collect(),
            ),
            compared: (config.tracking.skip_unchanged && has_last_word).then(|| {
                inputs(
                    noticed
                        .chain(identity())
                        .chain(&layout.soft_delete)
                        .chain(&layout.watermark)
                        .collect(),
                )
            }),
            rules: config
                .rules
                .iter()
                .map(|rule| Group::new(rule, config, &layout))
                .collect::<Result<_, _>>()?,
            layout,
        })
    }
}
