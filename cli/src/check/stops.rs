//! Has Valgrind stop at each error, and gives the first that is a finding to the debugger.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use grindmark_report::suppress::Rule;

use super::output::{Output, WHOLE};
use super::process::{GRACE, Supervised, is_running};
use super::trace::{Messages, Reader, Trace};
use super::{Checker, libtest, logs};
use crate::findings::placing::{Source, is_repeated_error};
use crate::findings::stop::{Debugger, Stop};
use crate::interrupt;

const POLL: Duration = Duration::from_millis(20);
/// What Valgrind writes in its text log, after `==PID`, when it has stopped at an error or a fatal signal.
const STOPPED: &str = "== (action on ";

pub struct Stops {
    debugger: Arc<dyn Debugger>,
    vgdb: PathBuf,
    root: PathBuf,
    rules: Vec<Rule>,
    tests: Vec<String>,
}

impl Stops {
    /// `None` unless the run is for a debugger. `tests` are those of the pass, in their order.
    pub fn new(checker: &Checker, tests: &[&str]) -> Option<Self> {
        let debugger = checker.settings.debugger.clone().filter(|_| checker.has_xml())?;
        // A vgdb of another version may not understand this Valgrind.
        let beside = which::which(&checker.program).map(|it| it.with_file_name("vgdb"));
        Some(Self {
            debugger,
            vgdb: beside.ok().filter(|it| it.is_file()).unwrap_or("vgdb".into()),
            root: checker.root.clone(),
            rules: checker.rules.clone(),
            tests: tests.iter().map(|&it| it.into()).collect(),
        })
    }

    pub fn options(logs: &Path) -> [String; 3] {
        ["--vgdb=yes".into(), "--vgdb-error=1".into(), prefix_option(logs)]
    }

    /// Returns when the process has ended, and its children have too or have had a while to. If the
    /// debugger was opened, that ends the whole run.
    pub fn attend(&self, child: &mut Supervised, logs: &Path) {
        let (mut seen, mut ended_at) = (HashMap::<u32, usize>::new(), None);
        let processes = || logs::files(logs).into_iter().map(|it| it.process);
        let is_awaited = |since: Instant| since.elapsed() < GRACE && processes().any(is_running);
        while !interrupt::has_come() && ended_at.is_none_or(is_awaited) {
            ended_at = ended_at.or(child.has_ended().then(Instant::now));
            thread::sleep(POLL);
            for (process, count) in count_stops(logs) {
                if seen.insert(process, count) == Some(count) {
                    continue;
                }
                let Some(stop) = self.read_stop(process, child.id(), logs) else {
                    self.resume(process, logs);
                    continue;
                };
                self.debugger.open(stop, &|| !is_running(process));
                interrupt::raise();
                return child.kill_with(processes());
            }
        }
    }

    /// `None` if the stop is at no finding: an abort, or an error that a test expects or a rule suppresses.
    fn read_stop<'a>(&'a self, process: u32, main: u32, logs: &'a Path) -> Option<Stop<'a>> {
        let mut trace = read_trace(process, logs)?;
        let sighting = trace.sightings.drain(..).rfind(|it| {
            let is_suppressed = self.rules.iter().any(|rule| rule.matches(&it.finding));
            it.finding.leak.is_none() && !is_repeated_error(&it.finding) && !is_suppressed
        })?;
        let mut finding = sighting.finding;
        finding.test = match (sighting.source, &self.tests[..]) {
            (_, [only]) => Some(only),
            (Source::OwnThread(position), tests)
                if process == main && self.ran_in_order(&trace) =>
            {
                tests.get(position)
            }
            _ => None,
        }
        .cloned();
        let printed = trace.spans.last().and_then(|it| it.printed_before);
        let printed = printed.map_or([WHOLE; 2], |starts| starts.map(|start| start..u64::MAX));
        Some(Stop {
            finding,
            root: &self.root,
            printed: Output::new(logs, printed, &[]).text(),
            program: fs::read_link(format!("/proc/{process}/cwd"))
                .unwrap_or_default()
                .join(trace.program),
            connector: self.connector(process, logs),
            folder: logs,
        })
    }

    fn ran_in_order(&self, trace: &Trace) -> bool {
        let mut pairs = trace.spans.iter().zip(&self.tests);
        pairs.all(|(span, name)| {
            span.result.as_ref().is_none_or(|it| libtest::read_result(it, name).is_some())
        })
    }

    fn connector(&self, process: u32, logs: &Path) -> Vec<String> {
        vec![self.vgdb.to_string_lossy().into(), prefix_option(logs), format!("--pid={process}")]
    }

    /// The process goes on once vgdb has sent it a command and left.
    fn resume(&self, process: u32, logs: &Path) {
        let words = self.connector(process, logs);
        let mut vgdb = Command::new(&words[0]);
        vgdb.args(&words[1..]).args(["v.info", "n_errs_found"]);
        let _ = vgdb.stdin(Stdio::null()).output();
    }
}

fn prefix_option(logs: &Path) -> String {
    format!("--vgdb-prefix={}/vgdb", logs.display())
}

/// How often each process has stopped.
fn count_stops(logs: &Path) -> HashMap<u32, usize> {
    let mut counts = HashMap::new();
    for file in logs::files(logs).into_iter().filter(|it| !it.is_xml()) {
        let text = fs::read(file.path).unwrap_or_default();
        for line in String::from_utf8_lossy(&text).lines() {
            let process = line.split_once(STOPPED).and_then(|(it, _)| it.rsplit('=').next());
            if let Some(process) = process.and_then(|it| it.parse().ok()) {
                *counts.entry(process).or_default() += 1;
            }
        }
    }
    counts
}

/// What the process has logged so far, since it became the program that it is now.
fn read_trace(process: u32, logs: &Path) -> Option<Trace> {
    let file = logs::files(logs).into_iter().rfind(|it| it.process == process && it.is_xml())?;
    let mut messages = Messages { written: 0, file: io::sink() };
    let mut reader = Reader::new(logs::token(logs), &mut messages, None);
    file.read(|event| reader.take(event));
    Some(reader.finish())
}
