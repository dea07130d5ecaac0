//! State that all threads share, and the two ways to reach it. Both are only for use under Memcheck.
//!
//! - [`Shared::in_step`] is the usual way. It runs on the real CPU while Valgrind runs nothing else, so it
//!   takes no lock, and no signal, `fork` or `siglongjmp` can leave the work half done.
//! - [`Shared::locked`] is for work that needs system calls, such as growing a table. It takes one global lock,
//!   and blocks signals so that a collector can't suspend the thread while it holds that lock.

use core::cell::UnsafeCell;
use core::ffi::CStr;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::support::context::{InStep, Locked};
use crate::sys::{self, Job, codes, os};

/// Valgrind's number for the thread that holds the lock, or 0.
static HOLDER: AtomicUsize = AtomicUsize::new(0);
/// The id of the process in which the lock was taken. After a `fork`, this may be the parent's id.
static HOLDERS_PROCESS: AtomicU32 = AtomicU32::new(0);
/// libc's handle for the thread that holds the lock, or 0.
static HOLDERS_HANDLE: AtomicUsize = AtomicUsize::new(0);
static IS_FORKING: AtomicBool = AtomicBool::new(false);
/// Set for good once the shared state can no longer be trusted.
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

/// How many times a thread waits for another thread before it goes ahead anyway, because the other thread may
/// be waiting for it. These waits add up to about 10 ms.
pub(crate) const PATIENCE: usize = 50;
/// After this many waits (about a minute), assume that the lock's holder will never return. It may have called
/// `siglongjmp` from a fault handler, because faults are the only signals that are not blocked.
const GIVE_UP_AFTER: usize = 200_000;

/// Whether a thread may use the shared state now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    Granted = 1,
    /// Another thread holds the lock. Call [`wait`], and try again.
    Busy,
    /// Tracking has stopped, or this thread already holds the lock and has re-entered through a callback.
    Refused,
}

#[inline(always)]
pub(crate) fn entry(_: InStep<'_>, thread: usize) -> Entry {
    match HOLDER.load(Acquire) {
        _ if HAS_STOPPED.load(Relaxed) => Entry::Refused,
        0 => Entry::Granted,
        holder if holder == thread => Entry::Refused,
        _ => Entry::Busy,
    }
}

/// Lets the lock's holder run. `attempts` is how often the caller has waited so far.
pub(crate) fn wait(attempts: usize) {
    if is_held() && HOLDERS_PROCESS.load(Relaxed) != os::process_id() {
        stop(
            c"grindmark: not checked: this process was forked while another thread was changing \
               the tracker's tables. Tracking has stopped. Fork with libc's `fork`, or before \
               starting threads.\n",
        );
    } else if is_held() && attempts > GIVE_UP_AFTER {
        stop(
            c"grindmark: not checked: a thread left a tracker's call and never came back. \
               Tracking has stopped. Give that thread a larger stack.\n",
        );
    }
    os::wait(attempts);
}

/// Refuses all use of the shared state from now on, and writes `message` in Valgrind's log.
pub(crate) fn stop(message: &CStr) {
    if !HAS_STOPPED.load(Relaxed) {
        HAS_STOPPED.store(true, Relaxed);
        sys::print(codes::PRINTF_VALIST_BY_REF, message);
    }
}

/// Like [`stop`], but logs nothing. For use when the process is exiting.
pub(crate) fn stop_quietly() {
    HAS_STOPPED.store(true, Relaxed);
}

/// Runs `work` on the real CPU, with the calling thread's number.
fn on_real_cpu<R, W: FnMut(InStep<'_>, usize) -> R>(work: W) -> R {
    #[repr(C)]
    struct Call<R, W> {
        /// Must be the first field, so that `run_on_real_cpu` can cast a `Job` pointer to a `Call` pointer.
        job: Job,
        work: W,
        result: MaybeUninit<R>,
    }
    unsafe extern "C" fn run_on_real_cpu<R, W: FnMut(InStep<'_>, usize) -> R>(
        thread: usize,
        job: *mut Job,
    ) -> usize {
        // SAFETY: the shim calls this on the real CPU, with the job that starts a `Call`.
        let (call, proof) = unsafe { (&mut *job.cast::<Call<R, W>>(), InStep::assume()) };
        call.result.write((call.work)(proof, thread));
        0
    }
    // Memcheck can't see the real CPU write the result, so zero it here to make its bytes count as defined.
    let job = Job(run_on_real_cpu::<R, W>);
    let mut call = Call { job, work, result: MaybeUninit::<R>::zeroed() };
    // SAFETY: `work` takes an `InStep`, which commits it to the limits on a `Job`. This function is only called
    // under Valgrind, so the job does run and initialises `result`.
    unsafe {
        sys::run_job((&raw mut call).cast());
        call.result.assume_init()
    }
}

