//! Valgrind or compute-sanitizer, set up for one package.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{env, fs};

use grindmark_report::LeakKind;
use grindmark_report::suppress::Rule;
use tempfile::TempDir;

use super::hook::Hook;
use super::launcher::LogFormat;
use super::ownership::Ownership;
use super::routing::{CHILD_OPTIONS, Router};
use super::{Binary, Invocation};
use crate::exit::{Doing, Error, Result};
use crate::private::scratch_folder;
use crate::project::Project;
use crate::settings::Settings;
use crate::suppressions::{self, SHIPPED};

const SANITIZER: &str = "compute-sanitizer";
/// Without it Valgrind also takes options from `VALGRIND_OPTS` and `.valgrindrc` files.
const ONLY_OUR_OPTIONS: &str = "--command-line-only=yes";

pub struct Checker {
    pub settings: Settings,
    /// Paths in reports are relative to this.
    pub(super) root: PathBuf,
    pub(super) router: Arc<Router>,
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<OsString>,
    /// The user's suppressions.
    pub(super) rules: Vec<Rule>,
    pub(super) scratch: TempDir,
    /// Keeps `scratch` open, for `process::short_path`.
    pub(super) open_scratch: File,
    pub(super) hook: Hook,
    /// For each executable whose allocator has been tried: whether Memcheck sees its blocks.
    pub(super) probed: Mutex<HashMap<PathBuf, bool>>,
}

impl Checker {
    pub fn new(settings: Settings, project: &Project) -> Result<Self> {
        let default = || {
            env::var_os("VALGRIND").filter(|it| !it.is_empty()).unwrap_or("valgrind".into()).into()
        };
        let (rules, scratch) =
            (suppressions::all_rules(&settings.suppressions)?, scratch_folder()?);
        let ownership = Ownership::new(&project.root, &project.build_folders);
        let mut checker = Self {
            rules,
            open_scratch: File::open(&scratch).doing("open a temporary folder")?,
            scratch,
            hook: Hook::write(project.target.as_deref())?,
            program: find_valgrind(settings.valgrind.clone().unwrap_or_else(default)),
            arguments: Vec::new(),
            root: project.root.clone(),
            router: Arc::new(Router::new(ownership, &settings)),
            probed: Mutex::default(),
            settings,
        };
        checker.arguments = match checker.settings.tool().strip_prefix(SANITIZER) {
            Some(rest) => {
                let tool = rest.strip_prefix(':').unwrap_or("memcheck").to_owned();
                checker.program = SANITIZER.into();
                checker.sanitizer_arguments(&tool)?
            }
            None => checker.valgrind_arguments()?,
        };
        let given =
            checker.settings.valgrind_args.iter().filter(|it| !it.starts_with(CHILD_OPTIONS));
        checker.arguments.extend(given.map(Into::into));
        Ok(checker)
    }

