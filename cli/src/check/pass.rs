//! One run of a program under the checker.

use std::collections::HashSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::launcher::Launcher;
use super::process::{self, Ending, Supervised};
use super::stops::Stops;
use super::supervisor::{Launches, Supervisor};
use super::{Binary, Checker, Invocation, history, libc, logs};
use crate::exit::{Doing, Result};
use crate::private;
use crate::settings::Detail;
use crate::suppressions::can_absorb_others;

/// When the hook searches for leaks between a harness's tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Searching {
    /// Now and then. A sample makes no finding, and only shows by when a block was lost.
    SomeSamples,
    SampleAfterEach,
    /// Each of these searches makes findings.
    AfterEach,
}

#[derive(Clone, Copy, Default)]
pub struct Pass<'a> {
    /// Whether the program is Rust's test harness, with its results going to /dev/null.
    pub is_harness: bool,
    pub search: Option<Searching>,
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
    supervisor: Supervisor,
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
        let (Self { mut child, supervisor, folder, limit, captures, stops }, start) =
            (self, Instant::now());
        stops.into_iter().for_each(|it| it.attend(&mut child, &supervisor.folder));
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
        // A native process that a test has left in the background may still start a project program.
        let waits_for_all = captures && ending.cut.is_none();
        let stopped = child.wait_for_others(|| {
            let native = if waits_for_all { child.leftovers() } else { Vec::new() };
            [native, checked_processes(&supervisor, folder.path())].concat()
        });
        if captures || ending.cut.is_some() {
            child.sweep();
        }
        let launches = supervisor.finish();
        Finished { folder, process: child.id(), ending, time, stopped, launches }
    }
}

/// The processes of the pass that are under the checker, or are on their way to it.
fn checked_processes(supervisor: &Supervisor, folder: &Path) -> Vec<u32> {
    let logged: HashSet<usize> = logs::files(folder).iter().map(|it| it.launch).collect();
    let launches = supervisor.launches().all.iter().map(|it| it.process).collect::<Vec<_>>();
    let children = launches.into_iter().enumerate().skip(1);
    let starting = children.filter(|(number, _)| !logged.contains(number)).filter_map(|it| it.1);
    let starting = starting.filter(|&it| process::is_alive(it));
    starting.chain(process::logging_in(logs::token(folder))).collect()
}

