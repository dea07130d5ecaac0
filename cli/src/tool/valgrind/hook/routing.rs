//! Decides whether each program that a checked process starts runs under Valgrind or natively.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::Mode;
use rustix::process::{getegid, geteuid};
use wildmatch::WildMatch;

use super::MODULE_START;
use super::ownership::{Ownership, Role};
use crate::settings::{CHILD_OPTIONS, Settings};
use crate::tool::Binary;
use crate::tool::valgrind::Kind;

/// The longest chain of `#!` scripts that Linux follows to reach a real executable.
const MOST_INTERPRETERS: usize = 4;

/// The executable that a command runs. For a script, that is its interpreter.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub binary: Binary,
    pub is_script: bool,
    pub is_project_program: bool,
    /// Whether the project built the program, or the user named it with `--check-program`.
    pub must_be_checked: bool,
}

pub enum Route {
    Check(Program),
    /// Run natively, with the hook preloaded to report the programs it starts and the libraries it loads.
    Watch,
    /// Run natively, without the hook. If that leaves code unchecked, the text gives the reason and a remedy.
    Leave(Option<String>),
    /// The command fails, as its interpreter or its loader does not exist.
    Missing,
}

/// A cache key: a file's path and its ctime. The path is not enough, as a test may rebuild a program in place.
pub type Version = (PathBuf, i64, i64);

pub struct Router {
    ownership: Ownership,
    kind: Kind,
    also_checked: Vec<String>,
    skipped_paths: Vec<WildMatch>,
    skipped_arguments: Vec<WildMatch>,
    programs: Mutex<HashMap<Version, (Binary, bool)>>,
    libraries: Mutex<HashMap<Version, bool>>,
}

impl Router {
    pub fn new(ownership: Ownership, settings: &Settings, kind: Kind) -> Self {
        let last = |option: &str| {
            let values = settings.valgrind_args.iter().rev();
            values.filter_map(|it| it.strip_prefix(CHILD_OPTIONS)?.strip_prefix(option)).next()
        };
        let patterns = |list: Option<&str>| {
            list.into_iter().flat_map(|it| it.split(',')).map(WildMatch::new).collect()
        };
        Self {
            ownership,
            kind,
            also_checked: settings.check_programs.clone(),
            skipped_paths: patterns(if last("=") == Some("no") {
                Some("*")
            } else {
                last("-skip=")
            }),
            skipped_arguments: patterns(last("-skip-by-arg=")),
            programs: Mutex::default(),
            libraries: Mutex::default(),
        }
    }

    /// `given` is the path as the parent gave it, and `resolved` the file's real path.
    pub fn route(&self, given: &Path, resolved: &Path, arguments: &[OsString]) -> Route {
        let is_in = |patterns: &[WildMatch], text: &OsStr| {
            patterns.iter().any(|it| it.matches(&text.to_string_lossy()))
        };
        if is_in(&self.skipped_paths, given.as_os_str())
            || arguments.iter().any(|it| is_in(&self.skipped_arguments, it))
        {
            return Route::Leave(None);
        }
        let mut program = self.program(resolved);
        program.must_be_checked |= self.is_asked_for(given);
        let (name, binary) = (file_name(&program.path), program.binary);
        // Valgrind can't recover from a failed exec and would end the calling process, so fail before the exec.
        if binary.lacks_loader || program.is_script && is_missing(&program.path) {
            return Route::Missing;
        }
        let mode = fs::metadata(&program.path).map_or(Mode::empty(), |it| it.mode().into());
        if !binary.is_elf {
            Route::Watch
        } else if !program.must_be_checked {
            // A static program ignores `LD_PRELOAD`, but its children still inherit the variable.
            let passes_hook_on = binary.takes_hook || binary.is_static;
            if passes_hook_on && !changes_user(&program.path) {
                return Route::Watch;
            }
            Route::Leave(binary.may_start_programs.then(|| {
                format!(
                    "cargo grind can't see what {name} starts, as {name} runs as another user, or is \
                     built for another C library or machine, or with a sanitizer. Do without it, or \
                     leave the test out with `--skip`."
                )
            }))
        } else if mode.intersects(Mode::SUID | Mode::SGID) {
            Route::Leave(Some(format!(
                "{name} ran outside Valgrind, which refuses a program with the setuid or setgid bit. \
                 Test a copy that has neither."
            )))
        } else if let Some(refusal) = refusal(self.kind, &name, binary) {
            Route::Leave(Some(format!("the child process {refusal}")))
        } else {
            Route::Check(program)
        }
    }

    pub fn program(&self, path: &Path) -> Program {
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        let chain =
            std::iter::successors(Some(real(path)), |it| Some(real(&Binary::interpreter(it)?)));
        let (depth, path) =
            chain.take(1 + MOST_INTERPRETERS).enumerate().last().unwrap_or_default();
        let (binary, is_project_program) = cached(&self.programs, &path, || {
            (Binary::inspect(&path), self.ownership.is_project_file(&path, Role::Program))
        });
        let must_be_checked = is_project_program || self.is_asked_for(&path);
        Program { path, binary, is_script: depth > 0, is_project_program, must_be_checked }
    }

    pub fn is_project_library(&self, path: &Path) -> bool {
        !file_name(path).starts_with(MODULE_START)
            && cached(&self.libraries, path, || self.ownership.is_project_file(path, Role::Library))
    }

    fn is_asked_for(&self, path: &Path) -> bool {
        self.also_checked.iter().any(|it| path.ends_with(it))
    }
}

/// Returns the reason why this kind of tool can't check the executable, or `None` if it can.
pub fn refusal(kind: Kind, name: &str, binary: Binary) -> Option<String> {
    match binary {
        _ if kind != Kind::Memcheck => None,
        Binary { has_sanitizer: true, .. } => Some(format!(
            "{name} is built with a sanitizer, and so can't run under Valgrind. Build it without \
             `-fsanitize` or `-Zsanitizer`."
        )),
        Binary { is_static: true, .. } => Some(format!(
            "{name} is linked statically, so Memcheck can't see its heap. Link it dynamically: in \
             Rust, for a -gnu target or with `-C target-feature=-crt-static`; in C, without `-static`."
        )),
        _ => None,
    }
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// A relative path never counts as missing, because we do not know the calling process's working folder.
fn is_missing(path: &Path) -> bool {
    path.is_absolute() && !path.exists()
}

/// Whether the program is setuid or setgid to someone else. The loader then ignores and unsets `LD_PRELOAD`.
fn changes_user(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| {
        let mode = Mode::from(file.mode());
        mode.contains(Mode::SUID) && file.uid() != geteuid().as_raw()
            || mode.contains(Mode::SGID) && file.gid() != getegid().as_raw()
    })
}

pub fn cached<T: Clone>(
    cache: &Mutex<HashMap<Version, T>>,
    path: &Path,
    find: impl FnOnce() -> T,
) -> T {
    let changed = fs::metadata(path).map_or((0, 0), |it| (it.ctime(), it.ctime_nsec()));
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    cache.entry((path.into(), changed.0, changed.1)).or_insert_with(find).clone()
}
