//! Reads a push's JSON into typed changes. All of it is checked before anything is written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::values;
use crate::error;
use crate::pg::{Column, Generated, Value, access, catch, session};
use crate::tracking::{Owner, Registry, Table, User};

const MOST_CHANGES: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Upsert,
    Delete,
}

pub struct Change<'a> {
    pub destination: usize,
    pub op: Op,
    pub key: Vec<Value<'a>>,
    /// By place in the table's columns, ascending. Without the key, the owner and what the server sets.
    pub fields: Vec<(usize, Option<Value<'a>>)>,
}

pub struct Destination<'a> {
    pub table: Rc<Table>,
    pub owner: Owner<'a>,
    pub under_policies: bool,
    /// The same in every push: referenced tables first.
    pub rank: usize,
    /// Each column's place in the table's columns, and whether it is published.
    columns: FxHashMap<String, (usize, bool)>,
}

pub struct Batch<'a> {
    pub destinations: Vec<Destination<'a>>,
    pub changes: Vec<Change<'a>>,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'j>(#[serde(borrow)] Cow<'j, str>);

type Object<'j> = BTreeMap<Text<'j>, &'j RawValue>;

fn parsed<'j, T: Deserialize<'j>>(json: Option<&'j RawValue>, wanted: &str) -> T {
    let json = json.unwrap_or_else(|| error::malformed_push("it is missing"));
    serde_json::from_str(json.get())
        .unwrap_or_else(|_| error::malformed_push(&format!("it must be {wanted}")))
}

/// Runs `work`, and names this change and field in any error.
fn at<T>(index: usize, field: &str, work: impl FnOnce() -> T) -> T {
    catch(work).unwrap_or_else(|failure| error::in_change(failure, index, Some(field)))
}

impl<'a> Batch<'a> {
    pub fn parse(json: &str, feed: &str, user: &User<'a>) -> Self {
        let items: Vec<&RawValue> = serde_json::from_str(json)
            .unwrap_or_else(|_| error::malformed_push("changes must be a JSON array"));
        if items.len() > MOST_CHANGES {
            error::too_many_changes(MOST_CHANGES);
        }
        let mut batch = Self { destinations: Vec::new(), changes: Vec::with_capacity(items.len()) };
        for (index, item) in items.into_iter().enumerate() {
            session::check_interrupts();
            let object: Object = catch(|| parsed(Some(item), "an object"))
                .unwrap_or_else(|failure| error::in_change(failure, index, None));
            let field = |name: &'static str| {
                object.get(&Text(name.into())).copied().filter(|json| json.get() != "null")
            };
            let destination = at(index, "table", || {
                batch.destination(&parsed::<Text>(field("table"), "a string").0, feed, user)
            });
            let op = at(index, "op", || match &*parsed::<Text>(field("op"), "a string").0 {
                "upsert" => Op::Upsert,
                "delete" => Op::Delete,
                other => {
                    error::malformed_push(&format!("\"{other}\" is not an op that can be pushed"))
                }
            });
            let key: Object = at(index, "key", || parsed(field("key"), "an object"));
            let data: Object = field("data")
                .map(|data| at(index, "data", || parsed(Some(data), "an object")))
                .unwrap_or_default();
            let key = batch.destinations[destination].key(index, &key);
            let fields = batch.destinations[destination].fields(index, &data, &key);
            batch.changes.push(Change { destination, op, key, fields });
        }
        batch.rank_destinations(feed);
        batch
    }

    fn destination(&mut self, name: &str, feed: &str, user: &User<'a>) -> usize {
        if let Some(known) =
            self.destinations.iter().position(|destination| destination.table.name() == name)
        {
            return known;
        }
        let registry = Registry::current();
        let entries = registry.entries();
        let entry =
            entries.iter().find(|entry| entry.label == name && entry.config.tracking.feed == feed);
        let table = Table::open(
            registry.member(entry.unwrap_or_else(|| error::not_in_feed(name, feed)).oid, feed).oid,
        );
        if !table.caller_may_read() {
            error::may_not_read(name);
        }
        // Before any look at its rows, which would tell which keys exist.
        if !access::may_write(table.oid()) {
            error::may_not_write(name);
        }
        let owner = match user.owner_in(&table.layout) {
            Owner::Everyone => error::read_only_table(name),
            Owner::Nobody => error::row_of_another_user(),
            owner => owner,
        };
        let under_policies = user.authorize(&table);
        table.require_health();
        let columns = table.layout.all.iter().enumerate();
        let columns = columns
            .map(|(place, column)| {
                (column.name.clone(), (place, table.entry.config.publishes(&column.name)))
            })
            .collect();
        self.destinations.push(Destination { table, owner, under_policies, rank: 0, columns });
        self.destinations.len() - 1
    }

    /// By the order of the whole feed, so that pushes to different tables agree on those they share.
    fn rank_destinations(&mut self, feed: &str) {
        if self.destinations.len() > 1 {
            let tables = Registry::current()
                .feed(feed)
                .iter()
                .filter_map(|entry| Table::try_open(entry.oid)?.ok())
                .collect();
            let order = Table::referenced_first(tables);
            for (index, destination) in self.destinations.iter_mut().enumerate() {
                destination.rank = order
                    .iter()
                    .position(|table| table.oid() == destination.table.oid())
                    .unwrap_or(order.len() + index);
            }
        }
    }

    pub fn has_other_unique_indexes(&self) -> bool {
        let mut leaves = self.destinations.iter().flat_map(|destination| &destination.table.leaves);
        leaves.any(|leaf| {
            leaf.indexes.iter().any(|index| index.constrains && index.oid != leaf.key_index.oid)
        })
    }
}

