//! Requests to Helgrind, the thread checker. From `helgrind.h`.
//!
//! These requests describe synchronisation that is built from atomics, which Helgrind can't recognise by
//! itself. Helgrind identifies a lock or other object by its address, so pass the same reference each time. DRD
//! also understands the `happens_*` and `rwlock_*` requests, and [`clean_memory`].
//!
//! Outside those tools a command does nothing, and a query returns [`Error::NotRunning`]. Each
//! works on every Valgrind from 3.19 on.

use core::ffi::CStr;

use crate::request::{announce, ask, ask_unchecked};
use crate::sys::codes;
use crate::tools::guard::{AnyThread, ThisThread, guard};
use crate::{Error, Span, Tool};

/// How a reader-writer lock is held.
///
/// ```
/// # use grindmark::helgrind;
/// # let lock = core::sync::atomic::AtomicU32::new(0);
/// let _shared = helgrind::rwlock_acquired(&lock, helgrind::Access::Read);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Shared.
    Read,
    /// Exclusively.
    Write,
}

/// Whether a mutex's holder may lock it again.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// helgrind::mutex_init_post(&mutex, helgrind::MutexKind::Recursive);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MutexKind {
    /// Locking the mutex again is an error.
    Plain,
    /// The holder may lock the mutex again.
    Recursive,
}

/// What an attempt to lock does if the mutex is held.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// helgrind::mutex_lock_pre(&mutex, helgrind::Locking::Try);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Locking {
    /// The attempt blocks until the mutex is free.
    Wait,
    /// The attempt fails at once, as `try_lock` does.
    Try,
}

/// Whether the number of threads that a barrier waits for can change.
///
/// ```
/// # use grindmark::helgrind;
/// # let barrier = core::sync::atomic::AtomicU32::new(0);
/// helgrind::barrier_init_pre(&barrier, 4, helgrind::BarrierKind::Resizable);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BarrierKind {
    /// The number of threads never changes.
    Fixed,
    /// [`barrier_resize_pre`] may change the number of threads.
    Resizable,
}

/// What this thread has done so far happens before any later [`happens_after`] on `object`.
///
/// ```
/// # use grindmark::helgrind;
/// # let flag = core::sync::atomic::AtomicU32::new(0);
/// helgrind::happens_before(&flag);
/// flag.store(1, core::sync::atomic::Ordering::Release);
/// ```
#[doc(alias = "ANNOTATE_HAPPENS_BEFORE")]
#[inline(always)]
pub fn happens_before(object: impl Into<Span>) {
    announce(codes::HG_USERSO_SEND_PRE, [object.into().start]);
}

/// What this thread does from here on happens after each earlier [`happens_before`] on `object`.
///
/// ```
/// # use grindmark::helgrind;
/// # let flag = core::sync::atomic::AtomicU32::new(0);
/// if flag.load(core::sync::atomic::Ordering::Acquire) == 1 {
///     helgrind::happens_after(&flag);
/// }
/// ```
#[doc(alias = "ANNOTATE_HAPPENS_AFTER")]
#[inline(always)]
pub fn happens_after(object: impl Into<Span>) {
    announce(codes::HG_USERSO_RECV_POST, [object.into().start]);
}

/// Forgets each [`happens_before`] on `object`. Call this when `object` is dropped.
///
/// ```
/// # use grindmark::helgrind;
/// # let flag = core::sync::atomic::AtomicU32::new(0);
/// helgrind::happens_before_forget_all(&flag); // in its `Drop`
/// ```
#[doc(alias = "ANNOTATE_HAPPENS_BEFORE_FORGET_ALL")]
#[inline(always)]
pub fn happens_before_forget_all(object: impl Into<Span>) {
    announce(codes::HG_USERSO_FORGET_ALL, [object.into().start]);
}

