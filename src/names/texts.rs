//! Formats the symbols of stubs, which reports show as stack frames. The report crate parses these texts.
//!
//! Only the name may contain unescaped parentheses, so each text must be parsed from the right.

use core::fmt::{self, Display};

use super::{Fate, LabelKey, Name};
use crate::support::text::{Escaped, Use};

const LONGEST_NAME: usize = 16 << 10;

/// Displays a name's text, truncated to `LONGEST_NAME` bytes and escaped.
pub(crate) struct Shown(pub(crate) Name);

impl Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = self.0.text();
        // Valgrind would demangle a symbol with one of these prefixes, or treat it as a function redirection.
        if ["_Z", "_R", "_D", "_vg", "___Z"].iter().any(|prefix| name.starts_with(prefix)) {
            out.write_str("\\u{5f}")?;
            name = &name[1..];
        }
        let end = (0..=LONGEST_NAME.min(name.len())).rfind(|&at| name.is_char_boundary(at));
        let (shown, rest) = name.split_at(end.unwrap_or(0));
        // In a dangling pointer's text, ", points at " ends the holder's name, so escape it inside a name.
        for (number, piece) in shown.split(", points at ").enumerate() {
            let words = if number == 0 { "" } else { "\\u{2c} points at " };
            write!(out, "{words}{}", Escaped(piece, Use::Name))?;
        }
        out.write_str(if rest.is_empty() { "" } else { "…" })
    }
}

/// Displays the `FILE:LINE` where a label's objects are allocated.
pub(crate) struct Birthplace(pub(crate) LabelKey);

impl Display for Birthplace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.birthplace(), self.0.site) {
            ("", site) => write!(out, "{}:{}", Escaped(site.file(), Use::Detail), site.line()),
            (place, _) => Escaped(place, Use::Detail).fmt(out),
        }
    }
}

/// Displays an object's label in one of these forms:
///
/// ```text
/// NAME (born at FILE:LINE)
/// NAME (moved; born at FILE:LINE; parts car 8..16, cdr 16..24)
/// NAME (born at FILE:LINE; last moved or renamed here)
/// NAME.cdr (born at FILE:LINE; part cdr)
/// ```
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    /// `name` and `birthplace` are the output of [`Shown`] and [`Birthplace`], and `parts` is the name's list
    /// of parts. Escaping is slow under Memcheck, so it is done once and shared by all of a label's texts.
    pub(crate) name: &'a str,
    pub(crate) birthplace: &'a str,
    pub(crate) parts: &'a str,
    pub(crate) fate: Fate,
    pub(crate) part: Option<&'a str>,
}

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut write = |pieces: &[&str]| pieces.iter().try_for_each(|it| out.write_str(it));
        match (self.part, self.fate.word()) {
            (Some(part), _) => write(&[self.name, ".", part, " (born at ", self.birthplace])?,
            (None, Some(fate)) => write(&[self.name, " (", fate, "; born at ", self.birthplace])?,
            (None, None) => write(&[self.name, " (born at ", self.birthplace])?,
        }
        if self.fate == Fate::LiveInNewChunk {
            write(&["; last moved or renamed here"])?;
        }
        match (self.part, self.parts) {
            (Some(part), _) => write(&["; part ", part, ")"]),
            (None, "") => write(&[")"]),
            (None, parts) => write(&["; parts ", parts, ")"]),
        }
    }
}

/// A place in an object: `Pair.cdr, 16 bytes inside Pair`.
pub(crate) struct Place {
    pub(crate) name: Name,
    pub(crate) offset: usize,
}

impl Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, offset } = *self;
        if let Some((part, _)) = name.part_at(offset) {
            write!(out, "{}.{part}, ", Shown(name))?;
        }
        write!(out, "{offset} byte{} inside {}", if offset == 1 { "" } else { "s" }, Shown(name))
    }
}

/// Displays a dangling pointer that `verify` has found:
///
/// ```text
/// PLACE, points at NAME, which was reset (holder born at FILE:LINE; target born at FILE:LINE)
/// ```
pub(crate) struct Dangling {
    pub(crate) place: Place,
    /// The label of the object that contains the pointer, or `None` if the pointer is in a range of roots.
    pub(crate) holder: Option<LabelKey>,
    pub(crate) target: LabelKey,
    pub(crate) fate: Fate,
}

impl Display for Dangling {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (target, fate) = (Shown(self.target.name), self.fate.word().unwrap_or(""));
        write!(out, "{}, points at {target}, which was {fate} (", self.place)?;
        if let Some(holder) = self.holder {
            write!(out, "holder born at {}; ", Birthplace(holder))?;
        }
        write!(out, "target born at {})", Birthplace(self.target))
    }
}

/// Where an address is in an object, as in `8 bytes inside Closure (24 bytes), which was moved; born at vm.rs:56`.
pub(crate) struct Whereabouts {
    pub(crate) label: LabelKey,
    pub(crate) size: usize,
    pub(crate) offset: isize,
    pub(crate) fate: Fate,
}

impl Display for Whereabouts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, size, ending) =
            (self.label.name, self.size, |count| if count == 1 { "" } else { "s" });
        match self.offset.unsigned_abs() {
            gap if self.offset < 0 => {
                write!(out, "{gap} byte{} before {}", ending(gap), Shown(name))?
            }
            offset if offset < size => Place { name, offset }.fmt(out)?,
            offset => write!(
                out,
                "{} byte{} after {}",
                offset - size,
                ending(offset - size),
                Shown(name)
            )?,
        }
        write!(out, " ({size} byte{})", ending(size))?;
        if let Some(fate) = self.fate.word() {
            write!(out, ", which was {fate}")?;
        }
        write!(out, "; born at {}", Birthplace(self.label))
    }
}
