//! The ways to make a [`Name`] at run time. Each interns the text in a table that all threads share.

use core::fmt::Write;
use core::ops::Range;

use crate::names::{Interner, Name, SEPARATOR};
use crate::support::table::Table;
use crate::support::text::{Escaped, Use};
use crate::sys::Slot;
use crate::tracker::backend::{self, Shared};

static INTERNER: Shared<Interner> = Shared::new(Interner::new());

impl Name {
    /// Makes a name from any text. Under Memcheck each distinct text is copied once and never freed. Outside
    /// Memcheck nothing is copied.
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
        if backend::is_active() { intern(&[text.as_bytes()]) } else { Self::from_static("") }
    }

    /// Returns this name with names for the object's fields, each given with its range of bytes. For a field
    /// that runs to the end of the object, the range can end at `usize::MAX`.
    ///
    /// ```
    /// let pair = grindmark::Name::new("Pair").with_parts(&[("car", 8..16), ("cdr", 16..24)]);
    /// ```
    ///
    /// `cargo grind` then reports `Pair.cdr`. Plain Valgrind does so only for the origin of an undefined value
    /// in one of the first 32 parts. Its other reports list all the parts beside the offset.
    #[inline]
    #[must_use]
    pub fn with_parts(self, parts: &[(&str, Range<usize>)]) -> Self {
        if backend::is_active() { add_parts(self, parts) } else { self }
    }

    /// Returns this name with an allocation site that is known only at run time, such as a line of the script
    /// that a VM is running. Reports give that site instead of the line of Rust.
    ///
    /// ```
    /// # let (script, line) = (String::from("script.lua"), 12);
    /// let table = grindmark::Name::from_static("Table").born_at(&script, line);
    /// // A report says "Table (born at script.lua:12)".
    /// ```
    ///
    /// This method interns the text as [`new`](Self::new) does, so keep the result where you can.
    #[inline]
    #[must_use]
    pub fn born_at(self, file: &str, line: u32) -> Self {
        if backend::is_active() { add_birthplace(self, file, line) } else { self }
    }
}

#[cold]
fn intern(pieces: &[&[u8]]) -> Name {
    let known = INTERNER.in_step(|interner, _| interner.find(pieces)).flatten();
    let add = || INTERNER.locked(|interner, proof| interner.intern(proof, pieces)).flatten();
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