/// Tells the tool that a reader-writer lock has been created.
///
/// ```
/// # use grindmark::helgrind;
/// # let lock = core::sync::atomic::AtomicU32::new(0);
/// helgrind::rwlock_create(&lock);
/// ```
#[doc(alias = "ANNOTATE_RWLOCK_CREATE")]
#[inline(always)]
pub fn rwlock_create(lock: impl Into<Span>) {
    announce(codes::HG_PTHREAD_RWLOCK_INIT_POST, [lock.into().start]);
}

/// Tells the tool that a reader-writer lock is about to be destroyed.
///
/// ```
/// # use grindmark::helgrind;
/// # let lock = core::sync::atomic::AtomicU32::new(0);
/// helgrind::rwlock_create(&lock);
/// helgrind::rwlock_destroy(&lock);
/// ```
#[doc(alias = "ANNOTATE_RWLOCK_DESTROY")]
#[inline(always)]
pub fn rwlock_destroy(lock: impl Into<Span>) {
    announce(codes::HG_PTHREAD_RWLOCK_DESTROY_PRE, [lock.into().start]);
}

/// Tells the tool that this thread has just taken a reader-writer lock. Drop the guard just before unlocking.
///
/// ```
/// # use grindmark::helgrind;
/// # let lock = core::sync::atomic::AtomicU32::new(0);
/// let held = helgrind::rwlock_acquired(&lock, helgrind::Access::Write);
/// drop(held); // then release the lock
/// ```
#[doc(
    alias = "ANNOTATE_RWLOCK_ACQUIRED",
    alias = "ANNOTATE_READERLOCK_ACQUIRED",
    alias = "ANNOTATE_WRITERLOCK_ACQUIRED"
)]
#[inline(always)]
pub fn rwlock_acquired(lock: impl Into<Span>, access: Access) -> Acquired {
    let lock = lock.into();
    announce(codes::HG_PTHREAD_RWLOCK_ACQUIRED, [lock.start, access as usize]);
    Acquired::new(lock)
}

guard! {
    /// The guard from [`rwlock_acquired`]. It can't be sent to another thread.
    Acquired(Span, ThisThread), |lock| rwlock_released(lock)
}

/// Tells the tool that this thread is about to release a lock. Use it if you forgot the [`Acquired`] guard.
///
/// ```
/// # use grindmark::helgrind;
/// # let lock = core::sync::atomic::AtomicU32::new(0);
/// core::mem::forget(helgrind::rwlock_acquired(&lock, helgrind::Access::Write));
/// helgrind::rwlock_released(&lock);
/// ```
#[doc(
    alias = "ANNOTATE_RWLOCK_RELEASED",
    alias = "ANNOTATE_READERLOCK_RELEASED",
    alias = "ANNOTATE_WRITERLOCK_RELEASED"
)]
#[inline(always)]
pub fn rwlock_released(lock: impl Into<Span>) {
    announce(codes::HG_PTHREAD_RWLOCK_RELEASED, [lock.into().start]);
}

/// Tells Helgrind that a mutex has been created.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// helgrind::mutex_init_post(&mutex, helgrind::MutexKind::Plain);
/// ```
#[doc(alias = "VALGRIND_HG_MUTEX_INIT_POST")]
#[inline(always)]
pub fn mutex_init_post(mutex: impl Into<Span>, kind: MutexKind) {
    announce(codes::HG_PTHREAD_MUTEX_INIT_POST, [mutex.into().start, kind as usize]);
}

/// Tells Helgrind that this thread is about to lock a mutex.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// helgrind::mutex_lock_pre(&mutex, helgrind::Locking::Wait); // then lock it
/// ```
#[doc(alias = "VALGRIND_HG_MUTEX_LOCK_PRE")]
#[inline(always)]
pub fn mutex_lock_pre(mutex: impl Into<Span>, locking: Locking) {
    announce(codes::HG_PTHREAD_MUTEX_ACQUIRE_PRE, [mutex.into().start, locking as usize]);
}

