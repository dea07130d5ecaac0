//! `--arenas`: builds arena crates from copies of their source that have tracker calls added.
//!
//! Cargo calls cargo-grind as its rustc wrapper. For an arena crate, we make the annotated copy and have rustc
//! compile that instead. Cargo's dependency graph and lock file don't change, so this works wherever the crate
//! comes from, and for several versions at once. The build uses a separate target folder:
//!
//! ```text
//! target/grind/arenas/plain/          or padded/
//!   tracker.so  calls/                  the tracker, and the modules of cli/arenas/
//!   copies/bumpalo-3.20.4-HASH/
//!   build/                              Cargo's target folder
//! ```

mod bumpalo;
mod edits;

use std::ffi::OsString;
use std::fmt::Write;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::process::elf;
use crate::settings::Arenas;

/// Describes how to annotate one arena crate.
struct Adapter {
    package: &'static str,
    /// The source text of the module in `cli/arenas/` that is specific to this crate.
    module: &'static str,
    /// The crate's private items that `module` needs to import.
    uses: &'static str,
    /// Annotates one file, given its path below `src` and its text. An error says what was not recognised.
    annotate: fn(&Path, &str) -> Result<String, String>,
}

const ADAPTERS: [Adapter; 1] = [bumpalo::ADAPTER];

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracker.so"));
const MODULES: [(&str, &str); 3] = [
    ("tracker", include_str!("../../../arenas/tracker.rs")),
    ("objects", include_str!("../../../arenas/objects.rs")),
    ("chunks", include_str!("../../../arenas/chunks.rs")),
];

/// Whether a compiled arena crate is one of our copies, which all look for the tracker's table.
pub fn is_annotated(library: &Path) -> bool {
    elf::map(library).is_some_and(|it| memchr::memmem::find(&it, b"grindmark_for_arenas").is_some())
}

pub fn is_arena_crate(name: &str) -> bool {
    ADAPTERS.iter().any(|it| it.package == name)
}

/// Writes `tracker.so` and the `calls/` modules, which all copies share. Returns the folder for `mode`.
pub fn prepare(target: &Path, mode: Arenas) -> io::Result<PathBuf> {
    let folder = std::path::absolute(target)?.join("grind/arenas").join(mode.word());
    write_if_changed(&folder.join("tracker.so"), LIBRARY)?;
    for (name, text) in MODULES.into_iter().chain(ADAPTERS.map(|it| (it.package, it.module))) {
        // Append our version, so that a new cargo-grind changes these files and Cargo rebuilds the copies.
        let text = format!("{text}// cargo grind {}\n", env!("CARGO_PKG_VERSION"));
        write_if_changed(&folder.join(format!("calls/{name}.rs")), text.as_bytes())?;
    }
    Ok(folder)
}

/// If `arguments` compile an arena crate, makes the annotated copy, points `arguments` at it, and returns the
/// crate's name and version. Returns `None` for other crates. An error says why the copy could not be made.
pub fn substitute(folder: &Path, arguments: &mut [OsString]) -> Result<Option<String>, String> {
    let variable = |name| env::var(name).unwrap_or_default();
    let is_it = |it: &&Adapter| {
        variable("CARGO_PKG_NAME") == it.package && variable("CARGO_CRATE_NAME") == it.package
    };
    let is_source = |it: &&mut OsString| Path::new(it).extension().is_some_and(|it| it == "rs");
    let Some((adapter, root)) =
        ADAPTERS.iter().find(is_it).zip(arguments.iter_mut().find(is_source))
    else {
        return Ok(None);
    };
    let name = format!("{} {}", adapter.package, variable("CARGO_PKG_VERSION"));
    let original = std::path::absolute(&root).map_err(|error| format!("{name}: {error}"))?;
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&original) as u32;
    let copy = folder.join(format!("copies/{}-{hash:08x}", name.replace(' ', "-")));
    *root = copy_crate(adapter, &original, &copy, folder)
        .map_err(|why| format!("{name}: {why}"))?
        .into();
    Ok(Some(name))
}

/// Writes an annotated copy of the crate at `root` into the folder `copy`. Returns the copy's `lib.rs`.
fn copy_crate(
    adapter: &Adapter,
    root: &Path,
    copy: &Path,
    shared: &Path,
) -> Result<PathBuf, String> {
    let source = root
        .parent()
        .filter(|_| root.ends_with("src/lib.rs"))
        .ok_or("its root is not src/lib.rs")?;
    let (mut files, failed) =
        (Vec::new(), |error: io::Error| format!("it can't be copied: {error}"));
    list(source, &mut files).map_err(failed)?;
    for file in &files {
        let (inside, mut bytes) =
            (file.strip_prefix(source).unwrap_or(file), fs::read(file).map_err(failed)?);
        if file.extension().is_some_and(|it| it == "rs") {
            let text = (adapter.annotate)(inside, &grindmark_report::decode(&bytes))?;
            bytes = (text
                + &if file == root { calls(adapter, &files, shared) } else { String::new() })
                .into();
        }
        write_if_changed(&copy.join("src").join(inside), &bytes).map_err(failed)?;
    }
    // Link the files beside `src/` too, because the source may include one, such as the README.
    for entry in fs::read_dir(source.with_file_name("")).map_err(failed)?.flatten() {
        if entry.path().is_file() {
            let _ = std::os::unix::fs::symlink(entry.path(), copy.join(entry.file_name()));
        }
    }
    Ok(copy.join("src/lib.rs"))
}

/// Generates the `grindmark` module that is appended to the copy's `lib.rs`. The module also includes the bytes
/// of each file in `originals`, so that Cargo rebuilds the copy when an original changes.
fn calls(adapter: &Adapter, originals: &[PathBuf], shared: &Path) -> String {
    let library = format!("{}\0", shared.join("tracker.so").display());
    let mut text = format!(
        "\n#[allow(warnings, unsafe_code)]\nmod grindmark {{\n    extern crate std;\n    use crate::{};\n    \
         const LIBRARY: &str = {library:?};\n    const IS_PADDED: bool = {};\n",
        adapter.uses,
        shared.ends_with(Arenas::Padded.word())
    );
    for name in MODULES.map(|it| it.0).into_iter().chain([adapter.package]) {
        let _ = writeln!(
            text,
            "    #[path = {:?}]\n    pub(crate) mod {name};",
            shared.join(format!("calls/{name}.rs"))
        );
    }
    for original in originals {
        let _ = writeln!(text, "    const _: &[u8] = include_bytes!({original:?});");
    }
    text + "}\n"
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { list(&path, files)? } else { files.push(path) }
    }
    files.sort();
    Ok(())
}

/// Replaces the file atomically, because another rustc may be reading it. Files under `copies/` get an old
/// modification time, or Cargo would see them as changed during the build and rebuild them next time.
fn write_if_changed(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, bytes)?;
    if path.iter().any(|it| it == "copies") {
        file.as_file().set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(1))?;
    }
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Compiles the added modules, so that they are linted and formatted with the rest.
#[cfg(test)]
#[allow(dead_code, reason = "they are only compiled")]
#[path = "../../../arenas"]
mod linted {
    use std::{cell::Cell, ptr::NonNull};
    extern crate std;

    const LIBRARY: &str = "";
    const IS_PADDED: bool = true;

    pub struct ChunkFooter {
        data: NonNull<u8>,
        ptr: Cell<NonNull<u8>>,
        layout: std::alloc::Layout,
    }

    mod bumpalo;
    mod chunks;
    mod objects;
    mod tracker;
}
