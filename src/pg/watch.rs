//! Caches that the relcache invalidates. The callback only lowers flags; the next use rebuilds.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::rc::Rc;

use pgrx::pg_sys::{self, Oid};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{allocator, ddl};

thread_local! {
    static UNCHANGED: RefCell<FxHashMap<Oid, Rc<Cell<bool>>>> = RefCell::default();
    static LOWERED: Cell<u64> = const { Cell::new(0) };
    static INVALIDATIONS: Cell<u64> = const { Cell::new(0) };
    static ROLLBACKS: Cell<u64> = const { Cell::new(0) };
}

fn lower(flag: Rc<Cell<bool>>) {
    flag.set(false);
    LOWERED.set(LOWERED.get() + 1);
}

unsafe extern "C-unwind" fn invalidated(_: pg_sys::Datum, relation: Oid) {
    if allocator::is_exiting() {
        return;
    }
    INVALIDATIONS.set(INVALIDATIONS.get() + 1);
    let relation = (relation != Oid::INVALID).then_some(relation);
    UNCHANGED.with_borrow_mut(|flags| match relation {
        Some(relation) => flags.remove(&relation).into_iter().for_each(lower),
        None => flags.drain().for_each(|(_, flag)| lower(flag)),
    });
    ddl::note_change(relation);
}

unsafe extern "C-unwind" fn function_changed(_: pg_sys::Datum, _cache: i32, _hash: u32) {
    if !allocator::is_exiting() {
        let flag = UNCHANGED.with_borrow_mut(|flags| flags.remove(&pg_sys::ProcedureRelationId));
        flag.into_iter().for_each(lower);
    }
}

unsafe extern "C-unwind" fn constraint_changed(_: pg_sys::Datum, _cache: i32, _hash: u32) {
    INVALIDATIONS.set(INVALIDATIONS.get() + 1);
}

unsafe extern "C-unwind" fn subtransaction_changed(
    event: pg_sys::SubXactEvent::Type,
    _own: pg_sys::SubTransactionId,
    _parent: pg_sys::SubTransactionId,
    _: *mut std::ffi::c_void,
) {
    if event == pg_sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        ROLLBACKS.set(ROLLBACKS.get() + 1);
    }
}

/// The relations that a cached value was built from.
#[derive(Default)]
pub struct Watch(Vec<Rc<Cell<bool>>>);

impl Watch {
    pub fn register_callbacks() {
        let (functions, unused) = (pg_sys::SysCacheIdentifier::PROCOID as _, pg_sys::Datum::null());
        // SAFETY: the callbacks call nothing of Postgres's, and the library is never unloaded.
        unsafe {
            pg_sys::CacheRegisterRelcacheCallback(Some(invalidated), unused);
            pg_sys::CacheRegisterSyscacheCallback(functions, Some(function_changed), unused);
            let constraints = pg_sys::SysCacheIdentifier::CONSTROID as _;
            pg_sys::CacheRegisterSyscacheCallback(constraints, Some(constraint_changed), unused);
            pg_sys::RegisterSubXactCallback(Some(subtransaction_changed), std::ptr::null_mut());
        }
    }

    /// How many changes to any relation or constraint this connection has heard of.
    pub fn invalidations() -> u64 {
        INVALIDATIONS.get()
    }

    /// How many subtransactions this connection has rolled back. Each gave up the locks that it had taken.
    pub fn rollbacks() -> u64 {
        ROLLBACKS.get()
    }

    /// Takes in the news of other connections, and counts the changes to watched relations so far.
    /// A lock brings that news too, but not when the transaction holds it already.
    pub fn changes() -> u64 {
        // SAFETY: we are in a transaction.
        unsafe { pg_sys::AcceptInvalidationMessages() };
        LOWERED.get()
    }

    /// Call it before reading the relation, so that a change in between is noticed.
    pub fn add(&mut self, relation: Oid) {
        let raised = Rc::new(Cell::new(true));
        UNCHANGED.with_borrow_mut(|all| self.0.push(all.entry(relation).or_insert(raised).clone()));
    }

    /// Watches for a change to any function.
    pub fn add_functions(&mut self) {
        self.add(pg_sys::ProcedureRelationId);
    }

    /// Also watches all that `other` does.
    pub fn include(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn is_fresh(&self) -> bool {
        self.0.iter().all(|flag| flag.get())
    }
}

type Watched<T> = (Watch, Rc<T>);

/// A value for each relation. Dropping it frees nothing: by process exit, Postgres cannot free a plan.
pub struct Cache<T> {
    values: ManuallyDrop<RefCell<FxHashMap<Oid, Watched<T>>>>,
    /// How many flags had been lowered when it was last rid of stale values.
    swept_at: Cell<u64>,
}

impl<T> Cache<T> {
    pub const fn empty() -> Self {
        let values = ManuallyDrop::new(RefCell::new(FxHashMap::with_hasher(FxBuildHasher)));
        Self { values, swept_at: Cell::new(0) }
    }

    pub fn get(&self, relation: Oid, build: impl FnOnce(&mut Watch) -> T) -> Rc<T> {
        if let Some((watch, value)) = self.values.borrow().get(&relation)
            && watch.is_fresh()
        {
            return Rc::clone(value);
        }
        self.sweep();
        let mut watch = Watch::default();
        let value = Rc::new(build(&mut watch));
        let replaced = self.values.borrow_mut().insert(relation, (watch, Rc::clone(&value)));
        drop(replaced);
        value
    }

    fn sweep(&self) {
        if self.swept_at.replace(LOWERED.get()) != LOWERED.get() {
            let is_stale = |_: &Oid, (watch, _): &mut Watched<T>| !watch.is_fresh();
            let stale = Vec::from_iter(self.values.borrow_mut().extract_if(is_stale));
            drop(stale);
        }
    }

    /// Frees all that it holds.
    pub fn clear(&self) {
        drop(self.values.take());
    }
}
