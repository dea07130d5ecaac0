//! Gets stubs into the process, and their symbols into Valgrind.
//!
//! Valgrind reads symbols from a real file, when it sees the file mapped. Each unwind slows down
//! with the number of such files, so stubs share them:
//!
//! ```text
//! add symbols ─> write a new temporary file ─> map it over the last one ─> have it read ─> delete
//! ```
//!
//! The code is the same each time, so the stubs that were there stay valid, and there is no moment
//! when they have no name. A full image is left in place, and the next one gets a new address.

use core::fmt::Display;
use core::ptr::NonNull;

use super::elf::{Elf, STUBS};
use super::machine::MACHINE;
use crate::request::words;
use crate::support::temp;
use crate::sys::os::{self, TempFile};
use crate::sys::{Protection, Request, RequestStub, codes};

/// An image is written whole for each label, so it is closed once its names take this much.
const MOST_STRINGS: usize = 32 << 10;
const NO_MEMORY: &str = "there is no memory for name stubs";

pub(super) struct Image {
    open: Option<(Elf, NonNull<u8>)>,
    /// The first image's stackless stub.
    stackless: Option<RequestStub>,
}

impl Image {
    pub(super) const fn new() -> Self {
        Self { open: None, stackless: None }
    }

    #[inline(always)]
    pub(super) fn stackless_stub(&self) -> Option<RequestStub> {
        self.stackless
    }

    /// Makes a stub for each text, or says why it can't. The caller holds the lock.
    pub(super) fn add<T: Display>(
        &mut self,
        texts: &[T],
    ) -> Result<impl Iterator<Item = RequestStub>, &'static str> {
        let (mut elf, base) = self.with_room(texts.len())?;
        let first = elf.named;
        texts.iter().try_for_each(|text| elf.name_next(text)).ok_or(NO_MEMORY)?;
        load(&elf, base).ok_or("no temporary folder can hold code for name stubs (set TMPDIR)")?;

        let (elf, _) = self.open.insert((elf, base));
        // SAFETY: `load` has succeeded.
        let stub = move |number| unsafe { loaded_stub(elf, base, number) };
        self.stackless.get_or_insert(stub(0));
        Ok((first..first + texts.len()).map(stub))
    }

    /// Takes the open image, or begins the next if `stubs` more would not fit.
    fn with_room(&mut self, stubs: usize) -> Result<(Elf, NonNull<u8>), &'static str> {
        let mut elf = match self.open.take() {
            Some((elf, base)) if elf.named + stubs <= STUBS && elf.strings_len() < MOST_STRINGS => {
                return Ok((elf, base));
            }
            Some((full, _)) => full,
            None => {
                let machine = MACHINE.ok_or("this architecture has no name stubs")?;
                Elf::new(machine, os::page_size()).ok_or(NO_MEMORY)?
            }
        };
        elf.forget_names();
        // Reports only show the stackless stub for the bytes of an object that has no chunk.
        elf.name_next(&"grindmark_names_need_GRINDMARK_DETAIL_full").ok_or(NO_MEMORY)?;
        let base = os::map(elf.code_len + os::page_size(), Protection::Read).ok_or(NO_MEMORY)?;
        Ok((elf, base))
    }
}

fn load(elf: &Elf, base: NonNull<u8>) -> Option<()> {
    temp::with_file("grindmark-names", elf.bytes(), |file| load_from(file, elf, base))
}

fn load_from(file: &TempFile<'_>, elf: &Elf, base: NonNull<u8>) -> Option<()> {
    // SAFETY: `with_room` reserved the range. A thread that is inside a stub finds the same code there.
    unsafe { file.load(base, elf.code_len) }?;

    // Newer Valgrinds put off reading the file until they unwind through it, as this does.
    let mut request = Request { words: words(codes::MAKE_MEM_UNDEFINED, [0, 0]), is_pending: 1 };
    // SAFETY: the image is loaded, and the request is about no memory at all.
    unsafe { loaded_stub(elf, base, 1)(&mut request) };
    Some(())
}

/// # Safety
///
/// `elf` has been loaded at `base`.
unsafe fn loaded_stub(elf: &Elf, base: NonNull<u8>, stub: usize) -> RequestStub {
    let code = base.as_ptr().wrapping_add(elf.stub_offset(stub));
    // SAFETY: a stub is mapped there for good, and stubs have a `RequestStub`'s signature.
    unsafe { core::mem::transmute::<*mut u8, RequestStub>(code) }
}