/// Like [`on_real_cpu`], but first waits until the lock is free. Returns `None` if entry is refused.
fn when_free<R>(mut work: impl FnMut(InStep<'_>, usize) -> R) -> Option<R> {
    let mut attempts = 0;
    loop {
        match on_real_cpu(|proof, thread| match entry(proof, thread) {
            Entry::Granted => Ok(work(proof, thread)),
            other => Err(other),
        }) {
            Ok(result) => return Some(result),
            Err(Entry::Busy) => wait(attempts),
            Err(_) => return None,
        }
        attempts += 1;
    }
}

/// Runs `work`, which must not panic, under the lock. Returns `None` on [`Entry::Refused`].
pub(crate) fn with<R>(work: impl FnOnce(Locked<'_>) -> R) -> Option<R> {
    let _uninterrupted = os::Uninterrupted::new();
    keep_free_during_forks();
    let process = os::process_id();
    let mut attempts = 0;
    // Avoid taking the lock during another thread's `fork`, but only for `PATIENCE` waits: the forking thread
    // may itself be waiting for an allocator's lock that this thread holds.
    while !when_free(|_, thread| {
        let may_take = !IS_FORKING.load(Relaxed) || attempts >= PATIENCE;
        if may_take {
            HOLDERS_PROCESS.store(process, Relaxed);
            HOLDER.store(thread, Relaxed);
        }
        may_take
    })? {
        os::wait(attempts);
        attempts += 1;
    }
    // SAFETY: this thread now holds the lock. Taking it needed a client request, so this is not a step.
    let proof = unsafe { Locked::assume() };
    HOLDERS_HANDLE.store(os::thread_handle(), Relaxed);
    let result = work(proof);
    HOLDERS_HANDLE.store(0, Relaxed);
    HOLDER.store(0, Release);
    Some(result)
}

pub(crate) fn is_held() -> bool {
    HOLDER.load(Acquire) != 0
}

pub(crate) fn is_held_by_this_thread() -> bool {
    HOLDERS_HANDLE.load(Relaxed) == os::thread_handle()
}

/// Registers fork handlers, so that a child does not inherit the lock from a thread that the child lacks. The
/// forking thread waits for the lock to be free, but does not take it. Taking it could deadlock with an
/// allocator that takes its own lock before a `fork`, and that calls the tracker under that lock.
fn keep_free_during_forks() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn before() {
        when_free(|_, _| IS_FORKING.store(true, Relaxed));
    }
    extern "C" fn after() {
        IS_FORKING.store(false, Relaxed);
    }
    if CALLS.load(Relaxed) == 0 && sys::count(&CALLS) == 0 {
        os::around_fork(before, after);
    }
}

/// A value that all threads share.
pub(crate) struct Shared<T>(UnsafeCell<T>);

// SAFETY: only one thread accesses the value at a time: either in a step on the real CPU while the lock is
// free, or as the lock's holder.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Runs `work` as one indivisible step. Returns `None` on [`Entry::Refused`].
    ///
    /// Memcheck can't see writes on the real CPU, so `work` should return results rather than write them out.
    pub(crate) fn in_step<R>(&self, mut work: impl FnMut(&mut T, InStep<'_>) -> R) -> Option<R> {
        // SAFETY: `when_free` has been granted entry, and the borrow ends with the closure.
        when_free(|proof, _| work(unsafe { self.get(proof) }, proof))
    }

    /// Like [`Self::in_step`], for a thread that is inside [`with`] and holds no other borrow of the value.
    pub(crate) fn in_step_under_lock<R>(
        &self,
        _: Locked<'_>,
        mut work: impl FnMut(&T, InStep<'_>) -> R,
    ) -> R {
        // SAFETY: only `with` gives the proof, so this thread holds the lock.
        on_real_cpu(|proof, _| work(unsafe { &*self.0.get() }, proof))
    }

    /// Runs `work`, which must not panic, under the lock. Returns `None` on [`Entry::Refused`].
    pub(crate) fn locked<R>(&self, work: impl FnOnce(&mut T, Locked<'_>) -> R) -> Option<R> {
        with(|proof| {
            // Mark the value defined, because Memcheck has not seen the writes made on the real CPU.
            let request = [codes::MAKE_MEM_DEFINED, self.0.get() as usize, size_of::<T>(), 0, 0, 0];
            // SAFETY: the request changes only Memcheck's own state. The lock is held, and the
            // borrow ends with the closure.
            let value = unsafe {
                sys::request(0, &request);
                &mut *self.0.get()
            };
            work(value, proof)
        })
    }

    /// For another back end, which has a lock of its own.
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.0.get()
    }

    /// # Safety
    ///
    /// [`entry`] must have returned `Granted` in this same step, and the value must have no other borrow.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller's promise makes the borrow unique")]
    pub(crate) unsafe fn get(&self, _: InStep<'_>) -> &mut T {
        // SAFETY: as the caller promised.
        unsafe { &mut *self.0.get() }
    }
}
