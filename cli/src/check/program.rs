//! Checks a program as a whole.

use std::fs;

use grindmark_report::{Finding, Outcome, Test};

use super::observed::Observed;
use super::output::Output;
use super::pass::{Finished, Pass};
use super::reruns::for_details;
use super::{
    Binary, Checked, Checker, Invocation, Update, Watcher, heap, history, logs, sanitizer,
};
use crate::exit::{self, Doing, Error, Result};
use crate::findings::account::{Evidence, Subject};
use crate::findings::placing::is_same_place;
use crate::findings::{lacks_details, lacks_names, lacks_origin};
use crate::interrupt;

/// A program that is one test.
#[derive(Clone, Copy, Default)]
pub struct AsTest<'a> {
    pub name: &'a str,
    /// Whether it passes by failing, as a `should_panic` doctest does.
    pub should_fail: bool,
    /// A doctest never runs twice, so it tracks origins and names from the start.
    pub is_doctest: bool,
    /// Whether its output is kept from the terminal, unless it fails.
    pub captures: bool,
    /// Whether what was captured is shown all the same.
    pub shows_output: bool,
}

/// One pass of a program.
struct Ran {
    checked: Checked,
    status: u8,
    evidence: Evidence,
    finished: Finished,
}

/// A program that is run for its own sake: once, with our input and output.
pub fn run(checker: &Checker, invocation: &Invocation) -> Checked {
    let (name, limit) = (invocation.name(), checker.settings.time_limit(false));
    match check(checker, invocation, &name, Pass { limit, ..Pass::default() }) {
        Ok(Ran { mut checked, evidence, finished, .. }) => {
            checked.account.add(Subject::Whole(name), evidence);
            checked.printed.add(&Output::whole(finished.folder.path()));
            checked
        }
        Err(error) => Checked::failed(&name, error.message),
    }
}

/// It runs again if that can find an uninitialised value's origin, an object's name, or an
/// address's history.
pub fn test(
    checker: &Checker,
    invocation: &Invocation,
    it: AsTest<'_>,
    watch: Watcher<'_>,
) -> Checked {
    let mut test = Test::default();
    test.name = it.name.into();
    let limit = checker.settings.time_limit(true);
    let (captures, tests) = (it.captures, &[it.name]);
    let pass = Pass {
        captures,
        tracks_origins: it.is_doctest,
        needs_names: it.is_doctest,
        limit,
        tests,
        ..Pass::default()
    };
    let Ran { mut checked, status, evidence, finished } =
        match check(checker, invocation, it.name, pass) {
            Ok(ran) => ran,
            Err(error) => {
                let mut checked = Checked::default();
                checked
                    .account
                    .add(Subject::Test(it.name.into()), Evidence::Lacking(error.message));
                checked.report.tests.push(test);
                return checked;
            }
        };
    watch(Update::Ended(1));

    let findings = &mut checked.report.findings;
    let allowance = checker.settings.rerun_budget(finished.time);
    let has_origins = it.is_doctest || checker.settings.track_origins;
    let tracks_origins = !has_origins && findings.iter().any(lacks_origin);
    let may_rerun = !it.is_doctest && finished.ending.cut.is_none() && !allowance.is_zero();
    let again = Pass { needs_names: true, captures: true, allowance: Some(allowance), ..pass };
    if may_rerun && (tracks_origins || findings.iter().any(lacks_names)) {
        watch(Update::Rerun(
            1,
            format!("running {} again, {}", it.name, for_details(tracks_origins)),
        ));
        let again = Pass { tracks_origins, ..again };
        for better in check(checker, invocation, it.name, again)
            .into_iter()
            .flat_map(|it| it.checked.report.findings)
        {
            let same =
                findings.iter_mut().find(|it| lacks_details(it) && is_same_place(it, &better));
            same.into_iter().for_each(|same| *same = better.clone());
        }
        watch(Update::Ended(1));
    }
    if may_rerun && !checked.worth_watching.is_empty() {
        watch(Update::Rerun(1, history::announcement(it.name)));
        let addresses = std::mem::take(&mut checked.worth_watching);
        let is_wanted = |it: &&mut Finding| it.address.is_some_and(|it| addresses.contains(&it));
        history::fetch(findings.iter_mut().filter(is_wanted).collect(), |watches| {
            let again = Pass { watches, ..again };
            Some(check(checker, invocation, it.name, again).ok()?.checked.report.findings)
        });
        watch(Update::Ended(1));
    }
    findings.iter_mut().for_each(|finding| finding.test = Some(it.name.into()));

    test.seconds = Some(finished.time.as_secs_f64());
    test.outcome = match finished.ending.cut {
        Some(cut) => cut.outcome(),
        None if (status != 0) == it.should_fail => Outcome::Passed,
        None => Outcome::Failed,
    };
    if test.outcome != Outcome::Passed && it.captures {
        let why = if it.should_fail && status == 0 {
            "It should have panicked, and did not.\n"
        } else {
            ""
        };
        test.output = Some(Output::whole(finished.folder.path()).text() + why);
    }
    if it.shows_output || !it.captures {
        checked.printed.add(&Output::whole(finished.folder.path()));
    }
    // Cargo's status for a doctest that fails is the harness's, whatever the doctest's own was.
    let harness_status =
        if test.outcome == Outcome::Passed { exit::CLEAN } else { exit::TESTS_FAILED };
    let evidence = match evidence {
        Evidence::Checked(_) if it.is_doctest => Evidence::Checked(harness_status),
        Evidence::NoCudaCall(_) if it.is_doctest => Evidence::NoCudaCall(harness_status),
        other => other,
    };
    checked.account.add(Subject::Test(it.name.into()), evidence);
    checked.report.tests.push(test);
    checked
}

