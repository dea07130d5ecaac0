//! A pass: one run of one executable under the checker.

use std::fs::File;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{Binary, Checker, Finished, Observed};
use crate::exit::{Doing, Result};
use crate::findings::placing::Reason;
use crate::process::{Input, Invocation, Supervised, private};

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub checker: &'a Checker,
    pub invocation: &'a Invocation,
    pub binary: Binary,
    pub subject: Subject<'a>,
    pub purpose: Purpose<'a>,
    pub streams: Streams,
    /// A time limit for the whole pass, besides the one that the settings give each test.
    pub allowance: Option<Duration>,
}

/// What the executable is.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// A program that the user runs for its own sake.
    Program,
    /// A program that is one test, of this name.
    Test(&'a str),
    /// A binary with Rust's test harness, which will run these tests in this order.
    Harness(&'a [&'a str]),
}

/// What the pass is to find out. Each tool picks its own options for it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose<'a> {
    /// The findings, at the lowest cost. Later passes can add details.
    First,
    /// The findings with all their details, as the program must not run twice.
    Only,
    /// What the first pass could not say about its findings.
    Rerun { reason: Reason, tracks_origins: bool },
    /// Each object that has been at these addresses.
    History(&'a [u64]),
    /// Whether the tool sees the blocks of the program's allocator. The program's `main` does not run.
    AllocatorProbe,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// The process has our standard input, output and error.
    Inherited,
    /// The process has no input, and writes to the files `stdout` and `stderr` in the pass's folder.
    Captured,
}

impl Pass<'_> {
    pub fn run(self) -> Result<Observed> {
        self.run_with_progress(&|_| ())
    }

    /// Calls `on_tests_ended` with a count each time more of a harness's tests have ended.
    pub fn run_with_progress(self, on_tests_ended: &dyn Fn(u64)) -> Result<Observed> {
        let folder = private::scratch_folder_in(self.checker.scratch.path())
            .doing("make a temporary folder")?;
        let (mut command, mut session) = self.checker.tool.prepare(self, folder.path())?;
        let is_captured = self.streams == Streams::Captured;
        if is_captured {
            let file = |name: &str| {
                let file = File::options().append(true).create(true).open(folder.path().join(name));
                file.doing("write a temporary file")
            };
            command.stdin(Stdio::null()).stdout(file("stdout")?).stderr(file("stderr")?);
        }
        let input = if is_captured { Input::Nothing } else { Input::Ours };
        let mut child = Supervised::spawn(&mut command, input)
            .doing(format_args!("run {}", command.get_program().display()))?;
        let start = Instant::now();
        session.attend(&mut child)?;

        let limit = self.checker.settings.time_limit(!matches!(self.subject, Subject::Program));
        let (mut ended, mut last_end) = (0, start);
        let ending = child.wait(|| {
            let now_ended = session.ended_tests();
            if now_ended > ended {
                on_tests_ended(now_ended - ended);
                (ended, last_end) = (now_ended, Instant::now());
            }
            [limit.map(|it| last_end + it), self.allowance.map(|it| start + it)]
                .into_iter()
                .flatten()
                .min()
        });
        let time = start.elapsed();
        // A native process that a test has left in the background may still start a project program.
        let waits_for_all = is_captured && ending.cut.is_none();
        let stopped = child.wait_for_others(|| {
            let native = if waits_for_all { child.leftovers() } else { Vec::new() };
            [native, session.checked_processes()].concat()
        });
        if is_captured || ending.cut.is_some() {
            child.sweep();
        }
        session.read(Finished { folder, process: child.id(), ending, time, stopped })
    }
}
