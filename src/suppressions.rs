//! The suppression files that come with grindmark.
//!
//! `cargo grind` has these files built in. Under plain Valgrind, a program can load a file itself:
//!
//! ```
//! let _ = grindmark::suppressions::CUDA.load();
//! ```

use crate::request::{ask_unchecked, reaches};
use crate::support::table::Table;
use crate::support::temp;
use crate::sys::codes;
use crate::{Error, Tool};

/// Suppresses the reports that Rust's standard library, its test harness and glibc cause in correct programs.
///
/// ```
/// # use grindmark::suppressions;
/// let _ = suppressions::RUST.load();
/// ```
pub const RUST: Set = Set(include_str!("../valgrind-suppressions/rust.supp"));

/// Hides what CPython 3.11 itself causes when it runs with `PYTHONMALLOC=malloc`.
///
/// ```
/// let _ = grindmark::suppressions::PYTHON.load();
/// ```
pub const PYTHON: Set = Set(include_str!("../valgrind-suppressions/python.supp"));

/// Suppresses reports about the leaks and ioctls of NVIDIA's libraries. No rule hides an invalid access.
///
/// ```
/// # use grindmark::suppressions;
/// let _ = suppressions::CUDA.load(); // before the first CUDA call
/// ```
pub const CUDA: Set = Set(include_str!("../valgrind-suppressions/cuda.supp"));

/// Suppresses errors inside NVIDIA's libraries, including errors that a caller's bad arguments cause.
///
/// ```
/// # use grindmark::suppressions;
/// let _ = suppressions::CUDA_BROAD.load();
/// ```
pub const CUDA_BROAD: Set = Set(include_str!("../valgrind-suppressions/cuda-broad.supp"));

/// A built-in suppression file. Other files can't be loaded this way, as a syntax error makes Valgrind exit.
///
/// ```
/// # use grindmark::suppressions;
/// let sets: [suppressions::Set; 2] = [suppressions::RUST, suppressions::CUDA];
/// let file = sets.map(|set| set.text()).concat();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Set(&'static str);

impl Set {
    /// The file's text.
    ///
    /// ```
    /// # use grindmark::suppressions;
    /// assert!(suppressions::CUDA.text().contains("Memcheck:Leak"));
    /// ```
    #[must_use]
    pub const fn text(self) -> &'static str {
        self.0
    }

    /// Loads this set into the running Memcheck. The rules apply to later errors, and to leaks at exit.
    ///
    /// ```
    /// # use grindmark::suppressions;
    /// assert_eq!(suppressions::RUST.load().is_ok(), grindmark::memcheck::is_running());
    /// ```
    #[inline]
    pub fn load(self) -> Result<(), Error> {
        if !reaches(Tool::Memcheck) {
            return Err(Error::NotRunning(Tool::Memcheck));
        }
        let loaded = temp::with_file("grindmark-suppressions", self.0.as_bytes(), |file| {
            let mut option = Table::<u8>::new();
            option.extend(b"--suppressions=")?;
            option.extend(file.path().to_bytes_with_nul())?;
            let arguments = [option.as_ptr() as usize];
            // SAFETY: the request reads a C string.
            unsafe { ask_unchecked(Tool::Memcheck, codes::CLO_CHANGE, arguments) }.ok()?;
            // Valgrind keeps the pointer, to name the file in its summary.
            core::mem::forget(option);
            Some(())
        });
        loaded.ok_or(Error::NoTempFile)
    }
}
