//! Helpers for the library's own tests that need libc or the library itself.

#![allow(dead_code, reason = "each test file uses some of them")]

/// `len` zeroed bytes from `mmap`.
pub fn mapped(len: usize) -> *const u8 {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: a new mapping replaces nothing.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start.cast()
}

/// Has Memcheck write what it knows of an address in its log, for `Log::descriptions`. Unlike an
/// error, this is never merged with an earlier one.
pub fn describe(at: *const u8) {
    grindmark::valgrind::print("DESCRIBE");
    let command = std::ffi::CString::new(format!("v.info location {at:p}")).unwrap();
    // SAFETY: the command only prints.
    assert_eq!(unsafe { grindmark::valgrind::monitor_command(&command) }, Ok(true));
}

/// The `copy` of a move.
pub fn copy(from: *const u8, to: *const u8, len: usize) -> impl FnOnce() {
    // SAFETY: tests pass places inside their own memory.
    move || unsafe { from.copy_to(to.cast_mut(), len) }
}

/// Overwrites the registers and the stack that may still hold an object's address.
#[inline(never)]
pub fn forget_addresses() {
    std::hint::black_box([0usize; 512]);
    grindmark::Tracker::new().reset();
}
