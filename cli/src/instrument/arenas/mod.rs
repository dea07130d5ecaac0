//! `--arenas`: builds arena crates from copies of their source that have tracker calls added.
//!
//! This program is Cargo's wrapper of rustc. When it is given such a crate, it makes the copy, and has
//! rustc compile that in its place. Cargo's graph and lock file stay as they are, so that works for any
//! source of the crate and any number of its versions. The build has a folder of its own.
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

use crate::settings::Arenas;

/// One arena crate.
struct Adapter {
    package: &'static str,
    /// The module in `cli/arenas/` that is particular to it.
    module: &'static str,
    /// The crate's private items that this module uses.
    uses: &'static str,
    /// Takes a file's path below `src` and its text. Returns the new text, or what it does not understand.
    annotate: fn(&Path, &str) -> Result<String, String>,
}

const ADAPTERS: [Adapter; 1] = [bumpalo::ADAPTER];

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracker.so"));
const MODULES: [(&str, &str); 3] = [
    ("tracker", include_str!("../../../arenas/tracker.rs")),
    ("objects", include_str!("../../../arenas/objects.rs")),
    ("chunks", include_str!("../../../arenas/chunks.rs")),
];

pub fn is_arena_crate(name: &str) -> bool {
    ADAPTERS.iter().any(|it| it.package == name)
}

/// Writes what all copies share, and returns the folder for this mode.
pub fn prepare(target: &Path, mode: Arenas) -> io::Result<PathBuf> {
    let folder = std::path::absolute(target)?.join("grind/arenas").join(mode.word());
    write_if_changed(&folder.join("tracker.so"), LIBRARY)?;
    for (name, text) in MODULES.into_iter().chain(ADAPTERS.map(|it| (it.package, it.module))) {
        // Cargo sees a change in these files, and so makes the copies again for a new release.
        let text = format!("{text}// cargo grind {}\n", env!("CARGO_PKG_VERSION"));
        write_if_changed(&folder.join(format!("calls/{name}.rs")), text.as_bytes())?;
    }
    Ok(folder)
}

/// If rustc's `arguments` are for an arena crate, makes its copy and puts that in them. Returns the
/// crate's name and version then. An error says why the crate is not understood.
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

/// Returns the copy's root file.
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
    // The source may include a file beside its folder, such as the README.
    for entry in fs::read_dir(source.with_file_name("")).map_err(failed)?.flatten() {
        if entry.path().is_file() {
            let _ = std::os::unix::fs::symlink(entry.path(), copy.join(entry.file_name()));
        }
    }
    Ok(copy.join("src/lib.rs"))
}

/// The module that the added calls are in. It also includes the `originals`, so that Cargo sees it when
/// one changes.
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

/// Another rustc may be reading the file, so it is replaced whole. It gets an old date if it is a copy:
/// Cargo would take a source that was written during a build for changed since.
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
