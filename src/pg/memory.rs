//! Memory contexts, with lifetimes that say how long what is in them lasts.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, AllocSetContextCreateInternal, MemoryContext};

use crate::raw::unwinding;

/// A context that is neither reset nor deleted during `'m`. Whatever hands out a pointer into
/// Postgres's memory takes one, and allocates there.
#[derive(Clone, Copy)]
pub struct Memory<'m>(pub(crate) MemoryContext, PhantomData<&'m ()>);

impl Memory<'_> {
    /// # Safety
    /// The current context lasts for the lifetime that the caller picks.
    pub(crate) unsafe fn current() -> Self {
        // SAFETY: a plain variable.
        Self(unsafe { pg_sys::CurrentMemoryContext }, PhantomData)
    }

    /// The context that lasts as long as what Postgres knows of a function that it calls.
    ///
    /// # Safety
    /// `function` lasts for the lifetime that the caller picks.
    pub(crate) unsafe fn of_function(function: *mut pg_sys::FmgrInfo) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { (*function).fn_mcxt }, PhantomData)
    }

    /// # Safety
    /// The context lasts for the lifetime that the caller picks.
    pub(crate) unsafe fn of_context(context: MemoryContext) -> Self {
        Self(context, PhantomData)
    }

    /// Lends the current context, for values that do not leave `work`.
    pub fn briefly<T>(work: impl FnOnce(Memory) -> T) -> T {
        // SAFETY: only a frame above this one can free the context, once `work` has returned.
        work(unsafe { Memory::current() })
    }

    /// Makes this the current context while `work` runs.
    pub(crate) fn enter<T>(self, work: impl FnOnce() -> T) -> T {
        struct Outer(MemoryContext);
        impl Drop for Outer {
            fn drop(&mut self) {
                // SAFETY: it belongs to a frame above this one.
                unsafe { pg_sys::CurrentMemoryContext = self.0 }
            }
        }
        // SAFETY: the context is alive.
        let _outer = Outer(unsafe { (&raw mut pg_sys::CurrentMemoryContext).replace(self.0) });
        work()
    }
}

/// Memory for one step of a long loop. Its context is made on first use.
pub struct Scratch<'m> {
    parent: Memory<'m>,
    context: Option<MemoryContext>,
}

impl<'m> Scratch<'m> {
    pub fn new(parent: Memory<'m>) -> Self {
        Self { parent, context: None }
    }

    /// For a step that takes much, in a call that may take many such steps.
    pub fn once<T>(work: impl FnOnce(Memory) -> T) -> T {
        Memory::briefly(|memory| Scratch::new(memory).run(work))
    }

    /// Frees all that `work` allocates in Postgres's memory.
    pub fn run<T>(&mut self, work: impl FnOnce(Memory) -> T) -> T {
        let (name, parent) = (c"pg_syncfeed scratch".as_ptr(), self.parent.0);
        let first = pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize;
        let most = pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize;
        // SAFETY: the parent is alive, and takes its child with it after an error.
        let create = || unsafe { AllocSetContextCreateInternal(parent, name, 0, first, most) };
        let memory = Memory(*self.context.get_or_insert_with(create), PhantomData);
        let result = memory.enter(|| work(memory));
        // SAFETY: `work` takes any lifetime, so nothing that it gave back borrows from the context.
        unsafe {
            if !(*memory.0).isReset || !(*memory.0).firstchild.is_null() {
                pg_sys::MemoryContextReset(memory.0);
            }
        }
        result
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        if let Some(context) = self.context.filter(|_| !unwinding()) {
            // SAFETY: ours, and no longer current.
            unsafe { pg_sys::MemoryContextDelete(context) }
        }
    }
}

/// A context that outlasts the transaction.
pub(crate) struct OwnMemory(MemoryContext);

impl OwnMemory {
    pub fn new() -> Self {
        let (first, most) =
            (pg_sys::ALLOCSET_SMALL_INITSIZE as usize, pg_sys::ALLOCSET_SMALL_MAXSIZE as usize);
        let name = c"pg_syncfeed cache".as_ptr();
        // SAFETY: its parent is never freed.
        Self(unsafe {
            pg_sys::AllocSetContextCreateInternal(pg_sys::TopMemoryContext, name, 0, first, most)
        })
    }

    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context lives as long as `self`.
        unsafe { Memory::of_context(self.0) }.enter(work)
    }
}

impl Drop for OwnMemory {
    fn drop(&mut self) {
        // SAFETY: ours, and not current. The abort may still need what a failed function left in it, so
        // then it goes with the transaction.
        unsafe {
            match unwinding() {
                true => pg_sys::MemoryContextSetParent(self.0, pg_sys::CurTransactionContext),
                false => pg_sys::MemoryContextDelete(self.0),
            }
        }
    }
}

/// For a recursion as deep as a user's types. An overflow of the stack would restart the server.
pub fn check_stack() {
    // SAFETY: it compares two addresses.
    unsafe { pg_sys::check_stack_depth() }
}
