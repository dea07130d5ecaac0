//! Valgrind or compute-sanitizer, set up for one package.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::{env, fs};

use grindmark_report::LeakKind;
use grindmark_report::suppress::Rule;
use tempfile::TempDir;

use super::Invocation;
use super::hook::Hook;
use crate::exit::{Doing, Error, Result};
use crate::project::Project;
use crate::settings::Settings;
use crate::suppressions::{self, SHIPPED};

const SANITIZER: &str = "compute-sanitizer";
/// Without it Valgrind also takes options from `VALGRIND_OPTS` and `.valgrindrc` files.
const ONLY_OUR_OPTIONS: &str = "--command-line-only=yes";

pub fn scratch_folder() -> Result<TempDir> {
    let within = std::path::absolute(env::temp_dir()).unwrap_or_default();
    let folder = tempfile::Builder::new().prefix("cargo-grind-").tempdir_in(&within);
    folder.doing(format_args!("make a folder in {} (TMPDIR picks another place)", within.display()))
}

pub struct Checker {
    pub settings: Settings,
    /// Paths in reports are relative to this.
    pub(super) root: PathBuf,
    /// Where the project's own programs are.
    own_folders: Vec<PathBuf>,
    pub(super) program: PathBuf,
    pub(super) arguments: Vec<OsString>,
    /// The user's suppressions.
    pub(super) rules: Vec<Rule>,
    pub(super) scratch: TempDir,
    pub(super) hook: Hook,
    /// For each executable whose allocator has been tried: whether Memcheck sees its blocks.
    pub(super) probed: Mutex<HashMap<PathBuf, bool>>,
}

impl Checker {
    pub fn new(settings: Settings, project: &Project) -> Result<Self> {
        let default = || {
            env::var_os("VALGRIND").filter(|it| !it.is_empty()).unwrap_or("valgrind".into()).into()
        };
        let mut checker = Self {
            rules: suppressions::all_rules(&settings.suppressions)?,
            scratch: scratch_folder()?,
            hook: Hook::write(project.target.as_deref())?,
            program: settings.valgrind.clone().unwrap_or_else(default),
            arguments: Vec::new(),
            root: project.root.clone(),
            own_folders: project.own_folders(),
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
        checker.arguments.extend(checker.settings.valgrind_args.iter().map(Into::into));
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

        let mut words = vec![
            ONLY_OUR_OPTIONS.into(),
            format!("--tool={}", self.settings.tool()),
            format!("--trace-children-skip={}", system_programs(&self.own_folders)),
        ];
        words.extend(
            [
                "--trace-children=yes",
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

    /// Whether it is a program that should be checked.
    pub(super) fn is_projects(&self, program: &Path) -> bool {
        is_projects(&self.own_folders, program)
    }

    /// Whether the user has chosen which children are checked.
    pub(super) fn has_own_rule_for_children(&self) -> bool {
        self.settings.valgrind_args.iter().any(|it| it.starts_with("--trace-children"))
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

/// A project's folders may also hold tools, and what a nested Cargo builds for itself.
fn is_projects(own_folders: &[PathBuf], path: &Path) -> bool {
    const FOREIGN: [&str; 6] =
        [".", "node_modules", "valgrind", "build-script-", "build_script_", "trybuild"];
    let is_foreign = |part: &OsStr| FOREIGN.iter().any(|it| part.to_string_lossy().starts_with(it));
    own_folders
        .iter()
        .filter_map(|it| path.strip_prefix(it).ok())
        .any(|it| !it.iter().any(is_foreign))
}

/// Patterns for the programs that are run outside Valgrind: those that the project did not build.
fn system_programs(own_folders: &[PathBuf]) -> String {
    let standard = [
        "/bin",
        "/sbin",
        "/lib",
        "/lib64",
        "/usr/bin",
        "/usr/sbin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/libexec",
        "/usr/local/bin",
        "/nix/store",
        "/snap",
    ];
    let mut folders: Vec<PathBuf> = standard.map(Into::into).into();
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    folders.extend(
        env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".rustup"))),
    );
    let is_ours = |folder: &Path| {
        is_projects(own_folders, folder) || own_folders.iter().any(|own| own.starts_with(folder))
    };
    let folders = folders.iter().filter(|folder| folder.is_absolute() && !is_ours(folder));
    folders
        .map(|folder| folder.join("*").to_string_lossy().replace(',', "?"))
        .collect::<Vec<_>>()
        .join(",")
}
