//! Zero-sized proofs of where code is running. A function that is only correct in one context takes
//! that context's proof as an argument.
//!
//! | Proof | The code runs | It may | It must not |
//! |---|---|---|---|
//! | [`InStep`] | inside one of the back end's exclusive steps | use hidden tables | panic, make a system call or a request, or use thread-local storage |
//! | [`Locked`] | as ordinary code, on the thread that holds the back end's lock | make system calls and requests | use hidden tables |
//!
//! Only a back end creates them.

use core::marker::PhantomData;

/// Proves that no other thread and no signal handler can touch the shared state until this code returns.
///
/// Under Memcheck a step runs on the real CPU: Valgrind calls it directly and does not simulate it
/// (`do_client_request` in its `scheduler.c`). Code is about twenty times faster there, and Memcheck
/// sees none of its loads and stores.
#[derive(Clone, Copy)]
pub(crate) struct InStep<'call>(PhantomData<&'call *const ()>);

impl InStep<'_> {
    /// # Safety
    ///
    /// The caller must be the function of a [`Job`](crate::sys::Job), or a test that runs outside Valgrind.
    #[inline(always)]
    pub(crate) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}

/// Proves that this thread holds the back end's lock and is not inside a step.
#[derive(Clone, Copy)]
pub(crate) struct Locked<'call>(PhantomData<&'call *const ()>);

impl Locked<'_> {
    /// # Safety
    ///
    /// The caller must hold the lock and not be inside a step, or be a test that runs outside Valgrind.
    #[inline(always)]
    pub(crate) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}