impl<'a> Destination<'a> {
    pub fn has_unpublished_columns(&self) -> bool {
        let layout = &self.table.layout;
        // The version is never published.
        layout.all.len() > layout.published.len() + 1
    }

    /// Whether a foreign key could refer to the column.
    pub fn is_in_unique_index(&self, name: &str) -> bool {
        self.table.leaves.iter().any(|leaf| {
            let mut others =
                leaf.indexes.iter().filter(|index| index.unique && index.oid != leaf.key_index.oid);
            others.any(|index| {
                leaf.layout.all.iter().any(|column| index.covers(column) && column.name == name)
            })
        })
    }

    fn is_owner(&self, column: &Column) -> bool {
        self.table.layout.owner.as_ref().is_some_and(|owner| owner.number == column.number)
    }

    fn value(&self, column: &Column, json: &RawValue) -> Option<Value<'a>> {
        let value = values::from_json(json, column);
        if self.is_owner(column) && !self.owner.equals(value, column) {
            error::row_of_another_user();
        }
        value
    }

    fn key(&self, index: usize, object: &Object) -> Vec<Value<'a>> {
        let columns = &self.table.layout.key;
        if let Some(Text(other)) =
            object.keys().find(|Text(name)| columns.iter().all(|column| column.name != *name))
        {
            at(index, other, || error::malformed_push("it is not part of the key"));
        }
        let value = |column: &Column| {
            let json = object.iter().find(|(Text(name), _)| *name == column.name);
            let value = json.and_then(|(_, json)| self.value(column, json));
            value.unwrap_or_else(|| error::malformed_push("it is missing from the key"))
        };
        columns.iter().map(|column| at(index, &column.name, || value(column))).collect()
    }

    fn fields(
        &self,
        index: usize,
        object: &Object,
        key: &[Value],
    ) -> Vec<(usize, Option<Value<'a>>)> {
        let (layout, table) = (&self.table.layout, self.table.name());
        let field = |name: &str, json: &RawValue| {
            let &(place, is_published) =
                self.columns.get(name).unwrap_or_else(|| error::unknown_column(table));
            let column = &layout.all[place];
            if !is_published && !self.is_owner(column) {
                error::unpublished_column(table);
            }
            if let Some(position) = layout.key.iter().position(|part| part.number == column.number)
            {
                if self
                    .value(column, json)
                    .is_none_or(|value| value.compare(key[position], column.collation).is_ne())
                {
                    error::malformed_push(
                        "it differs from the key; to change a key, delete the row and upsert a new one",
                    );
                }
                return None;
            }
            let is_set_by_server = column.generated != Generated::No
                || layout.stamp.as_ref().is_some_and(|stamp| stamp.number == column.number);
            let value =
                (!is_set_by_server || self.is_owner(column)).then(|| self.value(column, json))?;
            (!self.is_owner(column)).then_some((place, value))
        };
        let mut fields: Vec<_> = object
            .iter()
            .filter_map(|(Text(name), json)| at(index, name, || field(name, json)))
            .collect();
        fields.sort_unstable_by_key(|&(place, _)| place);
        fields
    }
}
