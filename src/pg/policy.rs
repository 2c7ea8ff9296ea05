//! Asks the executor which of some rows a table's policies let the caller see.
//!
//! Rows are named by address, because the planner will not use an index on a key whose equality is
//! not leakproof. Selecting `ctid` needs a grant on it, which column grants lack, so a parser hook
//! supplies the two system columns. Their values never leave the query.

use std::ffi::c_void;

use pgrx::pg_sys;

pub use super::scan::Address;
use super::spi::{self, Mode, Plan};
use super::{Oid, Snapshot, Type, Value, c_string, cells, missing, owned};

static PARAMETERS: [Oid; 2] = [pg_sys::TIDARRAYOID, pg_sys::OIDOID];

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn set_up_parser(state: *mut pg_sys::ParseState, _argument: *mut c_void) {
    // SAFETY: Postgres passes the state of a new parse.
    unsafe {
        missing::setup_parse_fixed_parameters(state, PARAMETERS.as_ptr(), PARAMETERS.len() as i32);
        (*state).p_pre_columnref_hook = Some(system_column);
    }
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn system_column(
    _state: *mut pg_sys::ParseState,
    reference: *mut pg_sys::ColumnRef,
) -> *mut pg_sys::Node {
    // SAFETY: our query's references are names, and these two appear only where the table is the
    // first relation.
    unsafe {
        let name = cells((*reference).fields)
            .first()
            .and_then(|cell| owned((*cell.ptr_value.cast::<pg_sys::String>()).sval));
        let (number, ty) = match name.as_deref() {
            Some("row_address") => (pg_sys::SelfItemPointerAttributeNumber, pg_sys::TIDOID),
            Some("row_partition") => (pg_sys::TableOidAttributeNumber, pg_sys::OIDOID),
            _ => return std::ptr::null_mut(),
        };
        pg_sys::makeVar(1, number as i16, ty, -1, Oid::INVALID, 0).cast()
    }
}

/// `table` is quoted and qualified.
pub fn prepare(table: &str) -> Plan {
    let sql = c_string(&format!(
        "SELECT wanted.place FROM pg_catalog.unnest($1) WITH ORDINALITY AS wanted (address, place)
         WHERE EXISTS (SELECT FROM {table} AS candidate
                       WHERE row_address OPERATOR(pg_catalog.=) wanted.address
                         AND row_partition OPERATOR(pg_catalog.=) $2 OFFSET 0)"
    ));
    // SAFETY: it copies the text, and the hook needs no state.
    let plan = spi::connected(|| unsafe {
        let plan = pg_sys::SPI_prepare_params(
            sql.as_ptr(),
            Some(set_up_parser),
            std::ptr::null_mut(),
            pg_sys::CURSOR_OPT_GENERIC_PLAN as i32,
        );
        pg_sys::SPI_keepplan(plan);
        plan
    });
    Plan { plan, parameters: PARAMETERS.to_vec() }
}

/// For each address in the partition, whether its row passes.
pub fn passing(
    plan: &Plan,
    snapshot: &Snapshot,
    partition: Oid,
    addresses: &[Address],
) -> Vec<bool> {
    let mut datums: Vec<pg_sys::Datum> =
        addresses.iter().map(|address| std::ptr::from_ref(address).into()).collect();
    // SAFETY: an array of tids, which copies them.
    let array = unsafe {
        let (length, align) = (size_of::<Address>() as i32, pg_sys::TYPALIGN_SHORT as _);
        let array = pg_sys::construct_array(
            datums.as_mut_ptr(),
            datums.len() as i32,
            pg_sys::TIDOID,
            length,
            false,
            align,
        );
        Value::new(array.into(), Type::of(pg_sys::TIDARRAYOID))
    };
    let mut passes = vec![false; addresses.len()];
    snapshot.while_active(|| {
        plan.run(Mode::ActiveSnapshot, &[Some(array), Some(Value::oid(partition))], |row| {
            if let Some(pass) =
                row.at(0).and_then(|place| passes.get_mut(place.as_int() as usize - 1))
            {
                *pass = true;
            }
        })
    });
    passes
}
