//! What grindmark's tests share: running code under a real checker, and reading what it printed.
//!
//! `VALGRIND` names the Valgrind to use. The log reader here is deliberately not the product's.

#![expect(clippy::not_unsafe_ptr_arg_deref, reason = "these helpers commit the planted bugs")]

pub mod asan;

mod cargo;
mod log;
mod run;

pub use cargo::{cargo, example, folder, line_of, optimised_example, root, scratch, succeed};
pub use log::{Log, Record};
pub use run::{Run, memcheck, valgrind, valgrind_headers, valgrind_version};

/// Reads a byte so that Memcheck must look at the load. One whose result is unused can vanish.
#[inline(never)]
pub fn read(at: *const u8) {
    // SAFETY: tests pass addresses in memory that they own, whatever Memcheck thinks of it.
    std::hint::black_box(unsafe { at.read_volatile() });
}

/// Branches on a byte, which is an error if it is undefined.
#[inline(never)]
pub fn branch_on(at: *const u8) {
    // SAFETY: as in `read`.
    if unsafe { at.read_volatile() } == 42 {
        std::thread::yield_now();
    }
}

/// Writes `len` bytes.
#[inline(never)]
pub fn fill(at: *const u8, len: usize) {
    // SAFETY: as in `read`.
    (0..len).for_each(|offset| unsafe { at.cast_mut().add(offset).write_volatile(7) });
}

/// `len` undefined bytes from `malloc`, which stay allocated and reachable.
pub fn heap(len: usize) -> *const u8 {
    static KEPT: std::sync::Mutex<Vec<Vec<u64>>> = std::sync::Mutex::new(Vec::new());
    let mut block = Vec::with_capacity(len.div_ceil(8));
    let start = block.as_mut_ptr();
    KEPT.lock().unwrap().push(block);
    start.cast()
}
