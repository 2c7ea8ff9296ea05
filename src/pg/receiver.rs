//! Takes a query's rows as the executor makes them, so that none is stored.

use pgrx::pg_sys::{self, DestReceiver, TupleDesc, TupleTableSlot};

use crate::{Row, failure};

#[repr(C)]
pub struct Receiver<'v> {
    /// First, because Postgres passes its address back.
    callbacks: DestReceiver,
    visit: &'v mut dyn FnMut(Row) -> bool,
}

impl<'v> Receiver<'v> {
    /// The query stops when `visit` returns false.
    pub fn new(visit: &'v mut dyn FnMut(Row) -> bool) -> Self {
        let callbacks = DestReceiver {
            receiveSlot: Some(receive),
            rStartup: Some(start),
            rShutdown: Some(end),
            rDestroy: Some(end),
            mydest: pg_sys::CommandDest::DestNone,
        };
        Self { callbacks, visit }
    }

    pub fn as_destination(&mut self) -> *mut DestReceiver {
        std::ptr::from_mut(self).cast()
    }
}

unsafe extern "C-unwind" fn receive(slot: *mut TupleTableSlot, to: *mut DestReceiver) -> bool {
    // SAFETY: Postgres is the caller, with a filled slot, and with what `as_destination` gave it.
    unsafe { failure::reporting_failures(|| ((*to.cast::<Receiver>()).visit)(Row::in_slot(slot))) }
}

unsafe extern "C-unwind" fn start(_: *mut DestReceiver, _operation: i32, _: TupleDesc) {}

unsafe extern "C-unwind" fn end(_: *mut DestReceiver) {}
