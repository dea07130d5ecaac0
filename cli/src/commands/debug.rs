//! `cargo grind debug`: shows the first finding, and opens gdb on the process that has stopped at it.

use std::io::{self, IsTerminal};
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, thread};

use grindmark_report::{Finding, Report};

use super::{gdb, shell_line};
use crate::args::Check;
use crate::exit::{Error, Result};
use crate::findings::stop::{Debugger, Stop};
use crate::{interrupt, render};

#[derive(Debug)]
struct Gdb {
    in_full: bool,
    finding: OnceLock<Finding>,
}

/// Changes a command's settings so that it stops at its first finding.
pub fn prepare(Check { settings, output }: &mut Check) -> Result<()> {
    if !["memcheck", "helgrind", "drd"].contains(&settings.tool()) {
        return Err(Error::usage(
            "`debug` needs a tool that stops at errors: memcheck, helgrind or drd",
        ));
    }
    // Nothing can run again once the process has stopped, so origins are tracked from the start.
    (settings.timeout, settings.rerun_budget, settings.track_origins) = (Some(0), Some(0), true);
    settings.debugger = Some(Arc::new(Gdb { in_full: output.full, finding: OnceLock::new() }));
    Ok(())
}

impl Debugger for Gdb {
    fn open(&self, stop: Stop<'_>, has_ended: &mut dyn FnMut() -> bool) {
        let mut report = Report::default();
        report.findings.push(stop.finding.clone());
        super::complete_findings(&mut report, stop.root);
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
        if io::stdin().is_terminal() && Command::new("gdb").args(&arguments).status().is_ok() {
            return;
        }
        let words = arguments.iter().map(|it| it.to_string_lossy().into());
        render::say_note(&format!(
            "the process waits at this finding. To attach, run this in a terminal that has gdb:\n      \
             gdb {}\nLeaving gdb ends the run, and so does Ctrl-C here.",
            shell_line(words)
        ));
        while !detached.exists() && !has_ended() && !interrupt::has_come() {
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn finding(&self) -> Option<Finding> {
        self.finding.get().cloned()
    }
}
