//! The one lock around all names and trackers. It is only ever taken under Memcheck.
//!
//! Valgrind runs one thread at a time, so a single lock costs no parallelism. It is taken on the
//! real CPU, where nothing can come between the test and the store.

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::sys::{self, Job, os};

/// Valgrind's number for the thread that holds the lock, or 0.
static HOLDER: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attempt {
    Taken = 1,
    Busy,
    /// A signal handler has interrupted its own thread's annotation. Waiting would never end.
    Reentered,
}

/// Must be called on the real CPU.
#[inline(always)]
pub(crate) fn try_take(thread: usize) -> Attempt {
    match HOLDER.load(Acquire) {
        0 => {
            HOLDER.store(thread, Relaxed);
            Attempt::Taken
        }
        holder if holder == thread => Attempt::Reentered,
        _ => Attempt::Busy,
    }
}

#[inline(always)]
pub(crate) fn release() {
    HOLDER.store(0, Release);
}

/// Waits for the lock. False if this thread holds it already.
fn take() -> bool {
    extern "C" fn plan_on_real_cpu(thread: usize, _: *mut Job) -> usize {
        try_take(thread) as usize
    }
    let mut attempts = 0u32;
    loop {
        // SAFETY: `plan_on_real_cpu` touches one static, and plans nothing.
        let attempt = unsafe { sys::run(&mut Job::new(plan_on_real_cpu)) };
        if attempt != Attempt::Busy as usize {
            return attempt == Attempt::Taken as usize;
        }
        os::wait(attempts);
        attempts = attempts.saturating_add(1);
    }
}

/// Runs `work`, which must not panic, under the lock. `None` if this thread holds it already.
pub(crate) fn with<R>(work: impl FnOnce() -> R) -> Option<R> {
    hold_across_fork();
    take().then(|| {
        let result = work();
        release();
        result
    })
}

/// A child must not inherit the lock from a thread that it does not inherit.
pub(crate) fn hold_across_fork() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    static HELD: AtomicBool = AtomicBool::new(false);
    extern "C" fn before() {
        HELD.store(take(), Relaxed);
    }
    extern "C" fn after() {
        if HELD.load(Relaxed) {
            release();
        }
    }
    if CALLS.load(Relaxed) == 0 && sys::count(&CALLS) == 0 {
        os::around_fork(before, after);
    }
}

/// A static that belongs to whoever holds the lock.
pub(crate) struct Guarded<T>(UnsafeCell<T>);

// SAFETY: the value is reached only through `get`, whose callers hold the lock.
unsafe impl<T> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// # Safety
    ///
    /// The caller holds the lock while it uses the result, and has no other borrow of the value.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the lock makes the borrow unique")]
    pub(crate) unsafe fn get(&self) -> &mut T {
        // SAFETY: as the caller promised.
        unsafe { &mut *self.0.get() }
    }
}
