//! Decides whether a program or library file belongs to the user's project, and so must be checked.
//!
//! The first row that applies gives the answer.
//!
//! | Evidence about the file | Belongs to the project? |
//! |---|---|
//! | It is in a folder that Cargo builds in | yes |
//! | It is a copy of a file that Cargo built in such a folder | yes |
//! | Its debug information names a source file in the project | yes |
//! | It is in the system's folders, or in a folder that a package manager has marked as its own | no |
//! | It is in the project's folder or repository | yes |
//! | It is a program, and is not part of an installation on `PATH` | yes |
//! | Its debug information names a source file that is on this machine | yes |
//! | It has symbols, and is too new to have been installed | yes |
//! | Anything else | no |

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{env, fs};

use object::{Object, ObjectSymbol};

use crate::process::elf::{self, map};

const SYSTEM_FOLDERS: [&str; 9] =
    ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/usr", "/opt", "/nix/store", "/snap"];
/// Files that package managers leave at the top of the folders that they install into.
const INSTALLERS_MARKS: [&str; 10] = [
    "conda-meta",
    "pyvenv.cfg",
    // Cargo's home, and a Rust toolchain.
    ".crates.toml",
    ".package-cache",
    "lib/rustlib",
    // The node_modules of npm, pnpm and Yarn.
    ".package-lock.json",
    ".modules.yaml",
    ".yarn-integrity",
    ".yarn-state.yml",
    // Homebrew.
    "Cellar",
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Program,
    Library,
}

/// All paths in this struct are canonical: absolute, and free of symbolic links.
pub struct Ownership {
    /// The project's folder and its repository.
    roots: Vec<PathBuf>,
    build_folders: Vec<PathBuf>,
    /// The folders on `PATH` and their parents, because a tool keeps helper programs next to its `bin` folder.
    installations: Vec<PathBuf>,
    /// When the project's folder was created. An older file can't have been built from the project.
    project_made: SystemTime,
    run_began: SystemTime,
}

/// What a file's own bytes say about where it comes from.
#[derive(Default)]
struct Provenance {
    /// The source files that its debug information names by a full path.
    sources: Vec<PathBuf>,
    has_symbols: bool,
    is_proc_macro: bool,
    modified: Option<SystemTime>,
}

impl Ownership {
    pub fn new(root: &Path, build_folders: &[PathBuf]) -> Self {
        let real = |path: &Path| path.canonicalize().ok();
        let (root, home) =
            (real(root).unwrap_or_default(), env::home_dir().and_then(|it| real(&it)));
        // A folder that contains the user's home also contains their tools, so it never counts as the project.
        let holds_home = |folder: &Path| {
            folder.parent().is_none() || home.as_ref().is_some_and(|it| it.starts_with(folder))
        };
        let repository = root.ancestors().find(|it| it.join(".git").exists());
        let roots = repository.into_iter().chain([&*root]).filter(|it| !holds_home(it));

        let path = env::var_os("PATH").unwrap_or_default();
        let on_path: Vec<PathBuf> = env::split_paths(&path).filter_map(|it| real(&it)).collect();
        let installations = on_path.iter().flat_map(|it| it.ancestors().take(2));
        Self {
            roots: roots.map(Into::into).collect(),
            build_folders: build_folders.iter().filter_map(|it| real(it)).collect(),
            installations: installations.filter(|it| !holds_home(it)).map(Into::into).collect(),
            project_made: fs::metadata(&root)
                .and_then(|it| it.created())
                .unwrap_or(SystemTime::UNIX_EPOCH),
            run_began: SystemTime::now(),
        }
    }

    pub fn is_project_file(&self, path: &Path, role: Role) -> bool {
        self.decide(path, role, &Provenance::read(path))
    }

    fn decide(&self, path: &Path, role: Role, file: &Provenance) -> bool {
        // Only the compiler loads a procedural macro, so it is part of the build and is not code under test.
        if file.is_proc_macro {
            return false;
        }
        if is_within(path, &self.build_folders)
            || self.is_copy_of_a_build(path)
            || file.sources.iter().any(|it| is_within(it, &self.roots) && !self.is_installed(it))
        {
            return true;
        }
        if self.is_installed(path) {
            return false;
        }
        // Missing sources suggest a build on another machine, unless a test built the file during this run.
        let earliest = if file.sources.is_empty() { self.project_made } else { self.run_began };
        is_within(path, &self.roots)
            || role == Role::Program && !is_within(path, &self.installations)
            || file.sources.iter().any(|it| it.is_file() && !self.is_installed(it))
            || file.has_symbols && file.modified.is_some_and(|it| it >= earliest)
    }

    /// Whether `path` has the same bytes as a build output. `cargo install` and `maturin develop` make copies.
    fn is_copy_of_a_build(&self, path: &Path) -> bool {
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let size = |path: &Path| fs::metadata(path).ok().map(|it| it.len());
        let profiles = self.build_folders.iter().flat_map(|it| entries(it));
        let mut builds = profiles.flat_map(|it| entries(&it.path())).map(|it| it.path());
        let wanted = size(path);
        builds.any(|it| {
            size(&it) == wanted && map(&it).zip(map(path)).is_some_and(|(a, b)| a[..] == b[..])
        })
    }

