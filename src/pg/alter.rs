//! What a DDL statement says that the catalogs will not show afterwards.

use pgrx::pg_sys::{self, AlterTableCmd, AlterTableStmt, Node, NodeTag, Oid};

use crate::raw::{nodes, owned};

/// How ALTER COLUMN TYPE computes the new values.
#[derive(Clone, Copy, PartialEq)]
pub enum Using {
    /// There is no USING, or it only casts the column to its new type.
    Cast,
    /// `column::text::type`, or the same with arrays, which is how one enum becomes another.
    CastThroughText,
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
    /// The partition took writes for a time while it was no longer part of its table.
    DetachConcurrently,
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
    /// The old name of a schema.
    pub renamed_schema: Option<String>,
}

/// # Safety
/// `node` is NULL or a node that lives for `'a`, and `T` is the struct of nodes with this tag.
unsafe fn node_as<'a, T>(node: *const Node, tag: NodeTag) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { (node.as_ref()?.type_ == tag).then(|| &*node.cast()) }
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
                let none = std::ptr::null_mut();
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
                statement.relabelled = Some(pg_sys::typenameTypeId(std::ptr::null_mut(), name));
            } else if let Some(rename) = node_as::<pg_sys::RenameStmt>(tree, NodeTag::T_RenameStmt)
                && rename.renameType == pg_sys::ObjectType::OBJECT_SCHEMA
            {
                statement.renamed_schema = Some(owned(rename.subname));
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
        // SAFETY: the caller's promise. Each struct is that of its tag.
        let (column, partition) = unsafe {
            let partition = node_as::<pg_sys::PartitionCmd>(clause.def, NodeTag::T_PartitionCmd);
            (owned(clause.name), partition)
        };
        match clause.subtype {
            // SAFETY: the caller's promise.
            AT_AlterColumnType => Self::Retype { using: unsafe { using(clause, &column) }, column },
            #[cfg(not(any(feature = "pg15", feature = "pg16")))]
            AT_SetExpression => Self::SetExpression { column },
            AT_DetachPartition if partition.is_some_and(|it| !it.concurrent) => Self::Plain,
            AT_DetachPartition | AT_DetachPartitionFinalize => Self::DetachConcurrently,
            AT_AddColumn | AT_DropColumn | AT_AttachPartition => Self::Plain,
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
        let as_cast = |node| node_as::<TypeCast>(node, NodeTag::T_TypeCast);
        let (mut inside, mut using) = (new.raw_default, Using::Cast);
        if let Some(cast) = as_cast(inside)
            && pg_sys::equal(cast.typeName.cast(), new.typeName.cast())
        {
            inside = cast.arg;
        }
        if let Some(cast) = as_cast(inside)
            && is_name((*cast.typeName).names, "text")
        {
            (inside, using) = (cast.arg, Using::CastThroughText);
        }
        let reference = node_as::<ColumnRef>(inside, NodeTag::T_ColumnRef);
        let is_column = inside.is_null() || reference.is_some_and(|it| is_name(it.fields, column));
        if is_column { using } else { Using::Expression }
    }
}

/// # Safety
/// `parts` is a list of nodes.
unsafe fn is_name(parts: *const pg_sys::List, name: &str) -> bool {
    // SAFETY: the caller's promise, and the struct of that tag.
    unsafe {
        let as_string = |part: &Node| node_as::<pg_sys::String>(part, NodeTag::T_String);
        nodes(parts)
            .map(|part| as_string(part).map(|it| owned(it.sval)))
            .eq([Some(name.to_owned())])
    }
}
