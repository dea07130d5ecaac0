//! `cargo grind debug`: shows the first finding, and opens gdb on the process that has stopped at it.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use grindmark_report::{Finding, Outcome, Report};

use super::results::complete_findings;
use super::{gdb, shell_line};
use crate::args::Check;
use crate::findings::account::listed;
use crate::findings::placing::{is_repeated_error, is_same_place};
use crate::findings::stop::{Debugger, Stop};
use crate::naming;
use crate::process::interrupt;
use crate::render;

const POLL: Duration = Duration::from_millis(20);

#[derive(Debug)]
struct Gdb {
    in_full: bool,
    finding: OnceLock<Finding>,
}

pub fn prepare(Check { settings, output }: &mut Check) {
    // Track origins from the start, because a run that stops for gdb can't rerun tests to find them.
    (settings.timeout, settings.rerun_budget, settings.track_origins) = (Some(0), Some(0), true);
    settings.debugger = Some(Arc::new(Gdb { in_full: output.full, finding: OnceLock::new() }));
}

impl Debugger for Gdb {
    fn open(&self, stop: Stop<'_>, has_ended: &dyn Fn() -> bool) {
        let mut report = Report::default();
        report.findings.push(stop.finding.clone());
        naming::name_findings(&mut report.findings);
        complete_findings(&mut report, stop.root);
        eprint!("{}", render::printable(&stop.printed));
        render::say_finding(
            self.finding.get_or_init(|| report.findings.remove(0)),
            stop.root,
            self.in_full,
        );

        let (script, detached) = (stop.folder.join("attach.gdb"), stop.folder.join("detached"));
        if let Err(error) = fs::write(&script, gdb::script(&stop, &detached)) {
            return render::say_error(&format!("can't write {}: {error}", script.display()));
        }
        let arguments = ["-q".into(), stop.program.into_os_string(), "-x".into(), script.into()];
        if io::stdin().is_terminal()
            && let Ok(mut gdb) = Command::new("gdb").args(&arguments).spawn()
        {
            // Wait for gdb to exit. Ignore Ctrl-C, which gdb handles, but stop if we are told to terminate.
            while matches!(gdb.try_wait(), Ok(None)) && !interrupt::is_termination() {
                thread::sleep(POLL);
            }
            let _ = gdb.kill().and_then(|()| gdb.wait());
            return;
        }
        let words = arguments.iter().map(|it| it.to_string_lossy().into());
        render::say_note(&format!(
            "the process waits at this finding. To attach, run this in a terminal that has gdb:\n      \
             gdb {}\nLeaving gdb ends the run, and so does Ctrl-C here.",
            shell_line(words)
        ));
        while !detached.exists() && !has_ended() && !interrupt::is_requested() {
            thread::sleep(POLL);
        }
    }

    fn finding(&self) -> Option<Finding> {
        self.finding.get().cloned()
    }
}

/// Finishes the report of a run that stopped at `finding`. Prints the other findings, as that one was shown.
pub fn close(report: &mut Report, finding: Finding, root: &Path, in_full: bool) {
    report.problems.clear();
    report.findings.retain(|it| !is_same_place(it, &finding) && !is_repeated_error(it));
    for earlier in &report.findings {
        render::say_finding(earlier, root, in_full);
    }
    let failed = report.tests.iter().filter(|it| it.outcome == Outcome::Failed);
    let failed = Vec::from_iter(failed.map(|it| it.name.as_str()));
    if !failed.is_empty() {
        render::say_note(&format!(
            "before this finding, these tests failed: {}",
            listed(&failed, 10)
        ));
    }
    report.findings.push(finding);
    report.add_problem(
        "the run was stopped for a debugger, so its last process was not searched for leaks",
    );
}
