//! Objects' names, and how they get into Memcheck's reports.
//!
//! Memcheck records a stack for each pool chunk, and prints it wherever it describes the chunk:
//! in errors, leaks and origins. So the request that makes a chunk is made from a stub, a few
//! instructions whose *symbol* is the text to show.
//!
//! ```text
//! Name + line of birth ──> label ──> five stubs, in an ELF image that Valgrind has loaded
//!                                      Closure (born at src/vm.rs:88)
//!                                      Closure (freed; born at src/vm.rs:88)
//!                                      Closure (reset; born at src/vm.rs:88)
//!                                      Closure (moved; born at src/vm.rs:88)
//!                                      Closure (born at src/vm.rs:88; last moved or renamed here)
//! ```

mod elf;
mod image;
mod interner;
mod key;
mod labels;
mod machine;
mod texts;

use core::fmt::{self, Write};
use core::hash::{Hash, Hasher};
use core::ops::Range;

pub(crate) use key::{FATES, Fate, LabelKey, Site};
pub(crate) use labels::{LabelId, Labels, Naming};
pub(crate) use texts::{Birthplace, Dangling, Place};

use crate::support::lock::Shared;
use crate::support::table::Table;
use crate::support::text::{Escaped, Use};
use crate::sys::{self, Slot};
use interner::Interner;

static INTERNER: Shared<Interner> = Shared::new(Interner::new());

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
///
/// Two names are equal if their texts are, and a name displays as its text. But outside Memcheck
/// [`Name::new`] keeps no text, and with the `valgrind` feature off no name does. So use these for
/// checks and logs under Memcheck, and never to decide what the program computes.
#[derive(Clone, Copy)]
pub struct Name(
    /// Up to three fields, with [`SEPARATOR`] between them: the text, the parts as
    /// `car 8..16, cdr 16..24`, and the place of birth as `FILE:LINE`. One slice stays in
    /// registers, so a caller outside Valgrind never copies it.
    Slot<&'static [u8]>,
);

/// No text holds this byte.
const SEPARATOR: u8 = 0xff;

impl Name {
    /// A name from any text. Under Memcheck each distinct text is copied once and kept for good.
    /// Outside it nothing is copied.
    ///
    /// Looking the text up takes longer than tracking an object, so keep the result.
    ///
    /// ```
    /// # use grindmark::Name;
    /// let class = Name::new(&format!("class {}", "Point"));
    /// ```
    #[inline]
    #[must_use]
    pub fn new(text: &str) -> Self {
        if sys::under_memcheck() { intern(&[text.as_bytes()]) } else { Self::from_static("") }
    }

    /// A name from text that needs no copy. It costs nothing.
    ///
    /// ```
    /// # use grindmark::Name;
    /// const PAIR: Name = Name::from_static("Pair");
    /// ```
    #[inline(always)]
    #[must_use]
    pub const fn from_static(text: &'static str) -> Self {
        Self(Slot::new(text.as_bytes()))
    }

