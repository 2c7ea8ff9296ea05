//! What a DDL statement says that the catalogs will not show afterwards.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, AlterTableCmd, AlterTableStmt, Node, NodeTag, Oid};

use crate::raw::{node_as, nodes, owned};

/// How ALTER COLUMN TYPE computes the new values.
#[derive(PartialEq)]
pub enum Using {
    /// The types and modifiers that it casts the column to, in turn. With no USING there are none.
    Casts(Vec<(Oid, i32)>),
    Expression,
}

/// A clause of ALTER TABLE, or of ALTER TYPE on a composite.
#[derive(PartialEq)]
pub enum Clause {
    Retype {
        column: String,
        using: Using,
    },
    SetExpression {
        column: String,
    },
    /// It changes no value, other than in ways that the catalogs show.
    Plain,
    Unknown,
}

#[derive(Default)]
pub struct Statement {
    pub clauses: Vec<Clause>,
    /// The relation that the clauses are about.
    pub target: Option<Oid>,
    /// An enum that had a label renamed.
    pub relabelled: Option<Oid>,
    /// The old and the new name of a schema.
    pub renamed_schema: Option<(String, String)>,
}

impl Statement {
    /// # Safety
    /// `tree` is the raw parse tree of a statement that has just been run.
    pub(crate) unsafe fn read(tree: *const Node) -> Self {
        let mut statement = Self::default();
        // SAFETY: each struct is that of its tag, and the look-ups take what the parser made.
        unsafe {
            if let Some(alter) = node_as::<AlterTableStmt>(tree, NodeTag::T_AlterTableStmt) {
                let (name, may_be_missing) = (alter.relation, pg_sys::RVROption::RVR_MISSING_OK);
                let none = null_mut();
                let target = pg_sys::RangeVarGetRelidExtended(name, 0, may_be_missing, None, none);
                statement.target = Some(target);
                statement.clauses = nodes(alter.cmds).map(|clause| Clause::read(clause)).collect();
            } else if (*tree).type_ == NodeTag::T_AlterTableMoveAllStmt {
                statement.clauses = vec![Clause::Plain];
            } else if let Some(alter) =
                node_as::<pg_sys::AlterEnumStmt>(tree, NodeTag::T_AlterEnumStmt)
                && !alter.oldVal.is_null()
            {
                let name = pg_sys::makeTypeNameFromNameList(alter.typeName);
                statement.relabelled = Some(pg_sys::typenameTypeId(null_mut(), name));
            } else if let Some(rename) = node_as::<pg_sys::RenameStmt>(tree, NodeTag::T_RenameStmt)
                && rename.renameType == pg_sys::ObjectType::OBJECT_SCHEMA
            {
                statement.renamed_schema = Some((owned(rename.subname), owned(rename.newname)));
            }
        }
        statement
    }
}

impl Clause {
    /// # Safety
    /// The parser made it.
    #[expect(non_upper_case_globals, reason = "the patterns are Postgres's names")]
    unsafe fn read(clause: &AlterTableCmd) -> Self {
        use pg_sys::AlterTableType::*;
        // SAFETY: the caller's promise.
        let column = unsafe { owned(clause.name) };
        match clause.subtype {
            // SAFETY: the caller's promise.
            AT_AlterColumnType => Self::Retype { using: unsafe { using(clause, &column) }, column },
            #[cfg(not(any(feature = "pg15", feature = "pg16")))]
            AT_SetExpression => Self::SetExpression { column },
            AT_AddColumn | AT_DropColumn => Self::Plain,
            AT_AttachPartition | AT_DetachPartition | AT_DetachPartitionFinalize => Self::Plain,
            AT_ColumnDefault | AT_DropExpression | AT_SetNotNull | AT_DropNotNull => Self::Plain,
            AT_AddIdentity | AT_SetIdentity | AT_DropIdentity => Self::Plain,
            AT_AddConstraint | AT_AlterConstraint | AT_ValidateConstraint => Self::Plain,
            AT_DropConstraint | AT_ReplicaIdentity | AT_ChangeOwner | AT_DropOids => Self::Plain,
            AT_SetStatistics | AT_SetOptions | AT_ResetOptions => Self::Plain,
            AT_SetStorage | AT_SetCompression | AT_SetRelOptions | AT_ResetRelOptions => {
                Self::Plain
            }
            AT_ClusterOn | AT_DropCluster | AT_SetAccessMethod | AT_SetTableSpace => Self::Plain,
            AT_SetLogged | AT_SetUnLogged => Self::Plain,
            AT_EnableTrig | AT_EnableAlwaysTrig | AT_EnableReplicaTrig => Self::Plain,
            AT_EnableTrigAll | AT_EnableTrigUser => Self::Plain,
            AT_DisableTrig | AT_DisableTrigAll | AT_DisableTrigUser => Self::Plain,
            AT_EnableRule | AT_EnableAlwaysRule | AT_EnableReplicaRule => Self::Plain,
            AT_DisableRule | AT_AddInherit | AT_DropInherit | AT_AddOf | AT_DropOf => Self::Plain,
            AT_EnableRowSecurity | AT_DisableRowSecurity => Self::Plain,
            AT_ForceRowSecurity | AT_NoForceRowSecurity => Self::Plain,
            AT_GenericOptions | AT_AlterColumnGenericOptions => Self::Plain,
            _ => Self::Unknown,
        }
    }
}

/// # Safety
/// The parser made the clause.
unsafe fn using(clause: &AlterTableCmd, column: &str) -> Using {
    use pg_sys::{ColumnDef, ColumnRef, TypeCast};
    // SAFETY: each struct is that of its tag.
    unsafe {
        let Some(new) = node_as::<ColumnDef>(clause.def, NodeTag::T_ColumnDef) else {
            return Using::Expression;
        };
        let (mut inside, mut casts) = (new.raw_default, Vec::new());
        while let Some(cast) = node_as::<TypeCast>(inside, NodeTag::T_TypeCast) {
            let (mut ty, mut typmod) = (Oid::INVALID, -1);
            pg_sys::typenameTypeIdAndMod(null_mut(), cast.typeName, &mut ty, &mut typmod);
            casts.insert(0, (ty, typmod));
            inside = cast.arg;
        }
        // USING sees no other table, so a qualifier can only name this one.
        let reference = node_as::<ColumnRef>(inside, NodeTag::T_ColumnRef);
        let last_part = reference.and_then(|reference| nodes::<Node>(reference.fields).last());
        let name = last_part.and_then(|part| node_as::<pg_sys::String>(part, NodeTag::T_String));
        let is_column = inside.is_null() || name.is_some_and(|name| owned(name.sval) == column);
        if is_column { Using::Casts(casts) } else { Using::Expression }
    }
}