/// Tells Helgrind that this thread has locked a mutex.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// helgrind::mutex_lock_pre(&mutex, helgrind::Locking::Wait);
/// helgrind::mutex_lock_post(&mutex); // this thread has it now
/// ```
#[doc(alias = "VALGRIND_HG_MUTEX_LOCK_POST")]
#[inline(always)]
pub fn mutex_lock_post(mutex: impl Into<Span>) {
    announce(codes::HG_PTHREAD_MUTEX_ACQUIRE_POST, [mutex.into().start]);
}

/// Tells Helgrind that a mutex is about to be destroyed.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// helgrind::mutex_destroy_pre(&mutex); // in its `Drop`
/// ```
#[doc(alias = "VALGRIND_HG_MUTEX_DESTROY_PRE")]
#[inline(always)]
pub fn mutex_destroy_pre(mutex: impl Into<Span>) {
    announce(codes::HG_PTHREAD_MUTEX_DESTROY_PRE, [mutex.into().start]);
}

/// Tells Helgrind that this thread is about to unlock a mutex. Drop the guard right after unlocking, because
/// Helgrind checks none of this thread's accesses while the guard lives.
///
/// ```
/// # use grindmark::helgrind;
/// # let mutex = core::sync::atomic::AtomicU32::new(0);
/// let unlocking = helgrind::mutex_unlocking(&mutex);
/// mutex.store(0, core::sync::atomic::Ordering::Release);
/// drop(unlocking);
/// ```
#[doc(alias = "VALGRIND_HG_MUTEX_UNLOCK_PRE")]
#[inline(always)]
pub fn mutex_unlocking(mutex: impl Into<Span>) -> Unlocking {
    let mutex = mutex.into().start;
    announce(codes::HG_PTHREAD_MUTEX_UNLOCK_PRE, [mutex]);
    Unlocking::new(mutex)
}

guard! {
    /// The guard from [`mutex_unlocking`]. It can't be sent to another thread.
    #[doc(alias = "VALGRIND_HG_MUTEX_UNLOCK_POST")]
    Unlocking(usize, ThisThread), |mutex| announce(codes::HG_PTHREAD_MUTEX_UNLOCK_POST, [mutex])
}

/// Tells Helgrind that a semaphore has been created, with the initial count `value`.
///
/// ```
/// # use grindmark::helgrind;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// helgrind::sem_init_post(&semaphore, 1);
/// ```
#[doc(alias = "VALGRIND_HG_SEM_INIT_POST")]
#[inline(always)]
pub fn sem_init_post(semaphore: impl Into<Span>, value: usize) {
    announce(codes::HG_POSIX_SEM_INIT_POST, [semaphore.into().start, value]);
}

/// Tells Helgrind that this thread's wait on a semaphore has ended.
///
/// ```
/// # use grindmark::helgrind;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// helgrind::sem_wait_post(&semaphore); // the wait has ended
/// ```
#[doc(alias = "VALGRIND_HG_SEM_WAIT_POST")]
#[inline(always)]
pub fn sem_wait_post(semaphore: impl Into<Span>) {
    announce(codes::HG_POSIX_SEM_ACQUIRED, [semaphore.into().start]);
}

/// Tells Helgrind that this thread is about to post a semaphore.
///
/// ```
/// # use grindmark::helgrind;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// helgrind::sem_post_pre(&semaphore); // then post
/// ```
#[doc(alias = "VALGRIND_HG_SEM_POST_PRE")]
#[inline(always)]
pub fn sem_post_pre(semaphore: impl Into<Span>) {
    announce(codes::HG_POSIX_SEM_RELEASED, [semaphore.into().start]);
}

