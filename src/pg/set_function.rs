//! A user's function from one value to a set of values.

use pgrx::pg_sys::{self, Datum, Oid};

use crate::raw::{c_string, owned};
use crate::setting::Undone;
use crate::spi::Plans;
use crate::{Plan, Row, Snapshot, Type, Value, access, error, names};

pub struct SetFunction {
    pub oid: Oid,
    pub argument: Type,
    pub result: Type,
    /// Whether it is STABLE or IMMUTABLE, and so reads under its caller's snapshot.
    pub is_stable: bool,
    schema: Oid,
    name: String,
    plans: Plans,
}

impl SetFunction {
    /// `None` unless there is such a function, with one argument and a set for its result.
    pub fn of(oid: Oid) -> Option<Self> {
        // SAFETY: catalog look-ups, of a function that the first has found. The signature has as many
        // types as it says.
        unsafe {
            let name = pg_sys::get_func_name(oid);
            if name.is_null() || !pg_sys::get_func_retset(oid) {
                return None;
            }
            let (mut arguments, mut count) = (std::ptr::null_mut(), 0);
            let result = pg_sys::get_func_signature(oid, &mut arguments, &mut count);
            (count == 1).then(|| Self {
                oid,
                argument: Type::of(*arguments),
                result: Type::of(result),
                is_stable: pg_sys::func_volatile(oid) as u8 != pg_sys::PROVOLATILE_VOLATILE,
                schema: pg_sys::get_func_namespace(oid),
                name: owned(name),
                plans: Plans::default(),
            })
        }
    }

    /// Every overload of this name. No rights are needed.
    pub fn named(schema: &str, name: &str) -> Vec<Self> {
        let (schema, name) = (c_string(schema), c_string(name));
        let (cache, unused) = (pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as _, Datum::null());
        // SAFETY: the cache's first key is a name, and its rows are pg_proc's until they are released.
        let oids = unsafe {
            let schema = pg_sys::get_namespace_oid(schema.as_ptr(), true);
            let list = pg_sys::SearchSysCacheList(cache, 1, name.as_ptr().into(), unused, unused);
            let rows = (*list).members.as_slice((*list).n_members as usize).iter().map(|&member| {
                &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_proc>(&mut (*member).tuple)
            });
            let in_schema = rows.filter(|row| row.pronamespace == schema);
            let oids: Vec<Oid> = in_schema.map(|row| row.oid).collect();
            pg_sys::ReleaseCatCacheList(list);
            oids
        };
        oids.into_iter().filter_map(Self::of).collect()
    }

    pub fn schema_and_name(&self) -> (String, String) {
        (names::of_schema(self.schema), self.name.clone())
    }

    pub fn may_be_called(&self) -> bool {
        access::may_execute(self.oid) && access::may_use_schema(self.schema)
    }

    /// Calls it with the caller's rights, and offers `take` each value that is not NULL, until that
    /// returns false. Settings that the function changes are put back.
    pub fn call(&self, argument: Value, at: &Snapshot, mut take: impl FnMut(Value) -> bool) {
        // A kept plan has the function's body in place of its call, and would check no right.
        if !self.may_be_called() {
            error::may_not_call(&self.name);
        }
        let plan = self.plans.get(b"", || Plan::new(&self.sql(), [self.argument]));
        let _settings = Undone::from_here();
        let visit = |row: Row| row.typed(0, self.result).is_none_or(&mut take);
        at.while_active(|| plan.stream(&[Some(argument)], visit));
    }

    /// In FROM, a simple SQL function becomes part of the plan, and is not planned again at each call.
    fn sql(&self) -> String {
        let (schema, name) = self.schema_and_name();
        let (schema, name) = (names::quoted(&schema), names::quoted(&name));
        format!("SELECT * FROM {schema}.{name}({})", names::cast("$1", self.argument))
    }
}
