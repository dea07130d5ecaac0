//! Gets objects' names into Memcheck's reports.
//!
//! Memcheck records a stack trace for each pool chunk, and prints it wherever it describes the chunk: in
//! errors, leaks and origins. So we make each chunk from a stub, a tiny function whose *symbol* is the text to
//! show.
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
mod machine;

use core::ffi::{CStr, c_char};
use core::fmt::{Display, Write};
use core::ptr;

use crate::names::Interner;
use crate::names::{Birthplace, FATES, Fate, LabelKey, Name, Shown, Text};
use crate::support::context::Locked;
use crate::support::table::Table;
use crate::support::text::{Escaped, Use};
use crate::sys::{self, Builtin, RequestStub, os};
use crate::tools::valgrind;
use crate::tracker::ledger::LabelId;
use image::Image;

/// How many labels get stubs, unless `GRINDMARK_MAX_NAMES` says otherwise.
const DEFAULT_CAP: usize = 50_000;
/// The most parts (named fields) of one name that get their own stub, to be the origin of undefined bytes.
const MOST_PARTS: usize = 32;

/// How reports get the text for one label and fate: from a stub's symbol, or else from a named block.
#[derive(Clone, Copy)]
pub(crate) struct Naming {
    pub(crate) stub: RequestStub,
    /// Whether the symbol of `stub` is this text. If not, `stub` is the generic `Builtin::Object`.
    pub(crate) has_own_stub: bool,
    /// The text as a permanent C string, for a named block. Null until `add_block_texts` has made it.
    pub(crate) block_text: *const c_char,
}

#[derive(Clone, Copy)]
struct Label {
    key: LabelKey,
    /// The index of this label's first naming in `Stubs::namings`. There is one per fate, in `FATES` order.
    namings: usize,
    /// The start and end indices of this label's parts in `Stubs::parts`.
    parts: (usize, usize),
}

/// A named field of an object: its byte offsets, and the stub whose symbol names it.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) stub: RequestStub,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

pub(crate) struct Stubs {
    parts: Table<Part>,
    labels: Table<Label>,
    namings: Table<Naming>,
    image: Image,
    /// A buffer for a new label's escaped name and allocation site. It is reused, to save an `mmap` per label.
    escaped: Table<u8>,
    block_texts: Interner,
    /// Set once creating stubs has failed or has reached the cap. No more stubs are made after that.
    degraded: bool,
}

impl Stubs {
    pub(crate) const fn new() -> Self {
        Self {
            parts: Table::new(),
            labels: Table::new(),
            namings: Table::new(),
            image: Image::new(),
            escaped: Table::new(),
            block_texts: Interner::new(),
            degraded: false,
        }
    }

    /// Makes a stub whose symbol is `text`. Returns `None` if no more stubs can be made.
    pub(crate) fn add_stub(&mut self, _: Locked<'_>, text: impl Display) -> Option<RequestStub> {
        if self.degraded { None } else { self.image.add(1, [text].into_iter()).ok()?.next() }
    }

    /// Whether some labels have no stubs.
    #[inline(always)]
    pub(crate) fn is_degraded(&self) -> bool {
        self.degraded
    }

    #[inline(always)]
    pub(crate) fn naming(&self, label: LabelId, fate: Fate) -> Naming {
        self.namings[self.labels[label.number()].namings + fate as usize]
    }

    #[inline(always)]
    pub(crate) fn parts(&self, label: LabelId) -> &[Part] {
        let (first, end) = self.labels[label.number()].parts;
        &self.parts[first..end]
    }

    /// Returns the stub at which Valgrind stops unwinding, for requests whose stack trace is never shown.
    pub(crate) fn stackless_stub(&self) -> Option<RequestStub> {
        self.image.stackless_stub()
    }

    /// Makes the stubs of a new label. Returns `None` if memory has run out.
    pub(crate) fn add(&mut self, proof: Locked<'_>, label: LabelId, key: LabelKey) -> Option<()> {
        let (namings, first_part) = (self.namings.len(), self.parts.len());
        self.namings.reserve(FATES.len())?;
        self.parts.reserve(MOST_PARTS)?;
        let has_stubs = self.with_text(key, |stubs, text| stubs.add_stubs(key.name, text))?;
        let stub = sys::stub(Builtin::Object);
        let shared = Naming { stub, has_own_stub: false, block_text: ptr::null() };
        (self.namings.len()..namings + FATES.len()).for_each(|_| self.namings.push(shared));
        self.labels.extend(&[Label { key, namings, parts: (first_part, self.parts.len()) }])?;
        if has_stubs { Some(()) } else { self.add_block_texts(proof, label) }
    }

    /// Calls `work` with the `Text` of a live object that has this key. Returns `None` if memory has run out.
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

    /// Fills in `block_text` in each of the label's namings. Returns `None` if memory has run out.
    pub(crate) fn add_block_texts(&mut self, proof: Locked<'_>, label: LabelId) -> Option<()> {
        let Label { key, namings, .. } = self.labels[label.number()];
        self.with_text(key, |stubs, text| {
            let mut buffer = Table::<u8>::new();
            for fate in FATES {
                buffer.truncate(0);
                write!(buffer, "{}\0", Escaped(Text { fate, ..text }, Use::Block)).ok()?;
                let kept = stubs.block_texts.intern(proof, &[&buffer])?;
                stubs.namings[namings + fate as usize].block_text = kept.as_ptr().cast();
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
