//! Labels: a name and a line of birth, with a way to say each thing that can become of the object.

use core::ffi::{CStr, c_char};
use core::fmt::{self, Display, Write};
use core::panic::Location;

use super::Name;
use super::image::Image;
use super::interner::Interner;
use super::lookup::{Lookup, mix};
use crate::support::cpu::SimulatedCpu;
use crate::support::table::Table;
use crate::support::text::{Escaped, Use};
use crate::sys::{self, Builtin, RequestStub, os};
use crate::tools::valgrind;

/// How many labels get stubs, unless `GRINDMARK_MAX_NAMES` says otherwise.
const DEFAULT_CAP: usize = 50_000;
/// How many of a name's parts get a stub, to be the origin of their undefined bytes.
const MOST_PARTS: usize = 32;
const LONGEST_NAME: usize = 16 << 10;

pub(crate) type Site = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LabelId(u32);

impl LabelId {
    pub(crate) const FIRST: Self = Self(0);

    pub(crate) fn number(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Live,
    Freed,
    Reset,
    Moved,
}

const FATES: [Fate; 4] = [Fate::Live, Fate::Freed, Fate::Reset, Fate::Moved];

/// How to get one text into reports.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    pub(crate) stub: RequestStub,
    /// Null if the stub's symbol is the text. If not, the text as a lasting C string, for a named
    /// block.
    pub(crate) block_text: *const c_char,
}

#[derive(Clone, Copy)]
struct Label {
    name: Name,
    site: Site,
    /// Where its namings start in `Labels::namings`, in the order of `FATES`.
    namings: usize,
    /// Where its parts start and end in `Labels::parts`.
    parts: (usize, usize),
}

/// A part of an object, by its offsets.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) stub: RequestStub,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

pub(crate) struct Labels {
    parts: Table<Part>,
    labels: Table<Label>,
    lookup: Lookup,
    namings: Table<Naming>,
    image: Image,
    block_texts: Interner,
    /// Set once stubs have failed or run out, and the log has said so.
    degraded: bool,
}

impl Labels {
    pub(crate) const fn new() -> Self {
        Self {
            parts: Table::new(),
            labels: Table::new(),
            lookup: Lookup::new(),
            namings: Table::new(),
            image: Image::new(),
            block_texts: Interner::new(),
            degraded: false,
        }
    }

    /// Compares addresses, not texts. Two copies of one text cost a second label, and no more.
    pub(crate) fn find(&self, name: Name, site: Site) -> Option<LabelId> {
        let matches = |item: usize| {
            let label = &self.labels[item];
            core::ptr::eq(label.name.bytes(), name.bytes()) && core::ptr::eq(label.site, site)
        };
        self.lookup.find(hash(name, site), matches).map(|item| LabelId(item as u32))
    }

    #[inline(always)]
    pub(crate) fn naming(&self, label: LabelId, fate: Fate) -> Naming {
        self.namings[self.labels[label.0 as usize].namings + fate as usize]
    }

    #[inline(always)]
    pub(crate) fn parts(&self, label: LabelId) -> &[Part] {
        let (first, end) = self.labels[label.0 as usize].parts;
        &self.parts[first..end]
    }

