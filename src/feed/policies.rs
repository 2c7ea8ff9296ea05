//! A table's policies, for scans that run below the executor.

use std::rc::Rc;

use pg::policy::{self, Judge};
use pg::{Memory, Scan, Snapshot};

use crate::model::Table;

pub struct Policies<'a> {
    /// `None` if they do not apply to the caller.
    table: Option<Rc<Table>>,
    judge: Judge<'a>,
}

impl<'a> Policies<'a> {
    pub fn new(memory: Memory<'a>, table: &Rc<Table>, apply: bool) -> Self {
        Self { table: apply.then(|| Rc::clone(table)), judge: Judge::new(memory) }
    }

    pub fn apply(&self) -> bool {
        self.table.is_some()
    }

    pub fn have_started(&self) -> bool {
        self.judge.has_started()
    }

    /// Whether `prepare` has work to do. A poll that finds no row can spare it that.
    pub fn are_unprepared(&self) -> bool {
        self.apply() && !self.have_started()
    }

    /// The planner locks every index, and must not wait for one while a scan of ours holds another. So
    /// this comes before the scan whose rows are to be judged.
    pub fn prepare(&self, snapshot: &Snapshot) {
        if let Some(table) = &self.table {
            let plan = || table.plans.get(b"policy", || policy::prepare(&table.sql_name));
            self.judge.start(plan, snapshot);
        }
    }

    /// Whether the caller may see the row that the scan is on.
    pub fn allow(&self, scan: &Scan) -> bool {
        !self.apply() || self.judge.passes(scan)
    }
}