    fn version(&self, options: &[&str], remedy: &str) -> Result<String> {
        let (name, mut command) = (self.program.display(), Command::new(&self.program));
        match command.args(options).arg("--version").stdin(Stdio::null()).output() {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into())
            }
            Ok(output) => Err(Error::unchecked(format!(
                "`{name} --version` failed ({})\n{}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
            Err(error) => Err(Error::unchecked(format!("can't run {name}: {error}\n{remedy}"))),
        }
    }

    fn sanitizer_arguments(&self, tool: &str) -> Result<Vec<OsString>> {
        self.version(&[], "Put the CUDA toolkit's bin folder on PATH.")?;
        let mut words = vec![format!("--tool={tool}").into(), "--target-processes=all".into()];
        let wants_leaks = tool == "memcheck" && !self.leak_kinds().is_empty();
        words.extend(wants_leaks.then(|| "--leak-check=full".into()));
        Ok(words)
    }

    fn valgrind_arguments(&self) -> Result<Vec<OsString>> {
        let remedy = "Install it (`apt install valgrind`), or give its path with --valgrind.";
        let version = self.version(&[ONLY_OUR_OPTIONS], remedy)?;
        let minor = version.split('.').nth(1).and_then(|it| it.parse().ok()).unwrap_or(u32::MAX);
        let shipped = SHIPPED.iter().filter(|set| set.is_default).map(|set| set.text.to_owned());
        let rules = self.rules.iter().filter_map(|rule| suppressions::for_version(rule, minor));
        let file = self.scratch.path().join("all.supp");
        fs::write(&file, shipped.chain(rules.map(|it| it.to_string())).collect::<String>())
            .doing("write a temporary file")?;

        let mut words = vec![ONLY_OUR_OPTIONS.into(), format!("--tool={}", self.settings.tool())];
        words.extend(
            [
                // Otherwise a thread that never blocks keeps the others from running.
                "--fair-sched=try",
                "--vgdb=no",
                "--num-callers=50",
                "--keep-debuginfo=yes",
                "--max-threads=2000",
            ]
            .map(Into::into),
        );
        if self.has_xml() {
            // Mangled names are what suppressions match, and we demangle Rust better.
            words.extend(["--xml=yes", "--demangle=no", "--error-limit=no"].map(Into::into));
            // Monitor commands write text, whose frames would otherwise have bare file names.
            words.push("--fullpath-after=".into());
        }
        if self.is_memcheck() {
            let kinds: Vec<_> = self.leak_kinds().iter().map(|kind| kind.word()).collect();
            let kinds = if kinds.is_empty() { "none".into() } else { kinds.join(",") };
            words.extend([
                "--leak-check=full".into(),
                format!("--show-leak-kinds={kinds}"),
                format!("--errors-for-leak-kinds={kinds}"),
            ]);
        }
        let suppressions = ["--suppressions=".as_ref(), file.as_os_str()].into_iter().collect();
        Ok(words.into_iter().map(Into::into).chain([suppressions]).collect())
    }

    fn leak_kinds(&self) -> &[LeakKind] {
        self.settings.leak_kinds.as_deref().unwrap_or(&[LeakKind::Definite, LeakKind::Indirect])
    }

    pub fn is_memcheck(&self) -> bool {
        self.settings.tool() == "memcheck"
    }

    pub(super) fn is_sanitizer(&self) -> bool {
        self.settings.tool().starts_with(SANITIZER)
    }

    /// Whether it is one of Valgrind's tools that find errors.
    pub(super) fn has_xml(&self) -> bool {
        ["memcheck", "helgrind", "drd"].contains(&self.settings.tool())
    }

    pub(super) fn searches_for_leaks(&self) -> bool {
        self.is_memcheck() && !self.leak_kinds().is_empty()
    }

    pub(super) fn log_format(&self) -> LogFormat {
        match (self.is_sanitizer(), self.has_xml()) {
            (true, _) => LogFormat::ComputeSanitizer,
            (_, true) => LogFormat::Xml,
            _ => LogFormat::Text,
        }
    }

    /// Why there is no point in running the program, if so.
    pub(super) fn refusal(&self, name: &str, binary: Binary) -> Option<String> {
        binary.refusal(name).filter(|_| self.is_memcheck())
    }

    /// A note for each source of options that plain Valgrind would have read.
    pub(super) fn options_set_aside(&self, invocation: &Invocation) -> Vec<String> {
        let folders =
            invocation.variable("HOME").map(Path::new).into_iter().chain([&*invocation.folder]);
        let files = folders.map(|it| it.join(".valgrindrc")).filter(|it| it.is_file());
        let variable = invocation.variable("VALGRIND_OPTS").filter(|it| !it.is_empty());
        let sources = variable.map(|_| "VALGRIND_OPTS".into()).into_iter().chain(files);
        let note = |source: PathBuf| {
            format!(
                "{} was set aside. Give Valgrind's options with --valgrind-arg, or the setting \
                 `valgrind-args`.",
                source.display()
            )
        };
        sources.filter(|_| !self.is_sanitizer()).map(note).collect()
    }
}

/// The full path, as a child may have another `PATH`. Debian's `valgrind` is a shell script around
/// `valgrind.bin`. It is passed over, as the shell drops variables such as `CARGO_BIN_EXE_my-tool`.
fn find_valgrind(given: PathBuf) -> PathBuf {
    let found = which::which(&given).unwrap_or(given);
    let real = found.with_file_name("valgrind.bin");
    if found.ends_with("valgrind") && real.is_absolute() && real.is_file() { real } else { found }
}
