//! Requests that pass code, options or files to Valgrind. Valgrind trusts its input, so each is `unsafe`.

use core::ffi::{CStr, c_int};

use crate::Tool::Valgrind;
use crate::request::ask_unchecked;
use crate::sys::codes;
use crate::{Error, Span};

/// Runs a command of Valgrind's gdb monitor, such as `c"who_points_at 0x4a5b040"`. Its output
/// goes to the log. Returns whether the command was recognised.
///
/// ```
/// # use grindmark::valgrind;
/// // SAFETY: the command only prints.
/// let _ = unsafe { valgrind::monitor_command(c"v.info n_errs_found") };
/// ```
///
/// # Safety
///
/// The caller must ensure that the command is safe. Some commands end the program or read any address.
#[doc(alias = "VALGRIND_MONITOR_COMMAND")]
#[inline]
pub unsafe fn monitor_command(command: &CStr) -> Result<bool, Error> {
    let arguments = [command.as_ptr() as usize];
    // SAFETY: the argument is a C string, and the caller guarantees that the command is safe.
    unsafe { ask_unchecked(Valgrind, codes::GDB_MONITOR_COMMAND, arguments) }.map(|it| it == 0)
}

/// Changes one of the options that `valgrind --help-dyn-options` lists, such as
/// `c"--leak-check=full"`. Valgrind may keep the pointer.
///
/// ```
/// # use grindmark::valgrind;
/// // SAFETY: the option only changes what is printed.
/// let _ = unsafe { valgrind::change_option(c"--leak-check=full") };
/// ```
///
/// # Safety
///
/// The caller must ensure that the option is safe. Some end the program, as a bad suppression file does.
#[doc(alias = "VALGRIND_CLO_CHANGE")]
#[inline]
pub unsafe fn change_option(option: &'static CStr) -> Result<(), Error> {
    // SAFETY: the argument is a static C string, and the caller guarantees that the option is safe.
    unsafe { ask_unchecked(Valgrind, codes::CLO_CHANGE, [option.as_ptr() as usize]) }.map(drop)
}

macro_rules! native_calls {
    ($($name:ident, $alias:literal, $code:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// Runs `function` on the real CPU, unseen by the tool, and returns its result. Its first argument is
        /// Valgrind's id for the calling thread. Outside Valgrind, `function` is not called.
        ///
        /// # Safety
        ///
        /// `function` must not panic, make a system call, allocate, or use thread-local storage.
        #[doc(alias = $alias)]
        #[inline]
        pub unsafe fn $name(function: unsafe extern "C" fn(u32 $(, $type)*) -> usize $(, $argument: $type)*) -> Result<usize, Error> {
            // SAFETY: as the caller promised.
            unsafe { ask_unchecked(Valgrind, codes::$code, [function as usize $(, $argument)*]) }
        }
    )*};
}

native_calls! {
    call_natively0, "VALGRIND_NON_SIMD_CALL0", CLIENT_CALL0();
    call_natively1, "VALGRIND_NON_SIMD_CALL1", CLIENT_CALL1(a: usize);
    call_natively2, "VALGRIND_NON_SIMD_CALL2", CLIENT_CALL2(a: usize, b: usize);
    call_natively3, "VALGRIND_NON_SIMD_CALL3", CLIENT_CALL3(a: usize, b: usize, c: usize);
}

/// For Wine: reads the PDB debug information of the PE image at `image`, which was moved by `delta`.
///
/// ```no_run
/// # use grindmark::valgrind;
/// # let (descriptor, image) = (3, [0u8; 4096]);
/// // SAFETY: the loader has just mapped that file there.
/// let _ = unsafe { valgrind::load_pdb_debuginfo(descriptor, &image, 0) };
/// ```
///
/// # Safety
///
/// `descriptor` is open on that image's file, and the image is mapped there.
#[doc(alias = "VALGRIND_LOAD_PDB_DEBUGINFO")]
#[inline]
pub unsafe fn load_pdb_debuginfo(
    descriptor: c_int,
    image: impl Into<Span>,
    delta: isize,
) -> Result<(), Error> {
    let Span { start, len } = image.into();
    let arguments = [descriptor as usize, start, len, delta as usize];
    // SAFETY: as the caller promised.
    unsafe { ask_unchecked(Valgrind, codes::LOAD_PDB_DEBUGINFO, arguments) }.map(drop)
}

/// For a Valgrind that runs under another Valgrind: tells the outer where the inner keeps its thread states.
///
/// ```no_run
/// # use grindmark::valgrind;
/// # let threads = core::ptr::null();
/// // SAFETY: this program is a Valgrind, and that is its array of threads.
/// let _ = unsafe { valgrind::inner_threads(threads) };
/// ```
///
/// # Safety
///
/// `threads` is the inner Valgrind's array of thread states. The outer Valgrind reads it from now on.
#[doc(alias = "VALGRIND_INNER_THREADS")]
#[inline]
pub unsafe fn inner_threads(threads: *const ()) -> Result<(), Error> {
    // SAFETY: as the caller promised.
    unsafe { ask_unchecked(Valgrind, codes::INNER_THREADS, [threads as usize]) }.map(drop)
}
