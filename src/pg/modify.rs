//! Writing rows with no statement: no trigger fires, and no right is checked. Constraints hold, and
//! every index gets its entry.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, HeapTuple, TupleTableSlot};

use crate::{Relation, Value, error, row};

/// What the executor needs to write to one table. What `close` does not get to release, the abort does.
pub(crate) struct Modification {
    pub state: *mut pg_sys::EState,
    target: pg_sys::ResultRelInfo,
    slot: *mut TupleTableSlot,
}

impl Modification {
    /// # Safety
    /// The table stores rows, and outlives this.
    pub unsafe fn open(table: &Relation) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let state = pg_sys::CreateExecutorState();
            (*state).es_output_cid = pg_sys::GetCurrentCommandId(true);
            let mut target = pg_sys::ResultRelInfo::default();
            pg_sys::InitResultRelInfo(&mut target, table.0, 0, null_mut(), 0);
            target.ri_TrigDesc = null_mut();
            pg_sys::ExecOpenIndices(&mut target, false);
            let of_tuples = &raw const pg_sys::TTSOpsHeapTuple;
            let slot = pg_sys::MakeSingleTupleTableSlot(table.data().rd_att, of_tuples);
            Self { state, target, slot }
        }
    }

    /// Generated columns stay as the tuple has them, where an UPDATE would compute them again.
    ///
    /// # Safety
    /// The tuple is one of the table's, the old row is locked, and the state has a snapshot.
    pub unsafe fn update(&mut self, mut old: pg_sys::ItemPointerData, tuple: HeapTuple) {
        let Self { state, slot, ref mut target } = *self;
        // SAFETY: the caller's promise.
        unsafe {
            let (table, at) = (target.ri_RelationDesc, (*state).es_snapshot);
            pg_sys::CheckCmdReplicaIdentity(table, pg_sys::CmdType::CMD_UPDATE);
            pg_sys::ExecStoreHeapTuple(tuple, slot, true);
            if !(*(*table).rd_att).constr.is_null() {
                pg_sys::ExecConstraints(target, slot, state);
            }
            if (*(*table).rd_rel).relispartition {
                pg_sys::ExecPartitionCheck(target, slot, state, true);
            }
            let mut indexes = Default::default();
            pg_sys::simple_table_tuple_update(table, &mut old, slot, at, &mut indexes);
            #[cfg(feature = "pg15")]
            if indexes {
                pg_sys::ExecInsertIndexTuples(
                    target,
                    slot,
                    state,
                    true,
                    false,
                    null_mut(),
                    null_mut(),
                );
            }
            #[cfg(not(feature = "pg15"))]
            if indexes != pg_sys::TU_UpdateIndexes::TU_None {
                let (few, none) = (indexes == pg_sys::TU_UpdateIndexes::TU_Summarizing, null_mut());
                pg_sys::ExecInsertIndexTuples(
                    target,
                    slot,
                    state,
                    true,
                    false,
                    null_mut(),
                    none,
                    few,
                );
            }
            if let Some(context) = (*state).es_per_tuple_exprcontext.as_ref() {
                pg_sys::MemoryContextReset(context.ecxt_per_tuple_memory);
            }
        }
    }

    pub fn close(mut self) {
        // SAFETY: each is ours, and released once.
        unsafe {
            pg_sys::ExecDropSingleTupleTableSlot(self.slot);
            pg_sys::ExecCloseIndices(&mut self.target);
            pg_sys::FreeExecutorState(self.state);
        }
    }
}

/// `what` names the table in errors.
impl Relation {
    pub fn append<const N: usize>(&self, what: &str, values: [Option<Value>; N]) {
        let tuple = self.tuple_of(what, values);
        // SAFETY: `tuple_of` has checked that the table stores rows, and made one of its tuples.
        unsafe {
            let mut insert = Modification::open(self);
            pg_sys::ExecStoreHeapTuple(tuple, insert.slot, true);
            pg_sys::ExecSimpleRelationInsert(&mut insert.target, insert.state, insert.slot);
            insert.close();
        }
    }

    pub(crate) fn tuple_of<const N: usize>(
        &self,
        what: &str,
        values: [Option<Value>; N],
    ) -> HeapTuple {
        if !self.stores_rows() {
            error::other_declaration(what);
        }
        let row_type = self.data().rd_att;
        // SAFETY: `unzip` checks the values against the row type.
        unsafe {
            let (mut datums, mut nulls) = row::unzip(what, row_type, values);
            pg_sys::heap_form_tuple(row_type, datums.as_mut_ptr(), nulls.as_mut_ptr())
        }
    }
}
