//! Reads the logs of one pass. Each process writes one, called `asan.PROGRAM.ID`. A forked child writes one only if
//! it has something to say.

use std::cell::Cell;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use grindmark_report::{Event, Finding, Report, read_events};
use memchr::memmem;
use rustix::process::{Pid, Signal, kill_process};

use crate::findings::placing::{Sighting, Source};
use crate::naming;
use crate::tool::Checker;

pub const NAME: &str = "asan";
const LONGEST_LOG: u64 = 64 << 20;
/// With `verbosity=1`, ASan writes this as a program starts.
const START: &str = "AddressSanitizer Init done";
/// LeakSanitizer writes this in a forked child whose parent had other threads. Blocks that they hold then look lost.
const MISSING_THREADS: &str = "was not suspended. False leaks are possible";

#[derive(Default)]
pub struct Logs {
    pub sightings: Vec<Sighting>,
    pub report: Report,
    /// One for each program that started with ASan in it.
    pub programs: Vec<Program>,
}

pub struct Program {
    pub name: String,
    pub process: u32,
    pub end: End,
}

#[derive(Clone, PartialEq, Eq)]
pub enum End {
    /// It ran its exit handlers, and so was searched for leaks.
    Exited,
    /// It crashed or aborted with this signal.
    Signalled(String),
    /// It had an error, and its log then ends. Unless it was built to recover, ASan has ended it.
    AfterError,
    Unknown,
}

/// Returns each log's path, its program's name, and its process's id.
fn files(folder: &Path) -> Vec<(PathBuf, String, u32)> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
    let mut files = Vec::from_iter(paths.filter_map(|path| {
        let file = path.file_name()?.to_string_lossy().into_owned();
        let (name, process) = file.strip_prefix(NAME)?.strip_prefix('.')?.rsplit_once('.')?;
        Some((path, name.into(), process.parse().ok()?))
    }));
    files.sort();
    files
}

pub fn read(folder: &Path, checker: &Checker) -> Logs {
    let (mut logs, mut findings) = (Logs::default(), Vec::<Finding>::new());
    let mut positions = HashMap::new();
    for (path, name, process) in files(folder) {
        let bytes = fs::read(&path).unwrap_or_else(|error| {
            logs.report.add_problem(format!("can't read AddressSanitizer's log: {error}"));
            Vec::new()
        });
        let has = |text: &str| memmem::find(&bytes, text.as_bytes()).is_some();
        let (has_false_leaks, mut end) = (has(MISSING_THREADS) && !has(START), End::Unknown);
        read_events(&bytes[..], |event| match event {
            // As under Memcheck, an abort is a failure and not a finding.
            Event::Record { finding, .. } if finding.signal.as_deref() == Some("SIGABRT") => {}
            Event::Record { finding, .. } if finding.leak.is_some() && has_false_leaks => {}
            Event::Record { finding, .. } => {
                if end == End::Unknown && finding.leak.is_none() {
                    end = End::AfterError;
                }
                let at = *positions.entry(finding.identity()).or_insert(findings.len());
                match findings.get_mut(at) {
                    Some(known) => known.count += 1,
                    None => findings.push(*finding),
                }
            }
            Event::Killed { signal, .. } => end = End::Signalled(signal),
            Event::End { .. } => end = End::Exited,
            // The log of a program that was killed has only the lines of its start.
            Event::Problem(problem) if problem == grindmark_report::NO_OUTPUT => {}
            Event::Problem(problem) => logs.report.add_problem(problem),
            _ => {}
        });
        logs.programs.extend(has(START).then_some(Program { name, process, end }));
    }

    findings.retain(|it| it.leak.is_none_or(|it| checker.settings.leak_kinds().contains(&it.kind)));
    naming::symbolise(&mut findings);
    for finding in findings {
        match checker.rules.iter().find(|it| it.matches(&finding)) {
            Some(rule) => {
                *logs.report.suppressed.entry(rule.name.clone()).or_default() += finding.count
            }
            None => logs.sightings.push(Sighting {
                finding,
                source: Source::Unknown,
                during: None,
                is_doubtful: false,
            }),
        }
    }
    logs
}

/// ASan reports each repeat of an error, so an error in a loop could fill the disk.
#[derive(Default)]
pub struct Flood(Cell<bool>);

impl Flood {
    pub fn end_if_too_long(&self, folder: &Path) {
        for (path, _, process) in files(folder) {
            let is_too_long = fs::metadata(&path).is_ok_and(|it| it.len() > LONGEST_LOG);
            // Once the process has ended, another may get its id. So check that it is the one with this log open.
            let has_log_open = || {
                let descriptors =
                    fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
                let mut open = descriptors.filter_map(|it| fs::canonicalize(it.path()).ok());
                path.canonicalize().is_ok_and(|path| open.any(|it| it == path))
            };
            if let Some(process) =
                Pid::from_raw(process as i32).filter(|_| is_too_long && has_log_open())
            {
                self.0.set(self.0.get() | kill_process(process, Signal::KILL).is_ok());
            }
        }
    }

    pub fn has_ended_a_process(&self) -> bool {
        self.0.get()
    }
}
