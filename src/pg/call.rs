//! A call from SQL: its arguments and its result.

use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo, ReturnSetInfo};

use crate::compose::ArrayParts;
use crate::raw::node_as;
use crate::{Memory, Type, Value};
use crate::{error, failure, heap, row};

/// Exports `fn(&Call) -> Reply` functions under the symbols that the SQL scripts name.
#[macro_export]
macro_rules! sql_functions {
    ($($symbol:ident => $body:path,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol(call: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
            // SAFETY: Postgres calls this with a valid call record.
            unsafe { $crate::enter(call, $body) }
        }

        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($symbol)))]
            extern "C" fn calling_convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }
        };
    )*};
}

const RESULT: &str = "the function's result";

/// # Safety
/// `record` is the one that Postgres passed to the direct caller.
pub unsafe fn enter(record: FunctionCallInfo, body: fn(&Call) -> Reply) -> Datum {
    // SAFETY: the caller's promise. Postgres keeps the context that it calls a function in.
    unsafe {
        let call = Call { record, memory: Memory::current() };
        let result = failure::reporting_failures(|| {
            heap::require_reserve();
            body(&call).0
        });
        (*record).isnull = result.is_none();
        result.unwrap_or(Datum::null())
    }
}

pub struct Call {
    record: FunctionCallInfo,
    /// Lent out only for as long as the call is borrowed.
    memory: Memory<'static>,
}

/// A result that fits the function's declaration, and lasts until Postgres has it.
pub struct Reply<'call>(pub(crate) Option<Datum>, pub(crate) PhantomData<&'call Call>);

impl Reply<'_> {
    /// Also the reply of a function that returns void or a set, and of an event trigger.
    pub const NULL: Self = Self(None, PhantomData);
}

impl Call {
    pub fn memory(&self) -> Memory<'_> {
        self.memory
    }

    pub fn argument(&self, position: usize) -> Option<Value<'_>> {
        // SAFETY: the record has `nargs` arguments, of the types that the call's expression gives.
        unsafe {
            let record = &*self.record;
            let argument = record.args.as_slice(record.nargs as usize).get(position)?;
            let type_of = || Type::of(pg_sys::get_fn_expr_argtype(record.flinfo, position as i32));
            (!argument.isnull).then(|| Value::new(argument.value, type_of()))
        }
    }

    pub fn required(&self, position: usize, name: &str) -> Value<'_> {
        self.argument(position).unwrap_or_else(|| error::null_argument(name))
    }

    /// The elements of an argument that is an array.
    pub fn elements(&self, position: usize, name: &str) -> Vec<Option<Value<'_>>> {
        let array = ArrayParts::of(self.memory, self.required(position, name));
        heap::collect((0..array.count()).map(|place| array.element(place)))
    }

    pub(crate) fn function(&self) -> *mut pg_sys::FmgrInfo {
        // SAFETY: the record lasts for the call.
        unsafe { (*self.record).flinfo }
    }

    /// The context that the call was made in, if it is of this kind.
    ///
    /// # Safety
    /// `T` is the struct of nodes with this tag.
    pub(crate) unsafe fn context<T>(&self, tag: pg_sys::NodeTag) -> Option<&T> {
        // SAFETY: the context is NULL or a node, which lasts for the call.
        unsafe { node_as((*self.record).context, tag) }
    }

    /// NULL unless the caller has worked it out already, as it has for a function in FROM.
    fn expected_row_type(&self) -> pg_sys::TupleDesc {
        // SAFETY: `resultinfo` is NULL or a ReturnSetInfo.
        let info = unsafe { (*self.record).resultinfo.cast::<ReturnSetInfo>().as_ref() };
        info.map_or(null_mut(), |info| info.expectedDesc)
    }

    fn expect_result(&self, ty: pg_sys::Oid) {
        // SAFETY: it reads the call's expression, and gives no type if there is none.
        if unsafe { pg_sys::get_fn_expr_rettype((*self.record).flinfo) } != ty {
            error::other_declaration(RESULT);
        }
    }

    pub fn reply<'call>(&'call self, value: Value<'call>) -> Reply<'call> {
        self.expect_result(value.ty.oid);
        Reply(Some(value.datum), PhantomData)
    }

    /// The one row of a function that has OUT parameters.
    pub fn reply_row<const N: usize>(&self, values: [Option<Value>; N]) -> Reply<'_> {
        self.expect_result(pg_sys::RECORDOID);
        // SAFETY: `unzip` checks the values against the declared row type, and the tuple copies them.
        self.memory.enter(|| unsafe {
            let mut row_type = self.expected_row_type();
            if row_type.is_null() {
                pg_sys::get_call_result_type(self.record, null_mut(), &mut row_type);
            }
            let blessed = row_type.as_mut().map_or(null_mut(), |row| pg_sys::BlessTupleDesc(row));
            let (mut datums, mut nulls) = row::unzip(RESULT, blessed, values);
            let tuple = pg_sys::heap_form_tuple(blessed, datums.as_mut_ptr(), nulls.as_mut_ptr());
            Reply(Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)), PhantomData)
        })
    }

    /// Starts the result of a set-returning function.
    pub fn result_set(&self) -> ResultSet<'_> {
        let is_expected = !self.expected_row_type().is_null();
        let flags = if is_expected { pg_sys::MAT_SRF_USE_EXPECTED_DESC } else { 0 };
        // SAFETY: it raises unless the caller accepts a set, and makes the store in the query's memory.
        unsafe {
            pg_sys::InitMaterializedSRF(self.record, flags);
            let info = &*(*self.record).resultinfo.cast::<ReturnSetInfo>();
            ResultSet { store: info.setResult, row_type: info.setDesc, call: PhantomData }
        }
    }
}

pub struct ResultSet<'call> {
    store: *mut pg_sys::Tuplestorestate,
    row_type: pg_sys::TupleDesc,
    call: PhantomData<&'call Call>,
}

impl ResultSet<'_> {
    pub fn clear(&mut self) {
        // SAFETY: nothing reads the store before the call returns.
        unsafe { pg_sys::tuplestore_clear(self.store) }
    }

    pub fn push<const N: usize>(&mut self, values: [Option<Value>; N]) {
        let Self { store, row_type, .. } = *self;
        // SAFETY: `unzip` checks the values against the row type, and the store copies them.
        unsafe {
            let (mut datums, mut nulls) = row::unzip(RESULT, row_type, values);
            pg_sys::tuplestore_putvalues(store, row_type, datums.as_mut_ptr(), nulls.as_mut_ptr());
        }
    }
}
