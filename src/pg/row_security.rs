//! Whether a table's policies apply to the caller, and whether they hide anything.

use std::slice;

use pgrx::pg_sys::{self, NodeTag, Oid};

use crate::Relation;
use crate::access::acts_as;
use crate::raw::{node_as, nodes};

/// Whether row-level security applies to the caller. Like a query, it raises under `row_security = off`.
pub fn policies_apply(table: Oid) -> bool {
    has_row_security(table, false)
}

/// The same, whatever that setting says.
pub fn is_subject_to_policies(table: Oid) -> bool {
    has_row_security(table, true)
}

fn has_row_security(table: Oid, never_raise: bool) -> bool {
    // SAFETY: a catalog look-up.
    let result = unsafe { pg_sys::check_enable_rls(table, Oid::INVALID, never_raise) };
    result == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
}

/// Whether the table's policies let the caller select every row, by saying `USING (true)`.
pub fn policies_pass_all(table: &Relation) -> bool {
    let applies =
        |policy: &Policy| policy.roles.iter().any(|&role| role == Oid::INVALID || acts_as(role));
    let (permissive, restrictive): (Vec<_>, Vec<_>) =
        Policy::all_for_select(table).into_iter().filter(applies).partition(|it| it.is_permissive);
    permissive.iter().any(|policy| policy.is_true)
        && restrictive.iter().all(|policy| policy.is_true)
}

/// Whether they do for any role, restrictive policies aside.
pub fn has_open_policy(table: &Relation) -> bool {
    Policy::all_for_select(table).iter().any(|policy| policy.is_permissive && policy.is_true)
}

struct Policy {
    /// PUBLIC is the invalid oid.
    roles: Vec<Oid>,
    is_permissive: bool,
    is_true: bool,
}

impl Policy {
    fn all_for_select(table: &Relation) -> Vec<Self> {
        // SAFETY: the policies belong to the relcache, and are copied before any catalog access.
        // Their roles are an array with no NULLs, whose oids follow its length and lower bound.
        unsafe {
            let Some(security) = table.data().rd_rsdesc.as_ref() else { return Vec::new() };
            let filters_reads = |policy: &&pg_sys::RowSecurityPolicy| {
                matches!(policy.polcmd as u8, b'r' | b'*') && !policy.qual.is_null()
            };
            let copy = |policy: &pg_sys::RowSecurityPolicy| {
                let length = policy.roles.add(1).cast::<i32>();
                let roles = slice::from_raw_parts(length.add(2).cast(), *length as usize);
                let constant = node_as::<pg_sys::Const>(policy.qual.cast(), NodeTag::T_Const);
                let is_true =
                    constant.is_some_and(|it| !it.constisnull && it.constvalue.value() != 0);
                Self { roles: roles.to_vec(), is_permissive: policy.permissive, is_true }
            };
            nodes(security.policies).filter(filters_reads).map(copy).collect()
        }
    }
}
