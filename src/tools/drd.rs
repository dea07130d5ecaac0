//! Requests to DRD, one of Valgrind's two thread checkers. From `drd.h`.
//!
//! The requests that DRD shares with Helgrind are re-exported here. Outside DRD a command does nothing, and a
//! query returns [`Error::NotRunning`]. Each works on every Valgrind from 3.19 on.

use core::ffi::CStr;
use core::fmt::Display;

pub use crate::helgrind::{
    Access, Acquired, clean_memory, happens_after, happens_before, rwlock_acquired, rwlock_create,
    rwlock_destroy, rwlock_released,
};
use crate::request::{announce, announce_text, ask};
use crate::sys::codes;
use crate::tools::guard::{AnyThread, ThisThread, guard};
use crate::{Error, Span, Tool};

/// Valgrind's number for this thread. Numbers are reused.
///
/// ```
/// # use grindmark::drd;
/// if let Ok(number) = drd::valgrind_thread_id() {
///     println!("Valgrind calls this thread {number}");
/// }
/// ```
#[doc(alias = "DRD_GET_VALGRIND_THREADID")]
#[inline]
pub fn valgrind_thread_id() -> Result<usize, Error> {
    ask(Tool::Drd, codes::DRD_GET_VALGRIND_THREAD_ID, [])
}

/// Returns the number that DRD's reports use for this thread.
///
/// ```
/// # use grindmark::drd;
/// if let Ok(number) = drd::thread_id() {
///     println!("DRD calls this thread {number}");
/// }
/// ```
#[doc(alias = "DRD_GET_DRD_THREADID")]
#[inline]
pub fn thread_id() -> Result<usize, Error> {
    ask(Tool::Drd, codes::DRD_GET_DRD_THREAD_ID, [])
}

/// Names this thread in reports.
///
/// ```
/// # use grindmark::drd;
/// drd::set_thread_name(format_args!("collector {}", 2));
/// ```
#[doc(alias = "ANNOTATE_THREAD_NAME")]
#[inline(always)]
pub fn set_thread_name(name: impl Display) {
    announce_text(codes::DRD_SET_THREAD_NAME, name);
}

/// Ignores races on `memory` until the guard is dropped.
///
/// ```
/// # use grindmark::drd;
/// # let counter = core::sync::atomic::AtomicU32::new(0);
/// let _benign = drd::disable_checking(&counter);
/// ```
#[doc(
    alias = "DRD_IGNORE_VAR",
    alias = "ANNOTATE_BENIGN_RACE",
    alias = "ANNOTATE_BENIGN_RACE_SIZED"
)]
#[inline(always)]
pub fn disable_checking(memory: impl Into<Span>) -> CheckingDisabled {
    let memory = memory.into();
    announce(codes::DRD_START_SUPPRESSION, [memory.start, memory.len]);
    CheckingDisabled::new(memory)
}

guard! {
    /// The guard from [`disable_checking`].
    #[doc(alias = "DRD_STOP_IGNORING_VAR")]
    CheckingDisabled(Span, AnyThread), |memory| announce(codes::DRD_FINISH_SUPPRESSION, [memory.start, memory.len])
}

/// Logs each access to `memory` until the guard is dropped.
///
/// ```
/// # use grindmark::drd;
/// # let counter = core::sync::atomic::AtomicU32::new(0);
/// let _traced = drd::trace(&counter);
/// ```
#[doc(alias = "DRD_TRACE_VAR", alias = "ANNOTATE_TRACE_MEMORY")]
#[inline(always)]
pub fn trace(memory: impl Into<Span>) -> Traced {
    let memory = memory.into();
    announce(codes::DRD_START_TRACE_ADDR, [memory.start, memory.len]);
    Traced::new(memory)
}

guard! {
    /// The guard from [`trace`].
    #[doc(alias = "DRD_STOP_TRACING_VAR")]
    Traced(Span, AnyThread), |memory| announce(codes::DRD_STOP_TRACE_ADDR, [memory.start, memory.len])
}

/// Ignores this thread's reads until the guard is dropped. Guards do not nest.
///
/// ```
/// # use grindmark::drd;
/// let _racy_snapshot = drd::ignore_reads();
/// ```
#[doc(alias = "ANNOTATE_IGNORE_READS_BEGIN")]
#[inline(always)]
pub fn ignore_reads() -> ReadsIgnored {
    announce(codes::DRD_RECORD_LOADS, [0]);
    ReadsIgnored::new(())
}

guard! {
    /// The guard from [`ignore_reads`]. It can't be sent to another thread.
    #[doc(alias = "ANNOTATE_IGNORE_READS_END")]
    ReadsIgnored((), ThisThread), |()| announce(codes::DRD_RECORD_LOADS, [1])
}

