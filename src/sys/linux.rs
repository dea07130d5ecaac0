//! Memory, files and process callbacks, from libc. Nothing here calls the Rust global allocator.

use core::ffi::{CStr, c_int, c_void};
use core::ptr::{self, NonNull};

use crate::sys::Protection;

pub(crate) const FUTEX_CALL: usize = libc::SYS_futex as usize;

/// Restores `errno` when dropped, because a call to this library must not change the program's behaviour.
struct KeepErrno(c_int);

impl KeepErrno {
    fn new() -> Self {
        // SAFETY: libc returns the address of this thread's `errno`.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { *libc::__errno_location() = self.0 };
    }
}

fn mapped(address: *mut c_void) -> Option<NonNull<u8>> {
    NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED)
}

pub(crate) fn page_size() -> usize {
    // SAFETY: `sysconf` has no precondition.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Maps `len` fresh, zeroed bytes.
pub(crate) fn map(len: usize, protection: Protection) -> Option<NonNull<u8>> {
    let _errno = KeepErrno::new();
    let protection = match protection {
        Protection::Read => libc::PROT_READ,
        Protection::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
    };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: without `MAP_FIXED`, no existing mapping is touched.
    mapped(unsafe { libc::mmap(ptr::null_mut(), len, protection, flags, -1, 0) })
}

/// # Safety
///
/// `at` and `len` are a whole mapping from [`map`]. On success, the old address must not be used again.
pub(crate) unsafe fn remap(at: NonNull<u8>, len: usize, new_len: usize) -> Option<NonNull<u8>> {
    let _errno = KeepErrno::new();
    // SAFETY: the caller owns the mapping.
    mapped(unsafe { libc::mremap(at.as_ptr().cast(), len, new_len, libc::MREMAP_MAYMOVE) })
}

/// # Safety
///
/// `at` and `len` are a whole mapping from [`map`], which nothing uses again.
pub(crate) unsafe fn unmap(at: NonNull<u8>, len: usize) {
    let _errno = KeepErrno::new();
    // SAFETY: the caller owns the mapping.
    unsafe { libc::munmap(at.as_ptr().cast(), len) };
}

/// Returns the address of `malloc_usable_size`, the function that [`usable_size`] calls.
pub(crate) fn usable_size_code() -> usize {
    libc::malloc_usable_size as *const () as usize
}

/// # Safety
///
/// `at` is a block from `malloc`, or Memcheck has replaced `malloc_usable_size`.
pub(crate) unsafe fn usable_size(at: usize) -> usize {
    // SAFETY: as the caller promised.
    unsafe { libc::malloc_usable_size(at as *mut c_void) }
}

pub(crate) fn with_env<R>(name: &CStr, read: impl FnOnce(&CStr) -> R) -> Option<R> {
    // SAFETY: `name` is a C string. Code that sets a variable must ensure that no other thread is reading.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: a result that is not null is a C string.
    (!value.is_null()).then(|| read(unsafe { CStr::from_ptr(value) }))
}

/// Returns whether `path` is the path of the program's own executable.
pub(crate) fn is_own_program(path: &[u8]) -> bool {
    let _errno = KeepErrno::new();
    let mut own = [0u8; 4096];
    // SAFETY: the path is a C string, and we pass the buffer's own length.
    let len =
        unsafe { libc::readlink(c"/proc/self/exe".as_ptr(), own.as_mut_ptr().cast(), own.len()) };
    usize::try_from(len).is_ok_and(|len| own[..len] == *path)
}

/// Passes a file's bytes to `each`, 4 KB at a time. Stops early if `each` returns `None`.
pub(crate) fn read_file(path: &CStr, mut each: impl FnMut(&[u8]) -> Option<()>) -> Option<()> {
    let _errno = KeepErrno::new();
    let mut buffer = [0u8; 4096];
    // SAFETY: `path` is a C string, `read` gets the buffer's own length, and only we use the descriptor.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC);
        if file < 0 {
            return None;
        }
        let result = loop {
            match usize::try_from(libc::read(file, buffer.as_mut_ptr().cast(), buffer.len())) {
                Ok(0) => break Some(()),
                Ok(len) if each(&buffer[..len]).is_some() => {}
                _ => break None,
            }
        };
        libc::close(file);
        result
    }
}

/// This process's memory as a file. Reading it never faults, and ignores the pages' protection.
pub(crate) struct OwnMemory {
    descriptor: c_int,
    _errno: KeepErrno,
}

impl OwnMemory {
    pub(crate) fn open() -> Option<Self> {
        // `/proc/self` is empty once the main thread has ended.
        Self::open_at(c"/proc/thread-self/mem")
    }

