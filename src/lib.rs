//! Makes Valgrind's Memcheck see inside custom allocators, and name the object in every report.
//!
//! An allocator tells a [`Tracker`] what it does. Memcheck then finds overruns, stale pointers,
//! uninitialised reads and leaks inside the allocator's memory, and says which object it was.
//!
//! ```
//! use grindmark::{Name, Tracker};
//!
//! let mut nursery = vec![0u8; 4096];
//! let start = nursery.as_mut_ptr();
//!
//! let tracker = Tracker::new();
//! tracker.add_region(start, nursery.len());
//! tracker.alloc(start, 72, Name::new("Closure"));
//! tracker.reset();
//! // A read of `start.add(8)` is now 8 bytes inside "Closure (reset; born at …)".
//! ```
//!
//! The modules hold Valgrind's client requests, one module for each tool.
//!
//! The same calls work under AddressSanitizer, and so under cargo-fuzz.
//!
//! Outside a checker a call costs one load and one branch. With the `valgrind` feature off, or on any system but
//! Linux, the API is the same, but calls compile to nothing and handles are zero-sized.

#![no_std]

#[cfg(feature = "bumpalo")]
extern crate alloc;
#[cfg(any(test, feature = "std"))]
extern crate std;

/// Expands to the hidden setup lines that many doc examples start with.
macro_rules! example_setup {
    (region) => {
        "# use grindmark::*;
# let mut memory = vec![0u64; 512];
# let (start, tracker) = (memory.as_mut_ptr().cast::<u8>(), Tracker::new());
# tracker.add_region(start, 4096);"
    };
    (pair) => {
        concat!(
            example_setup!(region),
            "\n# tracker.alloc_zeroed(start, 24, Name::from_static(\"Pair\"));"
        )
    };
    (bump) => {
        "# use grindmark::bumpalo::{Bump, boxed::*, collections::*};\n# let mut bump = Bump::new();"
    };
}

pub mod assert;
#[doc(hidden)]
pub mod ffi;
pub mod suppressions;

#[cfg(any(feature = "tracked", feature = "global-alloc"))]
mod adapters;
mod error;
mod names;
mod quarantine;
mod request;
mod span;
mod support;
mod sys;
mod tools;
mod tracker;

#[cfg(feature = "tracked")]
pub use adapters::allocator::Tracked;
#[cfg(feature = "bumpalo")]
pub use adapters::bumpalo;
#[cfg(feature = "global-alloc")]
pub use adapters::global::Global;
pub use error::{Error, Tool};
pub use names::Name;
pub use quarantine::Quarantine;
pub use span::Span;
pub use tools::{cachegrind, callgrind, dhat, drd, helgrind, memcheck, valgrind};
pub use tracker::{
    Access, AllocHook, Census, CensusIter, Description, Field, Move, ObjectState, Tracker,
    Unreachable, Width,
};
