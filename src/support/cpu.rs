//! Proofs of where code is running. A function that is only right in one place takes one.
//!
//! | Proof | The code runs | It may | It must not |
//! |---|---|---|---|
//! | [`RealCpu`] | outside Valgrind's simulation, while no other thread or signal handler runs | use hidden tables | panic, make a system call or a request, or use thread-local storage |
//! | [`SimulatedCpu`] | as the program does, watched by Memcheck | make system calls and requests | use hidden tables |
//!
//! Code that holds one proof has no way to get the other.

use core::marker::PhantomData;

/// Shows that Valgrind has called this code directly (`do_client_request` in its `scheduler.c`).
/// It is about twenty times faster there, and Memcheck sees none of its loads and stores.
#[derive(Clone, Copy)]
pub(crate) struct RealCpu<'call>(PhantomData<&'call *const ()>);

impl RealCpu<'_> {
    /// # Safety
    ///
    /// The caller is the function of a [`Job`](crate::sys::Job), or a test that runs
    /// outside Valgrind.
    #[inline(always)]
    pub(crate) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}

/// Shows that this code runs as the program's own does.
#[derive(Clone, Copy)]
pub(crate) struct SimulatedCpu<'call>(PhantomData<&'call *const ()>);

impl SimulatedCpu<'_> {
    /// # Safety
    ///
    /// The caller is not running on the real CPU.
    #[inline(always)]
    pub(crate) unsafe fn assume() -> Self {
        Self(PhantomData)
    }
}
