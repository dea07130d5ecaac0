//! What an executable's bytes say about how it can be checked.

use std::fs::File;
use std::path::Path;

use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{Endianness, elf};

/// Allocators that get their memory from the kernel, each with text that only it contains.
const ALLOCATORS: [(&str, &str); 4] = [
    ("jemalloc", "<jemalloc>: "),
    ("mimalloc", "mimalloc: "),
    ("snmalloc", "snmalloc"),
    ("tcmalloc", "TCMALLOC_"),
];

pub const BLIND_REMEDY: &str =
    "Wrap it in `grindmark::Global`, or use the system's allocator in this build.";

#[derive(Clone, Copy, Default)]
pub struct Binary {
    pub is_libtest: bool,
    /// Whether the hook, which is built for this machine, can be loaded into it.
    pub takes_hook: bool,
    is_static: bool,
    allocator: Option<&'static str>,
}

impl Binary {
    /// A script, or a file that can't be read, has nothing special about it.
    pub fn inspect(path: &Path) -> Self {
        let plain = Self { takes_hook: true, ..Self::default() };
        // SAFETY: the mapping is only read. A rebuild replaces the file, and does not change it.
        let Ok(bytes) = File::open(path).and_then(|file| unsafe { memmap2::Mmap::map(&file) })
        else {
            return plain;
        };
        let layout = read::<elf::FileHeader64<Endianness>>(&bytes)
            .or_else(|| read::<elf::FileHeader32<Endianness>>(&bytes));
        let Some((is_static, loaded)) = layout else { return plain };

        let has = |text: &str| {
            loaded.iter().any(|part| memchr::memmem::find(part, text.as_bytes()).is_some())
        };
        let is_wrapped = has("grindmark::Global is in use");
        // The class, the byte order and the machine.
        let kind = |elf: &[u8]| [4, 5, 18, 19].map(|at| elf[at]);
        Self {
            is_libtest: has("RUST_TEST_SHUFFLE_SEED"),
            takes_hook: !is_static && kind(&bytes) == kind(super::checker::HOOK),
            is_static,
            allocator: ALLOCATORS.iter().find(|(_, text)| !is_wrapped && has(text)).map(|it| it.0),
        }
    }

    /// Why there is no point in running it under Memcheck, if so.
    pub fn refusal(self, name: &str) -> Option<String> {
        self.is_static.then(|| {
            format!(
                "{name} is linked statically, so Memcheck can't see its heap. Build it for a -gnu \
             target, or with `-C target-feature=-crt-static`."
            )
        })
    }

    /// Why Memcheck will miss errors in its heap, if its bytes show that.
    pub fn blindness(self, name: &str) -> Option<String> {
        self.allocator.map(|it| {
            format!("{name} has {it} in it, whose blocks Memcheck can't see. {BLIND_REMEDY}")
        })
    }
}

/// Whether it has no loader, and the segments that are not written to.
fn read<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Option<(bool, Vec<&[u8]>)> {
    let file = ElfFile::<Header>::parse(bytes).ok()?;
    let (segments, endian) = (file.elf_program_headers(), file.endian());
    let loaded = segments.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
    let is_static = segments.iter().all(|it| it.p_type(endian) != elf::PT_INTERP);
    Some((is_static, loaded.filter_map(|it| it.data(endian, bytes).ok()).collect()))
}
