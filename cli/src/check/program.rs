//! Checks a program as a whole.

use std::fs::File;
use std::io::Write;

use grindmark_report::{Finding, Outcome, Test};

use super::checker::{Finished, Pass};
use super::process::Cut;
use super::trace::Trace;
use super::{Binary, Checked, Checker, Invocation, logs};
use crate::exit::{self, Result};

/// A program that is run for its own sake: once, with our input and output.
pub fn run(checker: &Checker, invocation: &Invocation) -> Checked {
    let pass = Pass {
        search: None,
        origins: false,
        captures: false,
        limit: checker.settings.time_limit(false),
    };
    check(checker, invocation, pass)
        .map_or_else(|error| Checked::failed(error.message), |(checked, _)| checked)
}

/// A program that is one test. It is run again if that can find an uninitialised value's origin.
pub fn test(checker: &Checker, invocation: &Invocation, name: &str, captures: bool) -> Checked {
    let pass =
        Pass { search: None, origins: false, captures, limit: checker.settings.time_limit(true) };
    let (mut checked, finished) = match check(checker, invocation, pass) {
        Ok(result) => result,
        Err(error) => return Checked::failed(error.message),
    };
    let findings = &mut checked.report.findings;
    if findings.iter().any(lacks_origin)
        && finished.ending.cut.is_none()
        && !checker.settings.track_origins
        && let Ok((again, _)) =
            check(checker, invocation, Pass { origins: true, captures: true, ..pass })
    {
        merge(findings, again.report.findings);
    }
    findings.iter_mut().for_each(|finding| finding.test = Some(name.into()));

    let mut test = Test::default();
    (test.name, test.seconds) = (name.into(), Some(finished.seconds));
    test.outcome = match finished.ending.cut {
        Some(cut) => outcome_of(cut),
        None if checked.status == 0 => Outcome::Passed,
        None => Outcome::Failed,
    };
    test.output = (test.outcome != Outcome::Passed && captures)
        .then(|| String::from_utf8_lossy(&checked.printed.concat()).into());
    checked.report.tests.push(test);
    checked
}

pub(super) fn outcome_of(cut: Cut) -> Outcome {
    if cut == Cut::TimedOut { Outcome::TimedOut } else { Outcome::NotRun }
}

pub fn lacks_origin(finding: &Finding) -> bool {
    finding.message.to_lowercase().contains("uninitialised")
        && !finding
            .related
            .iter()
            .any(|it| it.message.starts_with("Uninitialised value was created"))
}

/// Adds a later pass's findings to `findings`, in place of those that they repeat.
pub(super) fn merge(findings: &mut Vec<Finding>, later: Vec<Finding>) {
    findings.retain(|old| !later.iter().any(|new| is_same_place(old, new)));
    findings.splice(0..0, later);
}

pub(super) fn is_same_place(a: &Finding, b: &Finding) -> bool {
    let code = |it: &Finding| {
        it.stack.iter().filter(|it| !it.is_object_name()).map(|it| it.address).collect::<Vec<_>>()
    };
    a.kind == b.kind && code(a) == code(b)
}

/// The finding for errors that Valgrind counted, but merged into a record from elsewhere.
pub(super) fn repeated_error() -> Finding {
    let message = "Valgrind counted an error here that it did not show, as it had shown one at the same place before";
    Finding::new("repeated-error", message)
}

fn check(checker: &Checker, invocation: &Invocation, pass: Pass) -> Result<(Checked, Finished)> {
    let binary = Binary::inspect(&invocation.program);
    let name = invocation.program.file_name().unwrap_or_default().to_string_lossy();
    if let Some(refusal) = binary.refusal(&name).filter(|_| checker.is_memcheck()) {
        return Err(exit::Error::unchecked(refusal));
    }
    let finished = checker.run(invocation, binary, pass, &|_| ())?;
    let mut trace = Trace::read(&finished);
    let mut checked =
        Checked { status: exit::of_process(finished.ending.status), ..Checked::default() };
    let report = &mut checked.report;

    if checker.has_xml() {
        *report = std::mem::take(&mut trace.report);
        report.findings.extend(trace.leaks.drain(..).map(|(leak, _)| leak));
        report.findings.extend((trace.hidden_errors > 0).then(repeated_error));
        binary
            .blindness(&name)
            .into_iter()
            .filter(|_| checker.is_memcheck())
            .for_each(|it| report.add_problem(it));
        if let Some(signal) = trace.signal.as_ref().filter(|_| finished.ending.cut.is_none()) {
            report.add_note(format!("{signal} ended {name}, so its leaks were not looked for"));
        }
    } else {
        for file in logs::files(finished.folder.path()) {
            match File::open(&file.path) {
                Ok(log) if checker.is_sanitizer() => {
                    report.append(grindmark_report::read(log, &[]))
                }
                _ => trace.messages += &std::fs::read_to_string(&file.path).unwrap_or_default(),
            }
        }
        if logs::files(finished.folder.path()).is_empty() {
            report.add_problem(format!(
                "nothing was checked: {} wrote no log",
                checker.settings.tool()
            ));
        }
    }
    if finished.ending.cut == Some(Cut::TimedOut) {
        report.add_problem(format!("{name} was stopped at the time limit (--timeout raises it)"));
    }

    checked.printed = trace.output;
    if pass.captures {
        checked.printed[1].extend(trace.messages.bytes());
    } else {
        let _ = std::io::stderr().write_all(crate::render::printable(&trace.messages).as_bytes());
    }
    Ok((checked, finished))
}
