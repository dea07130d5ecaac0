//! Labels: a name and a line of birth, with a stub for each fate that the object can have.

use core::ffi::{CStr, c_char};
use core::fmt::{Display, Write};
use core::ptr;

use super::Name;
use super::image::Image;
use super::interner::Interner;
use super::key::{FATES, Fate, LabelKey};
use super::texts::{Birthplace, Shown, Text};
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
    /// Whether the stub's symbol is the text.
    pub(crate) has_own_stub: bool,
    /// The text as a lasting C string, for a named block. It is null until one is needed.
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
    /// Room for a new label's name and place of birth, which is kept to save mapping it each time.
    escaped: Table<u8>,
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
            escaped: Table::new(),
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
        if self.degraded { None } else { self.image.add(1, [text].into_iter()).ok()?.next() }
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
        let (namings, first_part) = (self.namings.len(), self.parts.len());
        self.namings.reserve(FATES.len())?;
        self.parts.reserve(MOST_PARTS)?;
        let has_stubs = self.with_text(key, |labels, text| labels.add_stubs(key.name, text))?;
        let stub = sys::stub(Builtin::Object);
        let shared = Naming { stub, has_own_stub: false, block_text: ptr::null() };
        (self.namings.len()..namings + FATES.len()).for_each(|_| self.namings.push(shared));
        self.labels.extend(&[Label { key, namings, parts: (first_part, self.parts.len()) }])?;
        if !has_stubs {
            self.add_block_texts(cpu, LabelId(self.labels.len() as u32 - 1))?;
        }
        self.lookup.insert(key.hash(), self.labels.len() - 1)
    }

    /// Calls `work` with the text of a live object of this key.
    fn with_text<R>(
        &mut self,
        key: LabelKey,
        work: impl FnOnce(&mut Self, Text<'_>) -> R,
    ) -> Option<R> {
        let mut escaped = core::mem::replace(&mut self.escaped, Table::new());
        escaped.truncate(0);
        write!(escaped, "{}", Shown(key.name)).ok()?;
        let name_len = escaped.len();
        write!(escaped, "{}", Birthplace(key)).ok()?;
        let (name, birthplace) = core::str::from_utf8(&escaped).ok()?.split_at(name_len);
        let text = Text { name, birthplace, parts: key.name.parts(), fate: Fate::Live, part: None };
        let result = work(self, text);
        self.escaped = escaped;
        Some(result)
    }

    fn add_stubs(&mut self, name: Name, text: Text<'_>) -> bool {
        if self.degraded {
            return false;
        }
        let parts = || name.each_part().take(MOST_PARTS);
        let of_fates = FATES.iter().map(|&fate| Text { fate, ..text });
        let of_parts = parts().map(|(part, ..)| Text { part: Some(part), ..text });
        let stubs = if self.labels.len() < cap() {
            self.image.add(FATES.len() + parts().count(), of_fates.chain(of_parts))
        } else {
            Err("the cap on names is reached (GRINDMARK_MAX_NAMES raises it)")
        };
        match stubs {
            Ok(mut stubs) => {
                for stub in stubs.by_ref().take(FATES.len()) {
                    self.namings.push(Naming { stub, has_own_stub: true, block_text: ptr::null() });
                }
                for (stub, (_, start, end)) in stubs.zip(parts()) {
                    self.parts.push(Part { stub, start, end });
                }
            }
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

    /// Gives each of the label's namings its `block_text`. `None` if memory has run out.
    pub(crate) fn add_block_texts(&mut self, cpu: SimulatedCpu<'_>, label: LabelId) -> Option<()> {
        let Label { key, namings, .. } = self.labels[label.number()];
        self.with_text(key, |labels, text| {
            let mut buffer = Table::<u8>::new();
            for fate in FATES {
                buffer.truncate(0);
                write!(buffer, "{}\0", Escaped(Text { fate, ..text }, Use::Block)).ok()?;
                let kept = labels.block_texts.intern(cpu, &[&buffer])?;
                labels.namings[namings + fate as usize].block_text = kept.as_ptr().cast();
            }
            Some(())
        })?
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