    /// Each label's name, in the order of [`LabelId::number`].
    pub(crate) fn names(&self) -> impl ExactSizeIterator<Item = &'static str> {
        self.labels.iter().map(|label| label.name.text())
    }

    /// A stub that leaves no stack to unwind, for requests whose stack no one needs.
    pub(crate) fn stackless_stub(&self) -> Option<RequestStub> {
        self.image.stackless_stub()
    }

    /// Makes a label. `None` if memory has run out.
    pub(crate) fn add(&mut self, _: SimulatedCpu<'_>, name: Name, site: Site) -> Option<()> {
        let mut texts = Table::<Text>::new();
        texts.extend(&FATES.map(|fate| Text { name, fate, site, part: None }))?;
        for part in name.parts().split(", ").filter_map(read_part).take(MOST_PARTS) {
            texts.extend(&[Text { name, fate: Fate::Live, site, part: Some(part) }])?;
        }
        let (namings, first_part) = (self.namings.len(), self.parts.len());
        self.namings.reserve(texts.len())?;
        self.parts.reserve(texts.len())?;
        if !self.add_stubs(&texts) {
            self.add_block_texts(&texts[..FATES.len()])?;
        }
        self.labels.extend(&[Label {
            name,
            site,
            namings,
            parts: (first_part, self.parts.len()),
        }])?;
        self.lookup.insert(hash(name, site), self.labels.len() - 1)
    }

    fn add_stubs(&mut self, texts: &[Text]) -> bool {
        if self.degraded {
            return false;
        }
        let stubs = if self.labels.len() < cap() {
            self.image.add(texts)
        } else {
            Err("the cap on names is reached (GRINDMARK_MAX_NAMES raises it)")
        };
        match stubs {
            Ok(stubs) => stubs.zip(texts).for_each(|(stub, text)| match text.part {
                None => self.namings.push(Naming { stub, block_text: core::ptr::null() }),
                Some((_, start, end)) => self.parts.push(Part { stub, start, end }),
            }),
            Err(reason) => {
                self.degraded = true;
                valgrind::print(format_args!(
                    "grindmark: {reason}. Objects with new names are still checked, but only the \
                     most recent are named, and none in a leak or an origin."
                ));
            }
        }
        !self.degraded
    }

    fn add_block_texts(&mut self, texts: &[Text]) -> Option<()> {
        let mut buffer = Table::<u8>::new();
        for text in texts {
            buffer.truncate(0);
            write!(buffer, "{}\0", Escaped(text, Use::Block)).ok()?;
            let kept = self.block_texts.intern(&buffer)?;
            let stub = sys::stub(Builtin::Object);
            self.namings.push(Naming { stub, block_text: kept.as_ptr().cast() });
        }
        Some(())
    }
}

#[inline(always)]
fn hash(name: Name, site: Site) -> u32 {
    mix(mix(0, name.bytes().as_ptr() as usize), core::ptr::from_ref(site) as usize)
}

fn cap() -> usize {
    let parse = |value: &CStr| value.to_str().ok()?.trim().parse().ok();
    os::with_env(c"GRINDMARK_MAX_NAMES", parse).map_or(DEFAULT_CAP, |cap| {
        cap.unwrap_or_else(|| {
            static SAID: core::sync::atomic::AtomicUsize = core::sync::atomic::AtomicUsize::new(0);
            if sys::count(&SAID) == 0 {
                valgrind::print("grindmark: GRINDMARK_MAX_NAMES is not a number, and is ignored.");
            }
            DEFAULT_CAP
        })
    })
}

/// Reads `cdr 16..24`.
fn read_part(part: &'static str) -> Option<(&'static str, usize, usize)> {
    let (name, range) = part.rsplit_once(' ')?;
    let (start, end) = range.split_once("..")?;
    Some((name, start.parse().ok()?, end.parse().unwrap_or(usize::MAX)))
}

/// What a report shows. Only the name can hold a bracket, so it is read from the right.
///
/// ```text
/// NAME (born at FILE:LINE)
/// NAME (moved; born at FILE:LINE; parts car 8..16, cdr 16..24)
/// NAME.cdr (born at FILE:LINE; part cdr)
/// ```
#[derive(Clone, Copy)]
struct Text {
    name: Name,
    fate: Fate,
    site: Site,
    part: Option<(&'static str, usize, usize)>,
}

impl Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut name = self.name.text();
        // Valgrind would demangle a symbol that starts so, or take it as an order to redirect.
        if ["_Z", "_R", "_D", "_vg", "___Z"].iter().any(|prefix| name.starts_with(prefix)) {
            out.write_str("\\u{5f}")?;
            name = &name[1..];
        }
        let end = (0..=LONGEST_NAME.min(name.len())).rfind(|&at| name.is_char_boundary(at));
        let (shown, rest) = name.split_at(end.unwrap_or(0));
        let cut = if rest.is_empty() { "" } else { "…" };
        let fate = match self.fate {
            Fate::Live => "",
            Fate::Freed => "freed; ",
            Fate::Reset => "reset; ",
            Fate::Moved => "moved; ",
        };
        let (shown, file) = (Escaped(shown, Use::Name), Escaped(self.site.file(), Use::Detail));
        let line = self.site.line();
        match (self.part, self.name.parts()) {
            (Some((part, ..)), _) => {
                write!(out, "{shown}{cut}.{part} (born at {file}:{line}; part {part})")
            }
            (None, "") => write!(out, "{shown}{cut} ({fate}born at {file}:{line})"),
            (None, parts) => {
                write!(out, "{shown}{cut} ({fate}born at {file}:{line}; parts {parts})")
            }
        }
    }
}