/// A pass that has ended. Its logs are in `folder`.
pub struct Finished {
    pub folder: TempDir,
    pub process: u32,
    pub ending: Ending,
    pub time: Duration,
    /// The children that outlived it, and had to be stopped.
    pub stopped: Vec<u32>,
    pub launches: Launches,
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
        let folder =
            private::scratch_folder_in(checker.scratch.path()).doing("make a temporary folder")?;
        private::create_folders(&folder.path().join(logs::SEEN))
            .doing("make a temporary folder")?;
        let stops = Stops::new(checker, self.tests).filter(|_| self.probes.is_none());
        let short_path =
            process::short_path(&checker.open_scratch).join(logs::token(folder.path()));
        let mut launcher = self.launcher(checker, invocation, folder.path());
        launcher
            .arguments
            .extend(stops.iter().flat_map(|_| Stops::options(&short_path)).map(Into::into));
        let mut command = invocation.command(&launcher.program);
        command.args(launcher.options(0, binary));
        command.arg(&invocation.program).args(&invocation.arguments);
        if checker.is_memcheck() {
            // libstdc++'s optional pool allocators then get each object from `operator new`.
            command.env("GLIBCXX_FORCE_NEW", "1");
        }
        if checker.is_memcheck() && invocation.variable(history::VARIABLE).is_none() {
            command.env(history::VARIABLE, history::setting(self.watches));
        }
        let detail = if self.needs_names || stops.is_some() {
            Some(Detail::Full)
        } else {
            checker.settings.detail
        };
        command.envs(detail.map(|it| ("GRINDMARK_DETAIL", it.word())));
        if !checker.is_sanitizer() && binary.takes_hook {
            command.env("GRIND_SUPERVISOR", &short_path).envs(launcher.variables.clone());
            self.add_hook(&mut command, checker, invocation);
        }
        let program = checker.router.program(&invocation.folder.join(&invocation.program));
        let supervisor =
            Supervisor::start(short_path, Arc::clone(&checker.router), launcher, program)
                .doing("make a socket in the temporary folder (TMPDIR picks another place)")?;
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
        // The lock keeps the supervisor from answering until it knows the process.
        let mut launches = supervisor.launches();
        let child = Supervised::spawn(&mut command, !self.captures)
            .doing(format_args!("run {}", checker.program.display()))?;
        launches.all[0].process = Some(child.id());
        drop(launches);
        Ok(Running { child, supervisor, folder, limit: self.limit, captures: self.captures, stops })
    }

    fn launcher(self, checker: &Checker, invocation: &Invocation, logs: &Path) -> Launcher {
        let mut options = Vec::new();
        let tracks_origins = self.tracks_origins || checker.settings.track_origins;
        options.extend((tracks_origins && checker.is_memcheck()).then_some("--track-origins=yes"));
        // It runs for errors alone. With XML, Memcheck searches for leaks whatever it is told.
        let quick_end = ["--show-leak-kinds=none", "--run-libc-freeres=no", "--run-cxx-freeres=no"];
        options.extend(self.awaits_names.then_some(quick_end).into_iter().flatten());
        // A suppressed error whose stack stops short of the hook's frames would absorb later tests'.
        let needs_frames = self.is_harness && checker.rules.iter().any(can_absorb_others);
        options.extend((self.has_deep_stacks || needs_frames).then_some("--num-callers=500"));

        let mut arguments = checker.arguments.clone();
        arguments.extend(options.into_iter().map(Into::into));
        let variables = [
            ("GRIND_LOGS", checker.has_xml().then_some(logs.as_os_str())),
            ("VALGRIND_LIB", invocation.variable("VALGRIND_LIB")),
        ];
        let variables =
            variables.into_iter().filter_map(|(name, it)| Some((name.into(), it?.into())));
        Launcher {
            program: checker.program.clone(),
            arguments,
            variables: variables.collect(),
            logs: logs.into(),
            format: checker.log_format(),
        }
    }

    fn add_hook(self, command: &mut Command, checker: &Checker, invocation: &Invocation) {
        // Inside another run of cargo grind, that run's hook gives way to ours.
        let is_nested = invocation.variable("GRIND_SUPERVISOR").is_some();
        let others = invocation.variable("LD_PRELOAD").into_iter().flat_map(env::split_paths);
        let others = others.filter(|it| !(is_nested && it.starts_with("/proc")));
        let preload = env::join_paths([checker.hook.preload()].into_iter().chain(others));
        command.env("LD_PRELOAD", preload.unwrap_or_default());
        command.env("GRIND_LAUNCH", "").env("GRIND_TEST", "0000000000");
        command.env_remove("GRIND_HARNESS").env_remove("GRIND_PROBE");
        command.envs(
            self.probes.map(|[allocate, free]| ("GRIND_PROBE", format!("{allocate} {free}"))),
        );
        if self.is_harness {
            let search = self.search.filter(|_| checker.searches_for_leaks());
            let options = [
                ("+", true),
                ("h", checker.is_memcheck() && !self.awaits_names),
                ("w", self.awaits_names),
                ("s", search == Some(Searching::AfterEach)),
                ("t", search == Some(Searching::SomeSamples)),
                ("e", search == Some(Searching::SampleAfterEach)),
                // Valgrind does not count a suppressed error, so the hook can't wait for one.
                ("u", checker.rules.iter().any(can_absorb_others)),
            ];
            let options: OsString =
                options.iter().filter(|it| it.1).map(|it| OsStr::new(it.0)).collect();
            command.env("GRIND_HARNESS", options).env("GRIND_FRAMES", checker.hook.frames());
        }
    }
}