    fn open_at(path: &CStr) -> Option<Self> {
        let errno = KeepErrno::new();
        // SAFETY: the path is a C string.
        let file = unsafe { libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
        (file >= 0).then(|| Self { descriptor: file, _errno: errno })
    }

    /// Returns the number of bytes read, which is less than `into.len()` if the rest are not mapped.
    pub(crate) fn read(&self, at: usize, into: &mut [u8]) -> usize {
        // SAFETY: the pointer and the length come from one slice.
        let count = unsafe {
            libc::pread64(self.descriptor, into.as_mut_ptr().cast(), into.len(), at as _)
        };
        count.try_into().unwrap_or(0)
    }
}

impl Drop for OwnMemory {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        unsafe { libc::close(self.descriptor) };
    }
}

/// Returns whether the page that holds `at` is known to be neither shared nor backed by a file.
pub(crate) fn is_private_and_anonymous(at: usize) -> bool {
    // The bits of an entry are in the kernel's `Documentation/admin-guide/mm/pagemap.rst`.
    const IS_PRESENT: u64 = 1 << 63;
    const IS_FILE_OR_SHARED: u64 = 1 << 61;
    let mut entry = [0; 8];
    // Reading a byte makes its page present.
    OwnMemory::open().inspect(|memory| _ = memory.read(at, &mut [0]));
    OwnMemory::open_at(c"/proc/thread-self/pagemap")
        .inspect(|map| _ = map.read(at / page_size() * 8, &mut entry));
    u64::from_ne_bytes(entry) & (IS_PRESENT | IS_FILE_OR_SHARED) == IS_PRESENT
}

pub(crate) fn has_children() -> bool {
    let _errno = KeepErrno::new();
    let without_waiting = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeros are a valid `siginfo_t`, and the call writes only to it.
    unsafe { libc::waitid(libc::P_ALL, 0, &mut core::mem::zeroed(), without_waiting) == 0 }
}

/// Returns the offset of `needle` in `bytes`. Uses libc's `memmem`, which is fast even in a debug build.
pub(crate) fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    if cfg!(target_arch = "s390x") {
        return find_by_first_byte(bytes, needle);
    }
    // SAFETY: each pointer comes with its slice's length.
    let found = unsafe {
        libc::memmem(bytes.as_ptr().cast(), bytes.len(), needle.as_ptr().cast(), needle.len())
    };
    (!found.is_null()).then(|| found as usize - bytes.as_ptr() as usize)
}

/// The form of [`find`] for s390x. There, Memcheck falsely reports uninitialised bytes in glibc's `memmem`, and
/// translates `memcmp` again for each new length.
fn find_by_first_byte(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    let mut rest = bytes;
    loop {
        // SAFETY: the pointer comes with its slice's length.
        let found =
            unsafe { libc::memchr(rest.as_ptr().cast(), (*needle.first()?).into(), rest.len()) };
        let at = NonNull::new(found)?.as_ptr() as usize - bytes.as_ptr() as usize;
        if bytes[at..].iter().take(needle.len()).eq(needle) {
            return Some(at);
        }
        rest = &bytes[at + 1..];
    }
}

pub(crate) fn process_id() -> u32 {
    // SAFETY: `getpid` has no precondition.
    unsafe { libc::getpid() as u32 }
}

/// Returns the kernel's id for this thread. Unlike a [`thread_handle`], an id is not soon reused.
pub(crate) fn thread_id() -> usize {
    // SAFETY: the system call has no precondition.
    unsafe { libc::syscall(libc::SYS_gettid) as usize }
}

/// Returns this thread's `pthread_t`, which is never 0.
pub(crate) fn thread_handle() -> usize {
    // SAFETY: `pthread_self` has no precondition.
    unsafe { libc::pthread_self() as usize }
}

/// Adds a permanent mapping whose line in `/proc/self/maps` ends in `name` and ` (deleted)`.
pub(crate) fn add_to_memory_map(name: &CStr) -> Option<()> {
    let _errno = KeepErrno::new();
    // SAFETY: `name` is a C string, the mapping replaces nothing, and the descriptor is used only here. We make
    // a raw system call because glibc has had `memfd_create` only since 2.27.
    unsafe {
        let file = libc::syscall(libc::SYS_memfd_create, name.as_ptr(), libc::MFD_CLOEXEC);
        let file = c_int::try_from(file).ok().filter(|&file| file >= 0)?;
        let start = libc::mmap(ptr::null_mut(), 1, libc::PROT_NONE, libc::MAP_PRIVATE, file, 0);
        libc::close(file);
        mapped(start).map(drop)
    }
}

unsafe extern "C" {
    /// The libc crate lacks this on Linux.
    fn pthread_setcancelstate(state: c_int, old_state: *mut c_int) -> c_int;
}

/// A guard that disables thread cancellation, and blocks all signals except those from the thread's own faults.
pub(crate) struct Uninterrupted {
    /// The previous signal mask. Only the start of a `sigset_t` is kept, as the kernel uses no more.
    signals: [u32; 4],
    cancel_state: c_int,
}

