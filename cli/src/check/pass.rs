//! One run of a program under the checker.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::marks::Search;
use super::process::{Ending, Supervised};
use super::stops::Stops;
use super::{Binary, Checker, Invocation, history, libc, logs};
use crate::exit::{Doing, Result};
use crate::settings::Detail;
use crate::suppressions::can_absorb_others;

#[derive(Clone, Copy, Default)]
pub struct Pass<'a> {
    /// For a test harness: the file that it writes its results to.
    pub results_file: Option<&'a OsStr>,
    pub search: Option<Search>,
    /// Whether it starts up, and then waits for [`Running::give_names`].
    pub awaits_names: bool,
    /// The bytes of a libc for it to load in place of the system's.
    pub libc: Option<&'a [u8]>,
    pub has_deep_stacks: bool,
    pub tracks_origins: bool,
    /// Whether trackers name all objects, whatever the settings say.
    pub needs_names: bool,
    /// Addresses to log the history of.
    pub watches: &'a [u64],
    /// The tests that it runs, in their order.
    pub tests: &'a [&'a str],
    /// Tries the allocator at these offsets, in place of running the program.
    pub probes: Option<[u64; 2]>,
    /// Whether its output goes to files, and it has no input.
    pub captures: bool,
    /// For each test, or for all of a program.
    pub limit: Option<Duration>,
    /// For the whole pass.
    pub allowance: Option<Duration>,
}

/// A pass that has begun. Dropping it kills its process.
pub struct Running {
    child: Supervised,
    folder: TempDir,
    limit: Option<Duration>,
    captures: bool,
    stops: Option<Stops>,
}

impl Running {
    pub fn process(&self) -> u32 {
        self.child.id()
    }

    /// The names take the place of the harness's last filters, and it goes on.
    pub fn give_names(&mut self, names: &[&str]) -> io::Result<()> {
        let mut input = self.child.take_stdin().ok_or(io::ErrorKind::BrokenPipe)?;
        names.iter().try_for_each(|name| write!(input, "{name}\0"))
    }

    /// `on_progress` is told how many more tests have ended, and whether any has had an error.
    pub fn finish(self, allowance: Option<Duration>, on_progress: &dyn Fn(u64, bool)) -> Finished {
        let (Self { mut child, folder, limit, captures, stops }, start) = (self, Instant::now());
        stops.into_iter().for_each(|it| it.attend(&mut child, folder.path()));
        let (progress, mut ended, mut since) = (folder.path().join("progress"), 0, start);
        let ending = child.wait(|| {
            let now_ended = fs::metadata(&progress).map_or(0, |file| file.len());
            if now_ended > ended {
                on_progress(now_ended - ended, folder.path().join("errors").exists());
                (ended, since) = (now_ended, Instant::now());
            }
            [limit.map(|it| since + it), allowance.map(|it| start + it)].into_iter().flatten().min()
        });
        let time = start.elapsed();
        let stopped = child.wait_for_others(|| {
            logs::files(folder.path()).into_iter().map(|file| file.process).collect()
        });
        if captures || ending.cut.is_some() {
            child.sweep();
        }
        Finished { folder, process: child.id(), ending, time, stopped }
    }
}

/// A pass that has ended. Its logs are in `folder`.
pub struct Finished {
    pub folder: TempDir,
    pub process: u32,
    pub ending: Ending,
    pub time: Duration,
    /// The children that outlived it, and had to be stopped.
    pub stopped: Vec<u32>,
}

impl Finished {
    /// The word that the hook's marks start with.
    pub fn token(&self) -> &str {
        logs::token(self.folder.path())
    }
}

