//! The caller's rights.

use pgrx::pg_sys::{self, AclMode, AclResult::ACLCHECK_OK, Oid, pg_attribute_aclcheck};

use crate::Column;
use crate::setting::{Override, Undone};

#[derive(Clone, Copy)]
pub enum Privilege {
    Select = pg_sys::ACL_SELECT as isize,
    Update = pg_sys::ACL_UPDATE as isize,
}

fn caller() -> Oid {
    // SAFETY: it reads a variable.
    unsafe { pg_sys::GetUserId() }
}

pub fn acts_as(role: Oid) -> bool {
    // SAFETY: a catalog look-up.
    unsafe { pg_sys::has_privs_of_role(caller(), role) }
}

pub fn may_use_schema(schema: Oid) -> bool {
    let usage = pg_sys::ACL_USAGE as AclMode;
    // SAFETY: a catalog look-up.
    unsafe {
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_namespace_aclcheck(schema, caller(), usage);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(pg_sys::NamespaceRelationId, schema, caller(), usage);
        result == ACLCHECK_OK
    }
}

pub(crate) fn may_execute(function: Oid) -> bool {
    let mode = pg_sys::ACL_EXECUTE as AclMode;
    // SAFETY: a catalog look-up.
    unsafe {
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_proc_aclcheck(function, caller(), mode);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, caller(), mode);
        result == ACLCHECK_OK
    }
}

/// False for a table that does not exist.
pub fn has_on_table(privilege: Privilege, table: Oid) -> bool {
    let mode = privilege as AclMode;
    // SAFETY: a catalog look-up.
    unsafe { pg_sys::pg_class_aclcheck_ext(table, caller(), mode, &mut false) == ACLCHECK_OK }
}

/// Whether it is granted on the table, or on each of the columns.
pub fn has<'a>(privilege: Privilege, table: Oid, mut on: impl Iterator<Item = &'a Column>) -> bool {
    // SAFETY: a catalog look-up.
    let check = |number| unsafe { pg_attribute_aclcheck(table, number, caller(), privilege as _) };
    has_on_table(privilege, table) || on.all(|column| check(column.number) == ACLCHECK_OK)
}

/// Whether the caller may write to the table in any way.
pub fn may_write(table: Oid) -> bool {
    let by_column = (pg_sys::ACL_INSERT | pg_sys::ACL_UPDATE) as AclMode;
    let by_table = by_column | pg_sys::ACL_DELETE as AclMode;
    let any = pg_sys::AclMaskHow::ACLMASK_ANY;
    // SAFETY: catalog look-ups.
    unsafe {
        pg_sys::pg_class_aclcheck(table, caller(), by_table) == ACLCHECK_OK
            || pg_sys::pg_attribute_aclcheck_all(table, caller(), by_column, any) == ACLCHECK_OK
    }
}

pub fn is_monitor() -> bool {
    acts_as(Oid::from_u32(pg_sys::ROLE_PG_MONITOR))
}

fn switched_to<T>(role: Oid, context: u32, work: impl FnOnce() -> T) -> T {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: what a SECURITY DEFINER function does. After an error, the abort restores both.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(
            role,
            flags | (context | pg_sys::SECURITY_LOCAL_USERID_CHANGE) as i32,
        );
        let result = work();
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}

fn with_safe_path<T>(work: impl FnOnce() -> T) -> T {
    let _search_path = Override::new(&[(c"search_path", c"pg_catalog, pg_temp")]);
    work()
}

/// Runs our own SQL as another role, under a search_path that nobody else can write to.
pub fn as_role<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    switched_to(role, 0, || with_safe_path(work))
}

/// Runs a role's own code as that role, as VACUUM does. It can leave nothing behind in the connection.
pub(crate) fn restricted_to<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    switched_to(role, pg_sys::SECURITY_RESTRICTED_OPERATION, || {
        let _settings = Undone::from_here();
        with_safe_path(work)
    })
}

/// Runs a statement as ON UPDATE CASCADE does: as the table's owner, past its policies.
pub fn as_key_action<T>(owner: Oid, work: impl FnOnce() -> T) -> T {
    switched_to(owner, pg_sys::SECURITY_NOFORCE_RLS, work)
}

/// Runs `work` with only those triggers and event triggers that are enabled for replicas.
pub fn as_replica<T>(work: impl FnOnce() -> T) -> T {
    let _role = Override::new(&[(c"session_replication_role", c"replica")]);
    work()
}
