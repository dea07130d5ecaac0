//! Objects' names, and how they get into Memcheck's reports.
//!
//! Memcheck records a stack for each pool chunk, and prints it wherever it describes the chunk:
//! in errors, leaks and origins. So the request that makes a chunk is made from a stub, a few
//! instructions whose *symbol* is the text to show.
//!
//! ```text
//! Name + line of birth ──> label ──> four stubs, in an ELF image that Valgrind has loaded
//!                                      Closure (born at src/vm.rs:88)
//!                                      Closure (freed; born at src/vm.rs:88)
//!                                      Closure (reset; born at src/vm.rs:88)
//!                                      Closure (moved; born at src/vm.rs:88)
//! ```

mod elf;
mod image;
mod interner;
mod labels;
mod lookup;
mod machine;

use core::fmt::{self, Write};
use core::ops::Range;

pub(crate) use labels::{Fate, LabelId, Labels, Naming, Site};

use crate::support::lock::{self, Guarded};
use crate::support::table::Table;
use crate::support::text::{Escaped, Use};
use crate::sys::{self, Slot};
use interner::Interner;

static INTERNER: Guarded<Interner> = Guarded::new(Interner::new());

/// What Memcheck's reports call an object.
///
/// A name holds any text. Reports show a control character as Rust would (`\u{0}`), double a
/// backslash, and cut the name after 16 KiB.
///
/// ```
/// use grindmark::Name;
///
/// const PAIR: Name = Name::from_static("Pair");
/// let class = Name::new(&format!("class {}", "Point"));
/// let bytes = Name::of::<Vec<u8>>();
/// ```
#[derive(Clone, Copy)]
pub struct Name(
    /// The text; then, if it has parts, [`BEFORE_PARTS`] and `car 8..16, cdr 16..24`. One slice
    /// stays in registers, so a caller outside Valgrind never copies it.
    Slot<&'static [u8]>,
);

/// No text holds this byte.
const BEFORE_PARTS: u8 = 0xff;

impl Name {
    /// A name from any text. Under Memcheck each distinct text is copied once and kept for good.
    /// Outside it nothing is copied.
    ///
    /// Looking the text up takes longer than tracking an object, so keep the result.
    #[inline]
    #[must_use]
    pub fn new(text: &str) -> Self {
        if sys::under_memcheck() { intern(text.as_bytes()) } else { Self::from_static("") }
    }

    /// A name from text that needs no copy. It costs nothing.
    #[inline(always)]
    #[must_use]
    pub const fn from_static(text: &'static str) -> Self {
        Self(Slot::new(text.as_bytes()))
    }

    /// The name of a type, as [`core::any::type_name`] gives it. It costs nothing.
    #[inline(always)]
    #[must_use]
    pub fn of<T: ?Sized>() -> Self {
        Self::from_static(core::any::type_name::<T>())
    }

    /// This name, for objects whose parts have names too, by their ranges of bytes. A part that
    /// runs to the object's end can end at `usize::MAX`.
    ///
    /// ```
    /// let pair = grindmark::Name::new("Pair").with_parts(&[("car", 8..16), ("cdr", 16..24)]);
    /// ```
    ///
    /// `cargo grind` then says `Pair.cdr`. Valgrind's own report says so for the origin of an
    /// undefined value in one of the first 32 parts, and otherwise lists the parts beside the offset.
    #[inline]
    #[must_use]
    pub fn with_parts(self, parts: &[(&str, Range<usize>)]) -> Self {
        if sys::under_memcheck() { join(self.text(), parts) } else { self }
    }

    #[inline(always)]
    fn bytes(self) -> &'static [u8] {
        self.0.get().map_or(&[], |bytes| bytes)
    }

    fn field(self, number: usize) -> &'static str {
        let field = self.bytes().split(|&byte| byte == BEFORE_PARTS).nth(number);
        field.and_then(|field| core::str::from_utf8(field).ok()).unwrap_or("")
    }

    fn text(self) -> &'static str {
        self.field(0)
    }

    fn parts(self) -> &'static str {
        self.field(1)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Name").field(&self.text()).finish()
    }
}

#[cold]
fn intern(bytes: &[u8]) -> Name {
    // SAFETY: the lock is held, and the borrow ends with the closure.
    let kept = lock::with(|| unsafe { INTERNER.get() }.intern(bytes));
    Name(Slot::new(kept.flatten().unwrap_or(b"unnamed")))
}

#[cold]
fn join(text: &str, parts: &[(&str, Range<usize>)]) -> Name {
    let mut joined = Table::<u8>::new();
    let _ = joined.extend(text.as_bytes()).and_then(|()| joined.extend(&[BEFORE_PARTS]));
    for (number, (name, Range { start, end })) in parts.iter().enumerate() {
        let comma = if number == 0 { "" } else { ", " };
        let _ = write!(joined, "{comma}{} {start}..", Escaped(name, Use::Detail));
        let _ = if *end == usize::MAX { Ok(()) } else { write!(joined, "{end}") };
    }
    intern(&joined)
}