impl Pass<'_> {
    pub fn run(
        self,
        checker: &Checker,
        invocation: &Invocation,
        binary: Binary,
    ) -> Result<Finished> {
        Ok(self.start(checker, invocation, binary)?.finish(self.allowance, &|_, _| ()))
    }

    pub fn start(
        self,
        checker: &Checker,
        invocation: &Invocation,
        binary: Binary,
    ) -> Result<Running> {
        let folder = tempfile::tempdir_in(&checker.scratch).doing("make a temporary folder")?;
        fs::create_dir(folder.path().join(logs::SEEN)).doing("make a temporary folder")?;
        let stops = Stops::new(checker, self.tests).filter(|_| self.probes.is_none());
        let mut command = self.command(checker, invocation, folder.path(), stops.is_some());
        if checker.is_memcheck() && invocation.variable(history::VARIABLE).is_none() {
            command.env(history::VARIABLE, history::setting(self.watches));
        }
        let detail = if self.needs_names || stops.is_some() {
            Some(Detail::Full)
        } else {
            checker.settings.detail
        };
        command.envs(detail.map(|it| ("GRINDMARK_DETAIL", it.word())));
        if checker.has_xml() && binary.takes_hook {
            self.add_hook(&mut command, checker, invocation, folder.path());
        }
        if let Some(bytes) = self.libc {
            fs::write(folder.path().join(libc::NAME), bytes).doing("write a temporary file")?;
            let mut folders = folder.path().as_os_str().to_owned();
            let others = invocation.variable("LD_LIBRARY_PATH").filter(|it| !it.is_empty());
            others.into_iter().for_each(|it| folders.extend([":".as_ref(), it]));
            command.env("LD_LIBRARY_PATH", folders);
        }
        if self.captures {
            let file = |name: &str| {
                let file = File::options().append(true).create(true).open(folder.path().join(name));
                file.doing("write a temporary file")
            };
            command.stdin(if self.awaits_names { Stdio::piped() } else { Stdio::null() });
            command.stdout(file("stdout")?).stderr(file("stderr")?);
        }
        let child = Supervised::spawn(&mut command, !self.captures)
            .doing(format_args!("run {}", checker.program.display()))?;
        Ok(Running { child, folder, limit: self.limit, captures: self.captures, stops })
    }

    fn command(
        self,
        checker: &Checker,
        invocation: &Invocation,
        logs: &Path,
        stops: bool,
    ) -> Command {
        let mut command = invocation.command(&checker.program);
        command.args(&checker.arguments);
        let log = |option: &str, name: &str| {
            format!("{option}={}/{name}", logs.to_string_lossy().replace('%', "%%"))
        };
        if checker.is_sanitizer() {
            // Its own status says nothing of a program that made no CUDA call, so a shell notes that.
            command.arg(log("--log-file", "0.log"));
            command.args(["/bin/sh", "-c", r#""$@"; status=$?; echo $status >"$0"; exit $status"#]);
            command.arg(logs.join("status"));
        } else if checker.has_xml() {
            // A forked child opens an XML log of its own only if it opens no text log of its own.
            // `%n` keeps the program that it goes on to exec from writing over that log.
            command.args([log("--log-file", "0.log"), log("--xml-file", "%p.%n.xml")]);
            command.args(["--error-exitcode=0", "--child-silent-after-fork=no"]);
        } else {
            command.args([log("--log-file", "%p.log"), "--error-exitcode=0".into()]);
        }
        let tracks_origins = self.tracks_origins || checker.settings.track_origins;
        command.args((tracks_origins && checker.is_memcheck()).then_some("--track-origins=yes"));
        // It runs for errors alone. With XML, Memcheck searches for leaks whatever it is told.
        let quick_end = ["--show-leak-kinds=none", "--run-libc-freeres=no", "--run-cxx-freeres=no"];
        command.args(self.awaits_names.then_some(quick_end).into_iter().flatten());
        // A suppressed error whose stack stops short of the hook's frames would absorb later tests'.
        let needs_frames =
            self.results_file.is_some() && checker.rules.iter().any(can_absorb_others);
        command.args((self.has_deep_stacks || needs_frames).then_some("--num-callers=500"));
        command.args(stops.then(|| Stops::options(logs)).into_iter().flatten());
        command.arg(&invocation.program).args(&invocation.arguments);
        command
    }

    fn add_hook(
        self,
        command: &mut Command,
        checker: &Checker,
        invocation: &Invocation,
        logs: &Path,
    ) {
        let mut preload = checker.hook.preload();
        invocation
            .variable("LD_PRELOAD")
            .into_iter()
            .for_each(|it| preload.extend([":".as_ref(), it]));
        command.env("LD_PRELOAD", preload).env("GRIND_LOGS", logs);
        command.env_remove("GRIND_HARNESS").env_remove("GRIND_PROBE");
        command.envs(
            self.probes.map(|[allocate, free]| ("GRIND_PROBE", format!("{allocate} {free}"))),
        );
        if let Some(results) = self.results_file {
            let options = [
                ("+", true),
                ("h", checker.is_memcheck() && !self.awaits_names),
                ("w", self.awaits_names),
                ("s", self.search == Some(Search::AfterEach)),
                ("t", self.search == Some(Search::Sample) && checker.searches_for_leaks()),
                // Valgrind does not count a suppressed error, so the hook can't wait for one.
                ("u", checker.rules.iter().any(can_absorb_others)),
            ];
            let options: OsString =
                options.iter().filter(|it| it.1).map(|it| OsStr::new(it.0)).collect();
            command.env("GRIND_HARNESS", options).env("GRIND_RESULTS", results);
            command.env("GRIND_FRAMES", checker.hook.frames());
        }
    }
}
