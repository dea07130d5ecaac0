//! Makes Valgrind stop at each error, and opens the debugger at the first error that counts as a finding.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use grindmark_report::suppress::Rule;

use super::trace::{Messages, Reader, Trace};
use super::{Valgrind, is_under_valgrind, logs};
use crate::findings::cuda_noise;
use crate::findings::placing::{Source, is_repeated_error};
use crate::findings::stop::{Debugger, Stop};
use crate::process::interrupt;
use crate::process::output::{Captured, WHOLE};
use crate::process::supervised::{GRACE, Supervised};
use crate::tool::{Pass, Purpose, Subject};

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
    /// Returns `None` unless the user asked for a debugger. An allocator probe never gets a debugger.
    pub fn new(
        valgrind: &Valgrind,
        Pass { checker, subject, purpose, .. }: Pass<'_>,
    ) -> Option<Self> {
        let debugger =
            checker.settings.debugger.clone().filter(|_| purpose != Purpose::AllocatorProbe)?;
        let tests = match &subject {
            Subject::Program | Subject::OtherHarness(_) => &[],
            Subject::Test(name) => std::slice::from_ref(name),
            Subject::Harness(names) => *names,
        };
        // Prefer the vgdb beside this Valgrind, because a vgdb of another version may be incompatible.
        let beside = which::which(&valgrind.program).map(|it| it.with_file_name("vgdb"));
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

    /// Handles each stop until the process has ended, and its children have ended or `GRACE` has passed. If a
    /// stop opens the debugger, the whole run is interrupted once the debugger closes.
    pub fn attend(&self, child: &mut Supervised, logs: &Path) {
        let (mut seen, mut ended_at) = (HashMap::<u32, usize>::new(), None);
        let processes = || logs::files(logs).into_iter().map(|it| it.process);
        let is_awaited =
            |since: Instant| since.elapsed() < GRACE && processes().any(is_under_valgrind);
        while !interrupt::is_requested() && ended_at.is_none_or(is_awaited) {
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
                self.debugger.open(stop, &|| !is_under_valgrind(process));
                interrupt::raise();
                return child.kill_with(processes().filter(|&it| is_under_valgrind(it)));
            }
        }
    }

    /// Returns `None` if the process stopped for an abort, or for an expected or suppressed error.
    fn read_stop<'a>(&'a self, process: u32, main: u32, logs: &'a Path) -> Option<Stop<'a>> {
        let mut trace = read_trace(process, logs)?;
        let sighting = trace.sightings.drain(..).rfind(|it| {
            let is_suppressed = self.rules.iter().any(|rule| rule.matches(&it.finding))
                || cuda_noise::is_noise(&it.finding);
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
            printed: Captured::new(logs, printed, &[]).text(),
            program: fs::read_link(format!("/proc/{process}/cwd"))
                .unwrap_or_default()
                .join(trace.program),
            connector: self.connector(process, logs),
            folder: logs,
        })
    }

    fn ran_in_order(&self, trace: &Trace) -> bool {
        trace.spans.iter().zip(&self.tests).all(|(span, name)| span.may_be_of(name))
    }

    fn connector(&self, process: u32, logs: &Path) -> Vec<String> {
        vec![self.vgdb.to_string_lossy().into(), prefix_option(logs), format!("--pid={process}")]
    }

    /// Resumes a stopped process. Valgrind continues once vgdb has sent any command and disconnected.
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

/// Returns how many times each process has stopped, by process id.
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

/// Reads the latest XML log of `process`, which covers the time since its last exec.
fn read_trace(process: u32, logs: &Path) -> Option<Trace> {
    let file = logs::files(logs).into_iter().rfind(|it| it.process == process && it.is_xml())?;
    let mut messages = Messages { written: 0, file: io::sink() };
    let mut reader = Reader::new(logs::token(logs), &mut messages, None);
    file.read(|event| reader.take(event));
    Some(reader.finish())
}
