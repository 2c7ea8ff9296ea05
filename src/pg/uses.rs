//! What an expression uses, beyond what every Postgres has.

use std::collections::BTreeSet;
use std::ffi::c_void;

use pgrx::pg_sys::{self, Datum, Node, NodeTag, Oid};

use crate::raw::node_as;

#[derive(Clone, Default)]
pub struct Uses {
    pub columns: BTreeSet<i16>,
    pub functions: BTreeSet<u32>,
    pub types: BTreeSet<u32>,
    pub checks_domain: bool,
}

impl Uses {
    /// # Safety
    /// `tree` is an expression that has been analyzed.
    pub unsafe fn of(tree: *mut Node) -> Self {
        let mut uses = Self::default();
        // SAFETY: the caller's promise.
        unsafe { note_node(tree, (&raw mut uses).cast()) };
        uses
    }

    pub fn runs_users_code(&self) -> bool {
        self.checks_domain || !self.functions.is_empty()
    }

    pub fn has_temporary_type(&self) -> bool {
        let (cache, none) = (pg_sys::SysCacheIdentifier::TYPEOID as _, Datum::null());
        let schema = pg_sys::Anum_pg_type_typnamespace as _;
        // SAFETY: catalog look-ups, with the one key that this cache takes.
        self.types.iter().any(|&ty| unsafe {
            pg_sys::isAnyTempNamespace(pg_sys::GetSysCacheOid(
                cache,
                schema,
                Oid::from(ty).into(),
                none,
                none,
                none,
            ))
        })
    }
}

fn unless_built_in(oid: Oid) -> Option<u32> {
    Some(oid.to_u32()).filter(|&oid| oid >= pg_sys::FirstNormalObjectId)
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn note_node(node: *mut Node, context: *mut c_void) -> bool {
    // SAFETY: the context is a `Uses`, each struct is that of its tag, and all but a list has a type.
    unsafe {
        let Some(tag) = node.as_ref().map(|node| node.type_) else { return false };
        let uses = &mut *context.cast::<Uses>();
        uses.columns.extend(node_as::<pg_sys::Var>(node, NodeTag::T_Var).map(|it| it.varattno));
        uses.checks_domain |= tag == NodeTag::T_CoerceToDomain;
        if tag != NodeTag::T_List {
            uses.types.extend(unless_built_in(pg_sys::exprType(node)));
        }
        pg_sys::check_functions_in_node(node, Some(note_function), context);
        pg_sys::expression_tree_walker(node, Some(note_node), context)
    }
}

unsafe extern "C-unwind" fn note_function(function: Oid, context: *mut c_void) -> bool {
    // SAFETY: the context is a `Uses`.
    unsafe { (*context.cast::<Uses>()).functions.extend(unless_built_in(function)) };
    false
}
