//! Calling a user's function, and evaluating an expression.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, CoercionForm, Datum, Expr, Oid, TupleTableSlot as Slot};

use crate::raw::{c_string, owned};
use crate::{Memory, Type, Value};
use crate::{access, error, inlining};

/// The expression that calls a function, in the current memory context.
pub fn call_expression(function: Oid, result: Oid, argument: Option<Value>) -> *mut Expr {
    let (collation, form) = (pg_sys::DEFAULT_COLLATION_OID, CoercionForm::COERCE_EXPLICIT_CALL);
    // SAFETY: these only fill new nodes.
    unsafe {
        let list = |value: Value| pg_sys::lappend(null_mut(), value.as_constant().cast());
        let arguments = argument.map_or(null_mut(), list);
        pg_sys::makeFuncExpr(function, result, arguments, Oid::INVALID, collation, form).cast()
    }
}

/// # Safety
/// The expression is planned and gives this type. `row` holds the row that it reads, if it reads one.
pub unsafe fn evaluate(memory: Memory, expr: *mut Expr, ty: Type, row: *mut Slot) -> Option<Value> {
    // SAFETY: the caller's promise. The result is copied before its context goes.
    unsafe {
        let state = pg_sys::ExecInitExpr(expr, null_mut());
        let context = pg_sys::CreateStandaloneExprContext();
        (*context).ecxt_scantuple = row;
        let mut is_null = false;
        let datum = pg_sys::ExecEvalExpr(state, context, &mut is_null);
        let result = (!is_null).then(|| Value::new(datum, ty).copied(memory));
        pg_sys::FreeExprContext(context, true);
        result
    }
}

/// A user's function that takes nothing or one text, and returns one value.
pub struct Function {
    oid: Oid,
    takes_text: bool,
}

impl Function {
    pub fn find(schema: &str, name: &str, takes_text: bool) -> Option<Self> {
        let (schema, name) = (c_string(schema), c_string(name));
        let cache = pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _;
        // SAFETY: catalog look-ups, with the keys that this cache takes.
        unsafe {
            let arguments = pg_sys::buildoidvector(&pg_sys::TEXTOID, takes_text.into()).into();
            let schema = pg_sys::get_namespace_oid(schema.as_ptr(), true).into();
            let (name, column) = (name.as_ptr().into(), pg_sys::Anum_pg_proc_oid as _);
            let oid = pg_sys::GetSysCacheOid(cache, column, name, arguments, schema, Datum::null());
            let is_plain = oid != Oid::INVALID
                && pg_sys::get_func_prokind(oid) as u8 == pg_sys::PROKIND_FUNCTION
                && !pg_sys::get_func_retset(oid)
                && pg_sys::get_typtype(pg_sys::get_func_rettype(oid)) as u8
                    != pg_sys::TYPTYPE_PSEUDO;
            is_plain.then_some(Self { oid, takes_text })
        }
    }

    /// Calls it with the caller's rights.
    pub fn call<'m>(&self, memory: Memory<'m>, text: &str) -> Option<Value<'m>> {
        let argument = self.takes_text.then(|| Value::text(memory, text));
        // SAFETY: catalog look-ups, and an expression with the arguments that `find` matched.
        unsafe {
            if !access::may_execute(self.oid) {
                error::may_not_execute(&owned(pg_sys::get_func_name(self.oid)));
            }
            let ty = Type::of(pg_sys::get_func_rettype(self.oid));
            let call = call_expression(self.oid, ty.oid, argument);
            let call = if self.takes_text { call } else { inlining::inlined(self.oid, call) };
            evaluate(memory, call, ty, null_mut())
        }
    }
}