    /// The name of a type, as [`core::any::type_name`] gives it. It costs nothing.
    ///
    /// ```
    /// # use grindmark::Name;
    /// let bytes = Name::of::<Vec<u8>>();
    /// ```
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
        if sys::under_memcheck() { add_parts(self, parts) } else { self }
    }

    /// This name, for objects that are born at a place which is only known at run time, such as a
    /// line of the script that a VM is running. Reports give it in place of the line of Rust.
    ///
    /// ```
    /// # let (script, line) = (String::from("script.lua"), 12);
    /// let table = grindmark::Name::from_static("Table").born_at(&script, line);
    /// // A report says "Table (born at script.lua:12)".
    /// ```
    ///
    /// It looks the text up as [`new`](Self::new) does, so keep the result where you can.
    #[inline]
    #[must_use]
    pub fn born_at(self, file: &str, line: u32) -> Self {
        if sys::under_memcheck() { add_birthplace(self, file, line) } else { self }
    }

    #[inline(always)]
    fn bytes(self) -> &'static [u8] {
        self.0.get().map_or(&[], |bytes| bytes)
    }

    /// The name in two registers.
    #[inline(always)]
    pub(crate) fn to_words(self) -> (usize, usize) {
        (self.bytes().as_ptr() as usize, self.bytes().len())
    }

    /// # Safety
    ///
    /// The words are from [`Self::to_words`].
    #[inline(always)]
    pub(crate) unsafe fn from_words(start: usize, len: usize) -> Self {
        // SAFETY: as the caller promised.
        Self(Slot::new(unsafe { &*core::ptr::slice_from_raw_parts(start as *const u8, len) }))
    }

    fn field(self, number: usize) -> &'static str {
        let field = self.bytes().split(|&byte| byte == SEPARATOR).nth(number);
        field.and_then(|field| core::str::from_utf8(field).ok()).unwrap_or("")
    }

    pub(crate) fn text(self) -> &'static str {
        self.field(0)
    }

    fn parts(self) -> &'static str {
        self.field(1)
    }

    /// Each part's name, start and end.
    fn each_part(self) -> impl Iterator<Item = (&'static str, usize, usize)> {
        self.parts().split(", ").filter_map(|part| {
            let (name, range) = part.rsplit_once(' ')?;
            let (start, end) = range.split_once("..")?;
            Some((name, start.parse().ok()?, end.parse().unwrap_or(usize::MAX)))
        })
    }

    /// The name and the start of the part that holds the byte at `offset`.
    pub(crate) fn part_at(self, offset: usize) -> Option<(&'static str, usize)> {
        let (name, start, _) = self.each_part().find(|it| (it.1..it.2).contains(&offset))?;
        Some((name, start))
    }

    pub(crate) fn birthplace(self) -> &'static str {
        self.field(2)
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Name").field(&self.text()).finish()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.text())
    }
}

impl PartialEq for Name {
    fn eq(&self, other: &Self) -> bool {
        // A decoder may compare names for each field of each object, so this stops at the first
        // difference.
        let (own, others) = (self.bytes(), other.bytes());
        let mut at = 0;
        while at < own.len() && at < others.len() && own[at] == others[at] && own[at] != SEPARATOR {
            at += 1;
        }
        (at == own.len() || own[at] == SEPARATOR) && (at == others.len() || others[at] == SEPARATOR)
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text().hash(hasher);
    }
}

#[cold]
fn intern(pieces: &[&[u8]]) -> Name {
    let known = INTERNER.on_real_cpu(|interner, _| interner.find(pieces)).flatten();
    let add = || INTERNER.locked(|interner, cpu| interner.intern(cpu, pieces)).flatten();
    Name(Slot::new(known.or_else(add).unwrap_or(b"unnamed")))
}

#[cold]
fn add_parts(name: Name, parts: &[(&str, Range<usize>)]) -> Name {
    let mut list = Table::<u8>::new();
    for (number, (name, Range { start, end })) in parts.iter().enumerate() {
        let comma = if number == 0 { "" } else { ", " };
        let _ = write!(list, "{comma}{} {start}..", Escaped(name, Use::Detail));
        let _ = if *end == usize::MAX { Ok(()) } else { write!(list, "{end}") };
    }
    intern(&[
        name.text().as_bytes(),
        &[SEPARATOR],
        &list,
        &[SEPARATOR],
        name.birthplace().as_bytes(),
    ])
}

#[cold]
fn add_birthplace(name: Name, file: &str, line: u32) -> Name {
    let digits: [u8; 10] =
        core::array::from_fn(|at| b'0' + (line / 10u32.pow(9 - at as u32) % 10) as u8);
    let line = &digits[9 - line.checked_ilog10().unwrap_or(0) as usize..];
    let (text, parts) = (name.text().as_bytes(), name.parts().as_bytes());
    intern(&[text, &[SEPARATOR], parts, &[SEPARATOR], file.as_bytes(), b":", line])
}