/// Ignores this thread's writes until the guard is dropped. Guards do not nest.
///
/// ```
/// # use grindmark::drd;
/// let _racy_statistics = drd::ignore_writes();
/// ```
#[doc(alias = "ANNOTATE_IGNORE_WRITES_BEGIN")]
#[inline(always)]
pub fn ignore_writes() -> WritesIgnored {
    announce(codes::DRD_RECORD_STORES, [0]);
    WritesIgnored::new(())
}

guard! {
    /// The guard from [`ignore_writes`]. It can't be sent to another thread.
    #[doc(alias = "ANNOTATE_IGNORE_WRITES_END")]
    WritesIgnored((), ThisThread), |()| announce(codes::DRD_RECORD_STORES, [1])
}

/// Tells DRD that a semaphore is about to be created, with the initial count `value`.
///
/// ```
/// # use grindmark::drd;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// drd::sem_init_pre(&semaphore, 1);
/// ```
#[doc(alias = "ANNOTATE_SEM_INIT_PRE")]
#[inline(always)]
pub fn sem_init_pre(semaphore: impl Into<Span>, value: u32) {
    announce(codes::DRD_ANNOTATE_SEM_INIT_PRE, [semaphore.into().start, value as usize]);
}

/// Tells DRD that this thread is about to wait on a semaphore.
///
/// ```
/// # use grindmark::drd;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// drd::sem_wait_pre(&semaphore); // then wait
/// ```
#[doc(alias = "ANNOTATE_SEM_WAIT_PRE")]
#[inline(always)]
pub fn sem_wait_pre(semaphore: impl Into<Span>) {
    announce(codes::DRD_ANNOTATE_SEM_WAIT_PRE, [semaphore.into().start]);
}

/// Tells DRD that this thread's wait on a semaphore has ended.
///
/// ```
/// # use grindmark::drd;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// drd::sem_wait_pre(&semaphore);
/// drd::sem_wait_post(&semaphore); // the wait has ended
/// ```
#[doc(alias = "ANNOTATE_SEM_WAIT_POST")]
#[inline(always)]
pub fn sem_wait_post(semaphore: impl Into<Span>) {
    announce(codes::DRD_ANNOTATE_SEM_WAIT_POST, [semaphore.into().start]);
}

/// Tells DRD that this thread is about to post a semaphore.
///
/// ```
/// # use grindmark::drd;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// drd::sem_post_pre(&semaphore); // then post
/// ```
#[doc(alias = "ANNOTATE_SEM_POST_PRE")]
#[inline(always)]
pub fn sem_post_pre(semaphore: impl Into<Span>) {
    announce(codes::DRD_ANNOTATE_SEM_POST_PRE, [semaphore.into().start]);
}

/// Tells DRD that a semaphore has been destroyed.
///
/// ```
/// # use grindmark::drd;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// drd::sem_init_pre(&semaphore, 1);
/// drd::sem_destroy_post(&semaphore);
/// ```
#[doc(alias = "ANNOTATE_SEM_DESTROY_POST")]
#[inline(always)]
pub fn sem_destroy_post(semaphore: impl Into<Span>) {
    announce(codes::DRD_ANNOTATE_SEM_DESTROY_POST, [semaphore.into().start]);
}

/// Stops DRD from inferring happens-before order from this `pthread_mutex_t`, so that the mutex hides no race.
///
/// ```
/// # use grindmark::drd;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// drd::ignore_mutex_ordering(&mutex); // it only guards the log
/// ```
#[doc(alias = "VG_USERREQ__DRD_IGNORE_MUTEX_ORDERING")]
#[inline(always)]
pub fn ignore_mutex_ordering(mutex: impl Into<Span>) {
    announce(codes::DRD_IGNORE_MUTEX_ORDERING, [mutex.into().start]);
}

/// Has DRD report that an annotation is not implemented, as the barrier macros in `drd.h` do.
///
/// ```
/// # use grindmark::drd;
/// # let barrier = core::sync::atomic::AtomicU32::new(0);
/// drd::report_unimplemented(c"ANNOTATE_BARRIER_INIT", &barrier);
/// ```
#[doc(alias = "ANNOTATE_BARRIER_DESTROY")]
#[inline(always)]
pub fn report_unimplemented(annotation: &'static CStr, object: impl Into<Span>) {
    // DRD reads this string and may keep the pointer, which is why `annotation` is `'static`.
    announce(codes::DRD_ANNOTATION_UNIMP, [annotation.as_ptr() as usize, object.into().start]);
}
