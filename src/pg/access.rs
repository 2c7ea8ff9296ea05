//! The caller's rights.

use pgrx::pg_sys;

use super::{Column, Oid, literal};

#[derive(Clone, Copy)]
pub enum Privilege {
    Select,
    Update,
}

impl Privilege {
    fn mode(self) -> pg_sys::AclMode {
        (match self {
            Self::Select => pg_sys::ACL_SELECT,
            Self::Update => pg_sys::ACL_UPDATE,
        }) as pg_sys::AclMode
    }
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
    // SAFETY: a catalog look-up.
    unsafe {
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_namespace_aclcheck(schema, caller(), pg_sys::ACL_USAGE);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(
            pg_sys::NamespaceRelationId,
            schema,
            caller(),
            pg_sys::ACL_USAGE.into(),
        );
        result == pg_sys::AclResult::ACLCHECK_OK
    }
}

pub(super) fn may_execute(function: Oid) -> bool {
    // SAFETY: a catalog look-up.
    unsafe {
        #[cfg(feature = "pg15")]
        let result = pg_sys::pg_proc_aclcheck(function, caller(), pg_sys::ACL_EXECUTE);
        #[cfg(not(feature = "pg15"))]
        let result = pg_sys::object_aclcheck(
            pg_sys::ProcedureRelationId,
            function,
            caller(),
            pg_sys::ACL_EXECUTE.into(),
        );
        result == pg_sys::AclResult::ACLCHECK_OK
    }
}

/// False for a table that does not exist.
pub fn has_on_table(privilege: Privilege, table: Oid) -> bool {
    // SAFETY: a catalog look-up.
    unsafe {
        pg_sys::pg_class_aclcheck_ext(table, caller(), privilege.mode(), &mut false)
            == pg_sys::AclResult::ACLCHECK_OK
    }
}

/// Whether it is granted on the table, or on each of the columns.
pub fn has<'a>(
    privilege: Privilege,
    table: Oid,
    columns: impl IntoIterator<Item = &'a Column>,
) -> bool {
    // SAFETY: a catalog look-up.
    let check = |column: &Column| unsafe {
        pg_sys::pg_attribute_aclcheck(table, column.number, caller(), privilege.mode())
    };
    has_on_table(privilege, table)
        || columns.into_iter().all(|column| check(column) == pg_sys::AclResult::ACLCHECK_OK)
}

/// Whether the caller may write to the table in any way.
pub fn may_write(table: Oid) -> bool {
    let (by_column, ok) = (
        (pg_sys::ACL_INSERT | pg_sys::ACL_UPDATE) as pg_sys::AclMode,
        pg_sys::AclResult::ACLCHECK_OK,
    );
    // SAFETY: catalog look-ups.
    unsafe {
        pg_sys::pg_class_aclcheck(
            table,
            caller(),
            by_column | pg_sys::ACL_DELETE as pg_sys::AclMode,
        ) == ok
            || pg_sys::pg_attribute_aclcheck_all(
                table,
                caller(),
                by_column,
                pg_sys::AclMaskHow::ACLMASK_ANY,
            ) == ok
    }
}

/// Whether row-level security applies to the caller. Like a query, it raises under `row_security = off`.
pub fn policies_apply(table: Oid) -> bool {
    // SAFETY: a catalog look-up.
    unsafe {
        pg_sys::check_enable_rls(table, Oid::INVALID, false)
            == pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
    }
}

/// Runs our own SQL as another role, under a search_path that nobody else can write to.
pub fn as_role<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    let (mut user, mut flags) = (Oid::INVALID, 0);
    // SAFETY: what a SECURITY DEFINER function does. After an error, the abort restores both.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(role, flags | pg_sys::SECURITY_LOCAL_USERID_CHANGE as i32);
        let level = pg_sys::NewGUCNestLevel();
        literal::set_for_level(c"search_path", c"pg_catalog, pg_temp");
        let result = work();
        pg_sys::AtEOXact_GUC(true, level);
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}
