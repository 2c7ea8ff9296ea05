//! Keeps the body of a simple SQL function ready to run. Postgres would parse and plan it at each call.

use std::cell::Cell;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, CachedExpression, Expr, Node, NodeTag, Oid, Query};

use crate::raw::{node_as, nodes, owned};
use crate::uses::Uses;

struct Planned {
    /// The function, the role and the search path: all that decides a plan, beside the catalogs.
    key: (Oid, Oid, String),
    plan: *mut CachedExpression,
    is_reusable: bool,
}

thread_local! {
    static LAST: Cell<Option<Planned>> = const { Cell::new(None) };
}

/// An expression in the current memory context that gives what a SELECT of the call does.
///
/// # Safety
/// `call` is that of this function, which takes no argument.
pub unsafe fn inlined(function: Oid, call: *mut Expr) -> *mut Expr {
    // SAFETY: a plan lasts until it is freed here, which is why callers get a copy.
    unsafe {
        let key = (function, pg_sys::GetUserId(), owned(pg_sys::namespace_search_path));
        let planned = match LAST.take() {
            Some(last) if last.key == key && (*last.plan).is_valid => last,
            outdated => {
                outdated.inspect(|last| pg_sys::FreeCachedExpression(last.plan));
                let plan = pg_sys::GetCachedExpression(call.cast());
                Planned { key, plan, is_reusable: is_reusable(function, call, (*plan).expr) }
            }
        };
        let body = planned.is_reusable.then_some((*planned.plan).expr);
        LAST.set(Some(planned));
        match body {
            Some(body) => pg_sys::copyObjectImpl(body.cast()).cast(),
            // As a query would. Postgres 18 keeps its own plan of a body that is not inlined.
            None => pg_sys::expression_planner(call),
        }
    }
}

/// Planning runs what is marked IMMUTABLE, and a user's function that is wrongly marked so would then give
/// its first answer for ever. So the body must call only Postgres's own.
///
/// # Safety
/// `planned` is what planning made of `call`, which is that of the function.
unsafe fn is_reusable(function: Oid, call: *mut Expr, planned: *mut Node) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let is_built_in = |expression| !Uses::of(expression).runs_users_code();
        let has_left_the_plan = !is_built_in(call.cast()) && is_built_in(planned);
        let was_inlined = has_left_the_plan && pg_sys::contain_mutable_functions(planned);
        was_inlined && body_of(function).is_some_and(is_built_in)
    }
}

/// # Safety
/// Postgres has inlined the function, so its body is one SELECT of one expression.
unsafe fn body_of(function: Oid) -> Option<*mut Node> {
    let cache = pg_sys::SysCacheIdentifier::PROCOID as _;
    // SAFETY: both columns are texts, which are copied before the row is released.
    unsafe {
        let row = std::ptr::from_mut(pg_sys::SearchSysCache1(cache, function.into()).as_mut()?);
        let [tree, source] =
            [pg_sys::Anum_pg_proc_prosqlbody, pg_sys::Anum_pg_proc_prosrc].map(|column| {
                let mut is_null = false;
                let text = pg_sys::SysCacheGetAttr(cache, row, column as i16, &mut is_null);
                (!is_null).then(|| pg_sys::text_to_cstring(text.cast_mut_ptr()))
            });
        pg_sys::ReleaseSysCache(row);

        let mut body: *const Node = match tree {
            Some(tree) => pg_sys::stringToNode(tree).cast(),
            None => {
                let raw = nodes::<pg_sys::RawStmt>(pg_sys::pg_parse_query(source?)).next()?;
                let raw = std::ptr::from_ref(raw).cast_mut();
                pg_sys::pg_analyze_and_rewrite_fixedparams(raw, source?, null_mut(), 0, null_mut())
                    .cast()
            }
        };
        while let Some(list) = node_as::<pg_sys::List>(body, NodeTag::T_List) {
            body = nodes::<Node>(list).next()?;
        }
        let query = node_as::<Query>(body, NodeTag::T_Query)?;
        Some(nodes::<pg_sys::TargetEntry>(query.targetList).next()?.expr.cast())
    }
}
