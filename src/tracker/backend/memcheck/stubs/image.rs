//! Maps stubs into the process, and has Valgrind read their symbols.
//!
//! Valgrind reads symbols from a real file, when it sees the file mapped:
//!
//! ```text
//! add symbols ─> write a new temporary file ─> map it over the last one ─> have it read ─> delete
//! ```
//!
//! Each version of the file has the same code, so existing stubs stay valid and named throughout.
//!
//! Valgrind rereads the whole file each time, so new stubs go in a small image of one unit. But reading a file
//! and unwinding a stack both get slower as more files are loaded. So eight adjacent full images are merged
//! into one, and eight of those are merged again, for as long as the result fits in the reserved range.

use core::fmt::Display;
use core::ptr::NonNull;

use super::elf::Elf;
use super::machine::{MACHINE, Machine};
use crate::Tool;
use crate::request::ask_unchecked;
use crate::support::temp;
use crate::sys::os::{self, TempFile};
use crate::sys::{Protection, RequestStub, codes};

/// A unit's whole file is rewritten for each new label, so it counts as full once its names reach this size.
const MOST_STRINGS: usize = 32 << 10;
/// How many images are merged into one.
const MERGED: usize = 8;
/// How much address space is reserved at a time. This also limits an image's size, because Valgrind ignores an
/// unwind rule that covers more than 5 MB (`ML_(addDiCfSI)` in `storage.c`).
const RANGE: usize = 4 << 20;
const NO_MEMORY: &str = "there is no memory for name stubs";

pub(super) struct Image {
    open: Option<Unit>,
    /// One image per merge level, smallest first. Each collects the symbols of full images from the level
    /// below.
    merged: [Option<Elf>; 3],
    /// The first unit's stackless stub.
    stackless: Option<RequestStub>,
}

/// The unit that new stubs go in.
struct Unit {
    elf: Elf,
    range: NonNull<u8>,
    /// The unit's offset in the reserved `range`.
    offset: usize,
    is_odd_load: bool,
}

impl Image {
    pub(super) const fn new() -> Self {
        Self { open: None, merged: [const { None }; 3], stackless: None }
    }

    #[inline(always)]
    pub(super) fn stackless_stub(&self) -> Option<RequestStub> {
        self.stackless
    }

    /// Makes a stub for each of the `count` texts, or returns the reason for failure. The caller holds the
    /// lock.
    pub(super) fn add(
        &mut self,
        count: usize,
        mut texts: impl Iterator<Item = impl Display>,
    ) -> Result<impl Iterator<Item = RequestStub>, &'static str> {
        let machine = MACHINE.ok_or("this architecture has no name stubs")?;
        let mut unit = self.with_room(machine, count).ok_or(NO_MEMORY)?;
        let first = unit.elf.named;
        texts.try_for_each(|text| unit.elf.name_next(&text)).ok_or(NO_MEMORY)?;
        let start = unit.range.as_ptr().wrapping_add(unit.offset);
        unit.is_odd_load = !unit.is_odd_load;
        load(&unit.elf, unit.range, unit.offset, unit.is_odd_load)
            .ok_or("no temporary folder can hold code for name stubs (set TMPDIR)")?;

        let elf = &self.open.insert(unit).elf;
        let stub = move |number| {
            let code = start.wrapping_add(elf.stub_offset(number));
            // SAFETY: a stub is mapped there for good, and stubs have a `RequestStub`'s signature.
            unsafe { core::mem::transmute::<*mut u8, RequestStub>(code) }
        };
        self.stackless.get_or_insert(stub(0));
        Ok((first..elf.named).map(stub))
    }

    /// Takes the unit in `self.open`, or starts a new unit if `stubs` more stubs would not fit in it.
    fn with_room(&mut self, machine: &'static Machine, stubs: usize) -> Option<Unit> {
        let has_room = |elf: &Elf| {
            elf.named + stubs <= elf.stubs_in_a_unit() && elf.strings_len() < MOST_STRINGS
        };
        let reserve = || os::map(RANGE, Protection::Read);
        let mut unit = match self.open.take() {
            Some(unit) if has_room(&unit.elf) => return Some(unit),
            Some(mut full) => {
                let has_merged = self.merge(machine, &full).is_some();
                full.offset += full.elf.span();
                if !has_merged || full.offset == RANGE {
                    (full.range, full.offset) = (reserve()?, 0);
                }
                full
            }
            None => Unit {
                elf: Elf::new(machine, os::page_size(), 1)?,
                range: reserve()?,
                offset: 0,
                is_odd_load: false,
            },
        };
        unit.elf.forget_names();
        // Stub 0 is the stackless stub. Reports show its name only for the bytes of an object with no chunk.
        unit.elf.name_next(&"grindmark_names_need_GRINDMARK_DETAIL_full")?;
        Some(unit)
    }

    /// Adds a full unit's symbols to the merged images, and loads each image that is now complete. Returns
    /// `None` if memory or disk space has run out. The smaller images then stay loaded, and the caller must
    /// start a new range.
    fn merge(&mut self, machine: &'static Machine, full: &Unit) -> Option<()> {
        let (mut part, end) = (&full.elf, full.offset + full.elf.span());
        for slot in &mut self.merged {
            let span = part.span() * MERGED;
            if span > RANGE {
                break;
            }
            let whole = match slot {
                Some(whole) => whole,
                None => slot.insert(Elf::new(machine, os::page_size(), span / full.elf.span())?),
            };
            let offset = (end - part.span()) % span;
            if offset == 0 {
                whole.forget_names();
            }
            whole.adopt(part, offset)?;
            if end % span != 0 {
                break;
            }
            load(whole, full.range, end - span, false)?;
            part = whole;
        }
        Some(())
    }
}

/// Maps `elf` at `offset` in `range`. Valgrind does not read a file whose path equals that of a loaded file. So
/// the file's name includes the image's size, and its position among the eight images that will be merged.
/// While a unit is being filled, `is_odd_load` also makes the name alternate from one load to the next.
fn load(elf: &Elf, range: NonNull<u8>, offset: usize, is_odd_load: bool) -> Option<()> {
    let is_ever_merged = elf.span() * MERGED <= RANGE;
    let place = if is_ever_merged { offset % (elf.span() * MERGED) } else { offset };
    let (start, number) = (range.as_ptr().wrapping_add(offset), range.as_ptr() as usize + place);
    let kind = elf.span() + usize::from(is_odd_load);
    temp::with_file(format_args!("grindmark-names-{number:x}-{kind:x}"), elf.bytes(), |file| {
        load_from(file, elf, start)
    })
}

fn load_from(file: &TempFile<'_>, elf: &Elf, start: *mut u8) -> Option<()> {
    // SAFETY: `with_room` reserved the range. A thread that is inside a stub finds the same code there.
    unsafe { file.load(NonNull::new(start)?, elf.code_len()) }?;

    // Newer Valgrinds delay reading a file until they are asked about an address in it, so ask about one.
    let mut place = [0u8; 64];
    let question = [start as usize + elf.stub_offset(1), place.as_mut_ptr() as usize];
    // SAFETY: the answer takes 64 bytes at most.
    unsafe { ask_unchecked(Tool::Memcheck, codes::MAP_IP_TO_SRCLOC, question) }.ok().map(drop)
}
