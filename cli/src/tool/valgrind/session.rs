//! One pass under Valgrind: the options and variables that its purpose needs, and its child processes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use memchr::memmem;

use super::hook::HarnessOption;
use super::hook::supervisor::Supervisor;
use super::launcher::Launcher;
use super::stops::Stops;
use super::trace::watched;
use super::{Kind, Valgrind, logs};
use crate::exit::{Doing, Result};
use crate::findings::placing::Reason;
use crate::process::supervised::{all_processes, is_alive, short_path};
use crate::process::{Invocation, Supervised, private};
use crate::settings::Detail;
use crate::suppressions::can_absorb_others;
use crate::tool::{Finished, GlobalAllocator, Observed, Pass, Purpose, Session, Subject};

/// The first three variables make libstdc++, Python and GLib get each object from `malloc`, and not from a pool.
/// The last keeps mimalloc from reserving 1 GiB at once, which each leak search would take seconds to read.
const ALLOCATOR_SWITCHES: [(&str, &str); 4] = [
    ("GLIBCXX_FORCE_NEW", "1"),
    ("PYTHONMALLOC", "malloc"),
    ("G_SLICE", "always-malloc"),
    ("MIMALLOC_ARENA_RESERVE", "64MiB"),
];
const SOCKET_TROUBLE: &str = "make a socket in the temporary folder (TMPDIR picks another place)";

pub struct ValgrindSession<'a> {
    valgrind: &'a Valgrind,
    pass: Pass<'a>,
    folder: PathBuf,
    supervisor: Supervisor,
    stops: Option<Stops>,
}

impl<'a> ValgrindSession<'a> {
    pub fn new(valgrind: &'a Valgrind, pass: Pass<'a>, folder: &Path) -> Result<(Command, Self)> {
        let Pass { checker, invocation, binary, purpose, .. } = pass;
        private::create_folders(&folder.join(logs::SEEN)).doing("make a temporary folder")?;
        let short_folder = short_path(&valgrind.open_scratch).join(logs::token(folder));
        let stops = Stops::new(valgrind, pass);
        let mut launcher = launcher(valgrind, pass, folder);
        launcher
            .arguments
            .extend(stops.iter().flat_map(|_| Stops::options(&short_folder)).map(Into::into));

        let mut command = invocation.command(&launcher.program);
        command
            .args(launcher.options(0, binary))
            .arg(&invocation.program)
            .args(&invocation.arguments);
        if valgrind.kind == Kind::Memcheck {
            command.envs(
                ALLOCATOR_SWITCHES.into_iter().filter(|it| invocation.variable(it.0).is_none()),
            );
            let addresses = if let Purpose::History(addresses) = purpose { addresses } else { &[] };
            if invocation.variable(watched::VARIABLE).is_none() {
                command.env(watched::VARIABLE, watched::setting(addresses));
            }
        }
        let needs_names = purpose != Purpose::First || stops.is_some();
        let detail = if needs_names { Some(Detail::Full) } else { checker.settings.detail };
        command.envs(detail.map(|it| ("GRINDMARK_DETAIL", it.word())));
        if binary.takes_hook {
            command.env("GRIND_SUPERVISOR", &short_folder).envs(launcher.variables.clone());
            add_hook(&mut command, valgrind, pass);
        }
        let program = valgrind.router.program(&invocation.folder.join(&invocation.program));
        let supervisor =
            Supervisor::bind(short_folder, Arc::clone(&valgrind.router), launcher, program)
                .doing(SOCKET_TROUBLE)?;
        Ok((command, Self { valgrind, pass, folder: folder.into(), supervisor, stops }))
    }
}

impl Session for ValgrindSession<'_> {
    fn on_started(&mut self, process: &mut Supervised) -> Result<()> {
        self.supervisor.serve(process.id()).doing(SOCKET_TROUBLE)?;
        self.stops.iter().for_each(|it| it.attend(process, &self.supervisor.folder));
        Ok(())
    }

    /// The hook appends one byte to the `progress` file each time a test ends.
    fn ended_tests(&self) -> u64 {
        fs::metadata(self.folder.join("progress")).map_or(0, |file| file.len())
    }

    /// The hook writes the file `thread` as each test begins.
    fn running_thread(&self) -> Option<u32> {
        fs::read_to_string(self.folder.join("thread")).ok()?.trim().parse().ok()
    }

    /// This includes the children whose Valgrind is still starting, and so has no log yet.
    fn checked_processes(&self) -> Vec<u32> {
        let logged: HashSet<usize> = logs::files(&self.folder).iter().map(|it| it.launch).collect();
        let launches = Vec::from_iter(self.supervisor.launches().all.iter().map(|it| it.process));
        let children = launches.into_iter().enumerate().skip(1);
        let starting =
            children.filter(|(number, _)| !logged.contains(number)).filter_map(|it| it.1);
        starting.filter(|&it| is_alive(it)).chain(logging_in(logs::token(&self.folder))).collect()
    }

    fn read(self: Box<Self>, finished: Finished) -> Result<Observed> {
        let launches = self.supervisor.finish();
        let mut observed = logs::reading::read(self.valgrind, self.pass, &launches, finished)?;
        ignored_option_notes(self.pass.invocation).for_each(|it| observed.report.add_note(it));
        Ok(observed)
    }
}

fn has_deep_rules(pass: Pass<'_>) -> bool {
    pass.checker.rules.iter().any(can_absorb_others)
}