/// Tells Helgrind that a semaphore is about to be destroyed.
///
/// ```
/// # use grindmark::helgrind;
/// # let semaphore = core::sync::atomic::AtomicU32::new(0);
/// helgrind::sem_destroy_pre(&semaphore); // in its `Drop`
/// ```
#[doc(alias = "VALGRIND_HG_SEM_DESTROY_PRE")]
#[inline(always)]
pub fn sem_destroy_pre(semaphore: impl Into<Span>) {
    announce(codes::HG_POSIX_SEM_DESTROY_PRE, [semaphore.into().start]);
}

/// Tells Helgrind that a barrier for `count` threads is about to be created.
///
/// ```
/// # use grindmark::helgrind;
/// # let barrier = core::sync::atomic::AtomicU32::new(0);
/// helgrind::barrier_init_pre(&barrier, 4, helgrind::BarrierKind::Fixed);
/// ```
#[doc(alias = "VALGRIND_HG_BARRIER_INIT_PRE")]
#[inline(always)]
pub fn barrier_init_pre(barrier: impl Into<Span>, count: usize, kind: BarrierKind) {
    announce(codes::HG_PTHREAD_BARRIER_INIT_PRE, [barrier.into().start, count, kind as usize]);
}

/// Tells Helgrind that this thread is about to wait at a barrier.
///
/// ```
/// # use grindmark::helgrind;
/// # let barrier = core::sync::atomic::AtomicU32::new(0);
/// helgrind::barrier_wait_pre(&barrier); // then wait
/// ```
#[doc(alias = "VALGRIND_HG_BARRIER_WAIT_PRE")]
#[inline(always)]
pub fn barrier_wait_pre(barrier: impl Into<Span>) {
    announce(codes::HG_PTHREAD_BARRIER_WAIT_PRE, [barrier.into().start]);
}

/// Tells Helgrind that a barrier is about to be changed to wait for `count` threads.
///
/// ```
/// # use grindmark::helgrind;
/// # let barrier = core::sync::atomic::AtomicU32::new(0);
/// helgrind::barrier_resize_pre(&barrier, 8); // four more threads have joined
/// ```
#[doc(alias = "VALGRIND_HG_BARRIER_RESIZE_PRE")]
#[inline(always)]
pub fn barrier_resize_pre(barrier: impl Into<Span>, count: usize) {
    announce(codes::HG_PTHREAD_BARRIER_RESIZE_PRE, [barrier.into().start, count]);
}

/// Tells Helgrind that a barrier is about to be destroyed.
///
/// ```
/// # use grindmark::helgrind;
/// # let barrier = core::sync::atomic::AtomicU32::new(0);
/// helgrind::barrier_destroy_pre(&barrier); // in its `Drop`
/// ```
#[doc(alias = "VALGRIND_HG_BARRIER_DESTROY_PRE")]
#[inline(always)]
pub fn barrier_destroy_pre(barrier: impl Into<Span>) {
    announce(codes::HG_PTHREAD_BARRIER_DESTROY_PRE, [barrier.into().start]);
}

/// Forgets all earlier accesses to `memory`, as when an allocator hands it out again.
///
/// ```
/// # use grindmark::helgrind;
/// let mut cell = [0u8; 64];
/// helgrind::clean_memory(&mut cell); // another thread gets it next
/// ```
#[doc(alias = "VALGRIND_HG_CLEAN_MEMORY", alias = "ANNOTATE_NEW_MEMORY")]
#[inline(always)]
pub fn clean_memory(memory: impl Into<Span>) {
    let Span { start, len } = memory.into();
    announce(codes::HG_CLEAN_MEMORY, [start, len]);
}

/// Calls [`clean_memory`] on the heap block that holds `at`. Returns its size, or `None` if there is no block.
///
/// ```
/// # use grindmark::helgrind;
/// let block = vec![0u8; 24];
/// if let Ok(size) = helgrind::clean_heap_block(block.as_ptr()) {
///     assert_eq!(size, Some(24));
/// }
/// ```
#[doc(alias = "VALGRIND_HG_CLEAN_MEMORY_HEAPBLOCK")]
#[inline]
pub fn clean_heap_block(at: *const u8) -> Result<Option<usize>, Error> {
    let size = ask(Tool::Helgrind, codes::HG_CLEAN_MEMORY_HEAPBLOCK, [at as usize])?;
    Ok(Some(size).filter(|&size| size as isize >= 0))
}

