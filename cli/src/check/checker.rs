//! The checker's command line, and one pass of a program under it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use grindmark_report::LeakKind;
use tempfile::TempDir;

use super::process::{Ending, Supervised};
use super::{Binary, Invocation, logs};
use crate::exit::{Doing, Error, Result};
use crate::project::Project;
use crate::settings::Settings;
use crate::suppressions::{self, SHIPPED};

pub const HOOK: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hook.so"));
const SANITIZER: &str = "compute-sanitizer";
/// Kinds of rule that make a Valgrind before 3.22 refuse the whole file.
const NEWER_KINDS: [&str; 6] =
    ["ReallocZero", "BadAlign", "BadSize", "UnsafeZeroSize", "SizeMismatch", "AlignMismatch"];

pub fn scratch_folder() -> Result<TempDir> {
    let within = std::path::absolute(env::temp_dir()).unwrap_or_default();
    let folder = tempfile::Builder::new().prefix("cargo-grind-").tempdir_in(&within);
    folder.doing(format_args!("make a folder in {} (TMPDIR picks another place)", within.display()))
}

/// Valgrind or compute-sanitizer, set up for one package.
pub struct Checker {
    pub settings: Settings,
    program: PathBuf,
    arguments: Vec<OsString>,
    scratch: TempDir,
    /// In memory: `LD_PRELOAD` can't hold a path with a space, and folders can be `noexec`.
    hook: File,
}

/// When the hook searches for leaks in a test harness.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    AfterEach,
    Thriftily,
}

#[derive(Clone, Copy)]
pub struct Pass {
    /// `None` unless the program is a test harness.
    pub search: Option<Search>,
    pub origins: bool,
    /// Whether its output goes to files, and it has no input.
    pub captures: bool,
    pub limit: Option<Duration>,
}

/// A pass that has ended. Its logs are in `folder`.
pub struct Finished {
    pub folder: TempDir,
    pub process: u32,
    pub ending: Ending,
    pub seconds: f64,
}

impl Checker {
    pub fn new(settings: Settings, project: &Project) -> Result<Self> {
        let mut rules = suppressions::all_rules(&settings.suppressions)?;
        let (scratch, hook) = (scratch_folder()?, hook_in_memory().doing("load the hook")?);
        let default = || {
            env::var_os("VALGRIND").filter(|it| !it.is_empty()).unwrap_or("valgrind".into()).into()
        };
        let program = settings.valgrind.clone().unwrap_or_else(default);
        let mut checker = Self { settings, program, arguments: Vec::new(), scratch, hook };

        if let Some(rest) = checker.settings.tool().strip_prefix(SANITIZER) {
            checker.arguments =
                vec![format!("--tool={}", rest.strip_prefix(':').unwrap_or("memcheck")).into()];
            checker.arguments.push("--target-processes=all".into());
            checker.program = SANITIZER.into();
            checker.version("Put the CUDA toolkit's bin folder on PATH.")?;
        } else {
            let version = checker.version(
                "Install it (`apt install valgrind`), or give its path with --valgrind.",
            )?;
            let minor: u32 =
                version.split('.').nth(1).and_then(|it| it.parse().ok()).unwrap_or(u32::MAX);
            rules.retain(|rule| {
                minor >= 22 || rule.tools != "core" && !NEWER_KINDS.contains(&&*rule.kind)
            });
            let defaults =
                SHIPPED.iter().filter(|set| set.is_default).map(|set| set.text.to_owned());
            let file = checker.scratch.path().join("all.supp");
            fs::write(
                &file,
                defaults.chain(rules.iter().map(ToString::to_string)).collect::<String>(),
            )
            .doing("write a temporary file")?;
            checker.arguments = checker.valgrind_arguments(&file, project);
        }
        checker.arguments.extend(checker.settings.valgrind_args.iter().map(Into::into));
        Ok(checker)
    }

