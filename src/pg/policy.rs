//! Asks the executor which of some rows a table's policies let the caller see.
//!
//! Rows are named by address, because the planner will not use an index on a key whose equality is
//! not leakproof. Selecting `ctid` needs a grant on it, which column grants lack, so a parser hook
//! supplies the two system columns. Their values never leave the query.

use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, ColumnRef, Node, Oid, ParseState};

use crate::compose::Array;
use crate::missing;
use crate::raw::{c_string, nodes, owned};
use crate::{Address, Memory, Mode, Plan, Row, Snapshot, Type, Value};

static PARAMETERS: [Oid; 2] = [pg_sys::TIDARRAYOID, pg_sys::OIDOID];

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn set_up_parser(state: *mut ParseState, _argument: *mut c_void) {
    // SAFETY: Postgres passes the state of a new parse.
    unsafe {
        missing::setup_parse_fixed_parameters(state, PARAMETERS.as_ptr(), PARAMETERS.len() as i32);
        (*state).p_pre_columnref_hook = Some(system_column);
    }
}

#[pgrx::pg_guard]
unsafe extern "C-unwind" fn system_column(_in: *mut ParseState, name: *mut ColumnRef) -> *mut Node {
    // SAFETY: our query's references are names, and these two appear only where the table is the
    // first relation.
    unsafe {
        let name = nodes::<pg_sys::String>((*name).fields).next().map(|part| owned(part.sval));
        let (number, ty) = match name.as_deref() {
            Some("row_address") => (pg_sys::SelfItemPointerAttributeNumber, pg_sys::TIDOID),
            Some("row_partition") => (pg_sys::TableOidAttributeNumber, pg_sys::OIDOID),
            _ => return null_mut(),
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
    let (sql, hook, types) = (sql.as_ptr(), Some(set_up_parser as _), PARAMETERS.to_vec());
    // SAFETY: it copies the text, and the hook declares these parameters and needs no state.
    unsafe { Plan::kept(types, |how| pg_sys::SPI_prepare_params(sql, hook, null_mut(), how)) }
}

/// For each address in the partition, whether its row passes.
pub fn passing(plan: &Plan, snapshot: &Snapshot, partition: Oid, rows: &[Address]) -> Vec<bool> {
    let tid = Type::of(pg_sys::TIDOID);
    // SAFETY: a tid datum points to an address, and the array copies it.
    let element = |row: &Address| Some(unsafe { Value::new(std::ptr::from_ref(row).into(), tid) });
    let (lengths, elements) = (vec![rows.len() as i32], rows.iter().map(element).collect());
    let mut passes = vec![false; rows.len()];
    let mark = |row: Row| {
        if let Some(pass) = row.at(0).and_then(|at| passes.get_mut(at.as_int() as usize - 1)) {
            *pass = true;
        }
    };
    Memory::briefly(|memory| {
        let tids = Array { lengths, elements }.into_value(memory, Type::of(pg_sys::TIDARRAYOID));
        let arguments = [Some(tids), Some(Value::oid(partition))];
        snapshot.while_active(|| plan.run(Mode::ActiveSnapshot, &arguments, mark));
    });
    passes
}