    /// Whether the system or a package manager owns `path`. A folder that contains the project does not count.
    fn is_installed(&self, path: &Path) -> bool {
        let is_system =
            SYSTEM_FOLDERS.iter().any(|it| path.starts_with(it)) && !is_within(path, &self.roots);
        let holds_project = |folder: &Path| self.roots.iter().any(|it| it.starts_with(folder));
        let mut folders = path.ancestors().skip(1).take_while(|it| !holds_project(it));
        let is_marked = |it: &Path| INSTALLERS_MARKS.iter().any(|mark| it.join(mark).exists());
        is_system || folders.any(|it| it.ends_with("site-packages") || is_marked(it))
    }
}

fn is_within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|it| path.starts_with(it))
}

impl Provenance {
    fn read(path: &Path) -> Self {
        let bytes = map(path);
        let Some(file) = bytes.as_deref().and_then(|it| object::File::parse(it).ok()) else {
            return Self::default();
        };
        let mut exports = file.dynamic_symbols().filter_map(|it| it.name_bytes().ok());
        Self {
            sources: elf::with_dwarf(&file, |it| sources(&it)).unwrap_or_default(),
            has_symbols: file.symbol_table().is_some(),
            is_proc_macro: exports.any(|it| it.starts_with(b"__rustc_proc_macro_decls")),
            modified: fs::metadata(path).and_then(|it| it.modified()).ok(),
        }
    }
}

/// The main source file of each compilation unit.
fn sources(
    dwarf: &gimli::Dwarf<gimli::EndianSlice<'_, gimli::RunTimeEndian>>,
) -> gimli::Result<Vec<PathBuf>> {
    let (mut headers, mut sources) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let [folder, name] = [unit.comp_dir, unit.name]
            .map(|it| Path::new(OsStr::from_bytes(it.map_or(&[], |it| it.slice()))));
        // rustc names each compilation unit `ROOT_FILE/@/NAME`.
        let source: PathBuf = folder.join(name).iter().take_while(|it| *it != "@").collect();
        if source.is_absolute() {
            sources.push(source.canonicalize().unwrap_or(source));
        }
    }
    sources.dedup();
    Ok(sources)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// The project was made at time 10, and the run began at 20.
    fn ownership(root: &Path) -> Ownership {
        Ownership {
            roots: vec![root.into()],
            build_folders: vec!["/usr/cache/debug".into()],
            installations: vec!["/tools".into()],
            project_made: at(10),
            run_began: at(20),
        }
    }

    fn file(source: &str, modified: u64) -> Provenance {
        let sources = Vec::from_iter((!source.is_empty()).then(|| source.into()));
        Provenance {
            sources,
            has_symbols: true,
            is_proc_macro: false,
            modified: Some(at(modified)),
        }
    }

    #[test]
    fn evidence_decides_and_names_do_not() {
        let stripped = || Provenance { has_symbols: false, ..file("", 15) };
        let this_file = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
        let ownership = ownership("/usr/src/app".as_ref());
        for (path, provenance, expected) in [
            ("/usr/cache/debug/app", stripped(), true),
            ("/usr/src/app/.libs/app", stripped(), true),
            ("/usr/src/app/target/tests/trybuild/app", stripped(), true),
            ("/usr/local/bin/app", file("/usr/src/app/main.c", 5), true),
            ("/usr/bin/sort", file("", 25), false),
            ("/elsewhere/app", stripped(), true),
            ("/tools/bin/app", file(this_file, 5), true),
            ("/tools/bin/app", file("", 15), true),
            ("/tools/bin/app", file("/deleted/main.c", 25), true),
            ("/tools/bin/python", file("/deleted/main.c", 15), false),
            ("/tools/bin/java", file("", 5), false),
            ("/tools/libexec/helper", stripped(), false),
        ] {
            assert_eq!(
                ownership.decide(path.as_ref(), Role::Program, &provenance),
                expected,
                "{path}"
            );
        }
        assert!(!ownership.decide("/elsewhere/numpy.so".as_ref(), Role::Library, &stripped()));
    }

    #[test]
    fn a_package_managers_folder_inside_the_project_is_not_the_projects() {
        let root = tempfile::tempdir().unwrap();
        let (environment, ownership) = (root.path().join("env"), ownership(root.path()));
        let is_ours = |source: &Path| {
            let provenance = file(source.to_str().unwrap(), 15);
            ownership.decide(&environment.join("bin/tool"), Role::Program, &provenance)
        };
        assert!(is_ours("".as_ref()));
        fs::create_dir_all(environment.join("conda-meta")).unwrap();
        assert!(!is_ours("".as_ref()) && !is_ours(&environment.join("src/tool.c")));
        assert!(is_ours(&root.path().join("src/tool.c")));
    }
}