fn launcher(valgrind: &Valgrind, pass: Pass<'_>, logs: &Path) -> Launcher {
    let mut arguments = valgrind.arguments.clone();
    let wants_origins =
        matches!(pass.purpose, Purpose::Only | Purpose::Rerun { tracks_origins: true, .. });
    if valgrind.kind == Kind::Memcheck && (wants_origins || pass.checker.settings.track_origins) {
        arguments.push("--track-origins=yes".into());
    }
    // The hook's frames are the outermost ones, so a truncated stack trace loses them. Valgrind would then
    // merge later tests' errors into a suppressed error, and we could not tell which test allocated a leak.
    let needs_whole_stacks = matches!(pass.subject, Subject::Harness(_)) && has_deep_rules(pass)
        || matches!(pass.purpose, Purpose::Rerun { reason, .. } if reason.runs_all_tests());
    arguments.extend(needs_whole_stacks.then(|| "--num-callers=500".into()));

    let variables = [
        ("GRIND_LOGS", (valgrind.kind != Kind::Profiler).then_some(logs.as_os_str())),
        ("VALGRIND_LIB", pass.invocation.variable("VALGRIND_LIB")),
    ];
    let variables = variables.into_iter().filter_map(|(name, it)| Some((name.into(), it?.into())));
    Launcher {
        program: valgrind.program.clone(),
        arguments,
        variables: variables.collect(),
        logs: logs.into(),
        kind: valgrind.kind,
    }
}

fn add_hook(command: &mut Command, valgrind: &Valgrind, pass: Pass<'_>) {
    // If this run is nested in another `cargo grind`, remove the outer run's hook, whose path is in /proc.
    let is_nested = pass.invocation.variable("GRIND_SUPERVISOR").is_some();
    let others = pass.invocation.variable("LD_PRELOAD").into_iter().flat_map(env::split_paths);
    let others = others.filter(|it| !(is_nested && it.starts_with("/proc")));
    let preload = env::join_paths([valgrind.hook.preload()].into_iter().chain(others));
    command.env("LD_PRELOAD", preload.unwrap_or_default());
    command.env("GRIND_LAUNCH", "").env("GRIND_TEST", "0000000000");
    command.env_remove("GRIND_HARNESS").env_remove("GRIND_PROBE");
    if let (Purpose::AllocatorProbe, Some([allocate, free])) =
        (pass.purpose, pass.binary.global_allocator.and_then(GlobalAllocator::entries))
    {
        command.env("GRIND_PROBE", format!("{allocate} {free}"));
    }
    if let Subject::Harness(_) = pass.subject {
        // The hook checks each block of a custom allocator, which may put a large header before a block.
        let is_custom =
            matches!(pass.binary.global_allocator, Some(GlobalAllocator::Custom(Some(_))));
        let options = [
            (valgrind.kind == Kind::Memcheck && !is_custom).then_some(HarnessOption::CheckHeap),
            leak_searches(pass).filter(|_| valgrind.searches_for_leaks),
            has_deep_rules(pass).then_some(HarnessOption::UnmergeAfterEach),
        ];
        command.env("GRIND_HARNESS", HarnessOption::list(options.into_iter().flatten()));
        command.env("GRIND_FRAMES", valgrind.hook.frames());
    }
}

/// Returns the option that tells the hook when to search for leaks between tests, or `None` for never.
fn leak_searches(pass: Pass<'_>) -> Option<HarnessOption> {
    match pass.purpose {
        // Reruns are disabled, so the first pass itself must show which test lost each block.
        Purpose::First if pass.checker.settings.rerun_budget == Some(0) => {
            Some(HarnessOption::SampleAfterEach)
        }
        Purpose::First => Some(HarnessOption::SampleSometimes),
        Purpose::Rerun { reason: Reason::Searches, .. } => Some(HarnessOption::SearchAfterEach),
        Purpose::Rerun { reason: Reason::DeepStacks | Reason::ConfirmLeaks, .. } => {
            Some(HarnessOption::SampleAfterEach)
        }
        _ => None,
    }
}

/// Returns the processes whose `--log-file` option names the folder `logs`. Looking at command lines also finds
/// a forked child that has not opened its own log yet.
fn logging_in(logs: &str) -> Vec<u32> {
    let is_log_option = |word: &[u8]| {
        word.starts_with(b"--log-file=") && memmem::find(word, logs.as_bytes()).is_some()
    };
    let has_option = |process: &u32| {
        let words = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
        words.split(|&byte| byte == 0).any(is_log_option)
    };
    all_processes().filter(has_option).collect()
}

/// Returns a note for each `VALGRIND_OPTS` or `.valgrindrc` that we ignore but plain Valgrind would read.
fn ignored_option_notes(invocation: &Invocation) -> impl Iterator<Item = String> {
    let folders =
        invocation.variable("HOME").map(Path::new).into_iter().chain([&*invocation.folder]);
    let files = folders.map(|it| it.join(".valgrindrc")).filter(|it| it.is_file());
    let variable = invocation.variable("VALGRIND_OPTS").filter(|it| !it.is_empty());
    variable.map(|_| "VALGRIND_OPTS".into()).into_iter().chain(files).map(|source: PathBuf| {
        format!(
            "{} was set aside. Give Valgrind's options with --valgrind-arg, or the setting \
             `valgrind-args`.",
            source.display()
        )
    })
}