impl Uninterrupted {
    pub(crate) fn new() -> Self {
        const CANCEL_DISABLE: c_int = 1;
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        // SAFETY: all zeros are a valid set, and each call gets pointers to locals.
        unsafe {
            let [mut blocked, mut before] = core::mem::zeroed::<[libc::sigset_t; 2]>();
            libc::sigfillset(&mut blocked);
            for fault in [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS] {
                libc::sigdelset(&mut blocked, fault);
            }
            libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
            let mut cancel_state = 0;
            pthread_setcancelstate(CANCEL_DISABLE, &mut cancel_state);
            Self { signals: core::mem::transmute_copy(&before), cancel_state }
        }
    }
}

impl Drop for Uninterrupted {
    fn drop(&mut self) {
        // SAFETY: we restore the values that `new` saved, and a `sigset_t` is at least as large as `signals`.
        unsafe {
            let mut before = core::mem::zeroed::<libc::sigset_t>();
            (&raw mut before).cast::<[u32; 4]>().write(self.signals);
            pthread_setcancelstate(self.cancel_state, &mut 0);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        }
    }
}

/// Yields to another thread. After a few `attempts` it sleeps instead, as Valgrind's scheduler is not fair.
pub(crate) fn wait(attempts: usize) {
    let _errno = KeepErrno::new();
    // SAFETY: neither call has a precondition.
    unsafe { if attempts < 4 { libc::sched_yield() } else { libc::usleep(200) } };
}

/// Allocates with the C library's allocator. Returns null if there is no memory.
#[cfg(feature = "global-alloc")]
pub(crate) fn allocate(layout: core::alloc::Layout) -> *mut u8 {
    // SAFETY: the call has no precondition.
    unsafe { libc::memalign(layout.align(), layout.size()).cast() }
}

/// # Safety
///
/// `block` must be from [`allocate`].
#[cfg(feature = "global-alloc")]
pub(crate) unsafe fn free(block: *mut u8) {
    // SAFETY: as the caller promised.
    unsafe { libc::free(block.cast()) }
}

pub(crate) fn around_fork(before: extern "C" fn(), after: extern "C" fn()) {
    let _errno = KeepErrno::new();
    // SAFETY: the handlers are safe functions.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    let _errno = KeepErrno::new();
    // SAFETY: the handler is a safe function.
    unsafe { libc::atexit(handler) };
}

/// A new file that only its owner can open. Dropping it deletes it.
pub(crate) struct TempFile<'path> {
    descriptor: c_int,
    path: &'path CStr,
}

impl<'path> TempFile<'path> {
    /// Creates the file. `template` is a path that ends in `-XXXXXX` and a NUL, and is overwritten with the
    /// real path. We first try the path without that suffix, and use a random suffix if that fails.
    pub(crate) fn create(template: &'path mut [u8]) -> Option<Self> {
        let _errno = KeepErrno::new();
        let ending = CStr::from_bytes_with_nul(template).ok()?.count_bytes().checked_sub(7)?;
        let flags = libc::O_RDWR | libc::O_CREAT | libc::O_EXCL | libc::O_CLOEXEC;
        template[ending] = 0;
        // SAFETY: `template` is a C string, as checked above.
        let mut descriptor = unsafe { libc::open(template.as_ptr().cast(), flags, 0o600) };
        if descriptor < 0 {
            template[ending] = b'-';
            // SAFETY: as above, and it is writable.
            descriptor = unsafe { libc::mkostemp(template.as_mut_ptr().cast(), libc::O_CLOEXEC) };
        }
        let path = CStr::from_bytes_until_nul(template).ok()?;
        (descriptor >= 0).then(|| Self { descriptor, path })
    }

    pub(crate) fn path(&self) -> &CStr {
        self.path
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Option<()> {
        let _errno = KeepErrno::new();
        // Writing past the limit on a file's size would raise a signal that ends the program.
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for writes.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        if limit.rlim_cur < bytes.len() as libc::rlim_t {
            return None;
        }
        // SAFETY: the pointer and the length come from one slice.
        let written = unsafe { libc::write(self.descriptor, bytes.as_ptr().cast(), bytes.len()) };
        (usize::try_from(written) == Ok(bytes.len())).then_some(())
    }

    /// Maps the file as the dynamic loader would: `code_len` bytes of code at `at`, then a page of data.
    ///
    /// # Safety
    ///
    /// The caller owns that range. If a thread is running code there, the file has the same code in that place.
    pub(crate) unsafe fn load(&self, at: NonNull<u8>, code_len: usize) -> Option<()> {
        let _errno = KeepErrno::new();
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED;
        for (offset, len, access) in
            [(0, code_len, libc::PROT_EXEC), (code_len, page_size(), libc::PROT_WRITE)]
        {
            let (at, access) = (at.as_ptr().wrapping_add(offset).cast(), libc::PROT_READ | access);
            // SAFETY: the caller owns the range that this replaces.
            mapped(unsafe { libc::mmap(at, len, access, flags, self.descriptor, offset as _) })?;
        }
        Some(())
    }
}

impl Drop for TempFile<'_> {
    fn drop(&mut self) {
        let _errno = KeepErrno::new();
        // SAFETY: `path` is a C string, and this value owns the descriptor.
        unsafe {
            libc::unlink(self.path.as_ptr());
            libc::close(self.descriptor);
        }
    }
}
