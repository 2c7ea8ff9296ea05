//! A call from SQL: its arguments and its result.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo};

use super::{Oid, Type, Value, failure};
use crate::error;

/// Exports `fn(&Call) -> Reply` functions under the symbols that the SQL scripts name.
macro_rules! sql_functions {
    ($($symbol:ident => $body:path,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol(call: pgrx::pg_sys::FunctionCallInfo) -> pgrx::pg_sys::Datum {
            // SAFETY: Postgres calls this with a valid call record.
            unsafe { $crate::pg::enter(call, $body) }
        }

        const _: () = {
            #[unsafe(export_name = concat!("pg_finfo_", stringify!($symbol)))]
            extern "C" fn calling_convention() -> &'static pgrx::pg_sys::Pg_finfo_record {
                &pgrx::pg_sys::Pg_finfo_record { api_version: 1 }
            }
        };
    )*};
}
pub(crate) use sql_functions;

/// # Safety
/// `call` is the record that Postgres passed to the direct caller.
pub unsafe fn enter(call: FunctionCallInfo, body: fn(&Call) -> Reply) -> Datum {
    // SAFETY: the caller's promise.
    unsafe {
        let Reply(result) = failure::reporting_failures(|| body(&Call(call)));
        (*call).isnull = result.is_none();
        result.unwrap_or(Datum::null())
    }
}

pub struct Call(pub(super) FunctionCallInfo);

#[derive(Clone, Copy)]
pub struct Reply(pub(super) Option<Datum>);

impl Reply {
    pub const VOID: Self = Self(Some(Datum::null()));
    pub const NULL: Self = Self(None);
}

impl From<Value<'_>> for Reply {
    fn from(value: Value) -> Self {
        Self(Some(value.datum))
    }
}

/// The most that one Postgres value can hold.
const MAX_VALUE_BYTES: usize = (1 << 30) - 1024;

impl Call {
    pub fn argument(&self, position: usize) -> Option<Value<'_>> {
        // SAFETY: the record has `nargs` arguments, of the types that the call's expression gives.
        unsafe {
            let argument = (*self.0).args.as_slice((*self.0).nargs as usize).get(position)?;
            let type_of =
                || Type::of(pg_sys::get_fn_expr_argtype((*self.0).flinfo, position as i32));
            (!argument.isnull).then(|| Value::new(argument.value, type_of()))
        }
    }

    pub fn required(&self, position: usize, name: &str) -> Value<'_> {
        self.argument(position).unwrap_or_else(|| error::null_argument(name))
    }

    /// The context that the call was made in, if it is of this kind.
    pub(super) fn context<T>(&self, tag: pg_sys::NodeTag) -> Option<*mut T> {
        // SAFETY: the context is NULL or a node.
        unsafe { (*self.0).context.as_ref() }
            .filter(|node| node.type_ == tag)
            .map(|_| unsafe { (*self.0).context.cast() })
    }

    /// NULL unless the caller has worked it out already, as it has for a function in FROM.
    fn expected_row_type(&self) -> pg_sys::TupleDesc {
        // SAFETY: `resultinfo` is NULL or a ReturnSetInfo.
        let info = unsafe { (*self.0).resultinfo.cast::<pg_sys::ReturnSetInfo>().as_ref() };
        info.map_or(std::ptr::null_mut(), |info| info.expectedDesc)
    }

    /// The one row of a function that has OUT parameters.
    pub fn record<const N: usize>(&self, values: [Option<Value>; N]) -> Reply {
        // SAFETY: `unzip` checks the values against the declared row type.
        unsafe {
            let mut description = self.expected_row_type();
            if description.is_null() {
                pg_sys::get_call_result_type(self.0, std::ptr::null_mut(), &mut description);
            }
            let (mut datums, mut nulls) = unzip(description, values);
            let tuple = pg_sys::heap_form_tuple(
                pg_sys::BlessTupleDesc(description),
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            Reply(Some(pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)))
        }
    }

    /// Starts the result of a set-returning function.
    pub fn result_set(&self) -> ResultSet<'_> {
        // SAFETY: InitMaterializedSRF raises unless the caller accepts a set, and fills both fields.
        unsafe {
            let expected = !self.expected_row_type().is_null();
            pg_sys::InitMaterializedSRF(
                self.0,
                if expected { pg_sys::MAT_SRF_USE_EXPECTED_DESC } else { 0 },
            );
            let info = &*(*self.0).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            ResultSet { store: info.setResult, description: info.setDesc, call: PhantomData }
        }
    }
}

/// # Safety
/// `description` is NULL or valid.
pub(super) unsafe fn unzip<const N: usize>(
    description: pg_sys::TupleDesc,
    values: [Option<Value>; N],
) -> ([Datum; N], [bool; N]) {
    // SAFETY: the caller's promise.
    let declared = |position| {
        unsafe { super::row::attribute(description, position) }.map(|attribute| attribute.atttypid)
    };
    let fits = |(position, value): (usize, &Option<Value>)| {
        value.is_none_or(|value| Some(value.ty.oid) == declared(position))
    };
    if description.is_null() || declared(N).is_some() || !values.iter().enumerate().all(fits) {
        error::mismatched_install();
    }
    (
        values.map(|value| value.map_or(Datum::null(), |value| value.datum)),
        values.map(|value| value.is_none()),
    )
}

pub struct ResultSet<'call> {
    store: *mut pg_sys::Tuplestorestate,
    description: pg_sys::TupleDesc,
    call: PhantomData<&'call Call>,
}

impl ResultSet<'_> {
    pub fn push<const N: usize>(&mut self, values: [Option<Value>; N]) {
        // SAFETY: `unzip` checks the values against the row type, and the store copies them.
        unsafe {
            let (mut datums, mut nulls) = unzip(self.description, values);
            pg_sys::tuplestore_putvalues(
                self.store,
                self.description,
                datums.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
        }
    }
}

/// Text that is written in place behind a varlena header, so that it needs no copy to be a value.
#[derive(Default)]
pub struct TextBuffer(Vec<u8>);

impl TextBuffer {
    /// Empties it, and gives the bytes to append to.
    pub fn rewrite(&mut self) -> &mut Vec<u8> {
        self.0.clear();
        self.0.extend([0; pg_sys::VARHDRSZ]);
        &mut self.0
    }

    pub fn set(&mut self, text: &str) {
        self.rewrite().extend(text.as_bytes());
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.get(pg_sys::VARHDRSZ..).unwrap_or_default()
    }

    /// NULL when it has been cleared or never written.
    pub fn as_text(&mut self) -> Option<Value<'_>> {
        self.as_value(pg_sys::TEXTOID)
    }

    pub fn as_json(&mut self) -> Option<Value<'_>> {
        self.as_value(pg_sys::JSONOID)
    }

    fn as_value(&mut self, type_oid: Oid) -> Option<Value<'_>> {
        let length = checked_length(self.0.len());
        // SAFETY: the buffer starts with room for the header, and malloc aligns it.
        (length > 0).then(|| unsafe {
            pgrx::set_varsize_4b(self.0.as_mut_ptr().cast(), length);
            Value::new(Datum::from(self.0.as_ptr()), Type::of(type_oid))
        })
    }
}

pub(super) fn checked_length(bytes: usize) -> i32 {
    if bytes > MAX_VALUE_BYTES {
        error::value_too_large();
    }
    bytes as i32
}