/// Ignores races on `memory` until the guard is dropped.
///
/// ```
/// # use grindmark::helgrind;
/// # let counter = core::sync::atomic::AtomicU32::new(0);
/// let _benign = helgrind::disable_checking(&counter);
/// ```
#[doc(alias = "VALGRIND_HG_DISABLE_CHECKING", alias = "ANNOTATE_BENIGN_RACE_SIZED")]
#[inline(always)]
pub fn disable_checking(memory: impl Into<Span>) -> CheckingDisabled {
    let memory = memory.into();
    announce(codes::HG_ARANGE_MAKE_UNTRACKED, [memory.start, memory.len]);
    CheckingDisabled::new(memory)
}

guard! {
    /// The guard from [`disable_checking`].
    #[doc(alias = "VALGRIND_HG_ENABLE_CHECKING")]
    CheckingDisabled(Span, AnyThread), |memory| announce(codes::HG_ARANGE_MAKE_TRACKED, [memory.start, memory.len])
}

/// Sets `bits[i]` to 0xff if the byte at `at + i` is addressable, and to 0 otherwise. Returns the number of
/// addressable bytes.
///
/// ```
/// # use grindmark::helgrind;
/// let (block, mut bits) = (vec![0u8; 4], [0; 4]);
/// if let Ok(count) = helgrind::get_addressability(block.as_ptr(), &mut bits) {
///     assert_eq!(count, 4);
/// }
/// ```
#[doc(alias = "VALGRIND_HG_GET_ABITS")]
#[inline]
pub fn get_addressability(at: *const u8, bits: &mut [u8]) -> Result<usize, Error> {
    if bits.is_empty() {
        return crate::request::require(Tool::Helgrind, 0).map(|()| 0);
    }
    let arguments = [at as usize, bits.as_mut_ptr() as usize, bits.len()];
    // SAFETY: the request writes `bits.len()` bytes to `bits`, and does not dereference `at`.
    let count = unsafe { ask_unchecked(Tool::Helgrind, codes::HG_GET_ABITS, arguments) }?;
    if count <= bits.len() { Ok(count) } else { Err(Error::Unaddressable) }
}

/// For GNAT's Ada runtime: tells Helgrind that the task `master` has seen the task `dependent` end.
///
/// ```
/// # use grindmark::helgrind;
/// let (dependent, master) = (0u8, 0u8); // stand for the tasks' control blocks
/// helgrind::gnat_dependent_master_join(&dependent, &master);
/// ```
#[doc(alias = "VALGRIND_HG_GNAT_DEPENDENT_MASTER_JOIN")]
#[inline(always)]
pub fn gnat_dependent_master_join(dependent: *const u8, master: *const u8) {
    announce(codes::HG_GNAT_DEPENDENT_MASTER_JOIN, [dependent as usize, master as usize]);
}

/// Has Helgrind report that an annotation is not implemented, as `helgrind.h` does for condition variables and
/// queues. Helgrind can't take a name of over 50 bytes, so a longer name is replaced by a placeholder.
///
/// ```
/// # use grindmark::helgrind;
/// helgrind::report_unimplemented(c"ANNOTATE_CONDVAR_WAIT");
/// ```
#[doc(alias = "_HG_CLIENTREQ_UNIMP")]
#[inline(always)]
pub fn report_unimplemented(annotation: &'static CStr) {
    let name = if annotation.count_bytes() > 50 { c"(a long name)" } else { annotation };
    // Helgrind reads this string and may keep the pointer, which is why `annotation` is `'static`.
    announce(codes::HG_CLIENTREQ_UNIMP, [name.as_ptr() as usize]);
}
