//! Inspects an executable file to find out whether, and how, it can be checked.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use memmap2::Mmap;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader};
use object::{CompressionFormat, Endianness, Object, ObjectSection, ObjectSymbol, elf};

use super::global_allocator::GlobalAllocator;
use super::valgrind::hook;
use crate::findings::cuda_noise::LIBRARIES;
use crate::process::elf::map;

/// Allocators that bypass `malloc`, each with a string whose presence in an executable identifies it.
const ALLOCATORS: [(&str, &str); 4] = [
    ("jemalloc", "<jemalloc>: "),
    ("mimalloc", "mimalloc: error: "),
    ("snmalloc", "snmalloc"),
    ("tcmalloc", "TCMALLOC_"),
];

/// A program that builds a library's name at run time still has the names of its functions.
const CUDA_FUNCTIONS: [&str; 3] = ["cuInit", "nvrtcCreateProgram", "nvvmCreateProgram"];
const SANITIZERS: [&str; 3] = ["__asan_init", "__msan_init", "__tsan_init"];
/// Parts of the names of the C library's functions that can start a program or load a library.
const STARTERS: [&str; 7] = ["exec", "spawn", "system", "popen", "dlopen", "syscall", "wordexp"];

/// A test harness other than Rust's own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Framework {
    /// One that takes libtest's arguments, such as libtest-mimic.
    LikeLibtest,
    GoogleTest,
    Catch2,
}

#[derive(Clone, Copy, Default)]
pub struct Binary {
    /// False for a script, and for a file that can't be read.
    pub is_elf: bool,
    pub is_libtest: bool,
    /// The harness whose texts the executable has in it. Only listing its tests shows that it really is one.
    pub other_harness: Option<Framework>,
    /// Whether rustdoc has merged many doctests into this one executable.
    pub is_merged_doctests: bool,
    /// Whether the hook can be preloaded. That needs a dynamic executable for the hook's CPU and C library.
    pub takes_hook: bool,
    pub is_static: bool,
    /// Whether the executable names a dynamic loader that does not exist.
    pub lacks_loader: bool,
    /// Whether the executable uses a sanitizer, such as AddressSanitizer, which can't run under Valgrind.
    pub has_sanitizer: bool,
    /// Whether its code is instrumented for AddressSanitizer.
    pub has_asan: bool,
    /// False if the executable links dynamically to libc alone, and imports none of the `STARTERS`.
    pub may_start_programs: bool,
    pub uses_io_uring: bool,
    /// Whether it links or may load one of NVIDIA's libraries.
    pub uses_cuda: bool,
    /// The name of the allocator from `ALLOCATORS` that it contains, unless `grindmark::Global` is in use.
    pub allocator: Option<&'static str>,
    /// Whether it contains Rust's std but does not import `realloc` as the default allocator does, and does not use `grindmark::Global`.
    pub never_imports_realloc: bool,
    /// `None` unless it has Rust's standard library in it.
    pub global_allocator: Option<GlobalAllocator>,
    /// Whether it has bumpalo in it, and not the annotated copy.
    pub has_unchecked_arenas: bool,
    /// Whether it uses `grindmark::Global`.
    pub has_global_adapter: bool,
    /// Whether it defines `malloc`, which Valgrind then replaces.
    pub defines_malloc: bool,
}

/// The names of the libraries that the loader must load for `file`.
fn needed<'a, Header: FileHeader>(file: &ElfFile<'a, Header>) -> Vec<&'a [u8]> {
    let libraries = file.import_libraries().into_iter().flatten();
    libraries.filter_map(|it| Some(it.ok()?.name())).collect()
}

fn names_cuda_library(bytes: &[u8]) -> bool {
    let is_one = |at: usize| LIBRARIES.iter().any(|it| bytes[at..].starts_with(it.as_bytes()));
    // A program that links grindmark may have our suppressions in it, and they name these libraries.
    let is_in_a_rule =
        |at: usize| bytes[..at].ends_with(b"obj:*/") || bytes[..at].ends_with(b"fun:");
    memmem::find_iter(bytes, "lib").any(|at| is_one(at) && !is_in_a_rule(at))
}

fn needed_by_hook<Header: FileHeader>() -> Vec<&'static [u8]> {
    ElfFile::<Header>::parse(hook::LIBRARY).map_or(Vec::new(), |it| needed(&it))
}

impl Binary {
    /// For a script or an unreadable file, assumes that the hook can be loaded and that programs may start.
    pub fn inspect(path: &Path) -> Self {
        let read = |bytes: Mmap| {
            Self::read::<elf::FileHeader64<Endianness>>(&bytes)
                .or_else(|| Self::read::<elf::FileHeader32<Endianness>>(&bytes))
        };
        let unknown = Self { takes_hook: true, may_start_programs: true, ..Self::default() };
        map(path).and_then(read).unwrap_or(unknown)
    }

