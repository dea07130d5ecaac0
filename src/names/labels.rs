//! Labels: a name and a line of birth, with a stub for each fate that the object can have.

use core::ffi::{CStr, c_char};
use core::fmt::{Display, Write};
use core::ptr;

use super::Name;
use super::image::Image;
use super::interner::Interner;
use super::key::{FATES, Fate, LabelKey};
use super::texts::Text;
use crate::support::cpu::SimulatedCpu;
use crate::support::lookup::Lookup;
use crate::support::table::Table;
use crate::support::text::{Escaped, Use};
use crate::sys::{self, Builtin, RequestStub, os};
use crate::tools::valgrind;

/// How many labels get stubs, unless `GRINDMARK_MAX_NAMES` says otherwise.
const DEFAULT_CAP: usize = 50_000;
/// How many of a name's parts get a stub, to be the origin of their undefined bytes.
const MOST_PARTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LabelId(u32);

impl LabelId {
    pub(crate) const FIRST: Self = Self(0);

    #[cfg(all(test, grindmark_shim))]
    pub(crate) fn numbered(number: usize) -> Self {
        Self(number as u32)
    }

    pub(crate) fn number(self) -> usize {
        self.0 as usize
    }
}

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
    key: LabelKey,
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

    pub(crate) fn find(&self, key: &LabelKey) -> Option<LabelId> {
        let item = self.lookup.find(key.hash(), |item| self.labels[item].key.is(key))?;
        Some(LabelId(item as u32))
    }

    /// The key of objects that are born where those of `label` are, but are called `name`.
    pub(crate) fn renamed(&self, label: LabelId, name: Name) -> LabelKey {
        let old = &self.labels[label.number()].key;
        LabelKey { name, site: old.site, earlier_birthplace: old.birthplace() }
    }

    pub(crate) fn key(&self, label: LabelId) -> LabelKey {
        self.labels[label.number()].key
    }

    /// A stub whose symbol is `text`, if there can be one.
    pub(crate) fn add_stub(
        &mut self,
        _: SimulatedCpu<'_>,
        text: impl Display,
    ) -> Option<RequestStub> {
        if self.degraded { None } else { self.image.add(&[text]).ok()?.next() }
    }

    /// Whether some labels have no stubs.
    #[inline(always)]
    pub(crate) fn is_degraded(&self) -> bool {
        self.degraded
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
        self.labels.iter().map(|label| label.key.name.text())
    }

    /// A stub that leaves no stack to unwind, for requests whose stack no one needs.
    pub(crate) fn stackless_stub(&self) -> Option<RequestStub> {
        self.image.stackless_stub()
    }

    /// Makes a label. `None` if memory has run out.
    pub(crate) fn add(&mut self, cpu: SimulatedCpu<'_>, key: LabelKey) -> Option<()> {
        let mut texts = Table::<Text>::new();
        texts.extend(&FATES.map(|fate| Text { key, fate, part: None }))?;
        for part in key.name.each_part().take(MOST_PARTS) {
            texts.extend(&[Text { key, fate: Fate::Live, part: Some(part) }])?;
        }
        let (namings, first_part) = (self.namings.len(), self.parts.len());
        self.namings.reserve(texts.len())?;
        self.parts.reserve(texts.len())?;
        if !self.add_stubs(&texts) {
            self.add_block_texts(cpu, &texts[..FATES.len()])?;
        }
        self.labels.extend(&[Label { key, namings, parts: (first_part, self.parts.len()) }])?;
        self.lookup.insert(key.hash(), self.labels.len() - 1)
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
                None => self.namings.push(Naming { stub, block_text: ptr::null() }),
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

    fn add_block_texts(&mut self, cpu: SimulatedCpu<'_>, texts: &[Text]) -> Option<()> {
        let mut buffer = Table::<u8>::new();
        for text in texts {
            buffer.truncate(0);
            write!(buffer, "{}\0", Escaped(text, Use::Block)).ok()?;
            let kept = self.block_texts.intern(cpu, &[&buffer])?;
            let stub = sys::stub(Builtin::Object);
            self.namings.push(Naming { stub, block_text: kept.as_ptr().cast() });
        }
        Some(())
    }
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