    fn version(&self, remedy: &str) -> Result<String> {
        let name = self.program.display();
        let output = Command::new(&self.program).arg("--version").stdin(Stdio::null()).output();
        match output {
            Ok(output) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into())
            }
            Ok(output) => Err(Error::unchecked(format!(
                "`{name} --version` failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
            Err(error) => Err(Error::unchecked(format!("can't run {name}: {error}\n{remedy}"))),
        }
    }

    fn valgrind_arguments(&self, suppressions: &Path, project: &Project) -> Vec<OsString> {
        let mut words = vec![
            format!("--tool={}", self.settings.tool()),
            format!("--trace-children-skip={}", system_programs(project)),
        ];
        words.extend(
            ["--trace-children=yes", "--vgdb=no", "--num-callers=50", "--keep-debuginfo=yes"]
                .map(Into::into),
        );
        if self.has_xml() {
            // Mangled names are what suppressions match, and we demangle Rust better.
            words.extend(["--xml=yes", "--demangle=no", "--error-limit=no"].map(Into::into));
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
        words.into_iter().map(Into::into).chain([joined("--suppressions=", suppressions)]).collect()
    }

    fn leak_kinds(&self) -> &[LeakKind] {
        self.settings.leak_kinds.as_deref().unwrap_or(&[LeakKind::Definite, LeakKind::Indirect])
    }

    pub fn is_memcheck(&self) -> bool {
        self.settings.tool() == "memcheck"
    }

    pub fn is_sanitizer(&self) -> bool {
        self.settings.tool().starts_with(SANITIZER)
    }

    /// Whether it is one of Valgrind's tools that find errors.
    pub fn has_xml(&self) -> bool {
        ["memcheck", "helgrind", "drd"].contains(&self.settings.tool())
    }

    /// Runs one pass. `on_progress` is told how many more tests have ended.
    pub fn run(
        &self,
        invocation: &Invocation,
        binary: Binary,
        pass: Pass,
        on_progress: &dyn Fn(u64),
    ) -> Result<Finished> {
        let folder = tempfile::tempdir_in(&self.scratch).doing("make a temporary folder")?;
        let mut command = self.command(invocation, binary, pass, folder.path());
        if pass.captures {
            let file = |name: &str| {
                File::options()
                    .append(true)
                    .create(true)
                    .open(folder.path().join(name))
                    .doing("write a temporary file")
            };
            command.stdin(Stdio::null()).stdout(file("stdout")?).stderr(file("stderr")?);
        }

        let start = Instant::now();
        let mut child = Supervised::spawn(&mut command, !pass.captures)
            .doing(format_args!("run {}", self.program.display()))?;
        let (progress, mut ended, mut since) = (folder.path().join("progress"), 0, start);
        let ending = child.wait(|| {
            let now_ended = fs::metadata(&progress).map_or(0, |file| file.len());
            if now_ended > ended {
                on_progress(now_ended - ended);
                (ended, since) = (now_ended, Instant::now());
            }
            pass.limit.map(|limit| since + limit)
        });
        let seconds = start.elapsed().as_secs_f64();
        child.wait_for_others(|| {
            logs::files(folder.path()).into_iter().map(|file| file.process).collect()
        });
        if pass.captures || ending.cut.is_some() {
            child.sweep();
        }
        Ok(Finished { folder, process: child.id(), ending, seconds })
    }

    fn command(&self, invocation: &Invocation, binary: Binary, pass: Pass, logs: &Path) -> Command {
        let mut command = invocation.command(&self.program);
        command.args(&self.arguments);
        let log = |option: &str, name: &str| {
            format!("{option}={}/{name}", logs.to_string_lossy().replace('%', "%%"))
        };
        if self.is_sanitizer() {
            command.arg(log("--log-file", "0.log"));
        } else {
            // A forked child opens an XML log of its own only if it opens no text log of its own.
            let name = if self.has_xml() { "0.log" } else { "%p.log" };
            command.args([log("--log-file", name), "--error-exitcode=0".into()]);
            command.args(
                (self.is_memcheck() && (pass.origins || self.settings.track_origins))
                    .then_some("--track-origins=yes"),
            );
        }
        if self.has_xml() {
            command.arg(log("--xml-file", "%p.xml"));
        }
        if self.has_xml() && binary.takes_hook {
            let mut preload =
                OsString::from(format!("/proc/{}/fd/{}", process::id(), self.hook.as_raw_fd()));
            invocation
                .variable("LD_PRELOAD")
                .into_iter()
                .for_each(|theirs| preload.push(joined(":", theirs)));
            command.env("LD_PRELOAD", preload).env("GRIND_LOGS", logs).env_remove("GRIND_SEARCH");
        }
        if let Some(search) = pass.search {
            let often = if search == Search::AfterEach { "each" } else { "thrifty" };
            command.env("GRIND_SEARCH", if self.is_memcheck() { often } else { "never" });
        }
        command.arg(&invocation.program).args(&invocation.arguments);
        command
    }
}

fn joined(prefix: &str, rest: impl AsRef<OsStr>) -> OsString {
    [prefix.as_ref(), rest.as_ref()].into_iter().collect()
}

fn hook_in_memory() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"grind-hook".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and no one else's.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(HOOK).map(|()| file)
}

/// Patterns for the programs that are run outside Valgrind: those that the project did not build.
fn system_programs(project: &Project) -> String {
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
        project.target.iter().any(|target| target.starts_with(folder) || folder.starts_with(target))
    };
    let folders = folders.iter().filter(|folder| folder.is_absolute() && !is_ours(folder));
    folders
        .map(|folder| folder.join("*").to_string_lossy().replace(',', "?"))
        .collect::<Vec<_>>()
        .join(",")
}