    fn read<Header: FileHeader<Endian = Endianness>>(bytes: &[u8]) -> Option<Self> {
        let file = ElfFile::<Header>::parse(bytes).ok()?;
        let (segments, endian) = (file.elf_program_headers(), file.endian());
        let loader = segments.iter().find_map(|it| it.interpreter(endian, bytes).ok()?);
        let (loader, is_static) =
            (loader.map(|it| Path::new(OsStr::from_bytes(it))), loader.is_none());
        let loaded = || {
            let loaded = segments.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
            loaded.filter_map(|it| it.data(endian, bytes).ok())
        };
        let has = |text: &str| loaded().any(|part| memmem::find(part, text.as_bytes()).is_some());
        let is_rust = has("run with `RUST_BACKTRACE=1` environment variable");
        let is_wrapped = has("grindmark::Global is in use");
        // These bytes of the ELF header give the word size, the byte order and the architecture.
        let kind = |elf: &[u8]| [4, 5, 18, 19].map(|at| elf[at]);
        let (libraries, hooks_libraries) = (needed(&file), needed_by_hook::<Header>());
        let is_libc = |name: &&[u8]| name.starts_with(b"libc.");
        let has_other_libc =
            libraries.iter().any(|it| is_libc(it) && !hooks_libraries.contains(it));
        let has_sanitizer = file
            .dynamic_symbols()
            .chain(file.symbols())
            .any(|it| !it.is_weak() && it.name().is_ok_and(|it| SANITIZERS.contains(&it)));
        let mut imports = file.dynamic_symbols().filter_map(|it| it.name().ok());
        let other_harness = match is_rust {
            true => [": test\n", "libtest-mimic", "libtest_mimic", "libtest2"]
                .into_iter()
                .any(has)
                .then_some(Framework::LikeLibtest),
            false if has("N7testing4TestE") => Some(Framework::GoogleTest),
            false => (has("--list-tests") && has("N5Catch") || has("libCatch2"))
                .then_some(Framework::Catch2),
        };
        Some(Self {
            is_elf: true,
            other_harness,
            lacks_loader: loader.is_some_and(|it| it.is_absolute() && !it.exists())
                && kind(bytes) == kind(hook::LIBRARY),
            has_sanitizer,
            // Each instrumented object file has a constructor, which checks the runtime's version.
            has_asan: has_sanitizer
                && file.dynamic_symbols().chain(file.symbols()).any(|it| {
                    it.name().is_ok_and(|name| {
                        name == "asan.module_ctor"
                            || it.is_undefined() && name.starts_with("__asan_version_mismatch")
                            || name.starts_with("_sub_I_00099")
                    })
                }),
            may_start_programs: is_static
                || !libraries.iter().all(is_libc)
                || imports.any(|name| STARTERS.iter().any(|it| name.contains(it))),
            is_libtest: has("RUST_TEST_SHUFFLE_SEED"),
            is_merged_doctests: has("RUSTDOC_DOCTEST_BIN_PATH") || has("*doctest-bin-path"),
            takes_hook: !is_static
                && !has_other_libc
                && !has_sanitizer
                && kind(bytes) == kind(hook::LIBRARY),
            is_static,
            uses_cuda: CUDA_FUNCTIONS.into_iter().any(has) || loaded().any(names_cuda_library),
            uses_io_uring: has("io_uring") || has("io-uring"),
            allocator: ALLOCATORS.iter().find(|(_, text)| !is_wrapped && has(text)).map(|it| it.0),
            never_imports_realloc: !is_wrapped
                && is_rust
                && !file.dynamic_symbols().any(|it| it.name_bytes() == Ok(b"realloc")),
            global_allocator: is_rust.then(|| GlobalAllocator::read(&file)),
            has_unchecked_arenas: is_rust && has("/bumpalo-") && !has("grindmark_for_arenas"),
            has_global_adapter: is_wrapped,
            defines_malloc: file
                .dynamic_symbols()
                .any(|it| it.is_definition() && it.name_bytes() == Ok(b"malloc")),
        })
    }

    /// The interpreter that a script names in its first line.
    pub fn interpreter(path: &Path) -> Option<PathBuf> {
        let bytes = map(path)?;
        let line = bytes.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
        // The kernel treats a carriage return as part of the name, so split only at spaces and tabs.
        let name = line.split(|byte| b" \t".contains(byte)).find(|it| !it.is_empty())?;
        Some(OsStr::from_bytes(name).into())
    }

    /// Whether the executable holds debug information for the crate whose root file is `source`.
    pub fn has_lines_for(path: &Path, source: &Path) -> bool {
        let Some(bytes) = map(path) else { return true };
        let Ok(file) = object::File::parse(&*bytes) else { return true };
        let Some(strings) = file.section_by_name(".debug_str") else { return false };
        let Ok(strings) = strings.compressed_data() else { return true };
        // Valgrind has always read zlib, but reads zstd only from 3.25 on.
        if strings.format == CompressionFormat::Zstandard {
            return false;
        }
        let Ok(strings) = strings.decompress() else { return true };
        // rustc names each compilation unit `ROOT_FILE/@/NAME`. A flag may have remapped the folder, so a
        // matching file name is enough. A `.dwo` name means that the debug information is in other files.
        let has_unit = memmem::find_iter(&strings, "/@/").any(|end| {
            let start = memchr::memrchr(0, &strings[..end]).map_or(0, |at| at + 1);
            let root = String::from_utf8_lossy(&strings[start..end]);
            let is_in_toolchain =
                ["library/", "/rust", "/cargo/"].iter().any(|it| root.starts_with(it));
            source.ends_with(&*root)
                || !is_in_toolchain && source.file_name() == Path::new(&*root).file_name()
        });
        has_unit && memmem::find(&strings, b".rcgu.dwo\0").is_none()
    }
}

#[cfg(test)]
mod tests {
    use grindmark::suppressions::{CUDA, CUDA_BROAD, PYTHON, RUST};

    use super::*;

    /// A program that links grindmark may have these rules in it.
    #[test]
    fn no_shipped_rule_looks_like_an_allocator_or_like_cuda() {
        assert!(names_cuda_library(b"\0/usr/lib/libcuda.so.1\0"));
        for set in [RUST, PYTHON, CUDA, CUDA_BROAD] {
            assert!(!names_cuda_library(set.text().as_bytes()));
            assert!(!CUDA_FUNCTIONS.iter().any(|name| set.text().contains(name)));
            for (name, text) in ALLOCATORS {
                assert!(!set.text().contains(text), "a rule looks like {name}");
            }
        }
    }
}
