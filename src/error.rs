//! The error type of queries, and the `Tool` and `Version` types that an error can mention.

use core::fmt;

/// Why a query has no answer. This type is the same with the `valgrind` feature on or off.
///
/// ```
/// if let Err(error) = grindmark::memcheck::last_leaks() {
///     println!("nothing was checked: {error}");
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Error {
    /// The program is not running under the tool that answers this query. Nothing was checked.
    NotRunning(Tool),
    /// This Valgrind is too old for the request.
    Unsupported {
        /// The first version of Valgrind that supports the request.
        needs: Version,
    },
    /// Some of the memory is not addressable.
    Unaddressable,
    /// No temporary file could be written.
    NoTempFile,
}

/// The part of Valgrind that a request is for.
///
/// ```
/// use grindmark::{Error, Tool, drd};
///
/// let is_under_drd = drd::thread_id() != Err(Error::NotRunning(Tool::Drd));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tool {
    /// Valgrind's core, whichever tool it runs.
    Valgrind,
    /// The memory checker.
    Memcheck,
    /// The call-graph profiler.
    Callgrind,
    /// The instruction counter.
    Cachegrind,
    /// The heap profiler.
    Dhat,
    /// Helgrind, a checker for data races and misuse of locks.
    Helgrind,
    /// DRD, another checker for data races and misuse of locks.
    Drd,
}

/// A release of Valgrind.
///
/// ```
/// let version = grindmark::valgrind::version().ok().flatten();
/// let reads_dwarf_5 = version.is_some_and(|it| (it.major, it.minor) >= (3, 20));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    /// The 3 of 3.27.1.
    pub major: u16,
    /// The 27 of 3.27.1.
    pub minor: u16,
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotRunning(tool) => write!(out, "not running under {tool:?}"),
            Self::Unsupported { needs } => write!(out, "unsupported: it needs Valgrind {needs}"),
            Self::Unaddressable => out.write_str("the memory is not addressable"),
            Self::NoTempFile => out.write_str("no temporary file could be written"),
        }
    }
}

impl core::error::Error for Error {}
