//! Objects' names, and the texts that reports show for them. This is plain data that knows no checker.

mod interner;
mod key;
mod texts;

use core::fmt;
use core::hash::{Hash, Hasher};

pub(crate) use interner::Interner;
pub(crate) use key::{FATES, Fate, LabelKey, Site};
pub(crate) use texts::{Birthplace, Dangling, Place, Shown, Text, Whereabouts};

use crate::sys::Slot;

/// The name by which Memcheck's reports refer to an object.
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
/// Two names are equal if their texts are equal, and a name displays as its text. However, outside Memcheck
/// [`Name::new`] discards the text, and with the `valgrind` feature off every name does. So compare or display
/// names only for checks and logs under Memcheck, and never to decide what the program computes.
#[derive(Clone, Copy)]
pub struct Name(
    /// Up to three fields joined by [`SEPARATOR`]: the text, the parts as `car 8..16, cdr 16..24`, and the
    /// allocation site as `FILE:LINE`. They are packed in a single slice because a slice stays in registers, so
    /// a caller outside Valgrind never copies a name to memory.
    pub(crate) Slot<&'static [u8]>,
);

/// Separates the fields of a [`Name`]. This byte never occurs in UTF-8 text.
pub(crate) const SEPARATOR: u8 = 0xff;

impl Name {
    /// Makes a name from a static string. Nothing is copied, so this costs nothing at run time.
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

    #[inline(always)]
    fn bytes(self) -> &'static [u8] {
        self.0.get().map_or(&[], |bytes| bytes)
    }

    /// Splits the name into its address and length, which can be passed in two registers.
    #[inline(always)]
    pub(crate) fn to_words(self) -> (usize, usize) {
        (self.bytes().as_ptr() as usize, self.bytes().len())
    }

    /// # Safety
    ///
    /// `start` and `len` must come from [`Self::to_words`].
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

    pub(crate) fn parts(self) -> &'static str {
        self.field(1)
    }

    /// Each part's name, start and end.
    pub(crate) fn each_part(self) -> impl Iterator<Item = (&'static str, usize, usize)> {
        self.parts().split(", ").filter_map(|part| {
            let (name, range) = part.rsplit_once(' ')?;
            let (start, end) = range.split_once("..")?;
            Some((name, start.parse().ok()?, end.parse().unwrap_or(usize::MAX)))
        })
    }

    /// Returns the name and start offset of the part (a named field) that contains the byte at `offset`.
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
        // A `verify_with` decoder may compare names for every field it sees, so stop at the first difference.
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
