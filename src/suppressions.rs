//! The suppression files that come with grindmark.
//!
//! `cargo grind` has them built in. Under plain Valgrind a program can load one itself:
//!
//! ```
//! let _ = grindmark::suppressions::CUDA.load();
//! ```

use crate::request::{ask_unchecked, reaches};
use crate::support::table::Table;
use crate::support::temp;
use crate::sys::codes;
use crate::{Error, Tool};

/// Records that Rust's standard library, its test harness and glibc leave in correct programs.
///
/// ```
/// # use grindmark::suppressions;
/// let _ = suppressions::RUST.load();
/// ```
pub const RUST: Set = Set(include_str!("../valgrind-suppressions/rust.supp"));

/// The leaks and ioctls of NVIDIA's libraries. No rule hides a caller's bug.
///
/// ```
/// # use grindmark::suppressions;
/// let _ = suppressions::CUDA.load(); // before the first CUDA call
/// ```
pub const CUDA: Set = Set(include_str!("../valgrind-suppressions/cuda.supp"));

/// Errors inside NVIDIA's libraries. These rules also hide bad arguments that a caller passes.
///
/// ```
/// # use grindmark::suppressions;
/// let _ = suppressions::CUDA_BROAD.load();
/// ```
pub const CUDA_BROAD: Set = Set(include_str!("../valgrind-suppressions/cuda-broad.supp"));

/// One shipped file. No other can be loaded, as a mistake in it would make Valgrind exit.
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

    /// Adds its rules to the running Memcheck, for errors from now on and for leaks at exit.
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
