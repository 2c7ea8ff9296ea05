//! A table's own `filter`. A row for which it is not true counts as deleted.

use std::cell::Cell;

use pg::{Column, Evaluator, Oid, Predicate, Value, catalog, catch};
use serde::{Deserialize, Serialize};

use super::Name;
use crate::error;

/// As a configuration has it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    /// As Postgres writes it, with every name qualified.
    pub text: String,
    pub columns: Vec<String>,
    /// Whether it uses nothing of the user's but its columns, so that other DDL need not look at it.
    pub is_built_in: bool,
}

impl Filter {
    /// Whoever reads or writes the table, its filter runs as the owner of the tracked table.
    pub fn role_for(tracked: Oid) -> Oid {
        catalog::owner_of(tracked)
            .unwrap_or_else(|| error::not_tracked(&pg::names::of_relation(tracked)))
    }

    /// What it means for the tracked table, or for one of its partitions.
    pub fn read(&self, tracked: Oid, member: Oid) -> Predicate {
        Predicate::stored(member, &self.text, Self::role_for(tracked), &|name| name)
    }

    pub fn compile(&self, tracked: Oid, member: Oid) -> Evaluator {
        Evaluator::new(&self.read(tracked, member), Self::role_for(tracked))
    }
}

/// The filter of one physical table. It is compiled when it is first needed.
pub struct RowFilter {
    stored: Filter,
    name: Name,
    tracked: Oid,
    member: Oid,
    pub columns: Vec<Column>,
    /// Taken out while it runs, so that neither an error nor a call from inside finds it half used.
    idle: Cell<Option<Box<Evaluator>>>,
}

impl RowFilter {
    pub(super) fn new(
        stored: &Filter,
        name: &Name,
        [tracked, member]: [Oid; 2],
        columns: Vec<Column>,
    ) -> Self {
        Self {
            stored: stored.clone(),
            name: name.clone(),
            tracked,
            member,
            columns,
            idle: Cell::default(),
        }
    }

    pub fn passes<'v>(&self, value_of: impl Fn(&Column) -> Option<Value<'v>>) -> bool {
        let run = || {
            let compile = || Box::new(self.stored.compile(self.tracked, self.member));
            let mut evaluator =
                self.idle.take().filter(|idle| idle.is_current()).unwrap_or_else(compile);
            let passes = evaluator.holds(value_of);
            self.idle.set(Some(evaluator));
            passes
        };
        catch(run).unwrap_or_else(|failure| error::in_filter(failure, &self.name.to_string()))
    }

    /// SQL that holds for the rows of `alias` that pass. The filter's own text would run as the caller.
    pub fn condition(&self, alias: &str) -> String {
        let columns = self.columns.iter().map(|column| column.of(alias));
        let arguments = Vec::from_iter(columns.chain(["NULL".to_owned()])).join(", ");
        format!("syncfeed.passes_filter('{}', {arguments})", self.tracked.to_u32())
    }
}
