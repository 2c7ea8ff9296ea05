//! A table, as one user reads it.

use std::rc::Rc;

use pg::{Scan, Scratch, Value};
use syncfeed_cursor::TableId;

use super::filter::RequestFilter;
use super::policies::Policies;
use super::request::Request;
use crate::caller::{Scope, User, UserGroups};
use crate::history::{EVERYONE, Stream};
use crate::model::{Layout, Leaf, Partitions, Table};

pub struct Source<'a> {
    pub table: Rc<Table>,
    pub scope: Scope<'a>,
    /// For each owner column.
    pub partitions: Vec<Partitions>,
    pub policies: Policies<'a>,
    pub filter: Option<RequestFilter<'a>>,
    /// The resets of this user alone. In a first column of user ids, her tombstones are there too.
    pub own_resets: Stream,
}

impl<'a> Source<'a> {
    pub fn new(
        table: Rc<Table>,
        under_policies: bool,
        user: &User<'a>,
        groups: &UserGroups<'a>,
        request: &Request,
    ) -> Self {
        let scope = Scope::new(&table, user, groups);
        let own_resets = Stream { table: table.oid(), owner_hash: user.reset_hash(&table.layout) };
        let filter = RequestFilter::new(user.memory, &table, request.conditions_on(table.oid()));
        let policies = Policies::new(user.memory, &table, under_policies);
        Self { table, partitions: scope.partitions(), scope, policies, filter, own_resets }
    }

    /// Whether the request's filter, if it has one, passes the row that the scan is on.
    pub fn is_wanted(&self, scratch: &mut Scratch, layout: &Layout, scan: &Scan) -> bool {
        self.filter.as_ref().is_none_or(|it| scratch.run(|memory| it.passes(memory, layout, scan)))
    }

    /// Where the user can have the row with this key.
    pub fn leaves_with(&self, key: &[Value]) -> Vec<&Leaf> {
        let in_column = |partitions| Partitions::leaves_with(partitions, self.table.rows_with(key));
        let mut leaves = Vec::from_iter(self.partitions.iter().flat_map(in_column));
        leaves.sort_unstable_by_key(|leaf| leaf.oid.to_u32());
        leaves.dedup_by_key(|leaf| leaf.oid);
        leaves
    }

    pub fn id(&self) -> TableId {
        self.table.oid().to_u32()
    }

    pub fn common_resets(&self) -> Stream {
        Stream { owner_hash: EVERYONE, ..self.own_resets }
    }
}