fn check(checker: &Checker, invocation: &Invocation, name: &str, pass: Pass<'_>) -> Result<Ran> {
    let binary = Binary::inspect(&invocation.program);
    if interrupt::has_come() {
        return Err(Error::unchecked(interrupt::REASON));
    }
    if let Some(refusal) = checker.refusal(&invocation.name(), binary) {
        return Err(Error::unchecked(refusal));
    }
    let finished = pass.run(checker, invocation, binary)?;
    let mut ran = match checker.has_xml() {
        true => under_error_tool(checker, invocation, binary, finished)?,
        false => under_other_tool(checker, finished)?,
    };
    if let Some(cut) = ran.finished.ending.cut {
        ran.evidence = Evidence::Lacking(cut.reason(name));
    }
    checker
        .options_set_aside(invocation)
        .into_iter()
        .for_each(|it| ran.checked.report.add_note(it));
    Ok(ran)
}

fn under_error_tool(
    checker: &Checker,
    invocation: &Invocation,
    binary: Binary,
    finished: Finished,
) -> Result<Ran> {
    let observed = Observed::read(finished, checker, invocation, binary)?;
    let status = observed.status();
    let Observed { finished, trace, children, gap, only_starts_others, .. } = observed;
    let (has_crashed, mut report) = (trace.has_crashed(), trace.report);
    report
        .findings
        .extend(trace.sightings.into_iter().filter(|it| !it.is_doubtful).map(|it| it.finding));
    if let Some(signal) = trace.signal.filter(|_| has_crashed && checker.searches_for_leaks()) {
        report.add_note(format!(
            "{signal} ended {}, so its leaks were not looked for",
            invocation.name()
        ));
    }
    let blindness =
        || heap::blindness(checker, invocation, binary, false).filter(|_| !only_starts_others);
    let gap = gap.or_else(blindness);
    let evidence = gap.map_or(Evidence::Checked(status), Evidence::Lacking);
    let reused = &trace.watched.reused;
    let worth_watching = reused.addresses_to_watch(report.findings.iter());
    Ok(Ran {
        checked: Checked { report, account: children, worth_watching, ..Checked::default() },
        status,
        evidence,
        finished,
    })
}

fn under_other_tool(checker: &Checker, finished: Finished) -> Result<Ran> {
    let (mut checked, status) = (Checked::default(), exit::of_process(finished.ending.status));
    if checker.is_sanitizer() {
        let (report, own_status, evidence) = sanitizer::read(&finished);
        checked.report = report;
        return Ok(Ran { checked, status: own_status.unwrap_or(status), evidence, finished });
    }
    // A profiler's log is for the user to read.
    let files = logs::files(finished.folder.path());
    let text: Vec<u8> =
        files.iter().flat_map(|it| fs::read(&it.path).unwrap_or_default()).collect();
    fs::write(finished.folder.path().join("messages"), text).doing("write a temporary file")?;
    for gap in &finished.launches.gaps {
        checked
            .account
            .add(Subject::Whole("a child process".into()), Evidence::Lacking(gap.clone()));
    }
    let evidence = match files.is_empty() {
        true => Evidence::Lacking(format!(
            "nothing was checked: {} wrote no log. Is that the name of one of Valgrind's tools?",
            checker.settings.tool()
        )),
        false => Evidence::Checked(status),
    };
    Ok(Ran { checked, status, evidence, finished })
}
